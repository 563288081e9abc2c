#include "store/disk_accounting.h"

#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/build_cache.h"

#define STAGING_SCOPE_XATTR "user.charged-to"

struct walk {
	const struct store *store;
	const struct scope *within;
	accounting_visitor *visit;
	void *context;
	struct disk_counter counter;
	bool has_tenants;
};

int accounting_charge_dir(int dir, const struct scope *scope, struct error *err)
{
	autobuf struct buf line = { 0 };

	buf_printf(&line, "%s\n", scope_text(scope));
	return file_replace(dir, CHARGED_TO_FILE, &line, UNSYNCED, err);
}

void accounting_charge_staging(int dir, const struct scope *scope)
{
	fsetxattr(dir, STAGING_SCOPE_XATTR, scope->path, strlen(scope->path), 0);
}

/* Anything with a missing or malformed scope is charged to "/". */
static struct scope parse_scope_or_root(const char *text)
{
	struct scope scope = { "" };

	scope_parse(text ? text : "/", &scope, NULL);
	return scope;
}

static bool is_within(const struct walk *walk, const struct scope *scope)
{
	return scope_contains(walk->within, scope ? scope->path : "");
}

static bool is_related(const struct walk *walk, const struct scope *scope)
{
	return is_within(walk, scope) || scope_contains(scope, walk->within->path);
}

static void report(const struct walk *walk, const struct accounting_item *item)
{
	if (is_within(walk, item->scope))
		walk->visit(item, walk->context);
}

static char *title_in_scope(const char *name, const struct scope *scope)
{
	return format_string("%s%s%s", scope->path, *scope->path ? "/" : "", name);
}

static void add_tree(struct walk *walk, const char *kind, const char *name, const char *path,
		     const struct scope *scope)
{
	struct accounting_item item = { kind, name, path, scope, { 0 } };

	disk_counter_add_tree(&walk->counter, walk->store->dir, path, NULL, &item.size);
	report(walk, &item);
}

/*
 * Sets DIGEST=SCOPE in SCOPES for each template release that a template has or once had. If several
 * templates have the release, the highest of their scopes is used.
 */
static void find_template_scopes(const struct store *store, struct list *scopes)
{
	autoclose int templates = dir_open(store->dir, TEMPLATES_DIR, NULL);
	autolist struct list names = { 0 };

	dir_list(templates, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autoclose int folder = dir_open(templates, *name, NULL);
		autolist struct list links = { 0 };
		struct template_scope scope;
		struct error err;

		if (folder < 0 || template_read_scope(folder, &scope, &err) < 0)
			continue;
		dir_list(folder, ".", &links, NULL);
		items_each(link, links.items, links.count) {
			autofree char *target = link_target(folder, *link);
			const char *earlier = target ? pairs_get(scopes, basename(target)) : NULL;

			if (!target || (earlier && !scope_contains(&scope.owner, earlier)))
				continue;

			autofree char *pair =
				format_string("%s=%s", basename(target), scope_text(&scope.owner));

			pairs_set(scopes, pair);
		}
	}
}

/* Adds "TIME/KIND/FOLDER/NAME" for each directory in FOLDER, so that the entries sort by age. */
static void list_by_age(const struct store *store, const char *kind, const char *folder,
			struct list *entries)
{
	autoclose int dir = dir_open(store->dir, folder, NULL);
	autolist struct list names = { 0 };
	struct statx st;

	dir_list(dir, ".", &names, NULL);
	items_each(name, names.items, names.count)
		if (statx(dir, *name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) == 0)
			list_adopt(entries,
				   format_string("%020lld.%09u/%s/%s/%s", st.stx_btime.tv_sec,
						 st.stx_btime.tv_nsec, kind, folder, *name));
}

/*
 * Counts what sandboxes are created from: template releases, build steps, base snapshots and
 * imported base snapshots. The oldest is counted first, because newer ones derive from it.
 */
static void add_snapshots(struct walk *walk)
{
	autolist struct list template_scopes = { 0 };
	autolist struct list entries = { 0 };

	find_template_scopes(walk->store, &template_scopes);
	list_by_age(walk->store, "release", RELEASES_DIR, &entries);
	list_by_age(walk->store, "step", BUILD_STEPS_DIR, &entries);
	list_by_age(walk->store, "base", BASE_SNAPSHOTS_DIR, &entries);
	list_by_age(walk->store, "origin", IMPORTED_BASES_DIR, &entries);
	list_sort(&entries);
	items_each(entry, entries.items, entries.count) {
		char *path = *entry;

		strsep(&path, "/");

		const char *kind = strsep(&path, "/");
		autofree char *file = format_string("%s/" CHARGED_TO_FILE, path);
		autofree char *creator = file_read_value(walk->store->dir, file);
		autofree char *shared = format_string("%s/" SHARED_FILE, path);
		const char *owner = pairs_get(&template_scopes, basename(path));
		const struct scope scope = parse_scope_or_root(owner ? owner : creator);

		/*
		 * A base snapshot can share data with any scope, and a template with the scopes
		 * below its own, so these are counted even if they are not reported.
		 */
		if (same(kind, "base") || is_related(walk, &scope))
			add_tree(walk, kind, basename(path), path,
				 file_exists(walk->store->dir, shared) ? NULL : &scope);
	}
}

