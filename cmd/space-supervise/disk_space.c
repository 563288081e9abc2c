/*
 * Keeps the guest from filling the store. Disk images are sparse, so together they may be larger
 * than the store. While a guest writes, the store is grown ahead of it. When the guest's scope runs
 * out of disk space, the guest is paused until space is available, so that neither it nor a
 * neighbour ever sees a write fail.
 */
#include "supervisor.h"

#include <errno.h>
#include <sys/param.h>

#include "base/process_io.h"
#include "layout/layout.h"
#include "store/loop_image.h"

#define BUSY_CHECK_MS 100
#define FIRST_PAUSED_CHECK_MS 500
#define MAX_PAUSED_CHECK_MS SECONDS(8)
#define IDLE_CHECK_MS SECONDS(2)
#define MIN_BYTES_TO_RUN MIB
/* Larger than MIN_BYTES_TO_RUN, so that a guest is not resumed only to be paused again. */
#define MIN_BYTES_TO_RESUME (16 * MIB)
#define CLEAN_UP_BYTES (48 * MIB)

/*
 * Requests a SIGIO for the next write to a file of the sandbox. Unlike inotify, F_NOTIFY has no
 * per-user limit, and it costs nothing while the guest is idle.
 */
static void arm_write_notification(struct supervisor *self)
{
	struct disk_watch *watch = &self->disk_watch;

	watch->writing =
		fcntl(self->dir, F_NOTIFY, DN_MODIFY) < 0 ||
		(watch->volumes_dir >= 0 && fcntl(watch->volumes_dir, F_NOTIFY, DN_MODIFY) < 0);
	watch->next_check = watch->writing		? deadline_in(BUSY_CHECK_MS)
			    : watch->shares_file_system ? deadline_in(IDLE_CHECK_MS)
							: NEVER;
}

int disk_space_begin(struct supervisor *self, struct error *err)
{
	self->disk_watch.shares_file_system = !loop_image_exists(self->store.path);
	self->disk_watch.volumes_dir = dir_open(self->dir, ATTACHMENTS_DIR, NULL);
	if (watchdog_start(&self->disk_watch.watchdog, self->store.path, self->dir, &self->vmm,
			   err) < 0)
		return -1;
	disk_space_check_soon(self);
	return 0;
}

void disk_space_check_soon(struct supervisor *self)
{
	self->disk_watch.stamp = 0;
	self->disk_watch.next_check = deadline_in(0);
}

void disk_space_on_write(struct supervisor *self)
{
	struct disk_watch *watch = &self->disk_watch;

	watch->next_check = deadline_earlier(
		watch->next_check,
		deadline_in(watchdog_has_tripped(&watch->watchdog) ? 0 : BUSY_CHECK_MS));
	watch->writing = true;
}

void disk_space_unblock_vmm(struct supervisor *self)
{
	if (watchdog_continue_vmm(&self->disk_watch.watchdog))
		self->disk_watch.next_check = deadline_in(0);
}

static struct free_space_request request_for(const struct supervisor *self,
					     enum write_purpose purpose, uint64_t bytes)
{
	return (struct free_space_request){ &self->sandbox.scope, purpose, bytes,
					    self->limits.min_free, false };
}

bool disk_space_can_add(const struct supervisor *self, uint64_t bytes)
{
	const struct free_space_request request = request_for(self, PURPOSE_CREATE, bytes);

	return free_space_check(&self->store, &request, NULL, NULL) == 0;
}

int disk_space_claim_for_save(const struct supervisor *self, enum write_purpose purpose,
			      struct error *err)
{
	const struct free_space_request request =
		request_for(self, purpose, vmm_save_estimate(&self->vmm));

	return free_space_claim(&self->store, &request, err);
}

static uint64_t written_by_vmm(const struct supervisor *self)
{
	return process_io_read(self->disk_watch.watchdog.proc_io).written;
}

/* Returns how many bytes the guest may write now, or 0 with the cause in disk_watch.refusal. */
static uint64_t find_allowance(struct supervisor *self, bool exact, struct free_space *found)
{
	struct disk_watch *watch = &self->disk_watch;
	const uint64_t min_bytes =
		self->paused_for_disk_space ? MIN_BYTES_TO_RESUME : MIN_BYTES_TO_RUN;
	struct free_space_request request = request_for(self, watch->purpose, min_bytes);
	const uint64_t writes_left =
		watch->purpose == PURPOSE_VM_SHUTDOWN
			? subtract_or_zero(watch->shutdown_max_written, written_by_vmm(self))
			: 0;

	request.exact =
		exact || (watch->purpose != PURPOSE_GUEST_WRITE && writes_left < MIN_BYTES_TO_RUN);
	if (free_space_check(&self->store, &request, found, &watch->refusal) < 0)
		return 0;
	if (watch->purpose == PURPOSE_GUEST_CLEANUP && found->write_bytes > MIN_BYTES_TO_RESUME)
		watch->purpose = PURPOSE_GUEST_WRITE;
	if (watch->purpose == PURPOSE_GUEST_WRITE)
		return found->write_bytes;

	const uint64_t exception_left =
		writes_left >= MIN_BYTES_TO_RUN
			? writes_left
			: subtract_or_zero(watch->exception_max_usage, found->usage);

	if (exception_left >= MIN_BYTES_TO_RUN)
		return MAX(MIN(exception_left, found->bytes), found->write_bytes);
	watch->purpose = PURPOSE_GUEST_WRITE;
	return find_allowance(self, exact, found);
}

