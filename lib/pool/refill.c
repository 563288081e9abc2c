#include "pool/refill.h"

#include <inttypes.h>

#include "base/process.h"
#include "base/text.h"
#include "jail/detach.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "sandbox/prewarmed.h"

#define QUEUE_LOCK "refill next"
#define REFILL_LOCK "refill"

/*
 * Fails unless the free capacity is enough for the existing pre-warmed VMs, plus one more like
 * MODEL if MODEL is not null.
 */
static int check_capacity(const struct store *store, const struct pools *pools,
			  const struct sandbox *model, const struct supervisor_limits *limits,
			  struct error *err)
{
	struct capacity wanted = { model != NULL, model ? model->resources.memory_bytes : 0 };

	items_each(pool, pools->items, pools->count) {
		wanted.sandboxes += pool->ready;
		wanted.memory_bytes += pool->ready * pool->model.resources.memory_bytes;
	}
	return capacity_check(store, &limits->capacity, &(struct scope){ "" }, &wanted, err);
}

/* Marks one VM of the pool with the most ready VMs as unwanted. Returns false if none is left. */
static bool mark_one_unwanted(struct pools *pools, const struct list *prewarmed)
{
	struct pool *largest = pools->items;

	items_each(pool, pools->items, pools->count)
		largest = pool->ready > largest->ready ? pool : largest;
	for (size_t i = prewarmed->count; largest && largest->ready && i-- > 0;) {
		if (starts_with(prewarmed->items[i], largest->prefix) &&
		    !list_has(&pools->unwanted, prewarmed->items[i])) {
			list_add(&pools->unwanted, prewarmed->items[i]);
			largest->ready--;
			return true;
		}
	}
	return false;
}

static int remove_unwanted(const struct store *store, const struct pools *pools, struct error *err)
{
	for (size_t i = 0; i < pools->unwanted.count; i++)
		if (prewarmed_remove(store, pools->unwanted.items[i], err) < 0)
			return -1;
	return 0;
}

static int trim_and_load(const struct store *store, struct pools *pools,
			 struct supervisor_limits *limits, struct error *err)
{
	autolist struct list prewarmed = { 0 };

	if (supervisor_limits_load(limits, err) < 0 || pools_load(store, pools, err) < 0)
		return -1;
	dir_list(store->dir, PREWARMED_DIR, &prewarmed, NULL);
	while (check_capacity(store, pools, NULL, limits, err) < 0 &&
	       mark_one_unwanted(pools, &prewarmed))
		;
	return remove_unwanted(store, pools, err);
}

int pools_trim(const struct store *store, struct error *err)
{
	autopools struct pools pools = { 0 };
	struct supervisor_limits limits;

	return trim_and_load(store, &pools, &limits, err);
}

static int add_prewarmed(const struct store *store, const struct pools *pools,
			 const struct pool *pool, bool background,
			 const struct supervisor_limits *limits, struct error *err)
{
	if (!pool->prefix)
		return fail(err, pool->plan_error.status, "%s", pool->plan_error.text);
	if (check_capacity(store, pools, &pool->model, limits, err) < 0 ||
	    memory_admit_prewarmed(store, err) < 0 ||
	    prewarmed_create(store, &pool->model, background, limits, err) < 0)
		return fail_context(err, "the pool of %s has %" PRIu64 " of %" PRIu64 " VMs ready",
				    pool->template, pool->ready, pool->count);
	return 0;
}

int pool_fill(const struct store *store, const char *template, const struct resources *requested,
	      struct error *err)
{
	for (uint64_t created = 0;; created++) {
		autopools struct pools pools = { 0 };
		struct supervisor_limits limits;
		size_t at = 0;

		if (trim_and_load(store, &pools, &limits, err) < 0)
			return -1;
		while (at < pools.count &&
		       !pool_matches(&pools.items[at], store, template, requested))
			at++;
		if (at == pools.count || pools.items[at].ready == pools.items[at].count ||
		    created >= pools.items[at].count)
			return 0;
		if (add_prewarmed(store, &pools, &pools.items[at], false, &limits, err) < 0)
			return -1;
	}
}

void pools_request_refill(const struct store *store)
{
	/*
	 * A process that holds the queue lock has yet to read the pools, so it will see our change.
	 */
	autoclose int queue_lock = store_try_lock(store, QUEUE_LOCK);

	if (queue_lock < 0 || !file_exists(store->dir, POOLS_FILE))
		return;

	autofree char *program = installed_path("libexec/space/space-refill");
	autofree char *etc = settings_dir();

	detach_program(store->cgroup, NULL, ARGV(program, store->path, etc),
		       (const int[REFILL_FDS]){ -1, -1, -1, queue_lock }, REFILL_FDS, NULL);
}

/* Returns the pool with the fewest ready VMs, among those that are not full and not in FAILED. */
static const struct pool *emptiest_pool(const struct pools *pools, const struct list *failed)
{
	const struct pool *found = NULL;

	items_each(pool, pools->items, pools->count)
		if (pool->prefix && pool->ready < pool->count && !list_has(failed, pool->prefix) &&
		    (!found || pool->ready < found->ready))
			found = pool;
	return found;
}

int pools_refill(const struct store *store, int *queue_lock, struct error *err)
{
	autoclose int lock = store_lock(store, REFILL_LOCK, err);
	autolist struct list failed = { 0 };

	close_fd(queue_lock);
	while (lock >= 0) {
		autopools struct pools pools = { 0 };
		struct supervisor_limits limits;

		if (trim_and_load(store, &pools, &limits, err) < 0)
			break;

		const struct pool *pool = emptiest_pool(&pools, &failed);

		if (!pool)
			return 0;
		if (add_prewarmed(store, &pools, pool, true, &limits, err) < 0)
			list_add(&failed, pool->prefix);
	}
	return -1;
}

int pools_remove_all(const struct store *store,
		     int (*interrupt)(const struct store *, struct error *), struct error *err)
{
	autopools struct pools pools = { 0 };

	if (tree_remove(store->dir, POOLS_FILE, err) < 0 || interrupt(store, err) < 0)
		return -1;

	autoclose int queue_lock = store_lock(store, QUEUE_LOCK, err);
	autoclose int lock = queue_lock < 0 ? -1 : store_lock(store, REFILL_LOCK, err);

	if (lock < 0 || pools_load(store, &pools, err) < 0)
		return -1;
	return remove_unwanted(store, &pools, err);
}
