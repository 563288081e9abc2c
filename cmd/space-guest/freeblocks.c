#include "freeblocks.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/fsmap.h>

#include "base/process.h"
#include "disk.h"
#include "guest/blockmap.h"
#include "guest/protocol.h"
#include "shutdown.h"
#include "volumes.h"

/* One block group is mapped at a time. At worst, each of its blocks has a record of its own. */
#define GROUP_SIZE (128 * MIB)
#define MAX_RECORDS (GROUP_SIZE / (4 * KIB))

/*
 * The kernel answers from the allocator's own bitmaps, as it does for fstrim(8). A deleted block is
 * free there only once the journal has committed the deletion, so no replay can need its contents.
 */
static int mark_free_in_group(int root, uint64_t group, struct fsmap_head *query,
			      struct blockmap *free_units)
{
	struct stat st;

	if (fstat(root, &st) < 0)
		return -1;
	*query = (struct fsmap_head){ .fmh_count = MAX_RECORDS };
	query->fmh_keys[0] =
		(struct fsmap){ .fmr_device = (uint32_t)st.st_dev, .fmr_physical = group };
	query->fmh_keys[1] = (struct fsmap){ .fmr_device = (uint32_t)st.st_dev,
					     .fmr_physical = group + GROUP_SIZE - 1,
					     .fmr_owner = UINT64_MAX };
	if (ioctl(root, FS_IOC_GETFSMAP, query) < 0)
		return -1;
	for (uint32_t i = 0; i < query->fmh_entries; i++) {
		const struct fsmap *record = &query->fmh_recs[i];

		if ((record->fmr_flags & FMR_OF_SPECIAL_OWNER) && record->fmr_owner == FMR_OWN_FREE)
			blockmap_set(free_units, record->fmr_physical,
				     record->fmr_physical + record->fmr_length);
	}
	return 0;
}

/* If ROOT is -1, no block is reported as free. */
static int build_reply(int root, const struct frame *request, struct buf *reply, struct error *err)
{
	const uint64_t offset = field_number(request, FIELD_OFFSET);
	const uint64_t limit = offset + field_number(request, FIELD_SIZE);
	autofree struct blockmap *wanted = blockmap_new(offset, limit);
	autofree struct blockmap *free_units = blockmap_new(offset, limit);
	autofree struct fsmap_head *query = allocate(fsmap_sizeof(MAX_RECORDS));
	struct frame bits;

	if (!field_find(request, FIELD_BITMAP, &bits) || bits.size != blockmap_size(wanted))
		return fail(err, STATUS_INVALID, "the host sent a block bitmap of the wrong size");
	if (root >= 0)
		memcpy(wanted->bits, bits.data, bits.size);
	/* On a directory, fsync() commits the journal without writing back dirty files. */
	if (root >= 0 && (field_number(request, FIELD_FLAGS) & FIND_FREE_COMMIT) && fsync(root) < 0)
		return fail_errno(err, "cannot commit the filesystem's journal");
	for (uint64_t start, end = 0, group = 0; blockmap_next_run(wanted, &start, &end);) {
		if (group < start)
			group = start - start % GROUP_SIZE;
		for (; group < end; group += GROUP_SIZE)
			if (mark_free_in_group(root, group, query, free_units) < 0)
				return fail_errno(err, "cannot list the filesystem's free blocks");
	}
	protocol_add_acceptance(reply, 0);
	frame_add(reply, FRAME_DATA, free_units->bits, bits.size);
	return 0;
}

/* Returns the root directory of the filesystem that REQUEST is about, or -1 if it is unusable. */
static int open_filesystem(int root, const struct frame *request)
{
	const uint64_t drive = field_number(request, FIELD_DRIVE);
	struct frame field;

	if (!field_find(request, FIELD_DRIVE, &field))
		return root;
	return drive < VOLUME_DRIVES && !volume_has_errors(drive) ? volume_open(drive) : -1;
}

int freeblocks_reply(const struct pinned_fds *pinned, int socket, const struct frame *request,
		     struct error *err)
{
	/* The bitmaps may be wrong, and e2fsck may yet find files in blocks that seem free. */
	if (boot_is_rescue() || disk_has_errors(pinned->error_count))
		return fail(err, STATUS_FAILED, "the root filesystem may be damaged");

	const pid_t child = process_clone(0, -1, NULL);

	if (child < 0)
		return fail_with_cause(err, ENOMEM, STATUS_FAILED,
				       "cannot start a process in the sandbox");
	if (child)
		return 0;

	struct buf reply = { 0 };
	const int root = dup2(pinned->root, STDIN_FILENO);
	const int connection = dup2(socket, STREAMS);

	close_range(STREAMS + 1, ~0U, 0);

	int filesystem = open_filesystem(root, request);

	if (build_reply(filesystem, request, &reply, err) < 0)
		protocol_add_refusal(&reply, err);
	close_fd(&filesystem); /* it would keep a volume from being unmounted */
	reply_and_exit(connection, &reply);
}
