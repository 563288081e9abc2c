#include "tenant/scope_limits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "json/build.h"

struct scope_limits scope_limits_unlimited(const struct scope *scope)
{
	return (struct scope_limits){ .scope = *scope,
				      .quota = { UNLIMITED, UNLIMITED, UNLIMITED },
				      .max_disk_bytes = UNLIMITED };
}

void scope_limits_free(struct scope_limits *limits)
{
	policy_free(&limits->ceiling);
}

void limits_chain_free(struct limits_chain *chain)
{
	for (size_t i = 0; i < chain->count; i++)
		scope_limits_free(&chain->items[i]);
	free(chain->items);
	*chain = (struct limits_chain){ 0 };
}

bool scope_limits_have_quota(const struct scope_limits *limits)
{
	return limits->quota.sandboxes != UNLIMITED || limits->quota.memory_bytes != UNLIMITED ||
	       limits->quota.cpus != UNLIMITED;
}

static bool limits_are_empty(const struct scope_limits *limits)
{
	return !scope_limits_have_quota(limits) && limits->max_disk_bytes == UNLIMITED &&
	       !limits->has_ceiling;
}

static int decode_limit(const struct json *value, void *member, size_t size, struct error *err)
{
	*(uint64_t *)member = UNLIMITED;
	return value->type == JSON_NULL ? 0 : parse_number(value->text, 0, UNLIMITED, member, err);
}

static struct json *encode_limit(const void *member)
{
	const uint64_t limit = *(const uint64_t *)member;

	return limit == UNLIMITED ? json_new(JSON_NULL) : json_of_number(limit);
}

static const struct json_codec json_as_limit = {
	.type = JSON_NUMBER,
	.nullable = true,
	.size = sizeof(uint64_t),
	.decode = decode_limit,
	.encode = encode_limit,
};

#define LIMIT(member) &json_as_limit, JSON_MEMBER(struct scope_limits, member), .max = UNLIMITED

/* The files of release 0.1.0 have only the first two fields. */
static const struct json_mapping quota_mapping[] = {
	{ "max_sandboxes", LIMIT(quota.sandboxes), .flags = JSON_REQUIRED },
	{ "max_memory_bytes", LIMIT(quota.memory_bytes), .flags = JSON_REQUIRED },
	{ "max_cpus", LIMIT(quota.cpus) },
	{ "max_disk_bytes", LIMIT(max_disk_bytes) },
	{ 0 },
};

struct json *scope_limits_to_json(const struct scope_limits *limits)
{
	struct json *object = json_new(JSON_OBJECT);

	json_add_string(object, "scope", scope_text(&limits->scope));
	json_encode(quota_mapping, limits, object);
	json_add(object, "policy",
		 limits->has_ceiling ? policy_to_json(&limits->ceiling) : json_new(JSON_NULL));
	return object;
}

/*
 * Takes shared locks on the ancestors of SCOPE, and then a lock of TYPE on SCOPE. It works from the
 * root down, so that no process holds a scope's turnstile while it waits for a parent scope.
 */
static int lock_with_ancestors(int lock, const struct scope *scope, short type, struct error *err)
{
	autofree char *turnstile = scoped_name("bounds-turn", scope);
	autofree char *limits = scoped_name("bounds", scope);
	struct scope above = *scope;

	if (scope_to_parent(&above) && lock_with_ancestors(lock, &above, F_RDLCK, err) < 0)
		return -1;
	/* Without the turnstile, a stream of readers could keep a writer waiting forever. */
	if (store_set_lock(lock, turnstile, F_WRLCK, err) < 0 ||
	    store_set_lock(lock, limits, type, err) < 0)
		return -1;
	return store_set_lock(lock, turnstile, F_UNLCK, err);
}

int scope_limits_lock(const struct store *store, const struct scope *scope, int operation,
		      struct error *err)
{
	autoclose int lock = store_open_locks(store, err);

	if (lock < 0 ||
	    lock_with_ancestors(lock, scope, operation == LOCK_EX ? F_WRLCK : F_RDLCK, err) < 0)
		return -1;
	return take_fd(&lock);
}

static bool read_ceiling(const struct json *value, struct scope_limits *limits)
{
	struct error err;

	limits->has_ceiling = value && value->type != JSON_NULL;
	return limits->has_ceiling ? policy_from_json(value, &limits->ceiling, &err) == 0
				   : value != NULL;
}

int scope_limits_load(const struct store *store, const struct scope *scope,
		      struct scope_limits *limits, struct error *err)
{
	struct error cause = { 0 };
	autofree char *path = scope_limits_path(scope);
	autojson struct json *file = json_load(store->dir, path, &cause);

	*limits = scope_limits_unlimited(scope);
	if (!file && cause.cause)
		return cause.cause == ENOENT ? 0 : fail(err, STATUS_FAILED, "%s", cause.text);
	if (json_decode(quota_mapping, file, limits, NULL) < 0 ||
	    !read_ceiling(json_get(file, "policy"), limits))
		return fail(err, STATUS_FAILED,
			    "the limits of scope %s are damaged; remove them with space-scope rm",
			    scope_text(scope));
	return 0;
}

int limits_chain_load(const struct store *store, const struct scope *scope,
		      struct limits_chain *chain, struct error *err)
{
	struct scope at = *scope;
	struct scope_limits limits;

	do {
		if (scope_limits_load(store, &at, &limits, err) < 0)
			return -1;
		if (limits_are_empty(&limits))
			continue;
		chain->items = reallocate(chain->items, chain->count + 1, sizeof limits);
		chain->items[chain->count++] = limits;
	} while (scope_to_parent(&at));
	return 0;
}

int scope_limits_list(const struct store *store, struct list *paths, struct error *err)
{
	autolist struct list files = { 0 };
	struct scope scope;

	if (dir_list(store->dir, SCOPES_DIR, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		char *file = files.items[i];

		if (!ends_with(file, SCOPE_LIMITS_SUFFIX))
			continue;
		file[strlen(file) - strlen(SCOPE_LIMITS_SUFFIX)] = '\0';
		if (scoped_name_split(file, &scope) && same(file, SCOPE_LIMITS_PREFIX))
			list_add(paths, scope_text(&scope));
	}
	list_sort(paths);
	return 0;
}

bool scope_limits_exist(const struct store *store, const struct scope *scope)
{
	autofree char *path = scope_limits_path(scope);

	return file_exists(store->dir, path);
}

int scope_limits_save(const struct store *store, const struct scope_limits *limits,
		      struct error *err)
{
	autofree char *path = scope_limits_path(&limits->scope);
	autojson struct json *file = scope_limits_to_json(limits);
	autoclose int folder = dir_open(store->dir, SCOPES_DIR, err);
	autobuf struct buf text = { 0 };

	if (folder < 0)
		return -1;
	if (limits_are_empty(limits))
		return tree_remove(store->dir, path, err) < 0 ? -1 : file_sync(folder, ".", err);
	json_write(&text, file);
	buf_add_string(&text, "\n");
	if (text.size > JSON_MAX_SIZE)
		return fail(err, STATUS_INVALID, "the policy ceiling is larger than 4 MiB");
	return file_replace(folder, basename(path), &text, DURABLE, err);
}
