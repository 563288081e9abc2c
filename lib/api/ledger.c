#include "api/ledger.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_HISTORY (64 * MIB)

int ledger_open(const struct store *store, struct error *err)
{
	static const char *const folders[] = { OPERATIONS, PENDING,	SESSIONS, HISTORIES,
					       KEYS,	   CREDENTIALS, VOID_DIR };

	for (size_t i = 0; i < COUNT(folders); i++)
		if (dir_make(store->dir, folders[i], 0700, err) < 0)
			return -1;
	return file_sync(store->dir, LEDGER, err) < 0 ? -1 : file_sync(store->dir, ".", err);
}

struct json *ledger_load(const struct store *store, const char *folder, const char *name,
			 const struct caller *caller, struct error *err)
{
	autofree char *path = format_string("%s/%s", folder, name);
	autojson struct json *record = json_load(store->dir, path, err);

	if (record &&
	    (!caller || scope_contains(&caller->scope, json_string(record, "scope", "/"))))
		return take(record);
	if (record || !file_exists(store->dir, path))
		error_set(err, STATUS_NOT_FOUND, "%s: not found", name);
	return NULL;
}

int ledger_save(const struct store *store, const char *folder, const char *name,
		const struct json *record, struct error *err)
{
	autoclose int dir = dir_open(store->dir, folder, err);
	autobuf struct buf text = { 0 };

	json_write(&text, record);
	buf_add_string(&text, "\n");
	if (text.size > JSON_MAX_SIZE)
		return fail(err, STATUS_INVALID, "the request is too large to be recorded");
	return dir < 0 ? -1 : file_replace(dir, name, &text, DURABLE, err);
}

int ledger_save_line(const struct store *store, const char *name, const char *text,
		     struct error *err)
{
	autoclose int ledger = ledger_open(store, err) < 0 ? -1 : dir_open(store->dir, LEDGER, err);
	autobuf struct buf line = { 0 };

	buf_printf(&line, "%s\n", text);
	return ledger < 0 ? -1 : file_replace(ledger, name, &line, DURABLE, err);
}

void ledger_remove(const struct store *store, const char *folder, const char *name)
{
	autofree char *path = format_string("%s/%s", folder, name);

	unlinkat(store->dir, path, 0);
}

void ledger_sign(struct json *record, const struct caller *caller)
{
	json_put(record, "scope", json_of_text(scope_text(&caller->scope)));
	json_put(record, "actor", json_of_text(caller->actor));
}

int ledger_signer(const struct json *record, struct caller *caller, struct error *err)
{
	COPY_INTO(caller->actor, json_string(record, "actor", ""));
	return scope_parse(json_string(record, "scope", ""), &caller->scope, err);
}

int history_add(const struct store *store, const char *sandbox, const char *id, struct error *err)
{
	autofree char *path = format_string(HISTORIES "/%s", sandbox);
	autofree char *line = format_string("%s\n", id);
	autoclose int file = file_open(store->dir, path, O_WRONLY | O_CREAT | O_APPEND, err);

	if (file < 0)
		return -1;
	if (write_all(file, line, strlen(line)) < 0 || fsync(file) < 0)
		return fail_errno(err, "write %s", path);
	return file_sync(store->dir, HISTORIES, err);
}

void history_read(const struct store *store, const char *sandbox, struct list *ids)
{
	autofree char *path = format_string(HISTORIES "/%s", sandbox);
	autolist struct list lines = { 0 };
	autobuf struct buf text = { 0 };

	file_read(store->dir, path, MAX_HISTORY, &text, NULL);
	list_split(&lines, buf_string(&text), "\n");
	list_sort(&lines);
	for (size_t i = 0; i < lines.count; i++)
		if (!i || !same(lines.items[i - 1], lines.items[i]))
			list_add(ids, lines.items[i]);
}

void ledger_prune(const struct store *store)
{
	static const char *const folders[] = { KEYS, OPERATIONS, PENDING, SESSIONS, HISTORIES };

	for (size_t i = 0; i < COUNT(folders); i++) {
		autoclose int dir = dir_open(store->dir, folders[i], NULL);
		autolist struct list names = { 0 };
		struct stat about;

		dir_list(dir, ".", &names, NULL);
		/* With a minute to spare, so that a key never outlasts what it names. */
		for (size_t at = 0; at < names.count; at++)
			if (fstatat(dir, names.items[at], &about, AT_SYMLINK_NOFOLLOW) == 0 &&
			    SECONDS((uint64_t)about.st_mtime + 60) + LEDGER_LIFE < realtime_ms())
				unlinkat(dir, names.items[at], 0);
	}
}
