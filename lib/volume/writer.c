#include "volume/writer.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "layout/layout.h"
#include "volume/drive_files.h"

static char *read_link(const struct store *store, const char *name, const struct scope *scope)
{
	autofree char *path = volume_path(name, scope, VOLUME_WRITER_LINK);

	return link_target(store->dir, path);
}

static char *link_text(const char *sandbox_id, const struct attachment *attachment)
{
	return format_string("%s/%s", sandbox_id, attachment->id);
}

/* The staging directory is tried first, because the sandbox's creator may be publishing it. */
static int open_sandbox(const struct store *store, const char *id)
{
	autofree char *staged = format_string(TMP_DIR "/%s", id);
	autofree char *published = format_string(SANDBOXES_DIR "/%s", id);
	autoclose int dir = dir_open(store->dir, staged, NULL);
	const bool is_being_created = dir >= 0 && flock(dir, LOCK_SH | LOCK_NB) < 0;

	return is_being_created ? take_fd(&dir) : dir_open(store->dir, published, NULL);
}

int volume_writer_find(const struct store *store, const struct volume *volume,
		       struct volume_writer *writer, struct error *err)
{
	autofree char *link = read_link(store, volume->name, &volume->scope);
	char *attachment_id = link;
	const char *sandbox_id = strsep(&attachment_id, "/");
	autoclose int dir = attachment_id ? open_sandbox(store, sandbox_id) : -1;
	struct attachments attachments;

	volume_writer_close(writer);
	if (dir < 0)
		return 0;
	if (attachments_load(dir, &attachments, err) < 0)
		return fail_context(err, "volume %s is attached to %s", volume->name, sandbox_id);

	const struct attachment *attachment = attachments_find(&attachments, volume->name);

	if (attachment && attachment->mode == VOLUME_RW && same(attachment->id, attachment_id)) {
		*writer = (struct volume_writer){ .dir = take_fd(&dir), .attachment = *attachment };
		COPY_INTO(writer->sandbox_id, sandbox_id);
	}
	return 0;
}

void volume_writer_close(struct volume_writer *writer)
{
	close_fd(&writer->dir);
}

int volume_writer_refuse(const struct volume_writer *writer, struct error *err)
{
	autojson struct json *record = json_load(writer->dir, SANDBOX_RECORD_FILE, NULL);

	return fail_with_reason(
		err, REASON_VOLUME_IN_USE, STATUS_CONFLICT,
		"volume %s is attached in rw mode to sandbox %s, and can have only one writer",
		writer->attachment.name, json_string(record, "name", writer->sandbox_id));
}

int volume_writer_require_none(const struct store *store, const struct volume *volume,
			       struct error *err)
{
	autovolumewriter struct volume_writer writer = VOLUME_WRITER_INIT;

	if (volume_writer_find(store, volume, &writer, err) < 0)
		return -1;
	return writer.dir < 0 ? 0 : volume_writer_refuse(&writer, err);
}

int volume_writer_set(const struct store *store, const char *sandbox_id,
		      const struct attachment *attachment, struct error *err)
{
	autofree char *path = volume_path(attachment->name, &attachment->scope, "");
	autofree char *text = link_text(sandbox_id, attachment);
	autoclose int dir = dir_open(store->dir, path, err);

	return dir < 0 ? -1 : link_replace(dir, VOLUME_WRITER_LINK, text, err);
}

bool volume_writer_is_set(const struct store *store, const char *sandbox_id,
			  const struct attachment *attachment)
{
	autofree char *link = read_link(store, attachment->name, &attachment->scope);
	autofree char *text = link_text(sandbox_id, attachment);

	return same_or_null(link, text);
}

void volume_writer_clear(const struct store *store, const char *name, const struct scope *scope)
{
	autofree char *path = volume_path(name, scope, VOLUME_WRITER_LINK);

	unlinkat(store->dir, path, 0);
}

int volume_writer_sync(const struct store *store, const struct attachment *attachment,
		       struct error *err)
{
	autofree char *path = volume_path(attachment->name, &attachment->scope, "");

	return file_sync(store->dir, path, err);
}

/* That happens if the power failed during a create, before the drive had been synced. */
static bool is_drive_empty(int dir, const struct attachment *attachment)
{
	struct stat info;

	return fstatat(dir, volume_drive_files[attachment->drive], &info, 0) < 0 ? errno == ENOENT
										 : !info.st_size;
}

int volume_writer_check_in(const struct store *store, int dir, const char *sandbox_id,
			   const struct attachment *attachment, bool has_vm, struct error *err)
{
	if (attachment->mode != VOLUME_RW || !volume_writer_is_set(store, sandbox_id, attachment) ||
	    is_drive_empty(dir, attachment))
		return 0;

	autoclose int image =
		has_vm ? drive_file_clone(store, dir, attachment, err)
		       : file_open(dir, volume_drive_files[attachment->drive], O_RDWR, err);
	struct volume volume;

	/* A VMM that the guest has taken over may have changed the length of the file. */
	if (image >= 0 && ftruncate(image, (off_t)attachment->size_bytes) < 0)
		return fail_errno(err, "cannot keep the changes to volume %s", attachment->name);
	if (image < 0 ||
	    volume_load(store, attachment->name, &attachment->scope, &volume, err) < 0 ||
	    volume_add_version(store, &volume, image, NULL, err) < 0)
		return fail_context(err, "cannot keep the changes to volume %s", attachment->name);
	return 0;
}
