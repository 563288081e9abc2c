#include "transfer/export.h"

#include <poll.h>
#include <string.h>
#include <sys/file.h>

#include "base/text.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "remote/user.h"
#include "sandbox/base_snapshot.h"
#include "sandbox/imported_base.h"
#include "sandbox/lock.h"
#include "snapshot/checkpoint.h"
#include "store/audit.h"
#include "store/caller.h"
#include "store/pin.h"
#include "store/template.h"
#include "transfer/signature.h"
#include "transfer/snapshots.h"
#include "json/build.h"

#define LOCK_TIMEOUT SECONDS(60)

int transfer_check_caller(struct error *err)
{
	return user_is_served() ? 0 : caller_require_unconfined(err);
}

bool transfer_may_use_release(const struct store *store, const struct sandbox *sandbox)
{
	autofree char *reference =
		format_string("%.*s@" DIGEST_PREFIX "%s", (int)strcspn(sandbox->template, ":@"),
			      sandbox->template, sandbox->digest);
	autorelease struct template_release release = { 0 };
	struct error err;

	return !caller_is_confined() || template_find(store, reference, &release, &err) == 0;
}

/* Locks a sandbox that has no VM, and returns the descriptor of the lock. */
static int lock_without_vm(const struct sandbox_ref *ref, struct error *err)
{
	const deadline_t deadline = deadline_in(LOCK_TIMEOUT);

	for (int lock = -1; deadline_left(deadline); poll(NULL, 0, 5)) {
		if (sandbox_request_or_lock(ref->store, ref->dir, ref->id, NULL, -1, &lock, err) <
			    0 ||
		    lock >= 0)
			return lock;

		const enum state state = state_read(ref->dir).state;

		if (state == STATE_RUNNING || state == STATE_PAUSED)
			return fail(err, STATUS_CONFLICT,
				    "the sandbox is %s; suspend or stop it first",
				    state_names[state]);
	}
	return fail(err, STATUS_CONFLICT, "the sandbox is locked by another process");
}

static int copy_checkpoint(int dir, const char *name, int staging, struct error *err)
{
	autofree char *path = format_string(CHECKPOINTS_DIR "/%s", name);
	autoclose int from = dir_open(dir, path, err);
	autoclose int to =
		dir_create(staging, path, 0700, err) < 0 ? -1 : dir_open(staging, path, err);

	if (from < 0 || to < 0 ||
	    snapshot_clone(from, to, file_exists(from, VMSTATE_FILE), err) < 0)
		return -1;
	return file_link(from, to, SNAPSHOT_FILE, err);
}

/*
 * Clones the sandbox into a staging directory. Nothing changes the clone there, and it keeps the
 * sandbox's template release and VM assets from being pruned.
 */
static int copy_sandbox(const struct sandbox_ref *ref, int staging, struct list *checkpoints,
			struct status_report *status, struct error *err)
{
	autoclose int lock = lock_without_vm(ref, err);

	*status = state_read(ref->dir);

	if (lock < 0 || file_link(ref->dir, staging, SANDBOX_RECORD_FILE, err) < 0 ||
	    (file_exists(ref->dir, POLICY_FILE) &&
	     file_link(ref->dir, staging, POLICY_FILE, err) < 0) ||
	    snapshot_take_offline(ref->dir, staging, UNSYNCED, err) < 0 ||
	    checkpoint_list(ref->dir, checkpoints, err) < 0)
		return -1;
	if (checkpoints->count > MAX_CHECKPOINTS)
		return fail(err, STATUS_CONFLICT, "cannot export more than %d checkpoints",
			    MAX_CHECKPOINTS);
	for (size_t i = 0; i < checkpoints->count; i++)
		if (copy_checkpoint(ref->dir, checkpoints->items[i], staging, err) < 0)
			return fail_context(err, "checkpoint %s", checkpoints->items[i]);
	return 0;
}

/* Opens the files that a thin export is a delta against. Without such a file, all data is sent. */
static void open_references(const struct store *store, const struct sandbox *sandbox,
			    bool with_base, struct delta_references *references,
			    struct json *description)
{
	autofree char *release = format_string(RELEASES_DIR "/%s/" DISK_FILE, sandbox->digest);
	autofree char *key = imported_base_key_for(store, sandbox);
	char digest[DIGEST_SIZE] = "";
	autoclose int base_dir = with_base && transfer_may_use_release(store, sandbox)
					 ? imported_base_find(store, key, digest)
					 : -1;

