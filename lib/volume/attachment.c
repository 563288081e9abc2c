#include "volume/attachment.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "layout/layout.h"

const char *const volume_mode_names[VOLUME_MODES] = { "rw", "ro", "cow" };
const struct json_codec json_as_volume_mode = JSON_ENUM(volume_mode_names);

#define DRIVE_FILE(number) ATTACHMENTS_DIR "/" VOLUME_DRIVE_PREFIX #number

const char *const volume_drive_files[VOLUME_DRIVES] = {
	DRIVE_FILE(0), DRIVE_FILE(1), DRIVE_FILE(2), DRIVE_FILE(3),
	DRIVE_FILE(4), DRIVE_FILE(5), DRIVE_FILE(6), DRIVE_FILE(7),
};

static bool path_is_within(const char *path, const char *directory)
{
	return starts_with(path, directory) && strchr("/", path[strlen(directory)]);
}

int mount_path_parse(const char *text, char path[MAX_MOUNT_PATH + 1], struct error *err)
{
	static const char *const reserved[] = { "/dev", "/proc", "/sys" };
	autolist struct list parts = { 0 };
	autobuf struct buf canonical = { 0 };
	autobuf struct buf escaped = { 0 };

	list_split(&parts, text, "/");
	items_each(part, parts.items, parts.count)
		if (!same(*part, "."))
			buf_printf(&canonical, "/%s", *part);
	text_escape(&escaped, text, strlen(text));
	if (*text != '/' || list_has(&parts, "..") || !same(buf_string(&escaped), text))
		return fail(err, STATUS_INVALID,
			    "invalid mount path '%.100s': expected an absolute path without '..' "
			    "or control characters",
			    text);
	if (!copy_into(path, MAX_MOUNT_PATH + 1, buf_string(&canonical)))
		return fail(err, STATUS_INVALID, "a mount path can have at most %d bytes",
			    MAX_MOUNT_PATH);

	bool is_reserved = !*path;

	items_each(directory, reserved, COUNT(reserved))
		is_reserved |= path_is_within(path, *directory);
	return is_reserved ? fail(err, STATUS_INVALID,
				  "cannot mount a volume on %s, which the guest needs", text)
			   : 0;
}

static int check_uuid(const struct json *value, struct error *err)
{
	return id_valid(value->text, "") ? 0 : fail(err, STATUS_INVALID, "expected a UUID");
}

static int check_name(const struct json *value, struct error *err)
{
	return volume_check_name(value->text, err);
}

static int check_path(const struct json *value, struct error *err)
{
	char path[MAX_MOUNT_PATH + 1];

	return mount_path_parse(value->text, path, err);
}

#define REQUIRED(member) JSON_MEMBER(struct attachment, member), .flags = JSON_REQUIRED

static const struct json_mapping attachment_mapping[] = {
	{ "volume", &json_as_text, REQUIRED(name), .check = check_name },
	{ "path", &json_as_text, REQUIRED(path), .check = check_path },
	{ "mode", &json_as_volume_mode, REQUIRED(mode) },
	{ "scope", &json_as_scope, REQUIRED(scope) },
	{ "volume_id", &json_as_text, REQUIRED(volume_id), .check = check_uuid },
	{ "version", &json_as_number, REQUIRED(version) },
	{ "size_bytes", &json_as_number, REQUIRED(size_bytes), .min = MIN_VOLUME_SIZE,
	  .max = MAX_VOLUME_SIZE },
	{ "drive", &json_as_number, REQUIRED(drive), .max = VOLUME_DRIVES - 1 },
	{ "attachment_id", &json_as_text, REQUIRED(id), .check = check_uuid },
	{ 0 },
};

char *attachment_format(const struct attachment *attachment)
{
	return format_string("%s/%s:%s:%s", attachment->scope.path, attachment->name,
			     attachment->path, volume_mode_names[attachment->mode]);
}

struct json *attachment_to_json(const struct attachment *attachment)
{
	return json_encode(attachment_mapping, attachment, json_new(JSON_OBJECT));
}

int attachment_from_json(const struct json *object, struct attachment *attachment,
			 struct error *err)
{
	*attachment = (struct attachment){ 0 };
	return json_decode(attachment_mapping, object, attachment, err);
}

