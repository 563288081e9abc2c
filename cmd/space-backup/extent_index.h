/*
 * Records in which file of a backup each piece of data on the host's disk has been sent. That lets
 * a backup send shared data once, and lets a later backup leave out what has not changed.
 */
#pragma once

#include "backup.h"

/* A part of an extent, and where a backup has it. An index's file has an array of these. */
struct piece {
	uint64_t address, generation; /* of the extent; see file_extent_generation() */
	uint64_t start, end;	      /* within the extent */
	uint64_t file,
		offset; /* the number of a regular file in the stream, and where `start` is in it */
};

struct extent_index {
	void *pieces; /* a tsearch(3) tree of pieces that do not overlap; initially null */
};

#define autoextentindex CLEANUP(extent_index_free)

void extent_index_free(struct extent_index *index);
/* Returns any piece that overlaps WANTED within the same extent, or NULL. */
const struct piece *extent_index_find(const struct extent_index *index, const struct piece *wanted);
void extent_index_add(struct extent_index *index, const struct piece *piece);

/* WHICH is a backup's ID, "last" or "full". Sets ID to that backup's ID. */
int extent_index_load(const struct store *store, const char *which, struct extent_index *index,
		      char id[ID_SIZE], struct error *err);
/* Also removes the indexes of all but the latest backups. */
int extent_index_save(const struct store *store, const char *id, bool is_full,
		      const struct extent_index *index, struct error *err);