/*
 * A volume of a scope above is counted but not reported, so that a sandbox which has it attached is
 * charged only for its own writes.
 */
static void add_volumes(struct walk *walk)
{
	autolist struct list entries = { 0 };
	struct scope scope;

	list_by_age(walk->store, "volume", VOLUMES_DIR, &entries);
	list_sort(&entries);
	items_each(entry, entries.items, entries.count) {
		char *name = basename(*entry);
		autofree char *path = format_string(VOLUMES_DIR "/%s", name);

		if (!scoped_name_split(name, &scope) || !is_related(walk, &scope))
			continue;

		autofree char *title = title_in_scope(name, &scope);

		add_tree(walk, "volume", title, path, &scope);
	}
}

/*
 * Counts deleted files that the sandbox's supervisor still has open. A supervisor keeps its last
 * saved state open even after the fork or the checkpoint has been deleted.
 */
static void add_deleted_files(struct walk *walk, int dir, struct disk_footprint *total)
{
	if (!range_is_locked(dir, LOCK_WHOLE_FILE))
		return;

	autojson struct json *status = json_load(dir, STATUS_FILE, NULL);
	autofree char *path =
		format_string("/proc/%ju/fd", (uintmax_t)json_number(status, "supervisor_pid", 0));
	autoclose int descriptors = dir_open(AT_FDCWD, path, NULL);
	autolist struct list names = { 0 };
	struct stat dir_st = { 0 }, st;

	fstat(dir, &dir_st);
	dir_list(descriptors, ".", &names, NULL);
	items_each(name, names.items, names.count)
		if (fstatat(descriptors, *name, &st, 0) == 0 && st.st_dev == dir_st.st_dev &&
		    !st.st_nlink)
			disk_counter_add_file(&walk->counter, dir, &st, total);
}

static void add_checkpoints(struct walk *walk, const struct accounting_item *sandbox)
{
	autofree char *folder = format_string("%s/" CHECKPOINTS_DIR, sandbox->path);
	autolist struct list entries = { 0 };

	list_by_age(walk->store, "checkpoint", folder, &entries);
	list_sort(&entries);
	items_each(entry, entries.items, entries.count) {
		autofree char *name = format_string("%s@%s", sandbox->name, basename(*entry));
		autofree char *path = format_string("%s/%s", folder, basename(*entry));

		add_tree(walk, "checkpoint", name, path, sandbox->scope);
	}
}

static void add_sandbox(struct walk *walk, const char *id)
{
	autofree char *path = format_string(SANDBOXES_DIR "/%s", id);
	autoclose int dir = dir_open(walk->store->dir, path, NULL);
	autojson struct json *record = json_load(dir, SANDBOX_RECORD_FILE, NULL);
	const struct scope scope = parse_scope_or_root(json_string(record, "scope", NULL));
	const char *name = json_string(record, "name", NULL);
	autofree char *title = name ? title_in_scope(name, &scope) : copy_string(id);
	struct accounting_item item = { "sandbox", title, path, &scope, { 0 } };

	walk->has_tenants |= *scope.path != '\0';
	if (dir < 0 || !is_within(walk, &scope))
		return;
	disk_counter_add_tree(&walk->counter, dir, ".", CHECKPOINTS_DIR, &item.size);
	add_deleted_files(walk, dir, &item.size);
	report(walk, &item);
	add_checkpoints(walk, &item);
}

/* Returns false for a removed sandbox, and for any other directory that no scope is charged for. */
static bool find_staging_scope(int tmp, const char *name, struct scope *scope)
{
	autoclose int dir = dir_open(tmp, name, NULL);
	autojson struct json *record = json_load(dir, SANDBOX_RECORD_FILE, NULL);
	char text[MAX_SCOPE + 1] = "";

	fgetxattr(dir, STAGING_SCOPE_XATTR, text, sizeof text - 1);
	*scope = parse_scope_or_root(json_string(record, "scope", text));
	return *scope->path && !starts_with(name, REMOVED_SANDBOX_PREFIX);
}

