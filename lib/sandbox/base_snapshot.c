#include "sandbox/base_snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/warning.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "sandbox/create.h"
#include "sandbox/guest_call.h"
#include "sandbox/readiness.h"
#include "sandbox/remove.h"
#include "sandbox/start_failure.h"
#include "snapshot/base_eviction.h"
#include "snapshot/snapshot.h"
#include "store/disk_accounting.h"
#include "store/restorable.h"
#include "store/template.h"
#include "store/tenant.h"
#include "vmm/memory_checksums.h"

/*
 * Enough for the memory that a freshly booted guest has touched, which is written twice on its way
 * into the store.
 */
#define FREE_SPACE_TO_SAVE (384 * MIB)
#define TYPICAL_BASE_SIZE (96 * MIB)
#define MAX_PARALLEL_BOOTS 2 /* for each tenant */
#define KEY_PARTS 5	     /* a start-up adds one more, after the sizes */

char *base_snapshot_key_with_hash(const struct sandbox *model, uint64_t hash)
{
	const struct resources *size = &model->resources;
	char startup[STARTUP_KEY_SIZE] = "";

	if (startup_is_set(&model->startup))
		startup_key(&model->startup, startup);
	return format_string("%.16s-%" PRIu64 "cpu-%" PRIu64 "M-%" PRIu64 "M-%s%s%016" PRIx64,
			     model->digest, size->cpus, size->memory_bytes / MIB,
			     size->disk_bytes / MIB, startup, *startup ? "-" : "", hash);
}

char *base_snapshot_key(const struct sandbox *model)
{
	return base_snapshot_key_with_hash(model, vm_assets_fingerprint(&model->vm_assets));
}

uint64_t base_snapshot_key_disk_bytes(const char *key)
{
	autolist struct list parts = { 0 };

	list_split(&parts, key, "-");
	return parts.count >= KEY_PARTS ? strtoull(parts.items[3], NULL, 10) * MIB : 0;
}

bool base_snapshot_key_has_other_startup(const char *key, const struct startup *startup)
{
	autolist struct list parts = { 0 };
	char own[STARTUP_KEY_SIZE];

	list_split(&parts, key, "-");
	startup_key(startup, own);
	return parts.count > KEY_PARTS && !same(parts.items[KEY_PARTS - 1], own);
}

static char *base_path(const struct sandbox *blank)
{
	autofree char *key = base_snapshot_key(blank);

	return format_string(BASE_SNAPSHOTS_DIR "/%s", key);
}

/* Returns the disk size of the base snapshot from which a disk of MODEL's size is grown. */
static uint64_t base_disk_bytes(const struct store *store, const struct sandbox *model)
{
	const uint64_t wanted = model->resources.disk_bytes;
	autoclose int initrd = asset_open(store, model->vm_assets.initrd, NULL);
	autorelease struct template_release release = { 0 };
	struct error err;

	if (!file_exists(initrd, GROWS_DISK_FILE) ||
	    template_find(store, model->template, &release, &err) < 0 ||
	    !same(release.digest, model->digest) || json_get(release.config, "live"))
		return wanted;

	const uint64_t default_size = round_up(resources_default_disk(&release), MIB);

	return wanted >= default_size ? default_size : round_up(release.disk_bytes, MIB);
}

/*
 * Returns the record of the VM that is saved as the base snapshot for MODEL. Other sandboxes will
 * start from the same snapshot, so nothing else of MODEL may get into this record. The guest is
 * never told the scope. The record borrows the start-up of MODEL.
 */
static struct sandbox plan_blank_vm(const struct store *store, const struct sandbox *model)
{
	struct sandbox blank = { .scope = model->scope,
				 .resources = model->resources,
				 .vm_assets = model->vm_assets,
				 .startup = model->startup };

	COPY_INTO(blank.digest, model->digest);

	autofree char *exact = base_path(&blank);

	if (!file_exists(store->dir, exact))
		blank.resources.disk_bytes = base_disk_bytes(store, model);
	return blank;
}

