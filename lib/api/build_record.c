#include "api/build_record.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/records.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/template.h"
#include "store/tenant.h"

int build_records_open(const struct store *store, const struct scope *scope, struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);
	autofree char *name = scoped_name(SCOPE_DIR_PREFIX, &tenant);
	autofree char *path = format_string(API_BUILDS_DIR "/%s", name);

	return dir_create(store->dir, path, 0700, err) < 0 ? -1 : dir_open(store->dir, path, err);
}

struct json *build_record_load(int dir, const char *id, struct error *err)
{
	autofree char *name = format_string("%s" BUILD_RECORD_SUFFIX, id);

	if (id_valid(id, "") && file_exists(dir, name))
		return json_load(dir, name, err);
	error_set(err, STATUS_NOT_FOUND, "there is no such build");
	return NULL;
}

int build_record_save(int dir, const struct json *record, struct error *err)
{
	autofree char *name =
		format_string("%s" BUILD_RECORD_SUFFIX, json_string(record, "id", ""));

	return json_save(dir, name, record, DURABLE, err);
}

void build_record_remove(int dir, const char *id)
{
	autofree char *record = format_string("%s" BUILD_RECORD_SUFFIX, id);
	autofree char *log = format_string("%s" LOG_SUFFIX, id);

	unlinkat(dir, record, 0);
	unlinkat(dir, log, 0);
}

void build_records_list(int dir, struct list *ids)
{
	autolist struct list names = { 0 };

	dir_list(dir, ".", &names, NULL);
	items_each(name, names.items, names.count)
		if (ends_with(*name, BUILD_RECORD_SUFFIX) && **name != '.')
			list_adopt(ids, copy_bytes(*name, strcspn(*name, ".")));
}

int build_log_open(int dir, const char *id, int flags, struct error *err)
{
	autofree char *name = format_string("%s" LOG_SUFFIX, id);

	return file_open(dir, name, flags, err);
}

static bool has_release(const struct store *store, int dir, const char *name)
{
	autojson struct json *record =
		ends_with(name, BUILD_RECORD_SUFFIX) ? json_load(dir, name, NULL) : NULL;
	const char *digest = json_string(record, "digest", NULL);
	autofree char *path = digest ? template_release_path(digest) : NULL;

	return path && file_exists(store->dir, path);
}

void build_records_prune(const struct store *store)
{
	autoclose int top = dir_open(store->dir, API_BUILDS_DIR, NULL);
	autolist struct list tenants = { 0 };

	dir_list(top, ".", &tenants, NULL);
	items_each(tenant, tenants.items, tenants.count) {
		autoclose int dir = dir_lock(top, *tenant, LOCK_EX, NULL);
		autolist struct list names = { 0 };
		struct stat info;

		dir_list(dir, ".", &names, NULL);
		items_each(name, names.items, names.count)
			if (fstatat(dir, *name, &info, 0) == 0 &&
			    SECONDS((uint64_t)info.st_mtime) + API_RECORD_TTL < realtime_ms() &&
			    !has_release(store, dir, *name))
				unlinkat(dir, *name, 0);
	}
}
