/* Base 64, in the standard alphabet and with padding (RFC 4648, section 4). */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Appends to OUT. */
void base64_encode(struct buf *out, const void *bytes, size_t size);
/*
 * Appends to OUT. Returns false, with nothing appended, unless TEXT is what base64_encode() would
 * write: no space, no missing padding and no stray bits.
 */
bool base64_decode(struct buf *out, const char *text);
