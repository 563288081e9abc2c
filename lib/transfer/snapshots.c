#include "transfer/snapshots.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/warning.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "sandbox/create.h"
#include "transfer/import.h"
#include "transfer/signature.h"
#include "vmm/memory_checksums.h"
#include "volume/attach.h"
#include "json/build.h"

#define LIKE_PREVIOUS "previous"
#define MAX_VMSTATE_SIZE (64 * MIB)
#define MAX_NAMES_SIZE (UINT64_C(4096) * 272)

static const struct delta_reference no_reference = { 0 };

static void reference_close(struct delta_reference *reference)
{
	if (reference->name)
		close_fd(&reference->fd);
	reference->name = NULL;
}

void delta_references_free(struct delta_references *references)
{
	reference_close(&references->disk);
	reference_close(&references->memory);
	for (size_t i = 0; i < VOLUME_DRIVES; i++)
		reference_close(&references->volumes[i]);
}

static int reference_replace(struct delta_reference *reference, int dir, const char *name,
			     struct error *err)
{
	reference_close(reference);
	*reference = (struct delta_reference){ LIKE_PREVIOUS, file_open(dir, name, O_RDONLY, err) };
	return reference->fd < 0 ? -1 : 0;
}

static int send_and_replace_reference(struct writer *writer, int dir, const char *name,
				      struct delta_reference *reference, struct error *err)
{
	return sparse_file_send(writer, dir, name, reference, err) < 0
		       ? -1
		       : reference_replace(reference, dir, name, err);
}

void exporter_free(struct exporter *exporter)
{
	writer_free(&exporter->writer);
	delta_references_free(&exporter->references);
	list_free(&exporter->sent_kernels);
	skipped_ranges_free(&exporter->skipped);
	for (size_t i = 0; i < VOLUME_DRIVES; i++)
		skipped_ranges_free(&exporter->skipped_in_volumes[i]);
}

/* Returns the prefix for messages about the checkpoint NAME, which is empty if NAME is null. */
static char *message_prefix(const char *name)
{
	return name ? format_string("checkpoint %s: ", name) : copy_string("");
}

/*
 * Saved memory is useless without the resolved names and the kernel modules. They are checked now,
 * because they would otherwise be read only after the stream has announced the memory.
 */
static int check_names_and_modules(const struct exporter *exporter, int dir,
				   const struct vm_assets *vm_assets, struct error *err)
{
	autoclose int kernel = asset_open(exporter->store, vm_assets->kernel, NULL);

	if (file_exists(dir, RESOLVED_NAMES_FILE) &&
	    sparse_file_check_readable(dir, RESOLVED_NAMES_FILE, err) < 0)
		return -1;
	return kernel < 0 || list_has(&exporter->sent_kernels, vm_assets->kernel)
		       ? 0
		       : sparse_file_check_readable(kernel, KERNEL_MODULES_FILE, err);
}

int snapshot_check_memory(struct exporter *exporter, int dir, const char *name,
			  struct snapshot *snapshot, struct error *err)
{
	autofree char *prefix = message_prefix(name);

	exporter->memory_dropped = false;
	if (!snapshot->has_memory ||
	    (checksums_verify(dir, err) == 0 &&
	     (!exporter->skips_unreadable ||
	      check_names_and_modules(exporter, dir, &snapshot->vm_assets, err) == 0)))
		return 0;
	if (err->reason != REASON_MEMORY_DAMAGED && err->cause != EIO)
		return -1;
	if (!exporter->skips_unreadable)
		return fail_with_reason(err, REASON_MEMORY_DAMAGED, STATUS_FAILED,
					"%s%s; use --skip-unreadable to export only the disk",
					prefix, err->text);
	warning_report(REASON_MEMORY_DROPPED, "%s%s; only the disk is exported", prefix, err->text);
	snapshot->has_memory = false;
	exporter->memory_dropped = true;
	return 0;
}

static int send_image(struct exporter *exporter, int dir, const char *name, const char *title,
		      struct delta_reference *reference, struct skipped_ranges *skipped,
		      struct error *err)
{
	if (!exporter->skips_unreadable)
		return send_and_replace_reference(&exporter->writer, dir, name, reference, err);
	if (sparse_file_send_readable(&exporter->writer, dir, name, reference, skipped, err) < 0)
		return -1;
	items_each(range, skipped->ranges, skipped->count)
		warning_report(REASON_BLOCKS_SKIPPED,
			       "%s: %" PRIu64 " bytes at offset %" PRIu64
			       " cannot be read, and are exported as zeros",
			       title, range->end - range->start, range->start);
	return reference_replace(reference, dir, name, err);
}

static int send_disks(struct exporter *exporter, int dir, const char *prefix,
		      const struct attachments *volumes, struct error *err)
{
	struct delta_references *references = &exporter->references;
	autofree char *disk_title = format_string("%sdisk", prefix);

	if (send_image(exporter, dir, DISK_FILE, disk_title, &references->disk, &exporter->skipped,
		       err) < 0)
		return -1;
	items_each(volume, &volumes->items[0], volumes->count) {
		const uint64_t drive = volume->drive;
		autofree char *title = format_string("%svolume %s", prefix, volume->name);

		if (send_image(exporter, dir, volume_drive_files[drive], title,
			       &references->volumes[drive], &exporter->skipped_in_volumes[drive],
			       err) < 0)
			return -1;
	}
	return 0;
}

