/* Converts the guest's file entries and watch events to JSON objects. */
#pragma once

#include "base/frame.h"
#include "guest/service.h"
#include "json/json.h"

/* Returns NULL, with ERR set, if the entry is malformed. */
struct json *entry_row(const struct frame *frame, struct error *err);
struct json *event_row(const struct frame *frame, bool described);
/* Prints an entry as a JSON line with all the fields that --describe adds, and flushes stdout. */
int print_description(const struct frame *frame, struct error *err);
