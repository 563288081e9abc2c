/*
 * RUN --mount. The files of a bind mount or a cache mount are copied to the step's disk before the
 * command runs, and are removed afterwards. A secret is only ever in the guest's memory.
 */
#pragma once

#include "build_origin.h"
#include "dockerfile/run_mount.h"
#include "redacted_output.h"

struct step_mount {
	struct run_mount options;
	char *target; /* absolute, or empty for a secret that is only a variable */
	struct copy_origin origin;
	const struct build_secret *secret;
	char cache_key[DIGEST_SIZE];
	uint64_t created_count; /* of the components of `target` */
};

/* A zeroed struct has no mounts. */
struct step_mounts {
	struct build *build;
	struct step_mount *items; /* each comes after those that it is inside */
	size_t count;
};

/* Reads the instruction's --mount flags, and adds them to RECIPE. A secret's value is left out. */
int mounts_read(struct step_mounts *mounts, struct task *task, struct buf *recipe,
		struct error *err);
void mounts_free(struct step_mounts *mounts);
/* Waits for the caches with sharing=locked. They are locked until the result is closed. */
int mounts_lock(const struct step_mounts *mounts, struct error *err);
/* Also adds the secrets that are variables to ENV, and makes OUTPUT redact all secrets. */
int mounts_attach(struct step_mounts *mounts, const struct sandbox_ref *vm, struct list *env,
		  struct redacted_output *output, struct error *err);
/* Terminates the guest's programs, saves the caches, and removes every trace of the mounts. */
int mounts_detach(const struct step_mounts *mounts, const struct sandbox_ref *vm,
		  struct error *err);

/* build_cache_mount.c: the contents of a cache mount, in the build cache under KEY. */

/* Creates the directory PATH on the guest's disk. Returns 1 if there are no saved contents. */
int cache_mount_restore(const struct build *build, const char *key, const struct sandbox_ref *vm,
			const char *path, struct error *err);
/* Replaces the saved contents with those of PATH. */
int cache_mount_save(struct build *build, const char *key, const struct sandbox_ref *vm,
		     const char *path, struct error *err);