static struct json *describe_saved_vm(const struct exporter *exporter, int dir, const char *name,
				      const struct snapshot *snapshot, struct error *err)
{
	const struct resources size =
		name && snapshot->cpus
			? (struct resources){ snapshot->cpus, snapshot->memory_bytes, 0 }
			: exporter->size;
	autojson struct json *assets_json = assets_describe(exporter->store, &snapshot->vm_assets,
							    &exporter->sent_kernels, err);

	return assets_json && signature_add(exporter->store, dir, &size, assets_json, err) == 0
		       ? take(assets_json)
		       : NULL;
}

static int send_snapshot_files(struct exporter *exporter, int dir, const char *name,
			       const char *prefix, const struct snapshot *snapshot,
			       struct error *err)
{
	struct writer *writer = &exporter->writer;
	const struct vm_assets *vm_assets = &snapshot->vm_assets;
	const bool saved = snapshot->has_memory,
		   has_names = saved && file_exists(dir, RESOLVED_NAMES_FILE);
	struct attachments volumes;

	if (attachments_load(dir, &volumes, err) < 0)
		return -1;

	struct json *assets_json =
		saved ? describe_saved_vm(exporter, dir, name, snapshot, err) : NULL;

	if ((saved && !assets_json) ||
	    writer_add_json(
		    writer, EXPORT_FRAME_SNAPSHOT,
		    OBJECT({ "checkpoint", json_of_string(name) },
			   { "created_at", json_of_time(timestamp_parse(snapshot->created_at)) },
			   { "automatic", json_of_bool(snapshot->automatic) },
			   { "memory_dropped", json_of_bool(exporter->memory_dropped) },
			   { "saved", assets_json },
			   { "cpus", snapshot->cpus ? json_of_number(snapshot->cpus) : NULL },
			   { "memory_bytes",
			     snapshot->cpus ? json_of_number(snapshot->memory_bytes) : NULL },
			   { "volumes", volumes.count ? attachments_to_json(&volumes) : NULL },
			   { RESOLVED_NAMES_FILE, json_of_bool(has_names) }),
		    err) < 0 ||
	    (saved && assets_send_modules(writer, exporter->store, vm_assets,
					  &exporter->sent_kernels, err) < 0) ||
	    send_disks(exporter, dir, prefix, &volumes, err) < 0)
		return -1;
	if (saved && (send_and_replace_reference(writer, dir, MEMORY_FILE,
						 &exporter->references.memory, err) < 0 ||
		      sparse_file_send(writer, dir, VMSTATE_FILE, &no_reference, err) < 0))
		return -1;
	return has_names ? sparse_file_send(writer, dir, RESOLVED_NAMES_FILE, &no_reference, err)
			 : 0;
}

int snapshot_send(struct exporter *exporter, int dir, const char *name,
		  const struct snapshot *snapshot, struct error *err)
{
	autofree char *prefix = message_prefix(name);

	if (send_snapshot_files(exporter, dir, name, prefix, snapshot, err) == 0)
		return 0;
	if (err->reason != REASON_DISK_FAILED || exporter->skips_unreadable)
		return -1;

	const int cause = err->cause;

	error_set(err, STATUS_FAILED, "%s%s; use --skip-unreadable to export the rest", prefix,
		  err->text);
	error_set_cause(err, cause);
	error_set_reason(err, REASON_DISK_FAILED);
	return -1;
}

static int receive_file(const struct importer *importer, int dir, const char *name,
			uint64_t min_size, uint64_t max_size, struct delta_reference *reference,
			struct error *err)
{
	if (sparse_file_receive(importer->reader, importer->assets->store, dir,
				&(struct expected_file){ name, min_size, max_size,
							 reference ? *reference : no_reference },
				err) < 0)
		return -1;
	return reference ? reference_replace(reference, dir, name, err) : 0;
}

/* The stream must not refer to a volume outside the sandbox's scope, by name or by ID. */
static void confine_attachment(const struct importer *importer, struct attachment *attachment)
{
	struct volume volume;
	struct error err;

	if (!scope_contains(importer->scope, scope_text(&attachment->scope)))
		attachment->scope = *importer->scope;
	if (volume_load(importer->assets->store, attachment->name, &attachment->scope, &volume,
			&err) < 0 ||
	    !same(volume.id, attachment->volume_id))
		id_generate(attachment->volume_id, "");
}

/* The volumes may be missing here, or have other writers, so the sandbox gets private copies. */
static int receive_volumes(struct importer *importer, const struct json *description, int dir,
			   struct error *err)
{
	const bool is_checkpoint = json_string(description, "checkpoint", NULL);
	struct attachments volumes;

