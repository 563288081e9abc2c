/* space-ls: lists sandboxes. */
#include <string.h>

#include "base/text.h"
#include "cli/listing.h"
#include "sandbox/names.h"
#include "sandbox/state.h"

struct filter {
	struct list labels, states;
	struct scope scope;
};

static int add_word(void *field, const char *text, struct error *err)
{
	list_add(field, text);
	/* An empty variable in a script must not select everything for space-rm. */
	return *text && *text != '=' ? 0 : fail(err, STATUS_INVALID, "the key is empty");
}

static int add_state(void *field, const char *text, struct error *err)
{
	for (enum state state = 0; state < STATES; state++)
		if (same(text, state_names[state]))
			return add_word(field, text, err);
	return fail(err, STATUS_INVALID, "'%s' is not running, paused, suspended or stopped", text);
}

static const struct option_spec specs[] = {
	{ 'l', "label", "KEY[=VALUE]", add_word, offsetof(struct filter, labels),
	  "only those with this label, and every other given" },
	{ 0, "state", "STATE", add_state, offsetof(struct filter, states),
	  "only those in this state, or any other given" },
	{ 0, "scope", "PATH", set_scope, offsetof(struct filter, scope),
	  "only those in this scope or below it" },
	{ 0 },
};

static bool matches(const struct json *row, const struct filter *filter)
{
	for (size_t i = 0; i < filter->labels.count; i++) {
		const char *wanted = filter->labels.items[i], *equals = strchr(wanted, '=');
		autofree char *key = copy_bytes(wanted, strcspn(wanted, "="));
		const char *value = json_string(json_get(row, "labels"), key, NULL);

		if (!value || (equals && !same(value, equals + 1)))
			return false;
	}
	return scope_contains(&filter->scope, json_string(row, "scope", "/")) &&
	       (!filter->states.count || list_has(&filter->states, json_string(row, "state", "")));
}

int main(int argc, char **argv)
{
	static struct filter filter;
	static struct listing listing = {
		.known =
			"id,name,state,reason,created_at,template,template_digest,cpus,memory_bytes,"
			"disk_bytes,labels,scope,secrets,vmm,accelerator,kernel",
		.usual = "id,name,state,template,cpus,memory_bytes,created_at",
	};
	const struct tool tool = {
		.name = "space-ls",
		.operands = "",
		.summary = "List sandboxes, oldest first.",
		.example = "space-ls -q -l job=ci | space-rm -",
		.groups = { { specs, &filter }, { listing_options, &listing } },
	};
	autostore struct store store = { 0 };
	autolist struct list ids = { 0 };
	struct error err;

	tool_start(&tool, argc, argv);
	listing_begin(&listing);
	if (store_open(&store, NULL, &err) < 0 || sandbox_list(&store, &ids, &err) < 0)
		return tool_report(&err);
	for (size_t i = 0; i < ids.count; i++) {
		autofree char *path = sandbox_path(ids.items[i]);
		autoclose int dir = dir_open(store.dir, path, NULL);
		autojson struct json *row = sandbox_describe(dir, ids.items[i]);

		/* It may have been removed while it was being read. */
		if (file_exists(store.dir, path) && matches(row, &filter))
			listing_add(&listing, row);
	}
	listing_end(&listing);
	return tool_finish(0);
}
