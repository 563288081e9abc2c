/* Running child processes, handling signals, and finding our own installed programs and data. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Like child_run() in base/child.h, with no input and a umask of 022. */
int process_run(const char *const *argv, struct buf *output, struct error *err);

/*
 * Searches PATH, the system directories, and then the fallback programs of our release archive.
 * Returns the program's path, which the caller frees, or NULL.
 */
char *process_find(const char *program);

/*
 * Like fork(2), with the clone(2) FLAGS added. The child starts in the cgroup v2 directory CGROUP,
 * unless CGROUP is -1. The parent gets a pidfd in *PIDFD, unless PIDFD is null. Only
 * single-threaded programs may call this.
 */
pid_t process_clone(uint64_t flags, int cgroup, int *pidfd);

/*
 * Call this in a child before exec. FDS[i] becomes descriptor i, and all other descriptors are
 * closed at the exec. COUNT is at most 16. Returns -1 with errno set on failure.
 */
int process_arrange_fds(const int *fds, int count);
/* Unblocks every signal and gives it its default action. */
void process_reset_signals(void);

/* Blocks the SIGNALS, an array that ends in 0, and returns a non-blocking signalfd for them. */
int signals_open(const int *signals);
/* Returns the next signal from such a signalfd, or 0 if none is pending. */
int signals_next(int fd);

/* Returns an allocated text such as "exited with status 3" or "was killed by SIGKILL". */
char *describe_wait_status(int status);

/*
 * Returns the path of RELATIVE, such as "libexec/space/space-guest", under the installation prefix
 * of the running program. The caller frees the result.
 */
char *installed_path(const char *relative);