	references->disk.fd = file_open(store->dir, release, O_RDONLY, NULL);
	references->disk.name = references->disk.fd < 0 ? NULL : REFERENCE_RELEASE;
	references->memory.fd =
		base_dir < 0 ? -1 : file_open(base_dir, MEMORY_FILE, O_RDONLY, NULL);
	references->memory.name = references->memory.fd < 0 ? NULL : REFERENCE_BASE_SNAPSHOT;
	json_add_bool(description, "needs_release", references->disk.name);
	if (references->memory.name)
		json_add(description, "needs_base",
			 OBJECT({ "key", json_of_string(key) },
				{ "digest", json_of_string(digest) }));
}

/* Returns the directory of the checkpoint NAME, or of the sandbox itself if NAME is null. */
static int open_snapshot(int staging, const char *name, struct snapshot *snapshot,
			 struct error *err)
{
	autofree char *path = name ? format_string(CHECKPOINTS_DIR "/%s", name) : copy_string(".");
	autoclose int dir = dir_open(staging, path, err);

	return dir < 0 || snapshot_load(dir, snapshot, err) < 0 ? -1 : take_fd(&dir);
}

/*
 * Checks MAX_ASSETS as it would apply in a store that has none of the assets. The modules of the
 * kernels in UNSENT are not exported, and do not count.
 */
static int check_assets(int staging, const struct list *checkpoints, const struct list *unsent,
			struct error *err)
{
	autolist struct list assets = { 0 };

	for (size_t i = 0; i <= checkpoints->count; i++) {
		struct snapshot snapshot;
		const struct vm_assets *vm_assets = &snapshot.vm_assets;
		autoclose int dir = open_snapshot(
			staging, i < checkpoints->count ? checkpoints->items[i] : NULL, &snapshot,
			err);

		if (dir < 0)
			return -1;
		if (!snapshot.has_memory)
			continue;
		if (!list_has(&assets, vm_assets->authority))
			list_add(&assets, vm_assets->authority);
		if (!list_has(&assets, vm_assets->kernel) && !list_has(unsent, vm_assets->kernel))
			list_add(&assets, vm_assets->kernel);
		if (assets.count > MAX_ASSETS)
			return fail(err, STATUS_CONFLICT,
				    "cannot export more than %d different CAs and guest kernels; "
				    "delete some of the sandbox's checkpoints",
				    MAX_ASSETS);
	}
	return 0;
}

static int send_snapshot(struct exporter *exporter, int staging, const char *name,
			 struct error *err)
{
	struct snapshot snapshot;
	autoclose int dir = open_snapshot(staging, name, &snapshot, err);

	if (dir < 0 || snapshot_check_memory(exporter, dir, name, &snapshot, err) < 0)
		return -1;
	return snapshot_send(exporter, dir, name, &snapshot, err);
}

int export_sandbox(const struct sandbox_ref *ref, const struct export_options *options, int fd,
		   struct error *err)
{
	const struct store *store = ref->store;
	const enum export_mode mode = options->mode;
	autojson struct json *description = OBJECT({ "kind", json_of_string("sandbox") });
	autosandbox struct sandbox sandbox = { 0 };
	autolist struct list checkpoints = { 0 };
	autoexporter struct exporter exporter = { .store = store,
						  .skips_unreadable = options->skips_unreadable };
	autostaging struct staging staging = { 0 };
	struct status_report status;

	if (staging_open(&staging, store, NULL, err) < 0 ||
	    copy_sandbox(ref, staging.dir, &checkpoints, &status, err) < 0 ||
	    sandbox_load(staging.dir, &sandbox, err) < 0)
		return -1;
	exporter.size = sandbox.resources;
	/*
	 * Modules that came with an import are always sent, because another store may not know
	 * their name.
	 */
	if (mode == EXPORT_THIN && starts_with(sandbox.vm_assets.kernel, KERNEL_ASSET_PREFIX "-"))
		list_add(&exporter.sent_kernels, sandbox.vm_assets.kernel);
	if (check_assets(staging.dir, &checkpoints, &exporter.sent_kernels, err) < 0 ||
	    sandbox_audit(store, &sandbox, "sandbox.export", NULL, err) < 0)
		return -1;
	json_put(description, "record", json_load(staging.dir, SANDBOX_RECORD_FILE, NULL));
	json_put(description, "policy", json_load(staging.dir, POLICY_FILE, NULL));
	signature_add_identity(store, &sandbox, description);
	if (status.lost)
		json_add_string(description, "lost", status.reason);
	if (status.automatic)
		json_add_string(description, "stopped_by_timer", status.reason);
	if (*status.disk_error)
		json_add_string(description, "disk_error", status.disk_error);
	if (mode != EXPORT_FULL)
		open_references(store, &sandbox,
				mode == EXPORT_THIN && file_exists(staging.dir, VMSTATE_FILE),
				&exporter.references, description);
	if (writer_open(&exporter.writer, fd, err) < 0 ||
	    writer_add_json(&exporter.writer, EXPORT_FRAME_DESCRIPTION, take(description), err) < 0)
		return -1;
	for (size_t i = 0; i <= checkpoints.count; i++)
		if (send_snapshot(&exporter, staging.dir,
				  i < checkpoints.count ? checkpoints.items[i] : NULL, err) < 0)
			return -1;
	return writer_end(&exporter.writer, err);
}

