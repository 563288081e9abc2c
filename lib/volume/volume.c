#include "volume/volume.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/audit.h"
#include "store/caller.h"

/* The superblock's s_feature_incompat, and its flag for a journal that has not been replayed. */
#define FEATURES_OFFSET (1024 + 0x60)
#define FEATURE_NEEDS_REPLAY 4

#define VOLUME(member) JSON_MEMBER(struct volume, member)

/* The name and the scope are not stored, because the name of the directory has both. */
static const struct json_mapping volume_mapping[] = {
	{ "id", &json_as_text, VOLUME(id), .flags = JSON_REQUIRED },
	{ "size_bytes", &json_as_number, VOLUME(size_bytes), .flags = JSON_REQUIRED },
	{ "version", &json_as_number, VOLUME(version), .flags = JSON_REQUIRED },
	{ "created_at", &json_as_optional_time, VOLUME(created_at) },
	{ "updated_at", &json_as_optional_time, VOLUME(updated_at) },
	{ "written_at", &json_as_optional_time, VOLUME(written_at) },
	{ "saved_by", &json_as_optional_text, VOLUME(saved_by) },
	{ 0 },
};

int volume_check_name(const char *name, struct error *err)
{
	if (id_valid(name, ""))
		return fail(err, STATUS_INVALID, "a volume name must not have the form of an ID");
	return plain_name_check(name, MAX_VOLUME_NAME, "a volume name", err);
}

int volume_check_size(uint64_t bytes, struct error *err)
{
	if (bytes < MIN_VOLUME_SIZE || bytes > MAX_VOLUME_SIZE)
		return fail(err, STATUS_INVALID, "the size of a volume must be from %s to %s",
			    format_size(MIN_VOLUME_SIZE).text, format_size(MAX_VOLUME_SIZE).text);
	return 0;
}

char *volume_path(const char *name, const struct scope *scope, const char *file)
{
	autofree char *directory = scoped_name(name, scope);

	return format_string(VOLUMES_DIR "/%s%s%s", directory, *file ? "/" : "", file);
}

static int open_directory(const struct store *store, const struct volume *volume, struct error *err)
{
	autofree char *path = volume_path(volume->name, &volume->scope, "");

	return dir_open(store->dir, path, err);
}

static int fail_not_found(const char *reference, struct error *err)
{
	return fail(err, STATUS_NOT_FOUND, "%.200s: no such volume; %s", reference,
		    *reference == '/' ? HOST_DIRECTORY_HINT : "see space-volume ls");
}

int volume_load(const struct store *store, const char *name, const struct scope *scope,
		struct volume *volume, struct error *err)
{
	autofree char *path = volume_path(name, scope, VOLUME_RECORD_FILE);
	autojson struct json *record = json_load(store->dir, path, err);

	*volume = (struct volume){ .scope = *scope };
	COPY_INTO(volume->name, name);
	if (!record && err->cause == ENOENT)
		return fail_not_found(name, err);
	if (!record || json_decode(volume_mapping, record, volume, err) < 0)
		return fail(err, STATUS_FAILED, "the record of volume %s is damaged: %s", name,
			    err->text);
	return 0;
}

int volume_reload(const struct store *store, struct volume *volume, struct error *err)
{
	struct volume current;

	if (volume_load(store, volume->name, &volume->scope, &current, err) < 0)
		return -1;
	if (!same(current.id, volume->id))
		return fail_not_found(volume->name, err);
	*volume = current;
	return 0;
}

void volume_list(const struct store *store, const struct scope *scope, struct list *names)
{
	autolist struct list entries = { 0 };

	dir_list(store->dir, VOLUMES_DIR, &entries, NULL);
	items_each(entry, entries.items, entries.count) {
		autofree char *name = copy_string(*entry);
		struct scope own;

		if (scoped_name_split(name, &own) && scope_contains(scope, own.path))
			list_add(names, *entry);
	}
}

static bool find_by_id(const struct store *store, const char *id, struct volume *volume)
{
	const struct scope caller = caller_scope();
	autolist struct list names = { 0 };
	struct scope scope;
	struct error err;

	volume_list(store, &caller, &names);
	items_each(name, names.items, names.count)
		if (scoped_name_split(*name, &scope) &&
		    volume_load(store, *name, &scope, volume, &err) == 0 && same(volume->id, id))
			return true;
	return false;
}

int volume_parse_reference(const char *reference, struct volume *volume, struct error *err)
{
	const char *name = basename(reference);
	autofree char *path = copy_bytes(reference, (size_t)(name - reference));

	if (volume_check_name(name, err) < 0 ||
	    (*path && scope_parse(path, &volume->scope, err) < 0))
		return -1;
	COPY_INTO(volume->name, name);
	return 0;
}

int volume_find(const struct store *store, const char *reference, const struct scope *default_scope,
		struct volume *volume, struct error *err)
{
	struct volume wanted = { .scope = *default_scope };

