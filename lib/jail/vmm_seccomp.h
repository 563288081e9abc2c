/* The seccomp filter that every VMM runs under. */
#pragma once

#include "base/error.h"

/*
 * Loads a seccomp filter that refuses the system calls that no VMM needs. The VMM's own, narrower
 * filter is stacked on top.
 *
 * Unless IO_URING_REQUESTS is null, *IO_URING_REQUESTS gets a seccomp_unotify(2) descriptor that is
 * asked to approve each io_uring_setup(2). That system call is refused once the descriptor is
 * closed, or always if IO_URING_REQUESTS is null.
 */
int vmm_seccomp_load(int *io_uring_requests, struct error *err);