/* Data that overwrites older data is not charged to any scope until it has been written back. */
static void flush_disk(const struct supervisor *self)
{
	disk_images_write_back(self->vmm.config.dir);
}

static void schedule_while_paused(struct disk_watch *watch, uint64_t check_took_ms)
{
	watch->paused_check_ms =
		MIN(MAX(2 * watch->paused_check_ms, FIRST_PAUSED_CHECK_MS), MAX_PAUSED_CHECK_MS);
	watch->next_check = deadline_in(watch->paused_check_ms + 20 * check_took_ms);
	watch->writing = false;
	fcntl(SANDBOX_DIR_FD, F_NOTIFY, 0);
	fcntl(watch->volumes_dir, F_NOTIFY, 0);
}

void disk_space_check(struct supervisor *self)
{
	struct disk_watch *watch = &self->disk_watch;
	const bool was_paused = vm_paused(self), was_full = self->paused_for_disk_space;
	const deadline_t started_at = deadline_in(0);
	struct free_space found;
	struct error err;

	/* Arm the notification before measuring, so that no write goes unnoticed. */
	arm_write_notification(self);
	if (watchdog_has_tripped(&watch->watchdog))
		flush_disk(self);

	/*
	 * Space that others free can hide growth in the store's total, but not in the disk image's
	 * size.
	 */
	const uint64_t allocated = watchdog_disk_activity(&watch->watchdog).allocated_bytes;
	const bool exact = allocated + MIN_BYTES_TO_RUN > watch->max_allocated;
	const uint64_t allowance = find_allowance(self, exact, &found);

	if (exact || allocated + allowance < watch->max_allocated)
		watch->max_allocated = allocated + allowance;
	/* The limit on free space matters if the store image does not grow in time. */
	watchdog_set_disk_limits(&watch->watchdog, found.store_used + allowance,
				 self->limits.min_free /
					 (watch->purpose == PURPOSE_GUEST_WRITE ? 2 : 16),
				 watch->max_allocated);
	self->paused_for_disk_space = !allowance;
	self->unsynced |= self->paused_for_disk_space && !was_paused;
	if (self->paused_for_disk_space != was_full)
		vm_apply_pause_state(self, was_paused, &err);
	watchdog_cancel_kill(&watch->watchdog);
	watchdog_continue_vmm(&watch->watchdog);
	if (self->vmm.write_failed && !vm_paused(self))
		vm_set_vmm_paused(self, false, &err);
	if (self->paused_for_disk_space)
		schedule_while_paused(watch, (uint64_t)(deadline_in(0) - started_at));
	else
		watch->paused_check_ms = 0;
}

void disk_space_grant_exception(struct supervisor *self, enum write_purpose purpose)
{
	struct disk_watch *watch = &self->disk_watch;
	const bool shuts_down = purpose == PURPOSE_VM_SHUTDOWN;
	const uint64_t bytes = shuts_down ? self->sandbox.resources.memory_bytes : 0;
	const struct free_space_request request =
		request_for(self, PURPOSE_GUEST_WRITE, bytes + MIN_BYTES_TO_RESUME);
	struct free_space found;
	const bool is_short = free_space_check(&self->store, &request, &found, NULL) < 0;

	if (!is_short && !shuts_down)
		return;
	watch->purpose = purpose;
	watch->exception_max_usage = is_short ? found.usage + bytes + CLEAN_UP_BYTES : 0;
	watch->shutdown_max_written = written_by_vmm(self) + bytes + CLEAN_UP_BYTES;
}

int disk_space_paused_error(const struct supervisor *self, bool suggest_wake, struct error *err)
{
	const struct error *refusal = &self->disk_watch.refusal;

	error_set(err, refusal->status, "the sandbox is paused: %s%s", refusal->text,
		  suggest_wake ? ", or wake the sandbox to delete files" : "");
	error_set_cause(err, refusal->cause);
	error_set_reason(err, REASON_OUT_OF_DISK);
	return -1;
}

/* Other programs can fill a file system that the store shares, while the guest does nothing. */
static bool is_nearly_full(const struct supervisor *self)
{
	return self->disk_watch.shares_file_system &&
	       free_bytes(self->store.path) < self->limits.min_free / 4;
}

/*
 * The supervisor's status and logs are in the watched directory too, so check the disk's mtime. A
 * guest that only reads needs no disk space.
 */
void disk_space_check_if_written(struct supervisor *self)
{
	const uint64_t before = self->disk_watch.stamp;

	arm_write_notification(self);
	self->disk_watch.stamp = watchdog_disk_activity(&self->disk_watch.watchdog).stamp;
	if (self->paused_for_disk_space || self->vmm.write_failed ||
	    watchdog_has_tripped(&self->disk_watch.watchdog) || self->disk_watch.stamp != before ||
	    is_nearly_full(self))
		disk_space_check(self);
}
