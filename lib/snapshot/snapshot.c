#include "snapshot/snapshot.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/extent.h"
#include "base/text.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "snapshot/checkpoint.h"
#include "vmm/memory_checksums.h"
#include "volume/drive_files.h"

int snapshot_load(int dir, struct snapshot *snapshot, struct error *err)
{
	autojson struct json *metadata = json_load(dir, SNAPSHOT_FILE, err);

	snapshot->has_memory = json_true(metadata, "memory");
	snapshot->automatic = json_true(metadata, "automatic");
	snapshot->cpus = json_number(metadata, "cpus", 0);
	snapshot->memory_bytes = json_number(metadata, "memory_bytes", 0);
	COPY_INTO(snapshot->created_at, json_string(metadata, "created_at", ""));
	return metadata ? vm_assets_from_json(&snapshot->vm_assets, json_get(metadata, "machine"),
					      err)
			: -1;
}

int snapshot_save(int dir, const struct snapshot *snapshot, enum durability durability,
		  struct error *err)
{
	autojson struct json *metadata = json_new(JSON_OBJECT);

	json_add_string(metadata, "created_at", snapshot->created_at);
	json_add_bool(metadata, "memory", snapshot->has_memory);
	json_add_bool(metadata, "automatic", snapshot->automatic);
	json_add_number(metadata, "cpus", snapshot->cpus);
	json_add_number(metadata, "memory_bytes", snapshot->memory_bytes);
	vm_assets_to_json(&snapshot->vm_assets,
			  json_add(metadata, "machine", json_new(JSON_OBJECT)));
	return json_save(dir, SNAPSHOT_FILE, metadata, durability, err);
}

struct snapshot snapshot_describe(int from, const struct sandbox *sandbox, int to)
{
	struct snapshot snapshot = { .has_memory = file_exists(to, VMSTATE_FILE),
				     .vm_assets = sandbox->vm_assets,
				     .cpus = sandbox->resources.cpus,
				     .memory_bytes = sandbox->resources.memory_bytes };

	COPY_INTO(snapshot.created_at, timestamp_of(checkpoint_next_time(from)).text);
	return snapshot;
}

/* Saved memory runs only on the VM assets and with the sizes with which it was saved. */
void snapshot_apply_to_record(const struct snapshot *snapshot, struct sandbox *sandbox)
{
	const struct resources saved = { snapshot->cpus, snapshot->memory_bytes, 0 };
	const struct resources at_boot = sandbox_sizes_at_boot(sandbox);

	sandbox->vm_assets = snapshot->vm_assets;
	if (snapshot->has_memory && snapshot->cpus)
		sandbox_set_sizes(sandbox, &saved, &at_boot);
}

int snapshot_sync_disks(int dir, struct error *err)
{
	return file_sync(dir, DISK_FILE, err) < 0 ? -1 : drive_files_sync(dir, err);
}

uint64_t snapshot_size(int dir)
{
	autolist struct list names = { 0 };
	struct extent_usage usage = { 0 };

	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		extent_measure(dir, names.items[i], &usage);
	items_each(drive, volume_drive_files, VOLUME_DRIVES)
		extent_measure(dir, *drive, &usage);
	return usage.bytes;
}

static int clone_resolved_names(int from, int to, struct error *err)
{
	unlinkat(to, RESOLVED_NAMES_FILE, 0);
	return file_exists(from, RESOLVED_NAMES_FILE)
		       ? extent_clone(from, RESOLVED_NAMES_FILE, to, RESOLVED_NAMES_FILE, err)
		       : 0;
}

static int write_metadata(int from, const struct sandbox *sandbox, int to,
			  enum durability durability, struct error *err)
{
	const struct snapshot snapshot = snapshot_describe(from, sandbox, to);

	if (durability == DURABLE && file_exists(to, RESOLVED_NAMES_FILE) &&
	    file_sync(to, RESOLVED_NAMES_FILE, err) < 0)
		return -1;
	return snapshot_save(to, &snapshot, durability, err);
}

