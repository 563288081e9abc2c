#include "sandbox/volume_request.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "sandbox/guest_call.h"
#include "sandbox/volume_helper.h"
#include "sandbox/wake.h"
#include "volume/drive_files.h"
#include "volume/writer.h"
#include "json/build.h"

#define SYNC_TIMEOUT SECONDS(60)

void sandbox_sync_if_running(int dir, const char *id)
{
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct error err;
	uint64_t flags;

	guest.call.timeout_ms = SYNC_TIMEOUT;
	frame_end(&guest.call.out, protocol_begin_request(&guest.call.out, FRAME_SYNC));
	/* A guest syncs when it is paused or suspended. */
	if (guest_call_begin(&guest, dir, &flags, &err) < 0 && err.cause != ENOTCONN)
		warning_report(REASON_NOT_SYNCED,
			       "%s did not sync its disks, so its latest writes may be missing: %s",
			       id, err.text);
}

/* Returns volumes_lock(). */
static int lock_and_find_writer(const struct store *store, struct volume *volume,
				struct volume_writer *writer, struct error *err)
{
	autoclose int lock = volumes_lock(store, &volume->scope, err);

	return lock < 0 || volume_reload(store, volume, err) < 0 ||
			       volume_writer_find(store, volume, writer, err) < 0
		       ? -1
		       : take_fd(&lock);
}

int volume_open_contents(const struct store *store, struct volume *volume, struct error *err)
{
	autovolumewriter struct volume_writer writer = VOLUME_WRITER_INIT;
	autofree char *path = volume_path(volume->name, &volume->scope, DISK_FILE);
	autoclose int lock = lock_and_find_writer(store, volume, &writer, err);

	if (lock >= 0 && writer.dir >= 0) {
		close_fd(&lock);
		sandbox_sync_if_running(writer.dir, writer.sandbox_id);
		lock = lock_and_find_writer(store, volume, &writer, err);
	}
	if (lock < 0)
		return -1;
	return writer.dir < 0 ? file_open(store->dir, path, O_RDONLY, err)
			      : drive_file_clone(store, writer.dir, &writer.attachment, err);
}

/*
 * Mounts a private copy in a helper sandbox, and returns that copy once it is clean. The helper is
 * in the volume's scope, because a reader in another scope must not be able to change that copy.
 */
static int replay_journal(const struct store *store, const struct volume_request *request,
			  struct error *err)
{
	struct volume_requests copy = { .items = { *request }, .count = 1 };
	autovolumehelper struct volume_helper helper = VOLUME_HELPER_INIT;
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct attachment *attachment = &copy.items[0].attachment;
	uint64_t flags;

	attachment->mode = VOLUME_COW;
	attachment->drive = 0;
	COPY_INTO(attachment->path, VOLUME_HELPER_PATH);
	frame_end(&guest.call.out, protocol_begin_request(&guest.call.out, FRAME_FREEZE_VOLUMES));
	if (volume_helper_start(&helper, store, &attachment->scope, &copy, err) < 0 ||
	    guest_call_begin(&guest, helper.ref.dir, &flags, err) < 0)
		return fail_context(err, "cannot replay the journal of volume %s",
				    attachment->name);
	return drive_file_clone(store, helper.ref.dir, attachment, err);
}

/*
 * A guest cannot replay a journal on a read-only drive, and would miss the latest changes without
 * it. The result is kept as the volume's disk image, so that later readers need no replay. Returns
 * 1 if another process has replaced that image meanwhile, and the caller should open it again.
 */
static int make_clean(const struct store *store, struct volume *volume,
		      struct volume_request *request, struct error *err)
{
	autofree char *path = volume_path(volume->name, &volume->scope, DISK_FILE);
	autofree char *lock_name = format_string("replay %s", volume->id);
	const bool is_version = file_matches_fd(store->dir, path, request->image);
	autoclose int replaying = store_lock(store, lock_name, err);

	if (replaying < 0)
		return -1;
	if (is_version && !file_matches_fd(store->dir, path, request->image))
		return 1;

	autoclose int original = request->image;

	request->image = replay_journal(store, request, err);

	autoclose int lock = request->image < 0 ? -1 : volumes_lock(store, &volume->scope, err);

	if (lock < 0)
		return -1;
	return file_matches_fd(store->dir, path, original)
		       ? volume_set_image(store, volume, request->image, err)
		       : 0;
}

