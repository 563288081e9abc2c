#include "api/fleet.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

bool fleet_is_joined(const struct store *store)
{
	return file_exists(store->dir, FLEET "/node");
}

bool fleet_holds(const struct store *store, const char *tail)
{
	autofree char *mark = format_string(FLEET "/held/%s", tail);

	return file_exists(store->dir, mark);
}

char *fleet_ask(const char *const *words, struct error *err)
{
	autolist struct list argv = { 0 };
	autobuf struct buf output = { 0 };

	list_adopt(&argv, installed_path("bin/space-fleet"));
	list_extend(&argv, words);
	if (process_run((const char *const *)argv.items, &output, NULL) == 0)
		return copy_string(trim(buf_string(&output)));
	/* Why is in the node's log, and is not for a client. */
	error_set(err, STATUS_TIMED_OUT, "a part of the fleet is out of reach");
	return NULL;
}
