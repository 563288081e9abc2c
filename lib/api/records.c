#include "api/records.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/runtime_dir.h"

bool error_is_disk_full(const struct error *err)
{
	return err->cause == ENOSPC || err->cause == EDQUOT;
}

static int report_write_failure(const struct error *failure, struct error *err)
{
	if (error_is_disk_full(failure))
		return fail_try_later(err, "the store is full: %s", failure->text);
	return fail_with_cause(err, failure->cause, failure->status, "%s", failure->text);
}

int api_record_decode(const struct api_record_type *type, const struct json *object, void *record,
		      struct error *err)
{
	json_release(type->mapping, record);
	memset(record, 0, type->size);
	return json_decode(type->mapping, object, record, err);
}

struct json *api_record_encode(const struct api_record_type *type, const void *record)
{
	return json_encode(type->mapping, record, json_new(JSON_OBJECT));
}

/*
 * Loads the first record NAME in DIRECTORIES that lies within SCOPE. Keys written by space 0.1.0
 * have no `scope` field, but their names are derived from the scope, so they are taken to be
 * SCOPE's.
 */
static int load_first(const struct store *store, const struct list *directories,
		      const struct scope *scope, const struct api_record_type *type,
		      const char *name, void *record, struct error *err)
{
	const char *default_scope = same(type->folder, API_KEYS_DIR) ? scope_text(scope) : "/";

	items_each(directory, directories->items, directories->count) {
		autofree char *path = format_string("%s/%s/%s", *directory, type->folder, name);
		autojson struct json *object = json_load(store->dir, path, err);

		if (!object && err->cause != ENOENT)
			return -1;
		if (!object || !scope_contains(scope, json_string(object, "scope", default_scope)))
			continue;
		if (api_record_decode(type, object, record, err) == 0)
			return 0;
		error_set_status(err, STATUS_FAILED);
		return fail_context(err, "the API record %s is damaged", name);
	}
	return fail(err, STATUS_NOT_FOUND, "%s: not found", name);
}

int api_record_load_own(const struct store *store, const struct api_record_type *type,
			const char *name, const struct scope *scope, void *record,
			struct error *err)
{
	autolist struct list directories = { 0 };

	api_record_dirs_of(store, scope, &directories);
	return load_first(store, &directories, scope, type, name, record, err);
}

int api_record_load(const struct store *store, const struct api_record_type *type, const char *name,
		    const struct api_caller *caller, void *record, struct error *err)
{
	const struct scope scope = caller ? caller->scope : (struct scope){ 0 };
	autolist struct list directories = { 0 };

	if (api_record_load_own(store, type, name, &scope, record, err) == 0)
		return 0;
	if (err->status != STATUS_NOT_FOUND)
		return -1;
	api_record_dirs_within(store, &scope, &directories);
	return load_first(store, &directories, &scope, type, name, record, err);
}

/* On btrfs, syncing a file also syncs the new directories above it. */
static int open_folder(const struct store *store, const char *path, struct error *err)
{
	return dir_create(store->dir, path, 0700, err) < 0 ? -1 : dir_open(store->dir, path, err);
}

static int replace_in(const struct store *store, const char *folder, const char *name,
		      const struct buf *text, struct error *err)
{
	autoclose int dir = open_folder(store, folder, err);

	return dir < 0 ? -1 : file_replace(dir, name, text, DURABLE, err);
}

/*
 * Saves TEXT in FOLDER, or in OVERFLOW if the store is full, in which case it returns 1. A null
 * OVERFLOW forbids that.
 */
static int save_text(const struct store *store, const char *folder, const char *overflow,
		     const char *name, const struct buf *text, struct error *err)
{
	autofree char *outdated = overflow ? format_string("%s/%s", overflow, name) : NULL;
	struct error failure;

	if (replace_in(store, folder, name, text, &failure) == 0) {
		if (outdated)
			unlink(outdated);
		return 0;
	}
	if (overflow && error_is_disk_full(&failure) &&
	    replace_in(store, overflow, name, text, &failure) == 0)
		return 1;
	return report_write_failure(&failure, err);
}

static char *folder_path(const char *folder, const struct scope *scope)
{
	autofree char *directory = api_record_scope_dir(scope);

	return format_string("%s/%s", directory, folder);
}