static int open_for_reading(const struct store *store, struct volume *volume,
			    struct volume_request *request, struct error *err)
{
	struct attachment *attachment = &request->attachment;
	int is_outdated;

	do {
		close_fd(&request->image);
		request->image = volume_open_contents(store, volume, err);
		if (request->image < 0)
			return -1;
		attachment->version = volume->version;
		attachment->size_bytes = volume->size_bytes;
		is_outdated =
			attachment->mode == VOLUME_RO && volume_image_needs_replay(request->image)
				? make_clean(store, volume, request, err)
				: 0;
	} while (is_outdated > 0);
	return is_outdated;
}

/* A space-run that died with its host leaves a sandbox that only waits to be removed. */
static void remove_writer_if_due(const struct store *store, const struct volume_writer *writer)
{
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;

	if (sandbox_load(writer->dir, &sandbox, &err) == 0 && sandbox_is_due_for_removal(&sandbox))
		sandbox_expire(&(struct sandbox_ref){ store, writer->dir, writer->sandbox_id },
			       &err);
}

/* This reserves nothing, and volume_attach() checks again. */
static int check_for_writing(const struct store *store, const struct scope *scope,
			     struct volume *volume, struct error *err)
{
	autovolumewriter struct volume_writer writer = VOLUME_WRITER_INIT;

	if (!same(scope->path, volume->scope.path))
		return fail(
			err, STATUS_DENIED,
			"volume %s belongs to scope %s, so a sandbox in scope %s can attach it only "
			"in ro or cow mode",
			volume->name, scope_text(&volume->scope), scope_text(scope));

	autoclose int lock = lock_and_find_writer(store, volume, &writer, err);

	if (lock >= 0 && writer.dir >= 0) {
		close_fd(&lock);
		remove_writer_if_due(store, &writer);
		lock = lock_and_find_writer(store, volume, &writer, err);
	}
	return lock < 0 ? -1 : writer.dir >= 0 ? volume_writer_refuse(&writer, err) : 0;
}

/* Fails if the new ATTACHMENT conflicts with the earlier requests. */
static int check_together(const struct volume_requests *requests, struct attachment *attachment,
			  struct error *err)
{
	struct attachments all = { 0 };

	items_each(earlier, &requests->items[0], requests->count)
		all.items[all.count++] = earlier->attachment;
	if (attachments_append(&all, attachment, err) == 0)
		return 0;
	error_set_status(err, STATUS_INVALID);
	return -1;
}

int volume_requests_add(struct volume_requests *requests, const struct store *store,
			const struct scope *scope, const struct mount_spec *spec, struct error *err)
{
	struct volume volume;

	if (volume_find(store, spec->volume, scope, &volume, err) < 0)
		return -1;

	struct attachment attachment = { .scope = volume.scope,
					 .version = volume.version,
					 .mode = spec->mode,
					 .size_bytes = volume.size_bytes };

	id_generate(attachment.id, "");
	COPY_INTO(attachment.volume_id, volume.id);
	COPY_INTO(attachment.name, volume.name);
	COPY_INTO(attachment.path, spec->path);
	if (check_together(requests, &attachment, err) < 0)
		return -1;

	struct volume_request *request = &requests->items[requests->count++];

	*request = (struct volume_request){ attachment, -1 };
	return spec->mode == VOLUME_RW ? check_for_writing(store, scope, &volume, err)
				       : open_for_reading(store, &volume, request, err);
}

static int compare_paths(const struct json *a, const struct json *b)
{
	char first[MAX_MOUNT_PATH + 1] = "", second[MAX_MOUNT_PATH + 1] = "";

	mount_path_parse(json_string(a, "path", ""), first, NULL);
	mount_path_parse(json_string(b, "path", ""), second, NULL);
	return strcmp(first, second);
}

int volume_requests_add_all(struct volume_requests *requests, const struct store *store,
			    const struct scope *scope, const struct json *specs, struct error *err)
{
	autojson struct json *sorted = json_copy(specs);
	struct mount_spec spec;

	if (sorted)
		json_sort(sorted, compare_paths);
	json_each(object, sorted)
		if (mount_spec_from_json(object, &spec, err) < 0 ||
		    volume_requests_add(requests, store, scope, &spec, err) < 0)
			return -1;
	return 0;
}

void volume_requests_free(struct volume_requests *requests)
{
	while (requests->count)
		close_fd(&requests->items[--requests->count].image);
}
