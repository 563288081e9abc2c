/* The verbs that change or remove an existing volume. */

#include "base/text.h"
#include "record/names.h"
#include "sandbox/volume_change.h"
#include "sandbox/volume_request.h"
#include "store/caller.h"
#include "verbs.h"
#include "volume/attach.h"
#include "volume/drive_files.h"
#include "volume/writer.h"

/* Finds the volume of the first operand, and returns its volumes_lock(). */
static int find_and_lock(const struct job *job, struct volume *volume, struct error *err)
{
	if (volume_find(&job->store, job->operands[0], &job->scope, volume, err) < 0)
		return -1;

	autoclose int lock = volumes_lock(&job->store, &volume->scope, err);

	return lock < 0 || volume_reload(&job->store, volume, err) < 0 ? -1 : take_fd(&lock);
}

/* The record comes first. If the writer then fails, running this again completes the resize. */
int verb_resize(struct job *job, struct error *err)
{
	autovolumewriter struct volume_writer writer = VOLUME_WRITER_INIT;
	const struct store *store = &job->store;
	struct volume volume;
	autoclose int lock = find_and_lock(job, &volume, err);

	if (lock < 0)
		return -1;
	if (job->size_bytes < volume.size_bytes)
		return fail(err, STATUS_INVALID, "volume %s has a size of %s, and cannot shrink",
			    volume.name, format_size(volume.size_bytes).text);
	volume.size_bytes = job->size_bytes;
	if (volume_audit(store, &volume, "volume.resize", NULL, format_size(volume.size_bytes).text,
			 err) < 0 ||
	    volume_save_record(store, &volume, err) < 0 ||
	    volume_writer_find(store, &volume, &writer, err) < 0)
		return -1;
	close_fd(&lock);
	if (writer.dir >= 0 &&
	    sandbox_grow_volume(&(struct sandbox_ref){ store, writer.dir, writer.sandbox_id },
				volume.name, volume.size_bytes, err) < 0)
		return fail_context(err, "volume %s has not grown yet in %s", volume.name,
				    writer.sandbox_id);
	print_result(store, &volume, false);
	return 0;
}

static int require_detached(const struct store *store, const struct volume *volume,
			    struct error *err)
{
	autojson struct json *attachments = find_attachments(store);

	json_each(attachment, attachments)
		if (same(json_string(attachment, "volume_id", ""), volume->id))
			return fail_with_reason(
				err, REASON_VOLUME_IN_USE, STATUS_CONFLICT,
				"volume %s is attached in %s mode to sandbox %s; detach it with "
				"space-set --remove-volume, or remove the sandbox",
				volume->name, json_string(attachment, "mode", ""),
				json_string(
					attachment, "name",
					json_string(attachment, "sandbox", "of another scope")));
	return volume_writer_require_none(store, volume, err);
}

int verb_remove(struct job *job, struct error *err)
{
	struct volume volume;
	autoclose int lock = find_and_lock(job, &volume, err);

	if (lock < 0)
		return job->force && err->status == STATUS_NOT_FOUND ? 0 : -1;
	if (require_detached(&job->store, &volume, err) < 0 ||
	    volume_audit(&job->store, &volume, "volume.remove", NULL, NULL, err) < 0)
		return -1;
	return volume_remove(&job->store, &volume, err);
}

/* Returns a reflink of the sandbox's private copy, and sets ATTACHMENT. */
static int clone_private_copy(const struct sandbox_ref *source, const char *reference,
			      struct attachment *attachment, struct error *err)
{
	struct attachment afterwards;

	if (volume_find_attached(source->dir, reference, attachment, err) < 0)
		return -1;
	if (attachment->mode != VOLUME_COW)
		return fail(
			err, STATUS_CONFLICT,
			"volume %s is attached in %s mode, so the sandbox has no private copy to save",
			attachment->name, volume_mode_names[attachment->mode]);
	if (caller_require_scope(&attachment->scope, err) < 0)
		return -1;
	sandbox_sync_if_running(source->dir, source->id);

	autoclose int image = drive_file_clone(source->store, source->dir, attachment, err);

	if (image < 0 || volume_find_attached(source->dir, reference, &afterwards, err) < 0)
		return -1;
	return same(afterwards.id, attachment->id) && afterwards.drive == attachment->drive
		       ? take_fd(&image)
		       : fail(err, STATUS_CONFLICT, "volume %s was detached meanwhile",
			      attachment->name);
}

/* A fork has the same attachment as its parent, so SAVED_BY also has the sandbox's ID.
 */
static bool has_changed_since_copy(const struct volume *volume, const struct attachment *attachment,
				   const char *saved_by)
{
	return !same(volume->saved_by, saved_by) &&
	       (!same(volume->id, attachment->volume_id) || volume->version != attachment->version);
}

static int save_as_next_version(const struct job *job, const char *saved_by,
				const struct attachment *attachment, int image,
				struct volume *volume, struct error *err)
{
	const struct store *store = &job->store;

	if (volume_writer_require_none(store, volume, err) < 0)
		return -1;
	if (!job->force && has_changed_since_copy(volume, attachment, saved_by))
		return fail_with_reason(
			err, REASON_VOLUME_CHANGED, STATUS_CONFLICT,
			"volume %s has changed since the sandbox got its copy; --force discards those changes",
			volume->name);
	if (attachment->size_bytes > volume->size_bytes)
		volume->size_bytes = attachment->size_bytes;
	volume_writer_clear(store, volume->name, &volume->scope);
	return volume_add_version(store, volume, image, saved_by, err);
}

int verb_save(struct job *job, struct error *err)
{
	const struct store *store = &job->store;
	char id[ID_SIZE];
	autoclose int dir = sandbox_find(store, job->operands[0], id, err);
	struct attachment attachment;
	struct volume volume;

	if (dir < 0)
		return -1;

	autoclose int image = clone_private_copy(&(struct sandbox_ref){ store, dir, id },
						 job->operands[1], &attachment, err);
	autoclose int lock = image < 0 ? -1 : volumes_lock(store, &attachment.scope, err);

	if (lock < 0)
		return fail_context(err, "%s", job->operands[0]);

	/* The volume is missing if the sandbox was imported from another store. */
	const bool exists =
		volume_load(store, attachment.name, &attachment.scope, &volume, err) == 0;

	if ((!exists && err->status != STATUS_NOT_FOUND) ||
	    require_free_space_for(store, &attachment.scope, 0, err) < 0 ||
	    volume_audit(store, &volume, "volume.save", id, NULL, err) < 0)
		return -1;

	autofree char *saved_by = format_string("%s/%s", id, attachment.id);

	if (!exists) {
		volume.size_bytes = attachment.size_bytes;
		COPY_INTO(volume.saved_by, saved_by);
	}
	if ((exists ? save_as_next_version(job, saved_by, &attachment, image, &volume, err)
		    : create_from_image(store, &volume, image, err)) < 0)
		return -1;
	close_fd(&lock);
	print_result(store, &volume, false);
	return 0;
}
