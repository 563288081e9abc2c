/* The routes of E2B's API that list, tag and delete templates. The rows are from space-builder. */
#include "control.h"

#include <string.h>

#include "base/units.h"

#define BASE_USER "user"

struct json *builder_call(const struct request *request, const char *form, const char *operand,
			  struct json *input)
{
	struct json *call = call_new(request, form);

	call_add_operand(call, operand);
	json_put(call, "input", input);
	return call;
}

/* In a fleet, fetches both of the templates that NAME can stand for. */
static int fetch_template(struct request *request, const char *name)
{
	autofree char *own =
		scoped_template_reference(json_string(request->caller, "scope", ""), name);

	if (!string_has_format("template-reference", name))
		return refuse(request, FAULT_NOT_FOUND, "there is no such template");
	if (same(name, BASE_TEMPLATE))
		return 0;
	return fleet_fetch_template(request, name) < 0 ? -1 : fleet_fetch_template(request, own);
}

/* Returns the row that FORM prints for the template NAME, or NULL. Takes ownership of INPUT. */
static struct json *run_for_template(struct request *request, const char *form, const char *name,
				     struct json *input)
{
	autojson struct json *call = builder_call(request, form, name, input);

	return fetch_template(request, name) < 0 ? NULL : tool_run_object(request, take(call));
}

int e2b_add_template(struct request *request, struct json *spec)
{
	autojson struct json *row = run_for_template(
		request, "template-find", json_string(request->body, "templateID", ""), NULL);

	if (!row)
		return -1;
	json_add(spec, "template", json_copy_field(row, "reference"));
	if (json_true(row, "is_base"))
		json_add_string(spec, "user", BASE_USER);
	return 0;
}

static struct json *show_template(struct request *request)
{
	return run_for_template(request, "template-show", route_argument(request, "template"),
				NULL);
}

static const struct json *find_by(const struct json *array, const char *key, const char *value)
{
	json_each(item, array)
		if (same(json_string(item, key, ""), value))
			return item;
	return NULL;
}

/* Returns the build from which a sandbox starts if it names no tag, or NULL. */
static const struct json *default_build(const struct json *row)
{
	const struct json *tags = json_get(row, "tags");
	const struct json *tag = find_by(tags, "tag", DEFAULT_E2B_TAG);

	tag = tag || json_true(row, "built") ? tag : find_by(tags, "tag", "latest");
	return find_by(json_get(row, "builds"), "id", json_string(tag, "build", ""));
}

/* An alias exists once the template has a tag, and so not during its first build. */
int e2b_get_alias(struct request *request)
{
	const char *alias = route_argument(request, "alias"), *tag = strchr(alias, ':');
	autojson struct json *row = run_for_template(request, "template-show", alias, NULL);
	/* The caller's own template may have no tag yet, while a shared one has the same name. */
	const bool needs_lookup = row && (tag || !json_first(json_get(row, "tags")));
	autojson struct json *found =
		needs_lookup ? run_for_template(request, "template-find", alias, NULL) : NULL;

	if (!row || (needs_lookup && !found))
		return -1;
	return reply_json(request, 200,
			  OBJECT({ "templateID", json_of_string(alias) },
				 { "public", json_of_bool(json_true(row, "public")) }));
}

static const char *last_change(const struct json *build)
{
	return json_string(build, "finished_at",
			   json_string(build, "started_at", json_string(build, "created_at", "")));
}

static struct json *size_view(const struct json *build)
{
	return OBJECT({ "cpuCount", json_of_number(json_number(build, "cpus", 0)) },
		      { "memoryMB", json_of_number(json_number(build, "memory_bytes", 0) / MIB) },
		      { "diskSizeMB", json_of_number(json_number(build, "disk_bytes", 0) / MIB) },
		      { "envdVersion", json_of_string(ENVD_VERSION) });
}

static struct json *build_view(const struct json *build)
{
	struct json *view = size_view(build);

	json_add(view, "buildID", json_copy_field(build, "id"));
	json_add(view, "status", json_copy_field(build, "status"));
	json_add(view, "createdAt", json_copy_field(build, "created_at"));
	json_add_string(view, "updatedAt", last_change(build));
	json_put(view, "finishedAt", json_copy(json_get(build, "finished_at")));
	return view;
}

/* Nothing counts the sandboxes of a template, so those fields are always empty. */
static struct json *template_view(const struct json *row)
{
	const struct json *builds = json_get(row, "builds");
	const char *name = json_string(row, "name", "");
	const char *status = json_string(default_build(row), "status", "waiting");
	const char *created = json_string(json_first(builds), "created_at", ""), *updated = created;
	uint64_t count = 0;

