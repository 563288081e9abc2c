#include "sandbox/create.h"

#include <errno.h>

#include "base/text.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "record/names.h"
#include "sandbox/batch.h"
#include "sandbox/prewarmed.h"
#include "sandbox/remove.h"
#include "sandbox/update.h"
#include "store/caller.h"
#include "store/emulation.h"

#define DEFAULT_EXTRA_DISK (8 * GIB)

int resources_check(const struct resources *size, struct error *err)
{
	if (size->cpus > MAX_CPUS)
		return fail(err, STATUS_INVALID, "a sandbox can have at most %d vCPUs", MAX_CPUS);
	if (size->memory_bytes &&
	    (size->memory_bytes < MIN_MEMORY || size->memory_bytes > MAX_MEMORY))
		return fail(err, STATUS_INVALID, "the memory size must be from %s to %s",
			    format_size(MIN_MEMORY).text, format_size(MAX_MEMORY).text);
	if (size->disk_bytes > MAX_DISK)
		return fail(err, STATUS_INVALID, "the disk size must be at most %s",
			    format_size(MAX_DISK).text);
	return 0;
}

uint64_t resources_default_disk(const struct template_release *release)
{
	/* A template release that was committed or built already includes its free space. */
	const uint64_t extra = json_true(release->config, "grown") ? 0 : DEFAULT_EXTRA_DISK;
	const uint64_t size =
		json_number(release->defaults, "disk_bytes", release->disk_bytes + extra);

	return size > release->disk_bytes ? size : release->disk_bytes;
}

int resources_plan(const struct resources *requested, const struct template_release *release,
		   struct resources *size, struct error *err)
{
	const uint64_t memory = json_number(release->defaults, "memory_bytes", DEFAULT_MEMORY);

	*size = (struct resources){
		.cpus = requested->cpus ? requested->cpus
					: json_number(release->defaults, "cpus", 1),
		.memory_bytes = round_up(requested->memory_bytes ? requested->memory_bytes : memory,
					 2 * MIB),
		.disk_bytes = round_up(requested->disk_bytes ? requested->disk_bytes
							     : resources_default_disk(release),
				       MIB),
	};
	if (size->disk_bytes < release->disk_bytes || size->disk_bytes > MAX_DISK)
		return fail(err, STATUS_INVALID,
			    "the disk size must be from %s (the size of template %s) to %s",
			    format_size(release->disk_bytes).text, release->reference,
			    format_size(MAX_DISK).text);
	if (resources_check(size, err) < 0)
		return -1;
	if (size->memory_bytes > host_memory())
		return fail(err, STATUS_NO_CAPACITY, "%s of memory is more than this host has",
			    format_size(size->memory_bytes).text);
	return 0;
}

/* A live template release resumes the VM that was saved, so its sizes and VM assets are fixed. */
static int plan_live(const struct store *store, const struct create_params *params,
		     const struct template_release *release, struct sandbox *sandbox,
		     struct error *err)
{
	const struct json *live = json_get(release->config, "live");
	const struct resources *requested = &params->resources;
	const struct resources size = { json_number(live, "cpus", 0),
					json_number(live, "memory_bytes", 0), release->disk_bytes };

	if ((requested->cpus && requested->cpus != size.cpus) ||
	    (requested->memory_bytes && requested->memory_bytes != size.memory_bytes) ||
	    (requested->disk_bytes && requested->disk_bytes != size.disk_bytes))
		return fail(err, STATUS_INVALID,
			    "template %s is live, so its vCPUs, memory and disk size cannot change",
			    release->reference);
	sandbox->resources = size;
	if (vm_assets_from_json(&sandbox->vm_assets, json_get(live, "machine"), err) < 0 ||
	    emulation_check(store, &sandbox->vm_assets, err) < 0)
		return fail_context(err, "template %s", release->reference);
	return 0;
}

int sandbox_plan(const struct store *store, const struct create_params *params,
		 const struct vm_assets *vm_assets, struct sandbox *sandbox, struct error *err)
{
	autorelease struct template_release release = { 0 };

	*sandbox = (struct sandbox){ .scope = params->scope,
				     .vm_assets = *vm_assets,
				     .lifecycle = default_lifecycle_policy,
				     .ephemeral = params->ephemeral };
	if (caller_require_scope(&params->scope, err) < 0 ||
	    (params->name && name_check(params->name, err) < 0) ||
	    template_find(store, params->template ? params->template : DEFAULT_TEMPLATE, &release,
			  err) < 0 ||
	    (json_get(release.config, "live")
		     ? plan_live(store, params, &release, sandbox, err)
		     : resources_plan(&params->resources, &release, &sandbox->resources, err)) < 0)
		return -1;
	if (!params->id || !COPY_INTO(sandbox->id, params->id))
		id_generate(sandbox->id, SANDBOX_ID_PREFIX);
	COPY_INTO(sandbox->name, params->name ? params->name : "");
	COPY_INTO(sandbox->template, release.reference);
	COPY_INTO(sandbox->digest, release.digest);
	json_pairs(release.config, "env", &sandbox->env);
	if (params->policy.size)
		buf_add(&sandbox->policy, params->policy.data, params->policy.size);
	else if (json_get(release.defaults, "policy"))
		json_write_indented(&sandbox->policy, json_get(release.defaults, "policy"));
	sandbox->user =
		params->user ? copy_string(params->user) : json_copy_string(release.config, "user");
	sandbox->workdir = json_copy_string(release.config, "workdir");
	if (startup_plan(&release, &sandbox->startup, err) < 0 ||
	    sandbox_apply_changes(store, sandbox, params->changes, err) < 0)
		return -1;
	return name_check_free(store, sandbox, err);
}

