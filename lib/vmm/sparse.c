/*
 * btrfs frees an extent only when no file refers to any part of it, and the pages that a guest
 * still uses are scattered among the pages that it has freed. Holes alone would therefore free
 * little, so the remainder of a mostly unused extent is also rewritten into an extent of its own.
 */
#include "vmm/sparse.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/units.h"
#include "vmm/driver.h"

#define CHUNK MIB
/* Smaller holes would split the file into more pieces than they are worth. */
#define MIN_HOLE_SIZE (64 * KIB)
/* Rewriting data that an earlier save shares takes extra disk space until that save is deleted. */
#define MAX_SHARED_REWRITE (128 * MIB)
#define MIN_SHARED_GAIN (16 * MIB)

struct sparsify {
	int memory;
	uint64_t size;
	bool *unused;
	char *bytes; /* a buffer of CHUNK bytes */
	struct extent *extents;
	size_t count;
	uint64_t shared_rewritten;
};

static int collect_extent(const struct extent *extent, void *context)
{
	struct sparsify *job = context;

	/* The VMM owns the file, and could have allocated extents beyond its end. */
	if (extent->offset % PAGE || extent->size % PAGE ||
	    extent->offset + extent->size > job->size)
		return 0;
	job->extents = reallocate(job->extents, job->count + 1, sizeof *extent);
	job->extents[job->count++] = *extent;
	return 0;
}

/* The pieces that later writes have left of one extent all have the same displacement. */
static uint64_t displacement(const struct extent *extent)
{
	return extent->physical - extent->offset;
}

static int compare_displacements(const void *a, const void *b)
{
	return (displacement(a) > displacement(b)) - (displacement(a) < displacement(b));
}

static int read_chunk(const struct sparsify *job, uint64_t offset, size_t size)
{
	errno = EIO;
	return pread(job->memory, job->bytes, size, (off_t)offset) == (ssize_t)size ? 0 : -1;
}

/* Firecracker saves a page that was written and then freed as a page of zeros. */
static int flag_zeros(const struct sparsify *job, const struct extent *extent)
{
	const uint64_t end = extent->offset + extent->size;

	for (uint64_t offset = extent->offset; offset < end; offset += CHUNK) {
		const size_t size = MIN(CHUNK, end - offset);

		if (read_chunk(job, offset, size) < 0)
			return -1;
		for (size_t at = 0; at < size; at += PAGE)
			job->unused[(offset + at) / PAGE] |= all_zero(job->bytes + at, PAGE);
	}
	return 0;
}

/* Returns where the first hole that is worth punching starts, or END. Sets *HOLE_END. */
static uint64_t next_hole(const struct sparsify *job, uint64_t offset, uint64_t end,
			  uint64_t *hole_end)
{
	for (; offset < end; offset = *hole_end + PAGE) {
		for (*hole_end = offset; *hole_end < end && job->unused[*hole_end / PAGE];)
			*hole_end += PAGE;
		if (*hole_end - offset >= MIN_HOLE_SIZE)
			return offset;
	}
	return *hole_end = end;
}

static uint64_t hole_bytes(const struct sparsify *job, const struct extent *extent)
{
	const uint64_t end = extent->offset + extent->size;
	uint64_t total = 0;

	for (uint64_t offset = extent->offset; offset < end;) {
		const uint64_t hole = next_hole(job, offset, end, &offset);

		total += offset - hole;
	}
	return total;
}

static int rewrite(const struct sparsify *job, uint64_t offset, uint64_t end)
{
	for (; offset < end; offset += CHUNK) {
		const size_t size = MIN(CHUNK, end - offset);

		if (read_chunk(job, offset, size) < 0 ||
		    pwrite_all(job->memory, job->bytes, size, offset) < 0)
			return -1;
	}
	return 0;
}

static int punch_holes(const struct sparsify *job, const struct extent *extent, bool rewrite_rest)
{
	const uint64_t end = extent->offset + extent->size;

	for (uint64_t offset = extent->offset, hole_end; offset < end; offset = hole_end) {
		const uint64_t hole = next_hole(job, offset, end, &hole_end);

		if (hole_end > hole &&
		    fallocate(job->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)hole,
			      (off_t)(hole_end - hole)) < 0)
			return -1;
		if (rewrite_rest && rewrite(job, offset, hole) < 0)
			return -1;
	}
	return 0;
}

static bool is_worth_rewriting(struct sparsify *job, bool shared, uint64_t dropped, uint64_t kept)
{
	if (!shared)
		return dropped >= MIB && dropped >= kept / 4;
	if (dropped < MIN_SHARED_GAIN || dropped < 2 * kept ||
	    job->shared_rewritten + kept > MAX_SHARED_REWRITE)
		return false;
	job->shared_rewritten += kept;
	return true;
}

/* PIECES are the parts of one on-disk extent that the file still refers to. */
static int drop_from_extent(struct sparsify *job, const struct extent *pieces, size_t count)
{
	uint64_t size = 0, dropped = 0;

	for (size_t i = 0; i < count; i++) {
		if (!pieces[i].shared && pieces[i].size >= MIN_HOLE_SIZE &&
		    flag_zeros(job, &pieces[i]) < 0)
			return -1;
		size += pieces[i].size;
		dropped += hole_bytes(job, &pieces[i]);
	}

	const bool rewrite_rest = is_worth_rewriting(job, pieces->shared, dropped, size - dropped);

	for (size_t i = 0; i < count && dropped; i++)
		if (punch_holes(job, &pieces[i], rewrite_rest) < 0)
			return -1;
	return 0;
}

static int drop_from_file(struct sparsify *job)
{
	if (extent_each(job->memory, collect_extent, job) < 0)
		return -1;
	if (job->count)
		qsort(job->extents, job->count, sizeof *job->extents, compare_displacements);
	for (size_t first = 0, end = 0; first < job->count; first = end) {
		while (end < job->count &&
		       displacement(&job->extents[end]) == displacement(&job->extents[first]))
			end++;
		if (drop_from_extent(job, &job->extents[first], end - first) < 0)
			return -1;
	}
	return 0;
}

int sparse_drop_unused(int memory, uint64_t size, bool *unused, struct error *err)
{
	autofree char *bytes = allocate(CHUNK);
	struct sparsify job = { .memory = memory, .size = size, .bytes = bytes };

	job.unused = unused;

	const int result = drop_from_file(&job);

	free_pointer(&job.extents);
	return result < 0 ? fail_errno(err, "cannot remove freed pages from the saved memory") : 0;
}