	json_each(build, builds) {
		const char *time = json_string(build, "created_at", "");

		count++;
		created = strcmp(time, created) < 0 ? time : created;
		updated = strcmp(last_change(build), updated) > 0 ? last_change(build) : updated;
		if (json_true(build, "for_default_tag"))
			status = json_string(build, "status", "");
	}
	return OBJECT(
		{ "templateID", json_of_string(name) }, { "names", STRING_ARRAY(name) },
		{ "public", json_of_bool(json_true(row, "public")) },
		{ "isDefault", json_of_bool(same(name, BASE_TEMPLATE)) },
		{ "createdAt", json_of_string(created) }, { "updatedAt", json_of_string(updated) },
		{ "createdBy", json_new(JSON_NULL) }, { "lastSpawnedAt", json_new(JSON_NULL) },
		{ "spawnCount", json_of_number(0) }, { "buildCount", json_of_number(count) },
		{ "buildStatus", json_of_string(status) });
}

int e2b_get_template(struct request *request)
{
	autojson struct json *row = show_template(request);

	if (!row)
		return -1;

	struct json *view = template_view(row);

	if (default_build(row))
		json_add(view, "defaultBuild", build_view(default_build(row)));
	return reply_json(request, 200, view);
}

static struct json *list_item_view(const struct json *row)
{
	const struct json *build = default_build(row);
	autojson struct json *size = size_view(build);
	struct json *view = template_view(row);

	json_merge(view, size);
	json_add_string(view, "buildID",
			json_string(build, "id", "00000000-0000-0000-0000-000000000000"));
	json_add(view, "aliases", json_copy_field(view, "names"));
	return view;
}

int e2b_list_templates(struct request *request)
{
	autojson struct json *rows = tool_run_rows(request, call_new(request, "template-list"));
	autojson struct json *views = json_new(JSON_ARRAY);
	autopage struct page page = { 0 };

	if (!rows)
		return -1;
	json_each(row, rows)
		json_add(views, NULL, list_item_view(row));
	if (!request->route->detail)
		return reply_json(request, 200, take(views));
	if (e2b_page_open(request, &page, "e2b templates", true) < 0)
		return -1;
	page_offer_all(&page, views, "createdAt", "templateID");
	return e2b_page_reply(request, &page);
}

/* Returns whether the query parameter NAME is absent, or has one of the VALUES in its lists. */
static bool passes_filter(const struct request *request, const char *name,
			  const struct list *values)
{
	autolist struct list given = { 0 };
	autolist struct list wanted = { 0 };

	query_values(request, name, &given);
	items_each(text, given.items, given.count)
		list_split(&wanted, *text, ",");
	items_each(value, values->items, values->count)
		if (list_has(&wanted, *value))
			return true;
	return !wanted.count;
}

int e2b_list_builds(struct request *request)
{
	autojson struct json *row = show_template(request);
	autojson struct json *views = json_new(JSON_ARRAY);
	autopage struct page page = { 0 };

	if (!row || e2b_page_open(request, &page, "e2b builds", true) < 0)
		return -1;
	json_each(build, json_get(row, "builds")) {
		autolist struct list status = { 0 };
		autolist struct list tags = { 0 };

		list_add(&status, json_string(build, "status", ""));
		json_each(tag, json_get(row, "tags"))
			if (same(json_string(tag, "build", ""), json_string(build, "id", "")))
				list_add(&tags, json_string(tag, "tag", ""));
		if (passes_filter(request, "statuses", &status) &&
		    passes_filter(request, "tags", &tags))
			json_add_list(json_add(views, NULL, build_view(build)), "tags", &tags);
	}
	page_offer_all(&page, views, "createdAt", "buildID");
	return e2b_page_reply(request, &page);
}

int e2b_list_tags(struct request *request)
{
	autojson struct json *row = show_template(request);

	if (!row)
		return -1;

	struct json *views = json_new(JSON_ARRAY);

	json_each(tag, json_get(row, "tags"))
		json_add(views, NULL,
			 OBJECT({ "tag", json_copy_field(tag, "tag") },
				{ "buildID", json_copy_field(tag, "build") },
				{ "createdAt", json_copy_field(tag, "tagged_at") }));
	return reply_json(request, 200, views);
}

int e2b_add_tags(struct request *request)
{
	autojson struct json *row =
		run_for_template(request, "template-tag", json_string(request->body, "target", ""),
				 json_copy(request->body));

	if (!row || fleet_sync_shared(request, true) < 0)
		return -1;
	return reply_json(request, 201,
			  OBJECT({ "tags", json_copy_field(request->body, "tags") },
				 { "buildID", json_copy_field(row, "build") }));
}

static int remove_with(struct request *request, const char *form, const char *name)
{
	if (fetch_template(request, name) < 0 ||
	    tool_run(request, builder_call(request, form, name, json_copy(request->body))) < 0)
		return -1;
	return fleet_sync_shared(request, true) < 0 ? -1 : reply(request, 204, NULL, NULL);
}

int e2b_remove_tags(struct request *request)
{
	return remove_with(request, "template-untag", json_string(request->body, "name", ""));
}

int e2b_remove_template(struct request *request)
{
	return remove_with(request, "template-rm", route_argument(request, "template"));
}
