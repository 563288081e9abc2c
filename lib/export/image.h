/* One large sparse file in an export: all of it, or how it differs from one that the reader has. */
#pragma once

#include "export/wire.h"
#include "store/store.h"

/* A file that both ends have, and what the stream calls it. */
struct likeness {
	const char *name; /* null for none */
	int fd;
};

/* The parts of a file that could not be read, in order. The reader has zeros there. */
struct skipped {
	struct block_range {
		uint64_t start, end;
	} * ranges;
	size_t count;
};

void skipped_free(struct skipped *skipped);

/* Fails with REASON_DISK_FAILED, and names the offset, at a block that cannot be read. */
int image_send(struct writer *writer, int dir, const char *name, const struct likeness *like,
	       struct error *err);
/* The same, but such blocks are sent as zeros. SKIPPED has those of LIKE, and is given the file's.
 */
int image_send_readable(struct writer *writer, int dir, const char *name,
			const struct likeness *like, struct skipped *skipped, struct error *err);
/* Reads all of a file, and fails as image_send() would. */
int image_check(int dir, const char *name, struct error *err);

struct image_wish {
	const char *name;
	uint64_t least, most; /* its size */
	struct likeness like; /* the only one that it may be said to be like */
};

/* Makes the file in DIR, a stage of the store, growing that as need be. */
int image_receive(struct reader *reader, const struct store *store, int dir,
		  const struct image_wish *wish, struct error *err);
