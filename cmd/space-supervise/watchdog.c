#include "watchdog.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pidfd.h"
#include "base/process_io.h"
#include "base/units.h"
#include "memory/host_memory.h"

#define CHECK_INTERVAL_NS 10000000
#define MIN_GROWTH_BYTES (32 * MIB)
/*
 * More than Linux queues for a disk. A save, which writes at most the guest's memory, is allowed
 * for separately.
 */
#define MAX_QUEUED_BYTES (256 * MIB)

struct disk_activity watchdog_disk_activity(const struct watchdog *watchdog)
{
	return disk_images_activity(&watchdog->disks);
}

static bool is_past_disk_limits(const struct watchdog *watchdog)
{
	const struct disk_activity activity = watchdog_disk_activity(watchdog);

	if (activity.stamp == watchdog->stamp)
		return false;

	const struct btrfs_space space = btrfs_space_read(&watchdog->gauge);

	return space.used > watchdog->max_used || space.free < watchdog->min_free ||
	       activity.allocated_bytes > watchdog->max_allocated;
}

static void trip(struct watchdog *watchdog)
{
	watchdog->tripped = true;
	sys_pidfd_send_signal(watchdog->vmm, SIGSTOP);
	kill(getpid(), SIGIO);
}

static void check_limits(struct watchdog *watchdog)
{
	if (watchdog->kill_threshold != UINT64_MAX &&
	    process_io_read(watchdog->proc_io).written > watchdog->kill_threshold) {
		watchdog->killed = true;
		sys_pidfd_send_signal(watchdog->vmm, SIGKILL);
	}

	/* Check the disk even if the VMM has already been stopped for its memory use. */
	const bool is_past = watchdog->disks.fds[0] >= 0 && is_past_disk_limits(watchdog);

	if (is_past && watchdog->kill_threshold == UINT64_MAX)
		watchdog->kill_threshold =
			process_io_read(watchdog->proc_io).written + watchdog->overrun_bytes;
	if (!watchdog->tripped && (is_past || process_memory_from_statm(watchdog->statm).resident >
						      watchdog->max_resident))
		trip(watchdog);
}

static void *run(void *context)
{
	struct watchdog *watchdog = context;

	for (uint64_t ticks; read(watchdog->timer, &ticks, sizeof ticks) > 0 || errno == EINTR;) {
		pthread_mutex_lock(&watchdog->lock);
		check_limits(watchdog);
		pthread_mutex_unlock(&watchdog->lock);
	}
	return NULL;
}

int watchdog_watch_vmm(struct watchdog *watchdog, const struct vmm *vmm, struct error *err)
{
	autofree char *io_path = format_string("/proc/%d/io", vmm->process.pid);

	pthread_mutex_lock(&watchdog->lock);
	close_fd(&watchdog->proc_io);
	close_fd(&watchdog->vmm);
	watchdog->proc_io = file_open(AT_FDCWD, io_path, O_RDONLY, NULL);
	watchdog->vmm = fcntl(vmm->process.pidfd, F_DUPFD_CLOEXEC, 0);
	watchdog->kill_threshold = UINT64_MAX;
	pthread_mutex_unlock(&watchdog->lock);
	return watchdog->proc_io < 0 || watchdog->vmm < 0 ? fail_errno(err, "cannot watch the VMM")
							  : 0;
}

int watchdog_start(struct watchdog *watchdog, const char *store, int sandbox_dir,
		   const struct vmm *vmm, struct error *err)
{
	pthread_t thread;

	watchdog->gauge = btrfs_space_reader_open(store);
	if (disk_images_open(&watchdog->disks, sandbox_dir, err) < 0 ||
	    watchdog_watch_vmm(watchdog, vmm, err) < 0)
		return -1;
	watchdog->overrun_bytes = vmm->config.memory_bytes + MAX_QUEUED_BYTES;
	watchdog->stamp = watchdog_disk_activity(watchdog).stamp;
	watchdog->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (watchdog->timer < 0 || (errno = pthread_create(&thread, NULL, run, watchdog)))
		return fail_errno(err, "cannot start the VM's watchdog thread");
	return 0;
}

void watchdog_enable(struct watchdog *watchdog, bool enabled)
{
	const struct timespec interval = { 0, enabled ? CHECK_INTERVAL_NS : 0 };

	if (enabled != watchdog->enabled &&
	    timerfd_settime(watchdog->timer, 0, &(struct itimerspec){ interval, interval }, NULL) ==
		    0)
		watchdog->enabled = enabled;
}

void watchdog_set_disk_limits(struct watchdog *watchdog, uint64_t max_used, uint64_t min_free,
			      uint64_t max_allocated)
{
	pthread_mutex_lock(&watchdog->lock);
	watchdog->max_used = max_used;
	watchdog->min_free = min_free;
	watchdog->max_allocated = max_allocated;
	watchdog->stamp = watchdog_disk_activity(watchdog).stamp;
	pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_watch_memory(struct watchdog *watchdog, pid_t vmm)
{
	autofree char *path = format_string("/proc/%d/statm", vmm);

	pthread_mutex_lock(&watchdog->lock);
	close_fd(&watchdog->statm);
	watchdog->statm = file_open(AT_FDCWD, path, O_RDONLY, NULL);
	pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_limit_memory_growth(struct watchdog *watchdog, uint64_t bytes)
{
	pthread_mutex_lock(&watchdog->lock);
	watchdog->max_resident =
		process_memory_from_statm(watchdog->statm).resident + MAX(bytes, MIN_GROWTH_BYTES);
	pthread_mutex_unlock(&watchdog->lock);
}

bool watchdog_has_tripped(struct watchdog *watchdog)
{
	pthread_mutex_lock(&watchdog->lock);

	const bool tripped = watchdog->tripped;

	pthread_mutex_unlock(&watchdog->lock);
	return tripped;
}

bool watchdog_continue_vmm(struct watchdog *watchdog)
{
	pthread_mutex_lock(&watchdog->lock);

	const bool tripped = watchdog->tripped;

	if (tripped) {
		const uint64_t resident = process_memory_from_statm(watchdog->statm).resident;

		watchdog->max_resident = MAX(watchdog->max_resident, resident + MIN_GROWTH_BYTES);
		watchdog->stamp = watchdog_disk_activity(watchdog).stamp;
		sys_pidfd_send_signal(watchdog->vmm, SIGCONT);
	}
	watchdog->tripped = false;
	pthread_mutex_unlock(&watchdog->lock);
	return tripped;
}

void watchdog_cancel_kill(struct watchdog *watchdog)
{
	pthread_mutex_lock(&watchdog->lock);
	watchdog->kill_threshold = UINT64_MAX;
	pthread_mutex_unlock(&watchdog->lock);
}

bool watchdog_end(struct watchdog *watchdog)
{
	pthread_mutex_lock(&watchdog->lock);

	const bool killed = watchdog->killed;

	watchdog->tripped = true;
	disk_images_close(&watchdog->disks);
	pthread_mutex_unlock(&watchdog->lock);
	return killed;
}
