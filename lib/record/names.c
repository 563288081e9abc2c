#include "record/names.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "record/record_scope.h"
#include "store/caller.h"

#define NAME_CHARACTERS ALPHANUMERICS "._-"
#define MIN_ID_SUFFIX 8

int name_check(const char *name, struct error *err)
{
	if (plain_name_check(name, MAX_NAME, "a sandbox name", err) < 0)
		return -1;
	if (starts_with(name, SANDBOX_ID_PREFIX))
		return fail(err, STATUS_INVALID,
			    "invalid sandbox name '%s': only IDs start with " SANDBOX_ID_PREFIX,
			    name);
	return 0;
}

static char *name_path(const char *name, const struct scope *scope)
{
	autofree char *link = scoped_name(name, scope);

	return format_string(NAMES_DIR "/%s", link);
}

int name_check_free(const struct store *store, const struct sandbox *sandbox, struct error *err)
{
	autofree char *path = name_path(sandbox->name, &sandbox->scope);

	if (*sandbox->name && file_exists(store->dir, path))
		return fail(err, STATUS_CONFLICT, "%s: the name is taken by another sandbox",
			    sandbox->name);
	return 0;
}

static int lock_names(const struct store *store, struct error *err)
{
	return dir_lock(store->dir, NAMES_DIR, LOCK_EX, err);
}

int name_publish(struct staging *staging, const struct sandbox *sandbox, struct error *err)
{
	autofree char *path = sandbox_path(staging->name);
	autofree char *target = format_string("../%s", path);
	autofree char *link = scoped_name(sandbox->name, &sandbox->scope);
	autoclose int names = *sandbox->name ? lock_names(staging->store, err) : -1;

	if (*sandbox->name) {
		if (names < 0 || name_check_free(staging->store, sandbox, err) < 0)
			return -1;
		unlinkat(names, link, 0);
		if (symlinkat(target, names, link) < 0)
			return fail_errno(err, "cannot record the name %s", sandbox->name);
	}
	return staging_publish(staging, path, err);
}

void name_release(const struct store *store, const struct sandbox *sandbox)
{
	autofree char *link = scoped_name(sandbox->name, &sandbox->scope);
	autoclose int names = name_check(sandbox->name, NULL) == 0 ? lock_names(store, NULL) : -1;

	if (names >= 0 && !file_exists(names, link))
		unlinkat(names, link, 0);
}

/* A sandbox whose record is damaged counts as being in the root scope. */
static bool is_visible_to_caller(const struct store *store, const char *id)
{
	if (!caller_is_confined())
		return true;

	const struct scope scope = caller_scope();
	autoclose int dir = sandbox_open_dir(store, id, NULL);
	autojson struct json *record = dir < 0 || record_is_outside_scope(dir, &scope)
					       ? NULL
					       : json_load(dir, SANDBOX_RECORD_FILE, NULL);

	return caller_can_see(json_string(record, "scope", "/"));
}

int sandbox_list(const struct store *store, struct list *ids, struct error *err)
{
	autolist struct list entries = { 0 };

	if (dir_list(store->dir, SANDBOXES_DIR, &entries, err) < 0)
		return fail_context(err, "%s", store->path);
	for (size_t i = 0; i < entries.count; i++)
		if (id_valid(entries.items[i], SANDBOX_ID_PREFIX) &&
		    is_visible_to_caller(store, entries.items[i]))
			list_add(ids, entries.items[i]);
	return 0;
}

static int match_id_suffix(const struct store *store, const char *suffix, char id[ID_SIZE],
			   struct error *err)
{
	autolist struct list ids = { 0 };

	if (strlen(suffix) < MIN_ID_SUFFIX || !consists_of(suffix, HEX_DIGITS "-", ID_SIZE))
		return 0;
	if (sandbox_list(store, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		if (!ends_with(ids.items[i], suffix))
			continue;
		if (*id)
			return fail(
				err, STATUS_INVALID,
				"%s: more than one sandbox ID has this suffix; give a longer suffix",
				suffix);
		copy_into(id, ID_SIZE, ids.items[i]);
	}
	return 0;
}

static bool follow_name(const struct store *store, const char *name, const struct scope *scope,
			char id[ID_SIZE])
{
	autofree char *link = name_path(name, scope);
	autofree char *target = link_target(store->dir, link);

	return caller_can_see(scope_text(scope)) && target && file_exists(store->dir, link) &&
	       copy_into(id, ID_SIZE, basename(target));
}

static int match_in_any_scope(const struct store *store, const char *name, char id[ID_SIZE],
			      struct error *err)
{
	autolist struct list links = { 0 };
	struct scope scope;
	size_t found = 0;

	if (dir_list(store->dir, NAMES_DIR, &links, err) < 0)
		return -1;
	for (size_t i = 0; i < links.count; i++)
		if (scoped_name_split(links.items[i], &scope) && same(links.items[i], name) &&
		    follow_name(store, name, &scope, id) && ++found > 1)
			return fail(
				err, STATUS_INVALID,
				"%s: more than one sandbox has this name; add the scope, as in %s/%s",
				name, scope.path, name);
	return *id ? 0 : match_id_suffix(store, name, id, err);
}

/*
 * Leaves ID empty if nothing matches. A bare name is looked up in the caller's scope first, then in
 * every scope that the caller may see, and last as an ID suffix.
 */
static int resolve(const struct store *store, const char *reference, char id[ID_SIZE],
		   struct error *err)
{
	const char *name = basename(reference);
	autofree char *path = copy_bytes(reference, (size_t)(name - reference));
	struct scope scope = caller_scope();

	*id = '\0';
	if (!consists_of(name, NAME_CHARACTERS, MAX_NAME) || *name == '.' ||
	    (*path && scope_parse(path, &scope, NULL) < 0))
		return fail(err, STATUS_INVALID, "invalid sandbox name or ID '%.100s'", reference);
	if (id_valid(reference, SANDBOX_ID_PREFIX))
		copy_into(id, ID_SIZE, reference);
	if (*id || follow_name(store, name, &scope, id) || *path)
		return 0;
	return match_in_any_scope(store, name, id, err);
}

int sandbox_find(const struct store *store, const char *reference, char id[ID_SIZE],
		 struct error *err)
{
	if (resolve(store, reference, id, err) < 0)
		return -1;
	if (*id && !is_visible_to_caller(store, id))
		*id = '\0';

	const int dir = *id ? sandbox_open_dir(store, id, err) : -1;

	if (dir < 0 && (!*id || errno == ENOENT))
		return fail(err, STATUS_NOT_FOUND, "%s: no such sandbox", reference);
	return dir;
}

int sandbox_open(const struct store *store, const char *reference, struct sandbox *sandbox,
		 struct error *err)
{
	char id[ID_SIZE];
	autoclose int dir = sandbox_find(store, reference, id, err);

	if (dir >= 0 && sandbox_load(dir, sandbox, err) < 0)
		return fail_context(err, "%s", reference);
	return take_fd(&dir);
}
