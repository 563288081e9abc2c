/*
 * The latest output of a command, as frames. A position counts bytes of frames from the command's
 * start, and the frames are numbered from 1. All zeros is an empty one.
 */
#pragma once

#include "guest/protocol.h"

struct block;

struct backlog {
	struct block *oldest, *newest;
	uint64_t start, end;	 /* positions */
	uint64_t dropped, count; /* the frames before each */
	size_t memory;		 /* that it takes */
};

/* As one frame, so SIZE is at most MAX_CHUNK. */
void backlog_add(struct backlog *backlog, enum stream stream, const char *bytes, size_t size);
/* Drops the oldest, but neither the last KEEP bytes nor anything from the position HELD on. */
void backlog_trim(struct backlog *backlog, size_t keep, uint64_t held);
void backlog_clear(struct backlog *backlog);

/* The frame at a position from its start to before its end. */
struct frame backlog_at(const struct backlog *backlog, uint64_t position);
/* The position after frame NUMBER, which is from `dropped` to `count`. */
uint64_t backlog_after(const struct backlog *backlog, uint64_t number);