int snapshot_complete(int from, const struct sandbox *sandbox, int to, enum durability durability,
		      struct error *err)
{
	return clone_resolved_names(from, to, err) < 0
		       ? -1
		       : write_metadata(from, sandbox, to, durability, err);
}

void snapshot_unlink_memory(int dir)
{
	unlinkat(dir, MEMORY_FILE, 0);
	unlinkat(dir, CHECKSUMS_FILE, 0);
}

/* Links or moves the memory file, and its checksums if there are any. */
static int transfer_memory(int (*transfer)(int, int, const char *, struct error *), int from,
			   int to, struct error *err)
{
	snapshot_unlink_memory(to);
	if (file_exists(from, CHECKSUMS_FILE) && transfer(from, to, CHECKSUMS_FILE, err) < 0)
		return -1;
	return transfer(from, to, MEMORY_FILE, err);
}

int snapshot_clone(int from, int to, bool with_memory, struct error *err)
{
	unlinkat(to, VMSTATE_FILE, 0);
	snapshot_unlink_memory(to);
	unlinkat(to, DISK_FILE, 0);
	if (extent_clone(from, DISK_FILE, to, DISK_FILE, err) < 0 ||
	    drive_files_clone(from, to, err) < 0 || clone_resolved_names(from, to, err) < 0)
		return -1;
	if (with_memory && (transfer_memory(file_link, from, to, err) < 0 ||
			    file_link(from, to, VMSTATE_FILE, err) < 0))
		return -1;
	return 0;
}

int snapshot_link(int from, int to, struct error *err)
{
	if (file_link(from, to, DISK_FILE, err) < 0 || drive_files_link(from, to, err) < 0 ||
	    clone_resolved_names(from, to, err) < 0 ||
	    transfer_memory(file_link, from, to, err) < 0)
		return -1;
	return file_link(from, to, VMSTATE_FILE, err);
}

int snapshot_take_offline(int dir, int to, enum durability durability, struct error *err)
{
	autosandbox struct sandbox sandbox;

	if (sandbox_load(dir, &sandbox, err) < 0 ||
	    snapshot_clone(dir, to, file_exists(dir, VMSTATE_FILE), err) < 0 ||
	    (durability == DURABLE && snapshot_sync_disks(to, err) < 0))
		return -1;
	return write_metadata(dir, &sandbox, to, durability, err);
}

int snapshot_drop_memory(int dir, struct error *err)
{
	unlinkat(dir, WAKE_AT_BOOT_FILE, 0);
	if (unlinkat(dir, VMSTATE_FILE, 0) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot remove " VMSTATE_FILE);
	return file_sync(dir, ".", err);
}

static int install_disk(int dir, int next, struct error *err)
{
	autosandbox struct sandbox sandbox;
	struct snapshot snapshot;

	if (sandbox_load(dir, &sandbox, err) < 0 || snapshot_load(next, &snapshot, err) < 0 ||
	    snapshot_drop_memory(dir, err) < 0 || file_move(next, dir, DISK_FILE, err) < 0 ||
	    drive_files_move(next, dir, err) < 0 ||
	    (file_exists(next, RESOLVED_NAMES_FILE) &&
	     file_move(next, dir, RESOLVED_NAMES_FILE, err) < 0))
		return -1;
	snapshot_unlink_memory(dir);
	snapshot_apply_to_record(&snapshot, &sandbox);
	return sandbox_save(dir, &sandbox, DURABLE, err);
}

int snapshot_install(int dir, int next, struct error *err)
{
	if (file_exists(next, DISK_FILE) && install_disk(dir, next, err) < 0)
		return -1;
	if (file_exists(next, VMSTATE_FILE) &&
	    (transfer_memory(file_move, next, dir, err) < 0 || file_sync(dir, ".", err) < 0 ||
	     file_move(next, dir, VMSTATE_FILE, err) < 0 || file_sync(dir, ".", err) < 0))
		return -1;
	return 0;
}
