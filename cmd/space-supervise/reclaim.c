/*
 * Decides when to return the blocks that a guest has freed to the store; hole_punch.c does the
 * work. Every deletion reaches the disk as a write to the journal, so a guest that does not write
 * is never queried.
 */
#include "hole_punch.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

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

static struct stat stat_disk(const struct supervisor *self)
{
	struct stat disk = { 0 };

	fstatat(self->dir, DISK_FILE, &disk, 0);
	return disk;
}

static uint64_t written_ns(const struct stat *disk)
{
	return (uint64_t)disk->st_mtim.tv_sec * 1000000000 + (uint64_t)disk->st_mtim.tv_nsec;
}

static void schedule(struct reclaim *reclaim, uint64_t delay_ms)
{
	reclaim->due = deadline_earlier(
		reclaim->due, deadline_later(deadline_in(delay_ms), reclaim->cooldown_until));
}

void reclaim_on_write(struct supervisor *self)
{
	const struct stat disk = stat_disk(self);
	const uint64_t allocated = (uint64_t)disk.st_blocks * 512;

	if (written_ns(&disk) != self->reclaim.clean_mtime_ns)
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

	if (self->reclaim.has_own_blocks || *self->sandbox.parent)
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

/* Returns whether it has done all that there was to do. */
static bool run(struct supervisor *self, const struct budget *budget)
{
	autoclose int disk = file_open(self->dir, DISK_FILE, O_RDWR, NULL);
	struct hole_punch punch = { .disk = disk,
				    .started_at = deadline_in(0),
				    .min_bytes = budget->min_bytes,
				    .offset = self->reclaim.offset };
	struct reclaim_progress progress = { 0 };
	struct error err;
	const bool punched = punch_disk(self, &punch, deadline_in(budget->time_ms));

	if (self->end_reason || !vm_should_keep_waiting(self, punch.started_at))
		return false;
	if (extent_reclaim(self->dir, DISK_FILE, deadline_in(budget->time_ms), &progress, &err) < 0)
		log_message(self, "%s", err.text);
	/* Start a btrfs commit, or the space would become free only after up to 30 seconds. */
	if (punch.punched_bytes + progress.freed_bytes >= MIN_BYTES_FOR_COMMIT)
		ioctl(disk, BTRFS_IOC_START_SYNC, NULL);
	return punched && !progress.unfinished;
}

static bool may_be_damaged(const struct supervisor *self)
{
	return self->mode == START_RESCUE || *self->disk_error || self->vmm.disk_error;
}

void reclaim_now(struct supervisor *self, bool always)
{
	struct reclaim *reclaim = &self->reclaim;
	const struct stat disk = stat_disk(self);

	if (vm_paused(self) || may_be_damaged(self) ||
	    (!always && (written_ns(&disk) == reclaim->clean_mtime_ns || !has_own_blocks(self))))
		return;
	reclaim->offset = 0;
	if (run(self, &thorough))
		reclaim->clean_mtime_ns = written_ns(&disk);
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
	const struct stat before = stat_disk(self);
	const bool settled = written_ns(&before) / 1000000 + COMMIT_TIME < realtime_ms();
	const bool from_the_start = reclaim->offset == 0;

	reclaim->due = NEVER;
	reclaim->tried_while_paused = self->paused_for_disk_space;

	const bool needless =
		written_ns(&before) == reclaim->clean_mtime_ns || !has_own_blocks(self);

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
			reclaim->start_mtime_ns = settled ? written_ns(&before) : 0;
		/*
		 * The backup from before a wake shares the disk's extents, so none can be freed
		 * while it exists.
		 */
		if (finished && self->trial.kept_until == NEVER)
			reclaim->clean_mtime_ns = reclaim->start_mtime_ns;
		reclaim->cooldown_until =
			deadline_in(COOLDOWN_FACTOR * (uint64_t)(deadline_in(0) - started_at));
		if (!finished || reclaim->clean_mtime_ns != written_ns(&before))
			schedule(reclaim, DELAY);
	}
	reclaim->allocated_bytes = (uint64_t)stat_disk(self).st_blocks * 512;
}