struct json *attachments_to_json(const struct attachments *attachments)
{
	struct json *array = json_new(JSON_ARRAY);

	items_each(attachment, &attachments->items[0], attachments->count)
		json_add(array, NULL, attachment_to_json(attachment));
	return array;
}

static bool drive_is_free_for(const struct attachments *attachments, uint64_t drive,
			      enum volume_mode mode)
{
	items_each(other, &attachments->items[0], attachments->count)
		if (other->drive == drive)
			return false;
	return (drive < WRITABLE_VOLUME_DRIVES) == (mode != VOLUME_RO);
}

int attachments_from_json(const struct json *array, struct attachments *attachments,
			  struct error *err)
{
	attachments->count = 0;
	json_each(object, array) {
		struct attachment attachment;

		if (attachment_from_json(object, &attachment, err) < 0)
			return -1;
		if (!drive_is_free_for(attachments, attachment.drive, attachment.mode))
			return fail(err, STATUS_INVALID, "volume %s is on the wrong drive",
				    attachment.name);
		attachments->items[attachments->count++] = attachment;
	}
	return 0;
}

int attachments_load(int dir, struct attachments *attachments, struct error *err)
{
	struct stat file;

	attachments->count = 0;
	/* A power cut can leave the file empty, but only before the sandbox's create has returned.
	 */
	if (fstatat(dir, ATTACHMENTS_PATH, &file, 0) < 0 ? errno == ENOENT : !file.st_size)
		return 0;

	struct error cause;
	autojson struct json *array = json_load(dir, ATTACHMENTS_PATH, &cause);

	if (array ? attachments_from_json(array, attachments, &cause) < 0 : cause.cause != ENOENT)
		return fail(err, STATUS_FAILED, ATTACHMENTS_PATH " is damaged: %s", cause.text);
	return 0;
}

int attachments_save(int dir, const struct attachments *attachments, enum durability durability,
		     struct error *err)
{
	autojson struct json *array = attachments_to_json(attachments);
	autoclose int subdirectory = dir_open(dir, ATTACHMENTS_DIR, err);

	if (subdirectory < 0 ||
	    json_save(subdirectory, ATTACHMENTS_FILE, array, durability, err) < 0)
		return -1;
	return durability == DURABLE ? file_sync(dir, ".", err) : 0;
}

struct attachment *attachments_find(struct attachments *attachments, const char *reference)
{
	char path[MAX_MOUNT_PATH + 1];
	const bool is_path = mount_path_parse(reference, path, NULL) == 0;

	items_each(attachment, &attachments->items[0], attachments->count)
		if (same(attachment->name, reference) || same(attachment->volume_id, reference) ||
		    (is_path && same(attachment->path, path)))
			return attachment;
	return NULL;
}

bool attachments_have_mode(const struct attachments *attachments, enum volume_mode mode)
{
	items_each(attachment, &attachments->items[0], attachments->count)
		if (attachment->mode == mode)
			return true;
	return false;
}

int attachments_append(struct attachments *attachments, struct attachment *attachment,
		       struct error *err)
{
	items_each(other, &attachments->items[0], attachments->count) {
		if (same(other->name, attachment->name))
			return fail(err, STATUS_CONFLICT, "volume %s is already attached, on %s",
				    other->name, other->path);
		if (path_is_within(other->path, attachment->path))
			return fail(err, STATUS_CONFLICT,
				    "volume %s on %s would hide volume %s, which is on %s",
				    attachment->name, attachment->path, other->name, other->path);
	}
	for (attachment->drive = 0; attachment->drive < VOLUME_DRIVES; attachment->drive++) {
		if (drive_is_free_for(attachments, attachment->drive, attachment->mode)) {
			attachments->items[attachments->count++] = *attachment;
			return 0;
		}
	}
	return fail(err, STATUS_INVALID,
		    "a sandbox can have at most %d volumes in rw or cow mode, and %d in ro mode",
		    WRITABLE_VOLUME_DRIVES, VOLUME_DRIVES - WRITABLE_VOLUME_DRIVES);
}

void attachments_remove(struct attachments *attachments, const struct attachment *attachment)
{
	const size_t index = (size_t)(attachment - attachments->items);

	memmove(&attachments->items[index], &attachments->items[index + 1],
		(--attachments->count - index) * sizeof *attachment);
}
