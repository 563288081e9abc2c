/* The little that the agent needs to know about the formats of certificates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/*
 * Finds the next PEM certificate in *TEXT, appends its DER form to DER, and moves *TEXT past it.
 * Returns false if there is none left. Damaged certificates and other kinds of block are skipped.
 */
bool certificate_next(const char **text, struct buf *der);
void certificate_add_pem(struct buf *out, const struct buf *der);
/*
 * Returns the hash under which OpenSSL looks for the gateway's CA in a directory. It is right only
 * for a subject like that CA's, which is one common name in lower case with single spaces.
 */
uint32_t certificate_subject_hash(const struct buf *der);
