#include "volume/attach.h"

#include "base/extent.h"
#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "store/reserve.h"
#include "volume/drive_files.h"
#include "volume/writer.h"

/* Returns the volume's disk image. The caller must hold volumes_lock(). */
static int check_out(const struct store *store, const char *sandbox_id,
		     struct attachment *attachment, struct error *err)
{
	autofree char *path = volume_path(attachment->name, &attachment->scope, DISK_FILE);
	struct volume volume = { .scope = attachment->scope };

	COPY_INTO(volume.id, attachment->volume_id);
	COPY_INTO(volume.name, attachment->name);
	if (volume_reload(store, &volume, err) < 0 ||
	    volume_writer_require_none(store, &volume, err) < 0 ||
	    volume_writer_set(store, sandbox_id, attachment, err) < 0)
		return -1;
	attachment->version = volume.version;
	attachment->size_bytes = volume.size_bytes;
	return file_open(store->dir, path, O_RDONLY, err);
}

int volume_attach(const struct store *store, int dir, const char *sandbox_id,
		  struct attachment *attachment, int image, enum durability durability,
		  struct error *err)
{
	const bool writes = attachment->mode == VOLUME_RW;
	autoclose int lock = writes ? volumes_lock(store, &attachment->scope, err) : -1;
	autoclose int current = -1;
	struct attachments attachments;

	if ((writes && lock < 0) || attachments_load(dir, &attachments, err) < 0 ||
	    attachments_append(&attachments, attachment, err) < 0 ||
	    (writes && (current = check_out(store, sandbox_id, attachment, err)) < 0) ||
	    drive_file_fill(dir, attachment, writes ? current : image, err) < 0)
		return -1;
	attachments.items[attachments.count - 1] = *attachment;
	if (durability == DURABLE &&
	    (file_sync(dir, volume_drive_files[attachment->drive], err) < 0 ||
	     (writes && volume_writer_sync(store, attachment, err) < 0)))
		return -1;
	return attachments_save(dir, &attachments, durability, err);
}

int volume_sync_attachments(const struct store *store, int dir, struct error *err)
{
	struct attachments attachments;

	if (attachments_load(dir, &attachments, err) < 0 || drive_files_sync(dir, err) < 0)
		return -1;
	items_each(attachment, &attachments.items[0], attachments.count)
		if (attachment->mode == VOLUME_RW && volume_writer_sync(store, attachment, err) < 0)
			return -1;
	return 0;
}

static struct attachment *load_and_find(int dir, const char *reference,
					struct attachments *attachments, struct error *err)
{
	if (attachments_load(dir, attachments, err) < 0)
		return NULL;

	struct attachment *found = attachments_find(attachments, reference);

	if (!found)
		error_set(err, STATUS_NOT_FOUND, "%.200s: no such volume is attached", reference);
	return found;
}

int volume_find_attached(int dir, const char *reference, struct attachment *attachment,
			 struct error *err)
{
	struct attachments attachments;
	const struct attachment *found = load_and_find(dir, reference, &attachments, err);

	if (!found)
		return -1;
	*attachment = *found;
	return 0;
}

int volume_detach(const struct store *store, int dir, const char *sandbox_id,
		  const struct attachment *attachment, bool has_vm, struct error *err)
{
	autoclose int lock = volumes_lock(store, &attachment->scope, err);
	struct attachments attachments;
	const struct attachment *found =
		lock < 0 ? NULL : load_and_find(dir, attachment->name, &attachments, err);

	if (!found || volume_writer_check_in(store, dir, sandbox_id, attachment, has_vm, err) < 0)
		return -1;
	attachments_remove(&attachments, found);
	if (attachments_save(dir, &attachments, DURABLE, err) < 0)
		return -1;
	if (volume_writer_is_set(store, sandbox_id, attachment)) {
		volume_writer_clear(store, attachment->name, &attachment->scope);
		if (volume_writer_sync(store, attachment, err) < 0)
			return -1;
	}
	close_fd(&lock);
	return drive_file_empty(dir, attachment->drive, err);
}

/* The list comes first, because every copy of a drive gets the size in the list. */
int volume_extend_attached(int dir, const char *reference, uint64_t bytes,
			   struct attachment *attachment, struct error *err)
{
	struct attachments attachments;
	struct attachment *found = load_and_find(dir, reference, &attachments, err);

	if (!found)
		return -1;
	if (found->mode != VOLUME_RO && bytes > found->size_bytes)
		found->size_bytes = bytes;
	*attachment = *found;
	if (found->mode == VOLUME_RO)
		return 0;
	return attachments_save(dir, &attachments, DURABLE, err) < 0
		       ? -1
		       : extent_resize(dir, volume_drive_files[found->drive], found->size_bytes,
				       err);
}

int volume_check_in_all(const struct store *store, int dir, const char *sandbox_id,
			struct error *err)
{
	struct attachments attachments;

	/* A sandbox whose list is damaged must still be removable. */
	if (attachments_load(dir, &attachments, err) < 0) {
		if (err->cause)
			return fail_context(err,
					    "cannot keep the changes to the sandbox's volumes");
		warning_report(REASON_NOT_SYNCED, "%s: any changes to its volumes are lost: %s",
			       sandbox_id, err->text);
		return 0;
	}
	items_each(attachment, &attachments.items[0], attachments.count) {
		if (attachment->mode != VOLUME_RW)
			continue;

		autoclose int lock = volumes_lock(store, &attachment->scope, err);

		reserve_release_if_full(store);
		if (lock < 0 ||
		    volume_writer_check_in(store, dir, sandbox_id, attachment, false, err) < 0)
			return -1;
	}
	return 0;
}

int volume_make_private(int dir, const char *owner, struct error *err)
{
	struct attachments attachments;

	if (attachments_load(dir, &attachments, err) < 0)
		return -1;
	if (!attachments_have_mode(&attachments, VOLUME_RW))
		return 0;
	items_each(attachment, &attachments.items[0], attachments.count) {
		if (attachment->mode != VOLUME_RW)
			continue;
		attachment->mode = VOLUME_COW;
		if (owner)
			warning_report(
				REASON_VOLUME_COPIED,
				"%s has a private copy of volume %s; keep its changes with space-volume save",
				owner, attachment->name);
	}
	return attachments_save(dir, &attachments, UNSYNCED, err);
}
