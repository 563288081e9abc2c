/*
 * Decides when to return the blocks that a guest has freed to the store; hole_punch.c does the
 * work. Every deletion reaches the disk as a write to the journal, so a guest that does not write
 * is never queried.
 */
#include "hole_punch.h"

#include <sys/ioctl.h>

#include <linux/btrfs.h>

#include "base/extent.h"
#include "layout/layout.h"
#include "store/btrfs.h"
#include "store/extent_reclaim.h"

#define DELAY SECONDS(10)
#define URGENT_GROWTH (128 * MIB)
/* After a run, the next run waits this many times as long as the run took. */
#define COOLDOWN_FACTOR 9
/* A commit of the guest's journal that began this long ago is assumed to have finished. */
#define COMMIT_TIME SECONDS(5)
/* How much a new sandbox can write before it is first queried. */
#define FIRST_WRITES (4 * MIB)
/* How much a guest that is paused for lack of disk space may write while it replies. */
#define PAUSED_ALLOWANCE (32 * MIB)
#define MIN_BYTES_FOR_COMMIT (32 * MIB)

struct budget {
	uint64_t time_ms, min_bytes;
};

static const struct budget background = { SECONDS(1), 8 * MIB };
static const struct budget thorough = { SECONDS(10), MIB };

static struct disk_activity activity_of(const struct supervisor *self)
{
	return watchdog_disk_activity(&self->disk_watch.watchdog);
}

static void schedule(struct reclaim *reclaim, uint64_t delay_ms)
{
	reclaim->due = deadline_earlier(
		reclaim->due, deadline_later(deadline_in(delay_ms), reclaim->cooldown_until));
}

void reclaim_on_write(struct supervisor *self)
{
	const struct disk_activity disk = activity_of(self);
	const uint64_t allocated = disk.allocated_bytes;

	if (disk.stamp != self->reclaim.clean_stamp)
		schedule(&self->reclaim,
			 allocated > self->reclaim.allocated_bytes + URGENT_GROWTH ? 0 : DELAY);
}

/*
 * Whether punching holes could free any space. A new sandbox shares its blocks with its template,
 * which keeps them allocated in the store.
 */
static bool has_own_blocks(struct supervisor *self)
{
	struct extent_usage usage = { 0 };

	if (self->reclaim.has_own_blocks || *self->sandbox.parent ||
	    attachments_have_mode(&self->volumes, VOLUME_RW) ||
	    attachments_have_mode(&self->volumes, VOLUME_COW))
		return true;
	extent_measure(self->dir, DISK_FILE, &usage);
	return self->reclaim.has_own_blocks = usage.exclusive_bytes >= FIRST_WRITES;
}

/* Returns whether it has reached the end of the disk. */
static bool punch_disk(struct supervisor *self, struct hole_punch *punch, deadline_t deadline)
{
	struct error err;
	int result = !self->reclaim.agent_refuses;

	while (result > 0 && deadline_left(deadline) && !self->end_reason &&
	       vm_should_keep_waiting(self, punch->started_at)) {
		result = hole_punch_next_range(self, punch, &err);
		/* The guest may have been writing all the while. */
		if (!self->end_reason && !vm_paused(self))
			disk_space_check(self);
	}
	if (result < 0) {
		log_message(self, "the guest's free disk blocks were not returned to the store: %s",
			    err.text);
		self->reclaim.agent_refuses = !err.cause;
	}
	self->reclaim.offset = result ? punch->offset : 0;
	return result == 0;
}

/* The next disk_space_check() restores the normal limits. */
static void allow_writes_while_paused(struct supervisor *self)
{
	struct watchdog *watchdog = &self->disk_watch.watchdog;

	watchdog_set_disk_limits(watchdog,
				 btrfs_space_read(&watchdog->gauge).used + PAUSED_ALLOWANCE,
				 self->limits.min_free / 8, UINT64_MAX);
}

/* A paused guest is resumed to report its free blocks, and then commits its journal. */
static bool can_write_to_reply(const struct supervisor *self)
{
	return !self->paused_for_disk_space ||
	       btrfs_space_read(&self->disk_watch.watchdog.gauge).free >
		       self->limits.min_free / 8 + PAUSED_ALLOWANCE;
}

/* Returns the size of a disk image, or 0 if it is unused or is about to be removed. */
static uint64_t size_to_reclaim(const struct supervisor *self, size_t image)
{
	items_each(volume, &self->volumes.items[0], self->volumes.count)
		if (volume->drive + 1 == image && (!self->removing || volume->mode == VOLUME_RW))
			return volume->size_bytes;
	return image == 0 && !self->removing ? self->sandbox.resources.disk_bytes : 0;
}