static void add_staging_dirs(struct walk *walk)
{
	autoclose int tmp = dir_open(walk->store->dir, TMP_DIR, NULL);
	struct accounting_item rest = { "work", TMP_DIR, TMP_DIR, NULL, { 0 } };
	autolist struct list names = { 0 };
	struct scope scope;

	dir_list(tmp, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(TMP_DIR "/%s", *name);

		if (!find_staging_scope(tmp, *name, &scope)) {
			if (is_within(walk, NULL))
				disk_counter_add_tree(&walk->counter, tmp, *name, NULL, &rest.size);
		} else if (is_within(walk, &scope)) {
			add_tree(walk, "work", path, path, &scope);
		}
	}
	report(walk, &rest);
}

/*
 * A directory such as scope+acme+web, at any depth, is charged to that scope. Everything else is
 * added to OUTER.
 */
static void add_records_in(struct walk *walk, const char *folder, struct accounting_item *outer)
{
	autoclose int dir = dir_open(walk->store->dir, folder, NULL);
	autolist struct list names = { 0 };
	struct stat st;

	dir_list(dir, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string("%s/%s", folder, *name);
		autofree char *stem = copy_string(*name);
		struct scope scope;
		struct accounting_item inner = { outer->kind, path, NULL, &scope, { 0 } };
		const bool is_scope =
			scoped_name_split(stem, &scope) && same(stem, SCOPE_DIR_PREFIX);
		struct accounting_item *item = is_scope ? &inner : outer;

		if ((is_scope && !is_related(walk, &scope)) ||
		    fstatat(dir, *name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		disk_counter_add_file(&walk->counter, dir, &st, &item->size);
		if (S_ISDIR(st.st_mode))
			add_records_in(walk, path, item);
		if (is_scope)
			report(walk, &inner);
	}
}

static void add_records(struct walk *walk, const char *folder, const struct scope *scope)
{
	struct accounting_item rest = { folder, folder, NULL, scope, { 0 } };

	add_records_in(walk, folder, &rest);
	report(walk, &rest);
}

static void add_secrets(struct walk *walk)
{
	autolist struct list names = { 0 };
	struct scope scope;

	dir_list(walk->store->dir, VAULT_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(VAULT_DIR "/%s", *name);
		char *suffix = strrchr(*name, '.');

		if (suffix)
			*suffix = '\0';
		if (scoped_name_split(*name, &scope) && is_within(walk, &scope))
			add_tree(walk, "secret", basename(path), path, &scope);
	}
}

static void add_assets(struct walk *walk)
{
	autolist struct list names = { 0 };

	dir_list(walk->store->dir, ASSETS_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(ASSETS_DIR "/%s", *name);

		add_tree(walk, "asset", *name, path, NULL);
	}
}

/* Counts the top-level entries of the store that no other function in this file covers. */
static void add_others(struct walk *walk)
{
	static const char *const covered[] = {
		API_RECORDS_DIR,    ASSETS_DIR,	  AUDIT_DIR,	 BASE_SNAPSHOTS_DIR,
		IMPORTED_BASES_DIR, RELEASES_DIR, PREWARMED_DIR, SANDBOXES_DIR,
		BUILD_STEPS_DIR,    VAULT_DIR,	  TMP_DIR,	 RESERVE_DIR,
		VOLUMES_DIR
	};
	struct accounting_item item = { "other", ".", NULL, NULL, { 0 } };
	autolist struct list names = { 0 };

	dir_list(walk->store->dir, ".", &names, NULL);
	items_each(name, covered, COUNT(covered))
		list_remove(&names, *name);
	items_each(name, names.items, names.count)
		disk_counter_add_tree(&walk->counter, walk->store->dir, *name, NULL, &item.size);
	report(walk, &item);
}

bool accounting_walk(const struct store *store, const struct scope *within,
		     accounting_visitor *visit, void *context)
{
	struct walk walk = { store, within, visit, context, { 0 }, false };
	autolist struct list ids = { 0 };

	add_snapshots(&walk);
	add_volumes(&walk);
	dir_list(store->dir, SANDBOXES_DIR, &ids, NULL);
	items_each(id, ids.items, ids.count)
		add_sandbox(&walk, *id);
	add_staging_dirs(&walk);
	add_records(&walk, API_RECORDS_DIR, NULL);
	add_records(&walk, AUDIT_DIR, &(struct scope){ "" });
	add_secrets(&walk);
	if (is_within(&walk, NULL)) {
		add_tree(&walk, "pool", PREWARMED_DIR, PREWARMED_DIR, NULL);
		add_assets(&walk);
		add_tree(&walk, "reserve", RESERVE_DIR, RESERVE_DIR, NULL);
		add_others(&walk);
	}
	disk_counter_free(&walk.counter);
	return walk.has_tenants;
}
