#include "sandbox/removed_logs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "record/names.h"
#include "store/caller.h"
#include "store/settings.h"
#include "store/tenant.h"
#include "json/build.h"

/* The limits for each tenant. The size is checked only after a sandbox with large logs. */
#define MAX_SANDBOXES 256
#define MAX_BYTES (64 * MIB)
#define LARGE_BYTES (64 * KIB)
#define MIN_ID_SUFFIX 8

static const char *const logs[] = {
	EGRESS_LOG_FILE,     EGRESS_LOG_FILE OLDER_LOG_SUFFIX,
	CONSOLE_LOG_FILE,    CONSOLE_LOG_FILE OLDER_LOG_SUFFIX,
	SUPERVISOR_LOG_FILE, SUPERVISOR_LOG_FILE OLDER_LOG_SUFFIX,
};

static uint64_t size_of_logs(int parent, const char *name)
{
	autoclose int dir = dir_open(parent, name, NULL);
	uint64_t bytes = 0;
	struct stat info;

	items_each(log, &logs[0], COUNT(logs))
		bytes += fstatat(dir, *log, &info, 0) == 0 ? (uint64_t)info.st_size : 0;
	return bytes;
}

/* Returns the earliest time of removal for which logs are kept. With invalid settings, all are. */
static uint64_t oldest_kept(void)
{
	autosettings struct settings settings = { 0 };
	struct error err;

	return settings_load(&settings, &err) < 0
		       ? 0
		       : subtract_or_zero(realtime_ms(), settings.removed_logs_max_age_ms);
}

/* An entry's name starts with the time of the removal, so the newest comes last. */
static void prune_tenant(int folder, uint64_t oldest, bool checks_size)
{
	autolist struct list names = { 0 };
	uint64_t bytes = 0;

	dir_list(folder, ".", &names, NULL);
	for (size_t newer = 0; newer < names.count; newer++) {
		const char *name = names.items[names.count - 1 - newer];

		bytes += checks_size && bytes <= MAX_BYTES ? size_of_logs(folder, name) : 0;
		if (newer >= MAX_SANDBOXES || bytes > MAX_BYTES ||
		    strtoull(name, NULL, 10) < oldest)
			tree_remove(folder, name, NULL);
	}
}

/* The files are linked and not moved, because the supervisor may still be writing its last lines.
 */
void removed_logs_keep(const struct store *store, int dir, const struct sandbox *sandbox)
{
	const struct scope tenant = tenant_find(store, &sandbox->scope);
	autofree char *tenant_name = scoped_name(SCOPE_DIR_PREFIX, &tenant);
	autofree char *path = format_string(REMOVED_LOGS_DIR "/%s/%015" PRIu64 "-%s", tenant_name,
					    realtime_ms(), sandbox->id);
	autoclose int kept = dir_create(store->dir, path, 0700, NULL) < 0
				     ? -1
				     : dir_open(store->dir, path, NULL);
	autoclose int folder = dir_open(kept, "..", NULL);
	autojson struct json *record = OBJECT(
		{ "id", json_of_string(sandbox->id) }, { "name", json_of_string(sandbox->name) },
		{ "scope", json_of_string(scope_text(&sandbox->scope)) });

	if (folder < 0)
		return;
	items_each(log, &logs[0], COUNT(logs))
		file_link(dir, kept, *log, NULL);
	json_save(kept, REMOVED_RECORD_FILE, record, UNSYNCED, NULL);
	prune_tenant(folder, 0, size_of_logs(kept, ".") > LARGE_BYTES);
}

static bool is_named(const struct json *record, const char *reference)
{
	const char *name = json_string(record, "name", ""),
		   *scope = json_string(record, "scope", "/");
	autofree char *full_name = format_string("%s/%s", same(scope, "/") ? "" : scope, name);

	return record && caller_can_see(scope) &&
	       ((*name && (same(reference, name) || same(reference, full_name))) ||
		(strlen(reference) >= MIN_ID_SUFFIX &&
		 ends_with(json_string(record, "id", ""), reference)));
}

/* Replaces *FOUND and *TIME if the tenant's FOLDER has a match that was removed at *TIME or later.
 */
static void find_in_tenant(int folder, const char *reference, uint64_t *time, int *found)
{
	autolist struct list names = { 0 };

	dir_list(folder, ".", &names, NULL);
	for (size_t i = names.count; i-- > 0 && strtoull(names.items[i], NULL, 10) >= *time;) {
		autoclose int dir = dir_open(folder, names.items[i], NULL);
		autojson struct json *record = json_load(dir, REMOVED_RECORD_FILE, NULL);

		if (!is_named(record, reference))
			continue;
		close_fd(found);
		*found = take_fd(&dir);
		*time = strtoull(names.items[i], NULL, 10);
		return;
	}
}

int logs_find(const struct store *store, const char *reference, struct error *err)
{
	char id[ID_SIZE];
	int dir = sandbox_find(store, reference, id, err);

	if (dir >= 0 || err->status != STATUS_NOT_FOUND)
		return dir;

	autoclose int top = dir_open(store->dir, REMOVED_LOGS_DIR, NULL);
	autolist struct list tenants = { 0 };
	uint64_t time = oldest_kept();

	dir_list(top, ".", &tenants, NULL);
	items_each(tenant, tenants.items, tenants.count) {
		autoclose int folder = dir_open(top, *tenant, NULL);

		find_in_tenant(folder, reference, &time, &dir);
	}
	return dir;
}

void removed_logs_prune(const struct store *store)
{
	autoclose int top = dir_open(store->dir, REMOVED_LOGS_DIR, NULL);
	autolist struct list tenants = { 0 };
	const uint64_t oldest = oldest_kept();

	dir_list(top, ".", &tenants, NULL);
	items_each(tenant, tenants.items, tenants.count) {
		autoclose int folder = dir_open(top, *tenant, NULL);

		prune_tenant(folder, oldest, true);
	}
}
