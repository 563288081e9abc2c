#include "pool/pool_config.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "layout/layout.h"
#include "sandbox/create.h"
#include "sandbox/prewarmed.h"

static int plan_model(const struct store *store, const char *template,
		      const struct resources *requested, struct sandbox *model, struct error *err)
{
	struct vm_assets vm_assets;

	if (vm_assets_load(store, &vm_assets, NULL, err) < 0)
		return -1;
	return sandbox_plan(
		store, &(struct create_params){ .template = template, .resources = *requested },
		&vm_assets, model, err);
}

#define POOL(member) JSON_MEMBER(struct pool, member)

static const struct json_mapping pool_mapping[] = {
	{ "template", &json_as_text, POOL(template) },
	{ "cpus", &json_as_number, POOL(requested.cpus) },
	{ "memory_bytes", &json_as_number, POOL(requested.memory_bytes) },
	{ "disk_bytes", &json_as_number, POOL(requested.disk_bytes) },
	{ "count", &json_as_number, POOL(count) },
	{ 0 },
};

static void add_pool(struct pools *pools, const struct store *store, const struct json *entry)
{
	pools->items = reallocate(pools->items, pools->count + 1, sizeof *pools->items);

	struct pool *pool = &pools->items[pools->count++];

	*pool = (struct pool){ 0 };
	json_decode(pool_mapping, entry, pool, NULL);
	if (plan_model(store, pool->template, &pool->requested, &pool->model, &pool->plan_error) ==
	    0) {
		pool->plan_error = (struct error){ 0 };
		pool->prefix = prewarmed_prefix(&pool->model);
	}
}

static bool count_prewarmed(struct pools *pools, const char *name)
{
	items_each(pool, pools->items, pools->count) {
		if (pool->prefix && starts_with(name, pool->prefix) && pool->ready < pool->count) {
			pool->ready++;
			return true;
		}
	}
	return false;
}

int pools_load(const struct store *store, struct pools *pools, struct error *err)
{
	autojson struct json *entries = json_load(store->dir, POOLS_FILE, err);
	autolist struct list names = { 0 };

	*pools = (struct pools){ 0 };
	if (!entries && err->cause != ENOENT)
		return fail_context(err, "%s", store->path);
	json_each(entry, entries)
		add_pool(pools, store, entry);
	dir_list(store->dir, PREWARMED_DIR, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (!prewarmed_is_alive(store, names.items[i]) ||
		    !count_prewarmed(pools, names.items[i]))
			list_add(&pools->unwanted, names.items[i]);
	return 0;
}

void pools_free(struct pools *pools)
{
	for (size_t i = 0; i < pools->count; i++) {
		sandbox_free(&pools->items[i].model);
		free(pools->items[i].prefix);
	}
	free(pools->items);
	list_free(&pools->unwanted);
	*pools = (struct pools){ 0 };
}

static bool same_size(const struct resources *a, const struct resources *b)
{
	return a->cpus == b->cpus && a->memory_bytes == b->memory_bytes &&
	       a->disk_bytes == b->disk_bytes;
}

bool pool_matches(const struct pool *pool, const struct store *store, const char *template,
		  const struct resources *requested)
{
	autosandbox struct sandbox model = { 0 };
	autofree char *tagged = format_string("%s:latest", template);
	struct error err;

	if (plan_model(store, template, requested, &model, &err) == 0 && pool->prefix)
		return same(pool->template, model.template) &&
		       same_size(&pool->model.resources, &model.resources);
	/* The template was removed or no longer fits these sizes, so compare what was requested. */
	return same_size(&pool->requested, requested) &&
	       (same(pool->template, template) || same(pool->template, tagged));
}

static void add_entry(struct json *entries, const struct pool *pool)
{
	json_add(entries, NULL, json_encode(pool_mapping, pool, json_new(JSON_OBJECT)));
}

int pool_set(const struct store *store, const char *template, const struct resources *requested,
	     uint64_t count, struct error *err)
{
	autoclose int lock = store_lock(store, POOLS_FILE, err);
	autojson struct json *entries = json_new(JSON_ARRAY);
	autosandbox struct sandbox model = { 0 };
	autopools struct pools pools = { 0 };
	bool found = false;

	if (lock < 0 || pools_load(store, &pools, err) < 0)
		return -1;
	items_each(pool, pools.items, pools.count) {
		if (pool_matches(pool, store, template, requested))
			found = true;
		else
			add_entry(entries, pool);
	}
	if ((count || !found) && plan_model(store, template, requested, &model, err) < 0)
		return -1;
	if (count) {
		struct pool added = { .requested = *requested, .count = count };

		COPY_INTO(added.template, model.template);
		add_entry(entries, &added);
	}
	if (entries->first)
		return json_save(store->dir, POOLS_FILE, entries, DURABLE, err);
	return tree_remove(store->dir, POOLS_FILE, err) < 0 ? -1 : file_sync(store->dir, ".", err);
}
