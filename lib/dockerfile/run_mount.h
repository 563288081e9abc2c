/* Parses the value of RUN --mount. */
#pragma once

#include <stdint.h>

#include "base/list.h"

enum run_mount_type {
	RUN_MOUNT_BIND,
	RUN_MOUNT_CACHE,
	RUN_MOUNT_TMPFS,
	RUN_MOUNT_SECRET,
	RUN_MOUNT_SSH,
	RUN_MOUNT_TYPES,
};

/* Every default has been applied. A string that does not apply is empty. */
struct run_mount {
	enum run_mount_type type;
	char *target; /* as it was written; empty for a secret that is only a variable */
	char *from, *source;
	char *id;  /* of a cache or a secret */
	char *env; /* the environment variable for a secret */
	bool read_only, required, locked;
	uint64_t mode, uid, gid;
	uint64_t size; /* of a tmpfs, or 0 */
};

/* Splits TEXT into its OPTIONS at the commas that are not in double quotes, as in a CSV file. */
void run_mount_split(const char *text, struct list *options);
/* Each of the OPTIONS is KEY or KEY=VALUE. The caller frees MOUNT, also after a failure. */
int run_mount_parse(const struct list *options, struct run_mount *mount, struct error *err);
void run_mount_free(struct run_mount *mount);