/* Parses the key NAME, as base_snapshot_key() has formatted it. */
static void describe_base(const struct store *store, const char *name, struct json *bases)
{
	autofree char *path = format_string(BASE_SNAPSHOTS_DIR "/%s", name);
	autoclose int dir = dir_open(store->dir, path, NULL);
	autolist struct list parts = { 0 };

	list_split(&parts, name, "-");
	if (dir < 0 || parts.count < KEY_PARTS)
		return;

	struct json *base = json_add(bases, NULL, json_new(JSON_OBJECT));

	json_add_string(base, "name", name);
	json_add_number(base, "cpus", strtoull(parts.items[1], NULL, 10));
	json_add_number(base, "memory_bytes", strtoull(parts.items[2], NULL, 10) * MIB);
	json_add_number(base, "disk_bytes", base_snapshot_key_disk_bytes(name));
	json_add_number(base, "size_bytes", snapshot_size(dir));
}

struct json *base_snapshots_describe(const struct store *store, const char *digest)
{
	autofree char *prefix = format_string("%.16s-", digest);
	autolist struct list names = { 0 };
	struct json *bases = json_new(JSON_ARRAY);

	dir_list(store->dir, BASE_SNAPSHOTS_DIR, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (starts_with(names.items[i], prefix))
			describe_base(store, names.items[i], bases);
	return bases;
}

/*
 * Every sandbox would have to repeat the work that the boot has left undone before it could answer.
 */
int base_snapshot_wait_for_boot(int dir, struct error *err)
{
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	uint64_t flags;

	frame_end(&guest.call.out, protocol_begin_request(&guest.call.out, FRAME_SYNC));
	if (guest_call_begin(&guest, dir, &flags, err) < 0)
		return -1;
	guest_call_close(&guest);
	/*
	 * The kernel defers some work by up to a second, and does not report when that work is
	 * done.
	 */
	poll(NULL, 0, 1100);
	return 0;
}

/* Tenants with different policies share a base snapshot, so its VM has no policy. */
static int wait_for_service(int dir, const struct startup *startup, struct error *err)
{
	if (readiness_wait(dir, startup, err) == 0)
		return 0;
	if (err->reason != REASON_START_FAILED || !file_exists(dir, RESOLVED_NAMES_FILE))
		return -1;
	return fail_with_reason(
		err, REASON_START_FAILED, STATUS_FAILED,
		"%s; it tried to use the network, which it does not have at this point", err->text);
}

static int boot_and_save(const struct store *store, struct sandbox blank, int release, int to,
			 const struct supervisor_limits *limits, struct error *err)
{
	autojson struct json *request = supervisor_new_request("save");
	autostaging struct staging vm = { 0 };

	id_generate(blank.id, SANDBOX_ID_PREFIX);
	if (staging_open(&vm, store, blank.id, err) < 0 ||
	    sandbox_save(vm.dir, &blank, UNSYNCED, err) < 0 ||
	    extent_clone(release, DISK_FILE, vm.dir, DISK_FILE, err) < 0 ||
	    extent_resize(vm.dir, DISK_FILE, blank.resources.disk_bytes, err) < 0)
		return -1;

	autoclose int confirm_fd = supervisor_open_confirm_fd(false, err);
	autoclose int owner_fd =
		confirm_fd < 0 ? -1
			       : supervisor_start(store,
						  &(struct supervisor_args){ blank.id, vm.dir, -1,
									     confirm_fd },
						  limits, err);
	const int result = owner_fd < 0 || supervisor_wait_ready(owner_fd, err) < 0 ||
					   wait_for_service(vm.dir, &blank.startup, err) < 0 ||
					   base_snapshot_wait_for_boot(vm.dir, err) < 0
				   ? -1
				   : supervisor_ask(vm.dir, request, to, err);

	sandbox_remove(store, vm.dir, blank.id, NULL);
	return result;
}

/*
 * The base snapshot of a live template release holds saved memory, so unlike other base snapshots
 * it cannot be created again for a different host.
 */
static int check_live_release(const struct store *store, const struct sandbox *model,
			      struct error *err)
{
	autofree char *change = restorable_host_change(&model->vm_assets);