/*
 * For each key, sends the base snapshot that a thin export from this store would refer to. One with
 * another start-up is left out, because it may hold the service of another tenant's template.
 */
static int send_bases(struct writer *writer, const struct store *store,
		      const struct template_release *release, struct error *err)
{
	autostartup struct startup startup = { 0 };
	autolist struct list names = { 0 };
	autolist struct list sent = { 0 };

	startup_plan(release, &startup, &(struct error){ 0 });
	dir_list(store->dir, BASE_SNAPSHOTS_DIR, &names, NULL);
	dir_list(store->dir, IMPORTED_BASES_DIR, &names, NULL);
	for (size_t i = 0; i < names.count && sent.count < MAX_EXPORTED_BASES; i++) {
		char *key = names.items[i], found[DIGEST_SIZE] = "";

		*strchrnul(key, '+') = '\0';

		autoclose int dir =
			strncmp(key, release->digest, 16) != 0 || list_has(&sent, key) ||
					base_snapshot_key_has_other_startup(key, &startup)
				? -1
				: imported_base_find(store, key, found);

		if (dir < 0)
			continue;
		list_add(&sent, key);
		if (writer_add_json(writer, EXPORT_FRAME_BASE_SNAPSHOT,
				    OBJECT({ "key", json_of_string(key) }), err) < 0 ||
		    sparse_file_send(writer, dir, MEMORY_FILE, &(struct delta_reference){ 0 },
				     err) < 0)
			return -1;
	}
	return 0;
}

int export_template(const struct store *store, const char *reference,
		    const struct export_options *options, int fd, struct error *err)
{
	autorelease struct template_release release = { 0 };
	autoexporter struct exporter exporter = { .store = store,
						  .skips_unreadable = options->skips_unreadable };
	struct writer *writer = &exporter.writer;

	if (pin_add(store, PIN_ASSETS, err) < 0 ||
	    template_find_and_pin(store, reference, &release, err) < 0)
		return -1;

	const struct json *live = json_get(release.config, "live");
	const struct scope caller = caller_scope();
	autojson struct json *record =
		audit_record_new("template.export", scope_text(&caller), NULL, NULL);
	autofree char *path = template_release_path(release.digest);
	autoclose int dir = dir_open(store->dir, path, err);
	struct snapshot snapshot = { .has_memory = live };

	exporter.size = (struct resources){ json_number(live, "cpus", 0),
					    json_number(live, "memory_bytes", 0), 0 };
	json_add_string(record, "detail", release.reference);
	if (dir < 0 ||
	    (live &&
	     vm_assets_from_json(&snapshot.vm_assets, json_get(live, "machine"), err) < 0) ||
	    snapshot_check_memory(&exporter, dir, NULL, &snapshot, err) < 0)
		return -1;
	if (exporter.memory_dropped)
		json_remove(release.config, "live");
	if (audit_write(store, record, err) < 0 || writer_open(writer, fd, err) < 0 ||
	    writer_add_json(writer, EXPORT_FRAME_DESCRIPTION,
			    OBJECT({ "kind", json_of_string("template") },
				   { "reference", json_of_string(release.reference) },
				   { "release", json_copy(release.config) },
				   { "defaults", json_copy(release.defaults) }),
			    err) < 0 ||
	    snapshot_send(&exporter, dir, NULL, &snapshot, err) < 0 ||
	    (options->with_bases && !user_is_served() &&
	     send_bases(writer, store, &release, err) < 0))
		return -1;
	return writer_end(writer, err);
}