	if (id_valid(reference, ""))
		return find_by_id(store, reference, volume) ? 0 : fail_not_found(reference, err);
	if (volume_parse_reference(reference, &wanted, err) < 0)
		return -1;
	if (!caller_can_see(scope_text(&wanted.scope)))
		return fail_not_found(reference, err);
	if (volume_load(store, wanted.name, &wanted.scope, volume, err) == 0)
		return 0;
	return err->status == STATUS_NOT_FOUND ? fail_not_found(reference, err) : -1;
}

int volumes_lock(const struct store *store, const struct scope *scope, struct error *err)
{
	autofree char *name = scoped_name(VOLUMES_DIR, scope);

	return store_lock(store, name, err);
}

static int write_record(int dir, struct volume *volume, struct error *err)
{
	volume->updated_at = realtime_ms();

	autojson struct json *record = json_encode(volume_mapping, volume, json_new(JSON_OBJECT));

	return json_save(dir, VOLUME_RECORD_FILE, record, DURABLE, err);
}

static int fail_name_taken(const struct volume *volume, struct error *err)
{
	return fail(err, STATUS_CONFLICT, "%s: the name is taken by another volume", volume->name);
}

int volume_check_free(const struct store *store, const struct volume *volume, struct error *err)
{
	autofree char *path = volume_path(volume->name, &volume->scope, "");

	return file_exists(store->dir, path) ? fail_name_taken(volume, err) : 0;
}

int volume_publish(struct staging *staging, struct volume *volume, struct error *err)
{
	const int store_dir = staging->store->dir;
	autofree char *path = volume_path(volume->name, &volume->scope, "");

	id_generate(volume->id, "");
	volume->version = 1;
	volume->created_at = realtime_ms();
	if (dir_create(store_dir, VOLUMES_DIR, 0700, err) < 0 ||
	    file_sync(staging->dir, DISK_FILE, err) < 0 ||
	    write_record(staging->dir, volume, err) < 0)
		return -1;
	if (staging_publish(staging, path, err) < 0)
		return err->cause == EEXIST ? fail_name_taken(volume, err) : -1;
	return file_sync(staging->dir, ".", err) < 0 ? -1 : file_sync(store_dir, VOLUMES_DIR, err);
}

int volume_remove(const struct store *store, const struct volume *volume, struct error *err)
{
	autofree char *path = volume_path(volume->name, &volume->scope, "");

	return staging_remove_atomically(store, path, err) < 0
		       ? -1
		       : file_sync(store->dir, VOLUMES_DIR, err);
}

int volume_save_record(const struct store *store, struct volume *volume, struct error *err)
{
	autoclose int dir = open_directory(store, volume, err);

	return dir < 0 ? -1 : write_record(dir, volume, err);
}

int volume_set_image(const struct store *store, const struct volume *volume, int image,
		     struct error *err)
{
	autoclose int dir = open_directory(store, volume, err);

	if (dir < 0)
		return -1;
	unlinkat(dir, NEW_DISK_FILE, 0);
	if (fchown(image, 0, 0) < 0 ||
	    linkat(AT_FDCWD, fd_path(image).text, dir, NEW_DISK_FILE, AT_SYMLINK_FOLLOW) < 0 ||
	    fsync(image) < 0 || renameat(dir, NEW_DISK_FILE, dir, DISK_FILE) < 0 ||
	    fsync(image) < 0 || fsync(dir) < 0)
		return fail_errno(err, "cannot replace the disk image of volume %s", volume->name);
	return 0;
}

/* The record comes first, so that new contents never appear under the old version number. */
int volume_add_version(const struct store *store, struct volume *volume, int image,
		       const char *saved_by, struct error *err)
{
	volume->version++;
	COPY_INTO(volume->saved_by, saved_by ? saved_by : "");
	return volume_save_record(store, volume, err) < 0
		       ? -1
		       : volume_set_image(store, volume, image, err);
}

bool volume_image_needs_replay(int image)
{
	uint32_t features;

	return pread(image, &features, sizeof features, FEATURES_OFFSET) == sizeof features &&
	       (features & FEATURE_NEEDS_REPLAY);
}

struct json *volume_to_json(const struct volume *volume, struct json *object)
{
	json_add_string(object, "name", volume->name);
	json_add_string(object, "scope", scope_text(&volume->scope));
	json_encode(volume_mapping, volume, object);
	json_remove(object, "written_at");
	json_remove(object, "saved_by");
	return object;
}

int volume_audit(const struct store *store, const struct volume *volume, const char *action,
		 const char *sandbox, const char *detail, struct error *err)
{
	autojson struct json *record =
		audit_record_new(action, scope_text(&volume->scope), sandbox, NULL);

	json_add_string(record, "volume", volume->name);
	json_add_optional(record, "detail", detail);
	return audit_write(store, record, err);
}
