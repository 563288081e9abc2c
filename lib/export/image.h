/* One large sparse file in an export: all of it, or how it differs from one that the reader has. */
#pragma once

#include "export/wire.h"
#include "store/store.h"

/* A file that both ends have, and what the stream calls it. */
struct likeness {
	const char *name; /* null for none */
	int fd;
};

int image_send(struct writer *writer, int dir, const char *name, const struct likeness *like,
	       struct error *err);

struct image_wish {
	const char *name;
	uint64_t least, most; /* its size */
	struct likeness like; /* the only one that it may be said to be like */
};

/* Makes the file in DIR, a stage of the store, growing that as need be. */
int image_receive(struct reader *reader, const struct store *store, int dir,
		  const struct image_wish *wish, struct error *err);
