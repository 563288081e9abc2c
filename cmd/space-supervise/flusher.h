/*
 * A thread that writes back the VMM's dirty pages in the host's page cache as soon as they reach 1
 * MiB. No backlog builds up for a neighbour's fsync(2) to wait behind, and the duration of a flush
 * shows how busy the host's disk is. The thread sleeps while the guest does not use its disk. It
 * allocates no memory, because the supervisor starts children with process_clone().
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

struct flush_progress {
	uint64_t done_bytes; /* how many of flusher_vmm_bytes() the host's disk has completed */
	/* the duration of the last flush, or of the current one if that is longer */
	uint64_t write_ms;
	uint64_t read_ms;     /* the duration of one small read, if the VMM was reading too */
	uint64_t write_speed; /* bytes per second during the recent flushes */
	bool is_flushing;
};

struct flusher {
	pthread_t thread;
	bool running;
	int dir;
	int volumes_dir;		  /* or -1 */
	int proc_io;			  /* the VMM's /proc/PID/io */
	int flush_event;		  /* an eventfd, signalled whenever a flush begins */
	uint64_t recent_bytes, recent_us; /* for write_speed */

	pthread_mutex_t lock; /* protects the fields below */
	pthread_cond_t stop_requested;
	bool stopping;
	struct flush_progress progress;
	deadline_t flushing_since; /* or NEVER */
};

/* DIR contains the disk images that the process VMM uses. */
int flusher_start(struct flusher *flusher, int dir, pid_t vmm, struct error *err);
/* Waits for a flush in progress, and ends the thread. Does nothing if it was never started. */
void flusher_stop(struct flusher *flusher);

struct flush_progress flusher_progress(struct flusher *flusher);
/* Returns the bytes that the VMM has written, plus its reads that missed the host's page cache. */
uint64_t flusher_vmm_bytes(const struct flusher *flusher);
