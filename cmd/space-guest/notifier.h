/* Changes to files and trees, from inotify(7). The drafts of space's own writes do not show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "guest/service.h"

struct watched;

struct notifier {
	bool recursive;
	/* Whether to watch a directory that is below a top. May be null. */
	bool (*wants)(void *context, const char *path);
	/* For CHANGE_OVERFLOW, PATH is null. */
	void (*report)(void *context, enum change change, const char *path);
	void *context;

	int kernel;		 /* readable when there is news */
	bool lost_top;		 /* one has been removed or moved */
	bool full;		 /* the kernel would not watch some directory */
	struct watched *watched; /* by number */
	size_t count, capacity;
	uint32_t draft_cookie; /* of the latest move of a draft */
	bool draft_is_new;
};

/* The first four members are the caller's to set. It lasts as long as the process. */
int notifier_open(struct notifier *notifier, struct error *err);
int notifier_add_top(struct notifier *notifier, const char *path, struct error *err);
/* Reports one batch. Returns false if there was none. */
bool notifier_read(struct notifier *notifier);