	if (restorable_check(store, &model->vm_assets, err) < 0)
		return fail_with_reason(
			err, REASON_TEMPLATE_UNUSABLE, STATUS_CONFLICT,
			"template %s: %s; to create a template from its disk only, run "
			"'space-export --template %s | space-import --cold --name NEW'",
			model->template, err->text, model->template);
	if (change)
		warning_report(
			REASON_HOST_CHANGED,
			"template %s: %s; commit the template again if its programs misbehave",
			model->template, change);
	return 0;
}

int base_snapshot_explain_failure(const struct store *store, const struct sandbox *model,
				  struct error *err)
{
	autofree char *path = template_release_path(model->digest);
	autoclose int release = dir_open(store->dir, path, NULL);

	if (!file_exists(release, VMSTATE_FILE))
		return -1;
	return fail_with_reason(
		err, REASON_TEMPLATE_UNUSABLE, STATUS_FAILED,
		"cannot restore the saved memory of template %s (commit the template again): %s",
		model->template, err->text);
}

/*
 * The files are cloned, because sandboxes share memory files by hard links, and a hard link cannot
 * lead out of the template release's subvolume.
 */
static int copy_live_release(int release, int to, struct error *err)
{
	static const char *const files[] = { DISK_FILE, MEMORY_FILE, VMSTATE_FILE, CHECKSUMS_FILE,
					     RESOLVED_NAMES_FILE };

	for (size_t i = 0; i < COUNT(files); i++)
		if (file_exists(release, files[i]) &&
		    extent_clone(release, files[i], to, files[i], err) < 0)
			return -1;
	if (fchmodat(to, MEMORY_FILE, 0444, 0) < 0 || fchmodat(to, VMSTATE_FILE, 0444, 0) < 0)
		return fail_errno(err, "cannot make the template's saved memory read-only");
	return file_exists(to, CHECKSUMS_FILE) ? checksums_verify(to, err)
					       : checksums_create(to, err);
}

/*
 * Returns the host's boot ID and the memory file's modification time. The memory must be verified
 * again when either changes: a write changes the time, and a reboot may bring up a disk with new
 * faults.
 */
static char *verification_stamp(int base)
{
	autofree char *boot = file_read_value(AT_FDCWD, "/proc/sys/kernel/random/boot_id");
	struct stat memory = { 0 };

	fstatat(base, MEMORY_FILE, &memory, 0);
	return format_string("%s %jd.%09ld", boot ? boot : "", (intmax_t)memory.st_mtim.tv_sec,
			     memory.st_mtim.tv_nsec);
}

static int verify(int base, struct error *err)
{
	autofree char *stamp = verification_stamp(base);
	autofree char *last_stamp = file_read_value(base, VERIFIED_FILE);
	autobuf struct buf line = { 0 };

	if (same_or_null(last_stamp, stamp))
		return 0;
	if (checksums_verify(base, err) < 0)
		return -1;
	buf_printf(&line, "%s\n", stamp);
	file_replace(base, VERIFIED_FILE, &line, UNSYNCED, NULL);
	return 0;
}

static int open_verified(const struct store *store, const char *path, const struct sandbox *model,
			 struct error *err)
{
	autoclose int base = dir_lock(store->dir, path, LOCK_SH, err);

	if (base < 0)
		return -1;
	if (!file_matches_fd(store->dir, path, base))
		return fail_with_cause(err, ENOENT, STATUS_FAILED,
				       "base snapshot %s has just been evicted", path);
	if (verify(base, err) == 0) {
		eviction_record_use(store, base, &model->scope);
		return take_fd(&base);
	}
	if (err->reason != REASON_MEMORY_DAMAGED)
		return -1;
	warning_report(REASON_MEMORY_DAMAGED, "recreating the base snapshot of template %s: %s",
		       model->template, err->text);
	base_snapshot_remove(store, base);
	error_set_cause(err, ENOENT);
	return -1;
}

int base_snapshot_open(const struct store *store, const struct sandbox *model, struct error *err)
{
	const struct sandbox blank = plan_blank_vm(store, model);
	autofree char *path = base_path(&blank);

	return open_verified(store, path, model, err);
}

/* Returns one of the tenant's MAX_PARALLEL_BOOTS locks, and waits if they are all held. */
static int acquire_boot_slot(const struct store *store, const struct scope *scope, const char *path,
			     struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);

