#include "sandbox/names.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"

#define NAME_LETTERS ALPHANUMERICS "._-"
#define SHORTEST_ENDING 8

int name_check(const char *name, struct error *err)
{
	if (!made_of(name, NAME_LETTERS, MAX_NAME) || !strchr(ALPHANUMERICS, *name))
		return fail(
			err, STATUS_INVALID,
			"'%.100s' is not a name: use up to %d letters, digits, '.', '_' and '-', "
			"starting with a letter or a digit",
			name, MAX_NAME);
	if (starts_with(name, SANDBOX_ID_PREFIX))
		return fail(err, STATUS_INVALID,
			    "'%s' is not a name: only IDs start with " SANDBOX_ID_PREFIX, name);
	return 0;
}

static char *name_path(const char *name)
{
	return format_string("names/%s", name);
}

int name_check_free(const struct store *store, const char *name, struct error *err)
{
	autofree char *path = name_path(name);

	if (*name && file_exists(store->dir, path))
		return fail(err, STATUS_CONFLICT, "%s: the name is taken by another sandbox", name);
	return 0;
}

static int lock_names(const struct store *store, struct error *err)
{
	autoclose int names = dir_open(store->dir, "names", err);

	if (names >= 0 && flock(names, LOCK_EX) < 0)
		return fail_errno(err, "lock the names");
	return take_fd(&names);
}

int name_publish(struct stage *stage, const char *name, struct error *err)
{
	autofree char *path = sandbox_path(stage->name);
	autofree char *target = format_string("../%s", path);
	autoclose int names = *name ? lock_names(stage->store, err) : -1;

	if (*name) {
		if (names < 0 || name_check_free(stage->store, name, err) < 0)
			return -1;
		unlinkat(names, name, 0);
		if (symlinkat(target, names, name) < 0)
			return fail_errno(err, "record the name %s", name);
	}
	return stage_publish(stage, path, err);
}

void name_release(const struct store *store, const char *name)
{
	autoclose int names = name_check(name, NULL) == 0 ? lock_names(store, NULL) : -1;

	if (names >= 0 && !file_exists(names, name))
		unlinkat(names, name, 0);
}

int sandbox_list(const struct store *store, struct list *ids, struct error *err)
{
	autolist struct list entries = { 0 };

	if (dir_list(store->dir, "sandboxes", &entries, err) < 0)
		return fail_in(err, "%s", store->path);
	for (size_t i = 0; i < entries.count; i++)
		if (id_valid(entries.items[i], SANDBOX_ID_PREFIX))
			list_add(ids, entries.items[i]);
	return 0;
}

static int match_ending(const struct store *store, const char *ending, char id[ID_SIZE],
			struct error *err)
{
	autolist struct list ids = { 0 };

	if (strlen(ending) < SHORTEST_ENDING || !made_of(ending, HEX_DIGITS "-", ID_SIZE))
		return 0;
	if (sandbox_list(store, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		if (!ends_with(ids.items[i], ending))
			continue;
		if (*id)
			return fail(err, STATUS_INVALID,
				    "%s: more than one ID ends so; give more of it", ending);
		copy_into(id, ID_SIZE, ids.items[i]);
	}
	return 0;
}

int sandbox_find(const struct store *store, const char *reference, char id[ID_SIZE],
		 struct error *err)
{
	*id = '\0';
	if (!made_of(reference, NAME_LETTERS, MAX_NAME) || *reference == '.')
		return fail(err, STATUS_INVALID, "'%.100s' is not a sandbox's name or ID",
			    reference);

	autofree char *link = name_path(reference);
	autofree char *target = link_target(store->dir, link);

	if (target || id_valid(reference, SANDBOX_ID_PREFIX))
		copy_into(id, ID_SIZE, target ? basename(target) : reference);
	else if (match_ending(store, reference, id, err) < 0)
		return -1;

	autofree char *path = sandbox_path(id);
	const int dir = *id ? dir_open(store->dir, path, err) : -1;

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
		return fail_in(err, "%s", reference);
	return take_fd(&dir);
}
