/*
 * Notes: a JSON object that is kept for a front end, and means nothing to us. They are held and
 * stored as its text, or null for none, because indenting could make a record too long to load.
 */
#pragma once

#include "base/units.h"
#include "json/json.h"

#define MAX_NOTES 1024
#define MAX_NOTES_BYTES (256 * KIB)
/* Starts the names of those that forks do not inherit. */
#define OWN_NOTE "own:"

/* Returns the object. */
struct json *notes_parse(const char *notes);
/* Replaces the members that CHANGES has, and removes those that are null there. */
int notes_change(char **notes, const struct json *changes, struct error *err);
/* Removes those that forks do not inherit. */
int notes_bequeath(char **notes, struct error *err);