char *api_record_folder(const struct store *store, const char *folder, const char *name,
			const struct scope *scope)
{
	autofree char *legacy_path = format_string(API_RECORDS_DIR "/%s/%s", folder, name);

	return file_exists(store->dir, legacy_path) ? format_string(API_RECORDS_DIR "/%s", folder)
						    : folder_path(folder, scope);
}

int api_record_save(const struct store *store, const struct api_record_type *type, const char *name,
		    const struct scope *scope, const void *record, struct error *err)
{
	autojson struct json *object = api_record_encode(type, record);
	autobuf struct buf text = { 0 };

	json_write(&text, object);
	buf_add_string(&text, "\n");
	if (text.size > JSON_MAX_SIZE)
		return fail(err, STATUS_INVALID, "the request is too large to be recorded");

	autofree char *own = folder_path(type->folder, scope);
	autofree char *place = api_record_folder(store, type->folder, name, scope);
	autofree char *earlier = format_string("%s/%s", place, name);
	autofree char *overflow = type->may_overflow ? runtime_dir_path(store, own) : NULL;
	const int overflowed = save_text(store, place, overflow, name, &text, err);

	/*
	 * Remove the store's older copy: after a reboot, an operation that the store still had as
	 * queued would run again.
	 */
	if (overflowed > 0 && same(type->folder, API_OPERATIONS_DIR) &&
	    unlinkat(store->dir, earlier, 0) == 0)
		file_sync(store->dir, place, NULL);
	return overflowed < 0 ? -1 : 0;
}

int api_record_save_revoked(const struct store *store, const struct api_record_type *type,
			    const char *name, const struct scope *scope, const void *record,
			    struct error *err)
{
	if (api_record_save(store, type, name, scope, record, err) == 0)
		return 0;
	return err->status == STATUS_NO_CAPACITY
		       ? api_record_remove(store, type->folder, name, scope, err)
		       : -1;
}

/* Backdates the file. Pruning goes by modification time, so that it need not read any record. */
void api_record_shorten_ttl(const struct store *store, const char *folder, const char *name,
			    const struct scope *scope, uint64_t ttl_ms)
{
	const struct timespec earlier = {
		.tv_sec = (time_t)((realtime_ms() + ttl_ms - API_RECORD_TTL) / 1000)
	};
	autolist struct list directories = { 0 };

	api_record_dirs_of(store, scope, &directories);
	items_each(directory, directories.items, directories.count) {
		autofree char *path = format_string("%s/%s/%s", *directory, folder, name);

		utimensat(store->dir, path, (const struct timespec[]){ earlier, earlier }, 0);
	}
}

int api_records_sync(const struct store *store, const char *folder, const struct scope *scope,
		     struct error *err)
{
	autolist struct list directories = { 0 };
	struct error failure;

	api_record_dirs_of(store, scope, &directories);
	items_each(directory, directories.items, directories.count) {
		autofree char *path = format_string("%s/%s", *directory, folder);

		if (file_sync(store->dir, path, &failure) < 0 && failure.cause != ENOENT &&
		    !error_is_disk_full(&failure))
			return report_write_failure(&failure, err);
	}
	return 0;
}

int api_record_remove(const struct store *store, const char *folder, const char *name,
		      const struct scope *scope, struct error *err)
{
	autolist struct list directories = { 0 };

	api_record_dirs_of(store, scope, &directories);
	items_each(directory, directories.items, directories.count) {
		autofree char *path = format_string("%s/%s/%s", *directory, folder, name);

		unlinkat(store->dir, path, 0);
	}
	return api_records_sync(store, folder, scope, err);
}

char *api_value_load(const struct store *store, const char *name)
{
	autofree char *path = format_string(API_RECORDS_DIR "/%s", name);
	autofree char *overflow = runtime_dir_path(store, path);
	char *text = file_read_value(AT_FDCWD, overflow);

	return text ? text : file_read_value(store->dir, path);
}

int api_value_save(const struct store *store, const char *name, const char *text, struct error *err)
{
	autofree char *overflow = runtime_dir_path(store, API_RECORDS_DIR);
	autobuf struct buf line = { 0 };

	buf_printf(&line, "%s\n", text);
	return save_text(store, API_RECORDS_DIR, overflow, name, &line, err) < 0 ? -1 : 0;
}