static int launch_from_base(struct sandbox_batch *batch, const struct store *store, int base,
			    const struct supervisor_limits *limits, struct error *err)
{
	if (base < 0 || batch_launch(batch, store, base, true, limits, err) < 0)
		return -1;
	return take_fd(&batch->members->owner_fd);
}

/*
 * A service that is already running in a base snapshot would not notice the volumes, so the sandbox
 * boots from the template release instead.
 */
static int boot_with_volumes(struct sandbox_batch *batch, const struct store *store,
			     const struct supervisor_limits *limits, struct error *err)
{
	const struct sandbox *sandbox = &batch->members->sandbox;
	autofree char *path = template_release_path(sandbox->digest);
	autoclose int release = dir_open(store->dir, path, err);

	if (release < 0 || memory_admit(store, &sandbox->scope, NEW_VM_BYTES, err) < 0 ||
	    batch_launch(batch, store, release, false, limits, err) < 0)
		return -1;
	return take_fd(&batch->members->owner_fd);
}

static bool is_from_live_release(const struct store *store, const struct sandbox *sandbox)
{
	autofree char *path = format_string(RELEASES_DIR "/%s/" VMSTATE_FILE, sandbox->digest);

	return file_exists(store->dir, path);
}

static int start(const struct store *store, const struct sandbox *sandbox,
		 const struct create_params *params, const struct supervisor_limits *limits,
		 struct error *err)
{
	const bool has_volumes = params->volumes && params->volumes->count;
	autobatch struct sandbox_batch batch = { 0 };

	if (has_volumes && !sandbox->vm_assets.volume_drives)
		return fail(err, STATUS_CONFLICT, NO_VOLUME_DRIVES "%s",
			    is_from_live_release(store, sandbox) ? ", and commit the template again"
								 : "");
	if (batch_open(&batch, store, sandbox, 1, limits, err) < 0)
		return -1;
	batch.members->volumes = params->volumes;
	if (has_volumes && startup_is_set(&sandbox->startup) &&
	    !is_from_live_release(store, sandbox))
		return boot_with_volumes(&batch, store, limits, err);
	if (file_exists(store->dir, POOLS_FILE)) {
		if (batch_claim_prewarmed(&batch, store, limits, err) == 0)
			return take_fd(&batch.members->owner_fd);
		if (err->cause != ENOENT)
			return -1;
	}
	if (memory_admit(store, &sandbox->scope, NEW_VM_BYTES, err) < 0)
		return -1;

	autoclose int base = base_snapshot_open(store, sandbox, err);
	int owner_fd = launch_from_base(&batch, store, base, limits, err);

	if (owner_fd >= 0 || (err->cause != ESTALE && err->cause != ENOENT))
		return owner_fd;
	/* The only way to learn whether the base snapshot is at fault is to try a new one. */
	if (base >= 0)
		base_snapshot_remove(store, base);
	close_fd(&base);
	if (params->progress)
		params->progress(
			"preparing a base snapshot of %s; later sandboxes of this size start faster",
			sandbox->template);
	base = base_snapshot_ensure(store, sandbox, limits, err);
	if (base < 0)
		return err->reason == REASON_TEMPLATE_UNUSABLE
			       ? -1
			       : fail_context(err, "cannot prepare template %s", sandbox->template);
	owner_fd = launch_from_base(&batch, store, base, limits, err);
	return owner_fd < 0 && err->cause == ESTALE
		       ? base_snapshot_explain_failure(store, sandbox, err)
		       : owner_fd;
}

int sandbox_reserve_id(const struct store *store, const char *id, struct error *err)
{
	autofree char *path = sandbox_path(id);
	autofree char *staged = format_string(TMP_DIR "/%s", id);
	autoclose int lock = store_lock(store, path, err);

	if (lock < 0)
		return -1;
	if (file_exists(store->dir, staged))
		sandbox_sweep_abandoned(store);
	/*
	 * A removal moves a sandbox from sandboxes/ to tmp/, so the two are tested in that order.
	 */
	if (file_exists(store->dir, path) || file_exists(store->dir, staged))
		return fail(err, STATUS_CONFLICT, "%s: the ID is taken by another sandbox", id);
	return take_fd(&lock);
}

int sandbox_create(const struct store *store, const struct create_params *params,
		   struct sandbox *sandbox, struct error *err)
{
	autosettings struct settings settings = { 0 };
	struct vm_assets vm_assets;

	if (settings_load(&settings, err) < 0 || vm_assets_load(store, &vm_assets, NULL, err) < 0 ||
	    emulation_check(store, &vm_assets, err) < 0)
		return -1;
	if (settings.vmm && !same(settings.vmm, vm_assets.vmm))
		return fail(
			err, STATUS_CONFLICT,
			"space.conf asks for %s, but the store is set up for %s; run space-init",
			settings.vmm, vm_assets.vmm);

	autoclose int reserved = params->id ? sandbox_reserve_id(store, params->id, err) : -1;

	if ((params->id && reserved < 0) ||
	    sandbox_plan(store, params, &vm_assets, sandbox, err) < 0)
		return -1;

	const struct supervisor_limits limits = supervisor_limits_from_settings(&settings);

	return start(store, sandbox, params, &limits, err);
}
