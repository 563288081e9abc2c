/*
 * Cloning, copying and inspecting large sparse files, such as disk images and saved guest memory.
 * New files get mode 0600, and the target of a clone or copy must not exist.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Creates TO as a reflink of FROM: the two files share their extents. */
int extent_clone(int from_dir, const char *from, int to_dir, const char *to, struct error *err);

/*
 * Copies FROM into a few long extents, with holes for long runs of zeros, so that the copy is fast
 * to clone.
 */
int extent_compact(int from_dir, const char *from, int to_dir, const char *to, struct error *err);

/* Sets the length of a file, creating the file if it is missing. */
int extent_resize(int dir, const char *name, uint64_t size, struct error *err);

/*
 * Writes a file's dirty pages to the disk and waits for that. A write error is still reported to
 * the fsync(2) of any other open file.
 */
void extent_write_back(int dir, const char *name);

struct extent_usage {
	uint64_t bytes, exclusive_bytes; /* exclusive bytes are shared with no other file */
};

/* Adds the size of a file's extents to USAGE. A missing file adds nothing. */
void extent_measure(int dir, const char *name, struct extent_usage *usage);
/*
 * Returns true if more than MAX_FRAGMENTS of the file's extents are shorter than extent_compact()
 * would make them. Longer extents do not count, because a large file has many of them even after
 * compaction, especially where btrfs compresses it.
 */
bool extent_is_fragmented(int fd, uint64_t max_fragments);
/* Returns true if another file refers to any part of the extent at OFFSET. */
bool extent_is_shared(int fd, uint64_t offset);

struct extent {
	uint64_t offset, size; /* in the file */
	uint64_t physical;     /* its address in the file system */
	bool shared;	       /* with another file */
};

/*
 * Flushes the file and calls VISIT for each extent in order. Returns -1 with errno set on failure,
 * and also stops and returns -1 if VISIT fails.
 */
int extent_each(int fd, int (*visit)(const struct extent *extent, void *context), void *context);

typedef int range_function(uint64_t start, uint64_t end, void *context);

/*
 * Calls VISIT for each byte range between START and LIMIT in which CLONE no longer shares the data
 * of ORIGINAL. Returns -1 with errno set on failure, and also stops and returns -1 if VISIT fails.
 */
int extent_each_difference(int original, int clone, uint64_t start, uint64_t limit,
			   range_function *visit, void *context);

bool all_zero(const char *bytes, uint64_t size);
