/*
 * A thread that stops the VMM with SIGSTOP when its guest has written as much as it may, or when
 * the VMM's memory has grown too much. The supervisor's main thread can block on the disk for many
 * seconds, and in that time a guest could fill the store. This thread never waits for the disk. It
 * allocates no memory, so the supervisor can still use process_clone().
 *
 * Writes that a VMM has already submitted to the kernel continue while it is stopped. A hostile
 * guest can queue many times the size of its memory, so the watchdog kills a VMM that overruns its
 * limit by more than a well-behaved VMM can.
 */
#pragma once

#include <pthread.h>

#include "disk_images.h"
#include "store/btrfs.h"
#include "vmm/vmm.h"

struct watchdog {
	pthread_mutex_t lock;
	struct btrfs_space_reader gauge;
	struct disk_images disks;
	int timer, vmm; /* `vmm` is a pidfd; `timer` is -1 until watchdog_start() */
	bool enabled;
	uint64_t max_used, min_free; /* limits on the store */
	uint64_t max_allocated;	     /* the limit on the disk images */
	uint64_t stamp; /* of the disk images, when the limits were last set, or the VMM last
			   continued */
	int statm;	/* the VMM's /proc/PID/statm */
	uint64_t max_resident;
	bool tripped;
	int proc_io;		/* the VMM's /proc/PID/io */
	uint64_t overrun_bytes; /* what the VMM may still write after it has been stopped */
	/* the count of written bytes at which to kill the VMM, or UINT64_MAX */
	uint64_t kill_threshold;
	bool killed;
};

#define WATCHDOG_INIT \
	{ \
		.lock = PTHREAD_MUTEX_INITIALIZER, .timer = -1, .vmm = -1, \
		.disks = DISK_IMAGES_INIT, .statm = -1, .proc_io = -1, \
		.kill_threshold = UINT64_MAX, .max_used = UINT64_MAX, .max_allocated = UINT64_MAX, \
		.max_resident = UINT64_MAX \
	}

/* Starts the thread. When the watchdog trips, it stops the VMM and sends SIGIO to this process. */
int watchdog_start(struct watchdog *watchdog, const char *store, int sandbox_dir,
		   const struct vmm *vmm, struct error *err);
/* Call this when VMM has a new process. */
int watchdog_watch_vmm(struct watchdog *watchdog, const struct vmm *vmm, struct error *err);
/* The thread sleeps while it is disabled, so that an idle guest costs nothing. */
void watchdog_enable(struct watchdog *watchdog, bool enabled);
void watchdog_set_disk_limits(struct watchdog *watchdog, uint64_t max_used, uint64_t min_free,
			      uint64_t max_allocated);
void watchdog_watch_memory(struct watchdog *watchdog, pid_t vmm);
/* Lets the VMM's resident memory grow by BYTES from now on. */
void watchdog_limit_memory_growth(struct watchdog *watchdog, uint64_t bytes);
struct disk_activity watchdog_disk_activity(const struct watchdog *watchdog);
bool watchdog_has_tripped(struct watchdog *watchdog);
/* Sends SIGCONT to the VMM if the watchdog has stopped it, and returns whether it had. */
bool watchdog_continue_vmm(struct watchdog *watchdog);
/* Call when the VMM has no write in flight, or is allowed to write again. */
void watchdog_cancel_kill(struct watchdog *watchdog);
/*
 * Closes the disk images, whose blocks could not be freed otherwise. Returns whether the watchdog
 * has killed the VMM.
 */
bool watchdog_end(struct watchdog *watchdog);
