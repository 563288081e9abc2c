/*
 * Overwrites texts with as many '*' in a stream, wherever its pieces are cut. The texts have no
 * control character.
 *
 * The end of each piece is held back until the next. How much is held does not depend on the texts'
 * contents, or else a reader who can choose the stream would learn them a byte at a time.
 */
#pragma once

#include "base/buf.h"
#include "base/list.h"

/* All zeros masks nothing. */
struct mask {
	struct list texts;
	size_t longest;
	struct buf held, masked; /* the same bytes, as they came and as they will go */
};

enum release {
	RELEASE_SAFE,	/* all but a tail that is long enough to hide the start of any text */
	RELEASE_LIKELY, /* all but a tail that is the start of one: for when the stream has paused
			 */
	RELEASE_ALL,	/* at its end */
};

void mask_add(struct mask *mask, const char *text);
void mask_free(struct mask *mask);

void mask_in_place(const struct mask *mask, char *bytes, size_t size);
/* Consumes the first SIZE bytes of IN. */
void mask_take(struct mask *mask, struct buf *in, size_t size);
void mask_release(struct mask *mask, enum release release, struct buf *out);