	for (uint64_t attempt = 0;; attempt++) {
		autofree char *name = format_string(
			"boot %" PRIu64 " of %s", (text_hash(path) + attempt) % MAX_PARALLEL_BOOTS,
			scope_text(&tenant));

		if (attempt == MAX_PARALLEL_BOOTS)
			return store_lock(store, name, err);

		const int lock = store_try_lock(store, name);

		if (lock >= 0)
			return lock;
	}
}

/*
 * A base snapshot with a template's default sizes is charged to the template's owner, whichever
 * scope needs it first.
 */
static struct scope scope_to_charge(const struct store *store, const struct sandbox *model,
				    const struct resources *size)
{
	autorelease struct template_release release = { 0 };
	struct resources default_size;
	struct error err;

	if (template_find(store, model->template, &release, &err) < 0)
		return model->scope;

	const bool is_default =
		json_get(release.config, "live") ||
		(resources_plan(&(struct resources){ 0 }, &release, &default_size, &err) == 0 &&
		 memcmp(&default_size, size, sizeof default_size) == 0);

	return is_default ? release.scope.owner : model->scope;
}

static int create_base_snapshot(const struct store *store, const struct sandbox *model,
				const struct sandbox *blank, const char *path,
				const struct supervisor_limits *limits,
				const struct base_snapshot_builder *builder, struct error *err)
{
	const struct scope charged = scope_to_charge(store, model, &blank->resources);
	autofree char *source = template_release_path(blank->digest);
	autoclose int release = dir_open(store->dir, source, err);
	autojson struct json *config =
		release < 0 ? NULL : json_load(release, RELEASE_CONFIG_FILE, err);
	autostaging struct staging base = { 0 };

	if (!config || (json_get(config, "live") && check_live_release(store, model, err) < 0))
		return -1;
	eviction_enforce_limits(store, &blank->scope, blank->digest);
	if (require_free_space_for(store, &charged, TYPICAL_BASE_SIZE, err) < 0 ||
	    store_ensure_free_space(store, limits->min_free / 2 + FREE_SPACE_TO_SAVE,
				    limits->min_free, err) < 0 ||
	    staging_open(&base, store, NULL, err) < 0 ||
	    (json_get(config, "live") ? copy_live_release(release, base.dir, err)
	     : builder		      ? builder->build(builder->context, base.dir, err)
		       : boot_and_save(store, *blank, release, base.dir, limits, err)) < 0 ||
	    accounting_charge_dir(base.dir, &charged, err) < 0)
		return -1;
	return staging_publish_durably(&base, path, err);
}

int base_snapshot_ensure_with(const struct store *store, const struct sandbox *model,
			      const struct supervisor_limits *limits,
			      const struct base_snapshot_builder *builder, struct error *err)
{
	const struct sandbox blank = plan_blank_vm(store, model);
	autofree char *path = base_path(&blank);
	const uint64_t began_ms = realtime_ms();
	const int existing = open_verified(store, path, model, err);

	if (existing >= 0 || err->cause != ENOENT)
		return existing;

	/*
	 * The boot slot is taken first, so that a tenant that waits for a slot does not block other
	 * tenants that need the same base snapshot.
	 */
	autoclose int boot_slot = acquire_boot_slot(store, &model->scope, path, err);
	autoclose int lock = boot_slot < 0 ? -1 : store_lock(store, path, err);

	if (lock < 0)
		return -1;
	if (file_exists(store->dir, path))
		return open_verified(store, path, model, err);
	if (startup_is_set(&model->startup) &&
	    start_failure_check(store, &model->scope, path, began_ms, err) < 0)
		return -1;
	if (create_base_snapshot(store, model, &blank, path, limits, builder, err) < 0) {
		if (err->reason == REASON_START_FAILED)
			start_failure_record(store, &model->scope, path, err);
		return -1;
	}
	return open_verified(store, path, model, err);
}

int base_snapshot_ensure(const struct store *store, const struct sandbox *model,
			 const struct supervisor_limits *limits, struct error *err)
{
	return base_snapshot_ensure_with(store, model, limits, NULL, err);
}

void base_snapshot_remove(const struct store *store, int base)
{
	autofree char *where = link_target(AT_FDCWD, fd_path(base).text);
	autofree char *path = format_string(BASE_SNAPSHOTS_DIR "/%s", where ? basename(where) : "");

	if (file_matches_fd(store->dir, path, base))
		staging_remove_atomically(store, path, NULL);
}
