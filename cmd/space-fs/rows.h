/* The guest's entries and events, as objects. */
#pragma once

#include "guest/frame.h"
#include "guest/service.h"
#include "json/json.h"

/* Returns NULL for one that is malformed. */
struct json *entry_row(const struct frame *frame, struct error *err);
struct json *event_row(const struct frame *frame, bool described);
/* An entry with all that --describe adds, at once. */
int print_description(const struct frame *frame, struct error *err);