/* Returns whether it has done all that there was to do in the current image. */
static bool run_on_image(struct supervisor *self, const struct budget *budget)
{
	const size_t image = self->reclaim.image;
	autoclose int disk = file_open(self->dir, disk_image_path(image), O_RDWR, NULL);
	struct hole_punch punch = { .disk = disk,
				    .image = image,
				    .size_bytes = size_to_reclaim(self, image),
				    .started_at = deadline_in(0),
				    .min_bytes = budget->min_bytes,
				    .offset = self->reclaim.offset };
	struct reclaim_progress progress = { 0 };
	struct error err;
	const bool punched = punch_disk(self, &punch, deadline_in(budget->time_ms));

	if (self->end_reason || !vm_should_keep_waiting(self, punch.started_at))
		return false;
	if (extent_reclaim(self->dir, disk_image_path(image), deadline_in(budget->time_ms),
			   &progress, &err) < 0)
		log_message(self, "%s", err.text);
	/* Start a btrfs commit, or the space would become free only after up to 30 seconds. */
	if (punch.punched_bytes + progress.freed_bytes >= MIN_BYTES_FOR_COMMIT)
		ioctl(disk, BTRFS_IOC_START_SYNC, NULL);
	return punched && !progress.unfinished;
}

/* Returns whether it has done all that there was to do. */
static bool run(struct supervisor *self, const struct budget *budget)
{
	struct reclaim *reclaim = &self->reclaim;
	bool finished = true;

	for (; reclaim->image < WRITABLE_IMAGES && !self->end_reason; reclaim->image++) {
		if (!size_to_reclaim(self, reclaim->image))
			reclaim->offset = 0;
		else if (!run_on_image(self, budget))
			finished = false;
		if (reclaim->offset)
			return false;
	}
	reclaim->image = 0;
	return finished;
}

static bool may_be_damaged(const struct supervisor *self)
{
	return self->mode == START_RESCUE || *self->disk_error || self->vmm.disk_error;
}

void reclaim_now(struct supervisor *self, bool always)
{
	struct reclaim *reclaim = &self->reclaim;
	const struct disk_activity disk = activity_of(self);

	if (vm_paused(self) || may_be_damaged(self) ||
	    (!always && (disk.stamp == reclaim->clean_stamp || !has_own_blocks(self))))
		return;
	reclaim->image = reclaim->offset = 0;
	if (run(self, &thorough))
		reclaim->clean_stamp = disk.stamp;
}

deadline_t reclaim_due(const struct supervisor *self)
{
	const struct reclaim *reclaim = &self->reclaim;

	if (self->pause_reason || self->paused_for_memory || may_be_damaged(self))
		return NEVER;
	if (self->paused_for_disk_space)
		return reclaim->tried_while_paused ? NEVER : reclaim->cooldown_until;
	return reclaim->due;
}

void reclaim_run(struct supervisor *self)
{
	struct reclaim *reclaim = &self->reclaim;

	reclaim->tried_while_paused &= self->paused_for_disk_space;
	if (deadline_left(reclaim_due(self)))
		return;

	const deadline_t started_at = deadline_in(0);
	const struct disk_activity before = activity_of(self);
	const bool settled = before.written_ms + COMMIT_TIME < realtime_ms();
	const bool from_the_start = reclaim->image == 0 && reclaim->offset == 0;

	reclaim->due = NEVER;
	reclaim->tried_while_paused = self->paused_for_disk_space;

	const bool needless = before.stamp == reclaim->clean_stamp || !has_own_blocks(self);

	if ((!from_the_start || !needless) && can_write_to_reply(self)) {
		if (self->paused_for_disk_space)
			allow_writes_while_paused(self);

		const bool finished = run(self, &background);

		if (self->paused_for_disk_space && !self->end_reason)
			disk_space_check(self);
		/*
		 * A pass over the disk can take several runs. It covers what was written before the
		 * first run.
		 */
		if (from_the_start)
			reclaim->start_stamp = settled ? before.stamp : 0;
		/*
		 * The backup from before a wake shares the disk's extents, so none can be freed
		 * while it exists.
		 */
		if (finished && self->trial.kept_until == NEVER)
			reclaim->clean_stamp = reclaim->start_stamp;
		reclaim->cooldown_until =
			deadline_in(COOLDOWN_FACTOR * (uint64_t)(deadline_in(0) - started_at));
		if (!finished || reclaim->clean_stamp != before.stamp)
			schedule(reclaim, DELAY);
	}
	reclaim->allocated_bytes = activity_of(self).allocated_bytes;
}
