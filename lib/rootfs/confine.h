/*
 * Runs code that reads an untrusted archive or OCI image in a confined child process, which has its
 * own namespaces and only the files and capabilities that it needs.
 */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

#include "store/store.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* A mount at /NAME in the child's root. Set-ID bits and devices have no effect in it. */
struct confined_mount {
	const char *name;
	int fd; /* a file, or a directory without its submounts */
	bool writable;
};

enum confined_access {
	CONFINED_MOUNTS_ONLY,	/* only the listed mounts */
	CONFINED_MEMORY_ONLY,	/* no files, no capabilities, and a uid that owns nothing */
	CONFINED_WITH_PROGRAMS, /* also the host's programs and libraries, read-only */
	CONFINED_WITH_NETWORK,	/* the host's network and files; the listed mounts are unused */
};

struct confinement {
	const struct store *store;
	enum confined_access access;
	struct confined_mount mounts[3];
	const int *netns;      /* the network namespace to enter, unless null */
	uint64_t capabilities; /* a mask of the capabilities that the child keeps */
};

/*
 * Calls BODY in a child process that inherits no descriptor, and returns BODY's result and error.
 * The child and all its descendants are killed if this process dies.
 */
int confined_run(const struct confinement *confinement,
		 int (*body)(const void *context, struct error *err), const void *context,
		 struct error *err);

/*
 * Called in the child before it writes BYTES to the store. The child cannot check the store's free
 * disk space itself, so this has the parent call require_free_space().
 */
int confined_reserve_space(uint64_t bytes, struct error *err);
