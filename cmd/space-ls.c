/* space-ls: lists sandboxes. */
#include <string.h>

#include "base/text.h"
#include "base/warning.h"
#include "cli/listing.h"
#include "record/names.h"
#include "record/state.h"

struct filter {
	struct list labels, states;
	struct scope scope;
	bool tree;
};

static int add_filter(void *field, const char *text, struct error *err)
{
	list_add(field, text);
	/* An empty shell variable in a script must not select every sandbox for space-rm. */
	return *text && *text != '=' ? 0 : fail(err, STATUS_INVALID, "the label's key is empty");
}

static int add_state(void *field, const char *text, struct error *err)
{
	for (enum state state = 0; state < STATES; state++)
		if (same(text, state_names[state]))
			return add_filter(field, text, err);
	return fail(err, STATUS_INVALID, "'%s' is not running, paused, suspended or stopped", text);
}

static const struct option_spec specs[] = {
	{ 'l', "label", "KEY[=VALUE]", add_filter, offsetof(struct filter, labels),
	  "list only sandboxes with this label; if repeated, all must match" },
	{ 0, "state", "STATE", add_state, offsetof(struct filter, states),
	  "list only sandboxes in this state; if repeated, any can match" },
	{ 0, "scope", "PATH", set_scope, offsetof(struct filter, scope),
	  "list only sandboxes in this scope or below it" },
	{ 0, "tree", NULL, set_flag, offsetof(struct filter, tree),
	  "show each fork under its parent" },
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

/* A sandbox keeps its state when its disk fails, so its row alone would make it look healthy. */
static void warn_of_failed_disk(const struct json *row)
{
	const char *disk_error = json_string(row, "disk_error", NULL);

	if (disk_error)
		warning_report(REASON_DISK_FAILED, "%s: " DISK_FAILED_FORMAT,
			       json_string(row, "name", json_string(row, "id", "")), disk_error);
}

static bool has_parent_among(const struct json *row, const struct json *rows)
{
	json_each(other, rows)
		if (same(json_string(other, "id", ""), json_string(row, "parent", "")))
			return true;
	return false;
}

static const struct json *next_child(const struct json *from, const char *parent)
{
	while (from && !same(json_string(from, "parent", ""), parent))
		from = from->next;
	return from;
}

/*
 * Lists ROW and then its forks, recursively. ROW_PREFIX is the tree drawing before ROW itself, and
 * CHILD_PREFIX is the start of the drawing before each of its descendants.
 */
static void add_subtree(struct listing *listing, const struct json *row, const struct json *rows,
			const char *row_prefix, const char *child_prefix)
{
	const char *id = json_string(row, "id", "");

	listing->indent = listing->quiet ? NULL : row_prefix;
	listing_add(listing, row);
	listing->indent = NULL;
	for (const struct json *child = next_child(rows->first, id), *next; child; child = next) {
		next = next_child(child->next, id);

		autofree char *next_row_prefix =
			format_string("%s%s", child_prefix, next ? "|-" : "`-");
		autofree char *next_child_prefix =
			format_string("%s%s", child_prefix, next ? "| " : "  ");

		add_subtree(listing, child, rows, next_row_prefix, next_child_prefix);
	}
}

int main(int argc, char **argv)
{
	static struct filter filter;
	static struct listing listing = {
		.all_fields =
			"id,name,state,reason,disk_error,created_at,template,template_digest,cpus,memory_bytes,"
			"disk_bytes,labels,scope,secrets,parent,expires_at,updated_at,used_at,has_policy,vmm,accelerator,kernel",
		.default_fields = "id,name,state,template,cpus,memory_bytes,created_at",
	};
	const struct cli_tool tool = {
		.name = "space-ls",
		.operands = "",
		.summary = "List sandboxes, oldest first.",
		.example = "space-ls -q -l job=ci | space-rm -",
		.repeatable = "label state",
		.groups = { { specs, &filter }, { listing_options, &listing } },
	};
	autostore struct store store = { 0 };
	autolist struct list ids = { 0 };
	autojson struct json *rows = json_new(JSON_ARRAY);
	struct error err;

	cli_parse(&tool, argc, argv);
	listing_begin(&listing);
	if (store_open(&store, NULL, &err) < 0 || sandbox_list(&store, &ids, &err) < 0)
		return cli_report_error(&err);
	for (size_t i = 0; i < ids.count; i++) {
		autofree char *path = sandbox_path(ids.items[i]);
		autoclose int dir = dir_open(store.dir, path, NULL);
		autojson struct json *row = sandbox_describe(dir, ids.items[i]);

		/* The sandbox may have been removed while it was being read. */
		if (file_exists(store.dir, path) && matches(row, &filter))
			json_add(rows, NULL, take(row));
	}
	json_each(row, rows) {
		if (!filter.tree)
			listing_add(&listing, row);
		else if (!has_parent_among(row, rows))
			add_subtree(&listing, row, rows, "", "");
	}
	listing_end(&listing);
	json_each(row, rows)
		warn_of_failed_disk(row);
	return cli_finish(0);
}