	if (attachments_from_json(json_get(description, "volumes"), &volumes, err) < 0 ||
	    (volumes.count && !importer->scope))
		return fail_stream_damaged(err, "invalid list of volumes");
	if (!volumes.count)
		return 0;
	if (dir_create(dir, ATTACHMENTS_DIR, 0700, err) < 0)
		return -1;
	items_each(volume, &volumes.items[0], volumes.count)
		if (receive_file(importer, dir, volume_drive_files[volume->drive],
				 volume->size_bytes, volume->size_bytes,
				 &importer->references.volumes[volume->drive], err) < 0)
			return -1;
	items_each(volume, &volumes.items[0], volumes.count)
		confine_attachment(importer, volume);
	return attachments_save(dir, &volumes, UNSYNCED, err) < 0
		       ? -1
		       : volume_make_private(dir, is_checkpoint ? NULL : "the imported sandbox",
					     err);
}

/* Only a checkpoint can have other sizes than its sandbox. */
static int receive_sizes(const struct importer *importer, const struct json *description,
			 struct snapshot *snapshot, struct error *err)
{
	const struct json *own = json_string(description, "checkpoint", NULL) ? description : NULL;
	const struct resources sizes = {
		json_number(own, "cpus", importer->size.cpus),
		json_number(own, "memory_bytes", importer->size.memory_bytes), 0
	};

	snapshot->cpus = sizes.cpus;
	snapshot->memory_bytes = sizes.memory_bytes;
	return own && !import_sizes_valid(&sizes)
		       ? fail_stream_damaged(err, "invalid sizes of a checkpoint")
		       : 0;
}

static int receive_memory(struct importer *importer, const struct json *description, int dir,
			  const struct snapshot *snapshot, struct error *err)
{
	const uint64_t size = snapshot->memory_bytes;
	const bool wanted = snapshot->has_memory;

	if (receive_file(importer, dir, MEMORY_FILE, size, size, &importer->references.memory,
			 err) < 0 ||
	    receive_file(importer, dir, VMSTATE_FILE, 1, MAX_VMSTATE_SIZE, NULL, err) < 0 ||
	    (json_true(description, RESOLVED_NAMES_FILE) &&
	     receive_file(importer, dir, RESOLVED_NAMES_FILE, 0, MAX_NAMES_SIZE, NULL, err) < 0))
		return -1;
	if (wanted && user_is_served() &&
	    signature_check_files(dir, json_get(description, "saved"), err) < 0)
		return -1;
	if (fchmodat(dir, MEMORY_FILE, 0444, 0) < 0 || fchmodat(dir, VMSTATE_FILE, 0444, 0) < 0 ||
	    (!wanted && (unlinkat(dir, VMSTATE_FILE, 0) < 0 || unlinkat(dir, MEMORY_FILE, 0) < 0)))
		return fail_errno(err, "cannot finish importing the saved memory");
	/* A gateway would trust these names even after a boot. */
	return wanted ? checksums_create(dir, err) : tree_remove(dir, RESOLVED_NAMES_FILE, err);
}

int snapshot_receive(struct importer *importer, const struct json *description, int dir,
		     struct snapshot *snapshot, struct error *err)
{
	const struct json *assets_json = json_get(description, "saved");
	autofree char *prefix = message_prefix(json_string(description, "checkpoint", NULL));
	const uint64_t size = importer->size.disk_bytes;

	if (receive_sizes(importer, description, snapshot, err) < 0)
		return -1;

	const struct resources vm_size = { snapshot->cpus, snapshot->memory_bytes, 0 };
	const int incompatible =
		assets_json ? assets_receive(importer->reader, importer->assets, assets_json,
					     &vm_size, &snapshot->vm_assets, err)
			    : 0;

	if (incompatible < 0)
		return -1;
	if (incompatible)
		error_prefix(err, "%sthe saved memory cannot run on this host", prefix);
	if (incompatible && !importer->cold)
		return fail_with_reason(err, REASON_RESTORE_FAILED, STATUS_CONFLICT,
					"%s; use --cold to import only the disk", err->text);
	snapshot->has_memory = assets_json && !incompatible;
	importer->memory_dropped =
		assets_json ? incompatible : json_true(description, "memory_dropped");
	snapshot->automatic = json_true(description, "automatic");
	if (importer->memory_dropped && assets_json)
		warning_report(REASON_MEMORY_DROPPED, "%s; only the disk is imported", err->text);
	else if (importer->memory_dropped && !*prefix)
		warning_report(REASON_MEMORY_DROPPED,
			       "the export omitted the saved memory; only the disk is imported");
	if (!snapshot->has_memory)
		snapshot->vm_assets = importer->assets->local;
	COPY_INTO(snapshot->created_at, timestamp_of(json_time(description, "created_at")).text);
	/* A disk may have been saved before it grew to the size in the record. */
	if (receive_file(importer, dir, DISK_FILE, 1, size ? size : MAX_DISK,
			 &importer->references.disk, err) < 0 ||
	    receive_volumes(importer, description, dir, err) < 0)
		return -1;
	return assets_json ? receive_memory(importer, description, dir, snapshot, err) : 0;
}
