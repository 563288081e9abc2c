/* Making a sandbox. */
#pragma once

#include "sandbox/base.h"
#include "store/settings.h"

#define MAX_CPUS 32
#define LEAST_MEMORY (192 * MIB)
#define MOST_MEMORY (256 * GIB)
#define MOST_DISK (512 * GIB)
#define MAX_LABELS 64
#define MAX_ENV 1024
#define MAX_ENV_BYTES (256 * KIB)

/* Whatever is zero takes its default. */
struct wishes {
	const char *template, *name;
	struct resources resources;
	struct scope scope;
	struct list env, labels, secrets;
	struct buf policy; /* as network_render() gives it */
	bool ephemeral;
	progress_function *progress;
};

/* Lets it use a secret, which must be in its scope's sight. */
int sandbox_give_secret(const struct store *store, struct sandbox *sandbox, const char *name,
			struct error *err);

/* Checks the wishes and turns them into a record for MACHINE. Changes nothing. */
int sandbox_plan(const struct store *store, const struct wishes *wishes,
		 const struct machine *machine, struct sandbox *sandbox, struct error *err);

/* Starts a planned sandbox from the saved VM in the directory FROM. Returns its leash. */
int sandbox_launch(const struct store *store, const struct sandbox *sandbox, int from,
		   const struct supervisor_limits *limits, struct error *err);

/* The same from its base, which is made first if need be. */
int sandbox_start(const struct store *store, const struct sandbox *sandbox,
		  const struct supervisor_limits *limits, progress_function *progress,
		  struct error *err);

/* Plans one for the store's machine and starts it. Returns its leash; see supervisor_start(). */
int sandbox_create(const struct store *store, const struct wishes *wishes, struct sandbox *sandbox,
		   struct error *err);
