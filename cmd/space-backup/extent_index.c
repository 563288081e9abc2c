#include "extent_index.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The index of the latest full backup is kept in addition. */
#define KEPT_INDEXES 8

static int compare_pieces(const void *first, const void *second)
{
	const struct piece *a = first, *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->generation != b->generation)
		return a->generation < b->generation ? -1 : 1;
	return a->end <= b->start ? -1 : b->end <= a->start;
}

void extent_index_free(struct extent_index *index)
{
	tdestroy(take(index->pieces), free);
}

const struct piece *extent_index_find(const struct extent_index *index, const struct piece *wanted)
{
	struct piece *const *node = tfind(wanted, &index->pieces, compare_pieces);

	return node ? *node : NULL;
}

void extent_index_add(struct extent_index *index, const struct piece *piece)
{
	struct piece *copy = memcpy(allocate(sizeof *piece), piece, sizeof *piece);
	struct piece *const *node = or_abort(tsearch(copy, &index->pieces, compare_pieces));

	if (*node != copy)
		free(copy);
}

/* An index's file starts with this, because its addresses mean nothing in another file system. */
static fsid_t filesystem_id(int dir)
{
	struct statfs info = { 0 };

	fstatfs(dir, &info);
	return info.f_fsid;
}

/* The NAMES are in the order of time, because an ID starts with the time. */
static const char *find_latest(const struct list *names, const char *which)
{
	autofree char *prefix = format_string("%s.", which);

	for (size_t i = names->count; i-- > 0;) {
		const char *name = names->items[i];

		if (*name != '.' && (same(which, "last") || starts_with(name, prefix) ||
				     (same(which, "full") && ends_with(name, FULL_BACKUP_SUFFIX))))
			return name;
	}
	return NULL;
}

int extent_index_load(const struct store *store, const char *which, struct extent_index *index,
		      char id[ID_SIZE], struct error *err)
{
	autoclose int dir = dir_open(store->dir, BACKUPS_DIR, NULL);
	autolist struct list names = { 0 };
	autobuf struct buf bytes = { 0 };
	struct piece piece;

	dir_list(dir, ".", &names, NULL);

	const char *name = find_latest(&names, which);

	if (!name)
		return fail(
			err, STATUS_NOT_FOUND,
			"--since %.100s: this store has no record of such a backup; make a full backup",
			which);
	if (file_read(dir, name, SIZE_MAX / 2, &bytes, err) < 0)
		return -1;

	const fsid_t own = filesystem_id(dir);

	if (bytes.size < sizeof own || memcmp(bytes.data, &own, sizeof own) != 0)
		return fail(
			err, STATUS_CONFLICT,
			"the store has moved to another file system since that backup; make a full backup");
	for (size_t at = sizeof own; at + sizeof piece <= bytes.size; at += sizeof piece)
		extent_index_add(index, memcpy(&piece, bytes.data + at, sizeof piece));
	snprintf(id, ID_SIZE, "%.*s", (int)strcspn(name, "."), name);
	return 0;
}

static void append_piece(const void *node, VISIT visit, void *bytes)
{
	if (visit == postorder || visit == leaf)
		buf_add(bytes, *(struct piece *const *)node, sizeof(struct piece));
}

int extent_index_save(const struct store *store, const char *id, bool is_full,
		      const struct extent_index *index, struct error *err)
{
	autoclose int dir = dir_create(store->dir, BACKUPS_DIR, 0700, err) < 0
				    ? -1
				    : dir_open(store->dir, BACKUPS_DIR, err);
	autofree char *name =
		format_string("%s%s", id, is_full ? FULL_BACKUP_SUFFIX : INCREMENTAL_BACKUP_SUFFIX);
	autolist struct list names = { 0 };
	autobuf struct buf bytes = { 0 };
	const fsid_t own = filesystem_id(dir);

	buf_add(&bytes, &own, sizeof own);
	twalk_r(index->pieces, append_piece, &bytes);
	if (dir < 0 || file_replace(dir, name, &bytes, DURABLE, err) < 0 ||
	    dir_list(dir, ".", &names, err) < 0)
		return -1;

	const char *full = find_latest(&names, "full");

	for (size_t i = 0; i + KEPT_INDEXES < names.count; i++)
		if (names.items[i] != full)
			unlinkat(dir, names.items[i], 0);
	return 0;
}
