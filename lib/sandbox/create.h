/* Creates a sandbox from a template. */
#pragma once

#include "sandbox/base_snapshot.h"
#include "sandbox/volume_request.h"
#include "store/settings.h"
#include "store/template.h"

#define MAX_CPUS 32
#define DEFAULT_MEMORY (512 * MIB)
#define MIN_MEMORY (192 * MIB)
#define MAX_MEMORY (256 * GIB)
#define MAX_DISK (512 * GIB)

/* A field that is zero or null takes its default. */
struct create_params {
	const char *id, *template, *user, *name;
	struct resources resources;
	struct scope scope;
	const struct json *changes; /* as for sandbox_apply_changes() */
	struct buf policy;	    /* as network_policy_serialize() returns it */
	const struct volume_requests *volumes;
	bool ephemeral;
	progress_function *progress;
};

/* Checks the sizes that are not zero against the limits above. */
int resources_check(const struct resources *size, struct error *err);
uint64_t resources_default_disk(const struct template_release *release);
/*
 * Sets SIZE to the REQUESTED sizes, rounded up and checked. A size of 0 takes the template's
 * default, or else the built-in default.
 */
int resources_plan(const struct resources *requested, const struct template_release *release,
		   struct resources *size, struct error *err);

/*
 * Checks PARAMS and fills in the record of a sandbox that would run on VM_ASSETS. It changes
 * nothing in the store.
 */
int sandbox_plan(const struct store *store, const struct create_params *params,
		 const struct vm_assets *vm_assets, struct sandbox *sandbox, struct error *err);

/*
 * Returns a lock that keeps other processes from taking ID. Fails with STATUS_CONFLICT if a sandbox
 * already has that ID.
 */
int sandbox_reserve_id(const struct store *store, const char *id, struct error *err);

/*
 * Does sandbox_plan() with the store's current VM assets, and then starts the sandbox from a
 * pre-warmed VM, or else from its base snapshot, which is created first if necessary. Returns the
 * owner descriptor; see ipc/supervisor.h.
 */
int sandbox_create(const struct store *store, const struct create_params *params,
		   struct sandbox *sandbox, struct error *err);