static int lock_history(const struct store *store, const char *sandbox, struct error *err)
{
	autofree char *name = format_string("history %s", sandbox);

	return store_lock(store, name, err);
}

static int append_in(const struct store *store, const char *folder, const char *sandbox,
		     const char *name, enum durability durability, struct error *err)
{
	autofree char *line = format_string("%s\n", name);
	autoclose int lock = lock_history(store, sandbox, err);
	autoclose int dir = lock < 0 ? -1 : open_folder(store, folder, err);
	autoclose int file =
		dir < 0 ? -1 : file_open(dir, sandbox, O_WRONLY | O_CREAT | O_APPEND, err);

	if (file < 0)
		return -1;

	const off_t size = lseek(file, 0, SEEK_END);

	if (write_all(file, line, strlen(line)) < 0) {
		error_set_errno(err, "cannot write %s/%s", folder, sandbox);
		/* A partial line would corrupt the next line that is appended. */
		return ftruncate(file, size) < 0
			       ? fail_errno(err, "cannot truncate %s/%s", folder, sandbox)
			       : -1;
	}
	close_fd(&lock);
	if (durability == DURABLE && (fsync(file) < 0 || fsync(dir) < 0))
		return fail_errno(err, "cannot sync %s/%s", folder, sandbox);
	return 0;
}

int api_history_add(const struct store *store, const struct scope *scope, const char *sandbox,
		    const char *name, enum durability durability, struct error *err)
{
	autofree char *folder = folder_path(API_HISTORIES_DIR, scope);
	autofree char *overflow = runtime_dir_path(store, folder);
	struct error failure;

	if (append_in(store, folder, sandbox, name, durability, &failure) == 0 ||
	    (error_is_disk_full(&failure) &&
	     append_in(store, overflow, sandbox, name, UNSYNCED, &failure) == 0))
		return 0;
	return report_write_failure(&failure, err);
}

static void add_unique(struct list *lines, struct list *names)
{
	list_sort(lines);
	for (size_t i = 0; i < lines->count; i++)
		if (!i || !same(lines->items[i - 1], lines->items[i]))
			list_add(names, lines->items[i]);
}

void api_history_read(const struct store *store, const struct scope *scope, const char *sandbox,
		      struct list *names)
{
	autolist struct list directories = { 0 };
	autolist struct list lines = { 0 };

	api_record_dirs_within(store, scope, &directories);
	items_each(directory, directories.items, directories.count)
		api_record_read_history(store, *directory, sandbox, &lines);
	add_unique(&lines, names);
}

bool api_record_exists(const struct store *store, const struct list *directories, const char *name)
{
	items_each(directory, directories->items, directories->count) {
		autofree char *path =
			format_string("%s/%s/%s", *directory, api_record_kind_dir(name), name);

		if (file_exists(store->dir, path))
			return true;
	}
	return false;
}

void api_history_compact(const struct store *store, const char *directory,
			 const struct scope *scope, const char *sandbox)
{
	autofree char *folder = format_string("%s/" API_HISTORIES_DIR, directory);
	autoclose int lock = lock_history(store, sandbox, NULL);
	autoclose int dir = lock < 0 ? -1 : dir_open(store->dir, folder, NULL);
	autolist struct list directories = { 0 };
	autolist struct list lines = { 0 };
	autolist struct list names = { 0 };
	autobuf struct buf text = { 0 };
	size_t kept = 0;

	if (dir < 0)
		return;
	api_record_dirs_of(store, scope, &directories);
	api_record_read_history(store, directory, sandbox, &lines);
	add_unique(&lines, &names);
	items_each(name, names.items, names.count) {
		if (!api_record_exists(store, &directories, *name))
			continue;
		buf_printf(&text, "%s\n", *name);
		kept++;
	}
	/* Rewriting waits for the disk, so it is done only when it at least halves the file. */
	if (!kept)
		unlinkat(dir, sandbox, 0);
	else if (2 * kept <= lines.count)
		file_replace(dir, sandbox, &text, DURABLE, NULL);
}
