#include "api/fleet.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"

/* This is short, because the address of a pod that has gone is reused for another pod. */
#define ROUTE_TTL SECONDS(10)

bool fleet_is_joined(const struct store *store)
{
	return file_exists(store->dir, FLEET_NODE_FILE);
}

bool fleet_has_sandbox(const struct store *store, const char *suffix)
{
	autofree char *marker = format_string(FLEET_HELD_DIR "/%s", suffix);

	return file_exists(store->dir, marker);
}

char *fleet_cached_route(const struct store *store, const char *suffix)
{
	autofree char *path = format_string(FLEET_ROUTES_DIR "/%s", suffix);
	struct stat info;

	if (fstatat(store->dir, path, &info, 0) < 0 ||
	    realtime_ms() - SECONDS((uint64_t)info.st_mtime) > ROUTE_TTL)
		return NULL;
	return file_read_value(store->dir, path);
}

void fleet_cache_route(const struct store *store, const char *suffix, const char *node)
{
	autoclose int routes = dir_open(store->dir, FLEET_ROUTES_DIR, NULL);
	autobuf struct buf text = { 0 };

	buf_add_string(&text, node);
	file_replace(routes, suffix, &text, UNSYNCED, NULL);
}

char *fleet_run(const char *const *words, struct error *err)
{
	autolist struct list argv = { 0 };
	autobuf struct buf output = { 0 };

	list_adopt(&argv, installed_path("bin/space-fleet"));
	list_extend(&argv, words);
	if (process_run((const char *const *)argv.items, &output, NULL) == 0)
		return copy_string(trim(buf_string(&output)));
	/* The details are in the node's log, and are not for a client to see. */
	error_set(err, STATUS_TIMED_OUT, "a node or service of the fleet is unreachable");
	return NULL;
}
