/* Measures every sandbox that the caller can see, and turns two measurements into rates. */
#pragma once

#include "json/json.h"

/* A row's field with what the next sample needs. It is not meant to be printed. */
#define SAMPLE_TOTALS "totals"

/*
 * Returns an object with each sandbox's row under its ID. The rates are those since PREVIOUS, which
 * is an earlier result; they are 0 if it is null. Exits if the store cannot be opened.
 */
struct json *sample_sandboxes(const struct json *previous);
/* Returns an object with the sums of SANDBOXES for each scope that has any. */
struct json *sum_by_scope(const struct json *sandboxes);
