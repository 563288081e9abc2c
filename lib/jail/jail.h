/*
 * Runs a VMM in a jail: its own namespaces, cgroup and uid, a minimal read-only root, and a seccomp
 * filter. space-security(7) describes the result.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "jail/cgroup.h"

#define JAIL_MAX_FILES 16
#define JAIL_MAX_FDS 5

/* The file SOURCE in DIR is bind-mounted at /vm/NAME in the jail. */
struct jail_file {
	const char *name;
	int dir;
	const char *source;
	bool writable;
};

struct jail {
	int root_dir; /* the read-only root, with the program and empty dev, run and vm */
	struct jail_file files[JAIL_MAX_FILES];
	size_t file_count;
	int fds[JAIL_MAX_FDS]; /* become the program's descriptors 0, 1, ... */
	int fd_count;
	const char *environment[3]; /* ends in NULL */
	int netns;
	uid_t uid;
	uint64_t max_file_size;
	bool kvm;
	const struct cgroup *cgroup;
	/*
	 * Loads the seccomp filter. It is null for a VMM that installs its own allow-list, and such
	 * a VMM gets vmm_seccomp_load().
	 */
	int (*load_filter)(const struct jail *jail, struct error *err);
};

struct jailed_process {
	pid_t pid;
	int pidfd;
	int run;	       /* its /run, the only directory in which it can create files */
	int io_uring_requests; /* see vmm_seccomp_load(); or -1 */
};

/*
 * Returns once ARGV has been executed in the jail. The jailed process is the caller's child, and is
 * killed when the caller dies. The caller owns the descriptors in PROCESS.
 */
int jail_start(const struct jail *jail, char *const *argv, struct jailed_process *process,
	       struct error *err);

/* Raises max_file_size for a running PROCESS of that UID. */
int jail_set_max_file_size(const struct jailed_process *process, uid_t uid, uint64_t bytes,
			   struct error *err);

/*
 * Changes the root to an empty, read-only directory. The calling process must have its own mount
 * namespace.
 */
int jail_enter_empty_root(struct error *err);
