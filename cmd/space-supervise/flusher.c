#include "flusher.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process_io.h"
#include "base/units.h"
#include "disk_images.h"
#include "layout/layout.h"

#define MIN_FLUSH_BYTES MIB
#define MIN_FLUSH_INTERVAL_MS 50
#define MIN_CHECK_INTERVAL_MS 20
#define BLOCK_SIZE 4096
/* Sent only to the flusher thread. SIGIO cannot be used, because the main thread waits for it. */
#define WAKE_SIGNAL SIGURG

uint64_t flusher_vmm_bytes(const struct flusher *flusher)
{
	const struct process_io traffic = process_io_read(flusher->proc_io);

	return traffic.read + traffic.written;
}

/* Times one uncached read. The first block holds the guest's superblock, so it is never a hole. */
static uint64_t time_read(int dir)
{
	autoclose int disk = file_open(dir, DISK_FILE, O_RDONLY | O_DIRECT, NULL);
	const deadline_t started_at = deadline_in(0);
	_Alignas(BLOCK_SIZE) char block[BLOCK_SIZE];

	return pread(disk, block, sizeof block, 0) < 0 ? 0
						       : (uint64_t)(deadline_in(0) - started_at);
}

static void flush(struct flusher *flusher, struct process_io before, struct process_io now)
{
	struct flush_progress progress = { .done_bytes = now.read + now.written };

	pthread_mutex_lock(&flusher->lock);
	flusher->flushing_since = deadline_in(0);
	pthread_mutex_unlock(&flusher->lock);
	eventfd_write(flusher->flush_event, 1);

	const uint64_t began_us = monotonic_us();

	disk_images_write_back(flusher->dir);

	const uint64_t took_us = monotonic_us() - began_us;

	flusher->recent_bytes = flusher->recent_bytes * 3 / 4 + now.written - before.written;
	flusher->recent_us = flusher->recent_us * 3 / 4 + took_us;
	progress.write_ms = took_us / 1000;
	progress.write_speed = flusher->recent_bytes * 1000 / (flusher->recent_us / 1000 + 1);
	if (now.read - before.read >= MIN_FLUSH_BYTES / 2)
		progress.read_ms = time_read(flusher->dir);
	pthread_mutex_lock(&flusher->lock);
	flusher->flushing_since = NEVER;
	flusher->progress = progress;
	pthread_mutex_unlock(&flusher->lock);
}

/* Returns false once the thread has been asked to stop. */
static bool sleep_until(struct flusher *flusher, deadline_t deadline)
{
	const struct timespec until = { deadline / 1000, deadline % 1000 * 1000000 };

	pthread_mutex_lock(&flusher->lock);
	while (!flusher->stopping &&
	       pthread_cond_clockwait(&flusher->stop_requested, &flusher->lock, CLOCK_MONOTONIC,
				      &until) == 0)
		;

	const bool keep_going = !flusher->stopping;

	pthread_mutex_unlock(&flusher->lock);
	return keep_going;
}

/* Requests WAKE_SIGNAL for the next access to a file in DIR, which may be -1. */
static bool watch(int dir)
{
	return dir < 0 || fcntl(dir, F_NOTIFY, DN_ACCESS | DN_MODIFY) == 0;
}

static void direct_signals_here(int dir)
{
	fcntl(dir, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() });
	fcntl(dir, F_SETSIG, WAKE_SIGNAL);
}

static void *run(void *context)
{
	struct flusher *flusher = context;
	struct process_io flushed = { 0 };
	deadline_t next = 0;
	sigset_t wake;

	sigemptyset(&wake);
	sigaddset(&wake, WAKE_SIGNAL);
	direct_signals_here(flusher->dir);
	direct_signals_here(flusher->volumes_dir);
	while (sleep_until(flusher, next)) {
		/*
		 * Arm the notification before reading the counters, so that no access goes
		 * unnoticed.
		 */
		const bool watching = watch(flusher->dir) && watch(flusher->volumes_dir);
		const struct process_io now = process_io_read(flusher->proc_io);
		const bool is_due =
			now.read + now.written >= flushed.read + flushed.written + MIN_FLUSH_BYTES;

		next = deadline_in(is_due ? MIN_FLUSH_INTERVAL_MS : MIN_CHECK_INTERVAL_MS);
		if (is_due) {
			flush(flusher, flushed, now);
			flushed = now;
		} else if (watching) {
			sigwaitinfo(&wake, NULL);
		}
	}
	return NULL;
}

int flusher_start(struct flusher *flusher, int dir, pid_t vmm, struct error *err)
{
	autofree char *io_path = format_string("/proc/%d/io", vmm);
	pthread_attr_t attributes;
	sigset_t all;

	/* Reopen the directory, because each open file has only one owner for its notifications. */
	*flusher = (struct flusher){ .dir = dir_open(dir, ".", err),
				     .volumes_dir = dir_open(dir, ATTACHMENTS_DIR, NULL),
				     .proc_io = file_open(AT_FDCWD, io_path, O_RDONLY, err),
				     .flush_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .stop_requested = PTHREAD_COND_INITIALIZER,
				     .flushing_since = NEVER };
	if (flusher->dir < 0 || flusher->proc_io < 0 || flusher->flush_event < 0)
		return fail_errno(err, "cannot monitor the guest's disk I/O");
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	errno = pthread_create(&flusher->thread, &attributes, run, flusher);
	flusher->running = errno == 0;
	pthread_attr_destroy(&attributes);
	return flusher->running ? 0 : fail_errno(err, "cannot start the disk flusher thread");
}

void flusher_stop(struct flusher *flusher)
{
	if (!flusher->running)
		return;
	pthread_mutex_lock(&flusher->lock);
	flusher->stopping = true;
	pthread_cond_signal(&flusher->stop_requested);
	pthread_mutex_unlock(&flusher->lock);
	pthread_kill(flusher->thread, WAKE_SIGNAL);
	pthread_join(flusher->thread, NULL);
	flusher->running = false;
	close_fd(&flusher->dir);
	close_fd(&flusher->volumes_dir);
	close_fd(&flusher->proc_io);
	close_fd(&flusher->flush_event);
}

struct flush_progress flusher_progress(struct flusher *flusher)
{
	pthread_mutex_lock(&flusher->lock);

	struct flush_progress progress = flusher->progress;

	progress.is_flushing = flusher->flushing_since != NEVER;
	if (progress.is_flushing)
		progress.write_ms = MAX(progress.write_ms,
					(uint64_t)(deadline_in(0) - flusher->flushing_since));
	pthread_mutex_unlock(&flusher->lock);
	return progress;
}
