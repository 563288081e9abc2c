#include "store/extent_reclaim.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/fs.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "store/btrfs.h"
#include "store/file_extents.h"

#define MIN_GAIN (64 * KIB)
#define MAX_COPIED (256 * MIB)
#define MAX_PIECES (1 << 18)
#define CHUNK MIB

/* The ranges of a file that refer to only part of an extent. */
struct pieces {
	struct file_extent *items;
	size_t count;
};

static void pieces_free(struct pieces *pieces)
{
	free_pointer(&pieces->items);
}

static bool add_if_partial(const struct file_extent *extent, void *context)
{
	struct pieces *pieces = context;

	if (extent->size >= extent->uncompressed_size || extent->whole_size <= MIN_GAIN)
		return true;
	if (pieces->count % 1024 == 0)
		pieces->items = reallocate(pieces->items, pieces->count + 1024, sizeof *extent);
	pieces->items[pieces->count++] = *extent;
	return pieces->count < MAX_PIECES;
}

static int compare_pieces(const void *left, const void *right)
{
	const struct file_extent *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static int copy_piece(int file, int copy, const struct file_extent *piece, char *chunk)
{
	for (uint64_t done = 0; done < piece->size; done += CHUNK) {
		const uint64_t left = piece->size - done, offset = piece->offset + done;
		const ssize_t got = pread(file, chunk, left < CHUNK ? left : CHUNK, (off_t)offset);

		if (got < 0 || pwrite_all(copy, chunk, (size_t)got, offset) < 0)
			return -1;
	}
	return 0;
}

/*
 * Makes the range in FILE refer to the data in COPY. The kernel compares and replaces the range
 * under one lock, and leaves it alone if it has changed since it was copied.
 */
static int dedupe_piece(int file, int copy, const struct file_extent *piece)
{
	autofree struct file_dedupe_range *request =
		allocate(sizeof *request + sizeof *request->info);

	request->src_offset = request->info->dest_offset = piece->offset;
	request->src_length = piece->size;
	request->dest_count = 1;
	request->info->dest_fd = file;
	return ioctl(copy, FIDEDUPERANGE, request);
}

static int rewrite(int dir, int file, const struct file_extent *first, size_t count)
{
	autoclose int copy = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	autofree char *chunk = allocate(CHUNK);

	if (copy < 0)
		return -1;
	items_each(piece, first, count)
		if (copy_piece(file, copy, piece, chunk) < 0)
			return -1;
	/*
	 * Start writing all pieces at once, or else each piece would wait for the disk separately.
	 */
	sync_file_range(copy, 0, 0, SYNC_FILE_RANGE_WRITE);
	items_each(piece, first, count)
		if (dedupe_piece(file, copy, piece) < 0)
			return -1;
	return 0;
}

int extent_reclaim(int dir, const char *name, deadline_t deadline,
		   struct reclaim_progress *progress, struct error *err)
{
	autoclose int file = file_open(dir, name, O_RDONLY | O_NOFOLLOW, err);
	CLEANUP(pieces_free) struct pieces pieces = { 0 };

	if (file < 0)
		return -1;
	if (file_extents_each(file, file_inode(file), add_if_partial, &pieces) < 0)
		return fail_errno(err, "cannot list the extents of %s", name);
	if (!pieces.count)
		return 0;
	qsort(pieces.items, pieces.count, sizeof *pieces.items, compare_pieces);

	/*
	 * The copies use disk space at once, while the extents that they replace are freed later.
	 */
	const uint64_t usable_space = free_bytes(fd_path(file).text) / 4;
	const uint64_t copy_limit = usable_space < MAX_COPIED ? usable_space : MAX_COPIED;
	uint64_t copied = 0;

	for (size_t at = 0, count; at < pieces.count; at += count) {
		const struct file_extent *first = &pieces.items[at];
		uint64_t used = 0; /* uncompressed, so an upper bound on the copy's size */

		for (count = 0; at + count < pieces.count && first[count].address == first->address;
		     count++)
			used += first[count].size;
		if (used > first->whole_size / 4 * 3 || used + MIN_GAIN > first->whole_size ||
		    used > copy_limit || extent_is_shared(file, first->offset))
			continue;
		if (copied + used > copy_limit || (copied && !deadline_left(deadline))) {
			progress->unfinished = true;
			break;
		}
		if (rewrite(dir, file, first, count) < 0)
			return fail_errno(err, "cannot rewrite a part of %s", name);
		copied += used;
		progress->freed_bytes += first->whole_size - used;
	}
	return 0;
}
