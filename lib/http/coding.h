/* A body in gzip or deflate, unpacked as a stream and packed again, so that it can be searched. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct coding;

/* NAME is the Content-Encoding. Returns NULL for one that we do not have. */
struct coding *coding_open(const char *name);
void coding_close(struct coding *coding);

/*
 * Adds at most LIMIT bytes to OUT. Returns 1 if it should be called again with no more input, and
 * -1 if the input is damaged.
 */
int coding_unpack(struct coding *coding, struct buf *in, struct buf *out, size_t limit);
/* Whether what it has been given ends where a body may. */
bool coding_is_whole(const struct coding *coding);
/* Consumes all of IN, in such a way that the reader can unpack all of it at once. */
void coding_pack(struct coding *coding, struct buf *in, bool last, struct buf *out);
