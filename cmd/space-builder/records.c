/* Creates and reads the records of the caller's builds. */
#include "builder.h"

#include <stdio.h>
#include <string.h>

#include "base/lock.h"
#include "base/units.h"

#define MAX_BUILD_TAGS 64

int records_lock(const struct builder *builder, struct error *err)
{
	return dir_lock(builder->records, ".", LOCK_EX, err);
}

char *running_lock_name(const char *id)
{
	return format_string("build %s", id);
}

static struct json *load_own(const struct builder *builder, const char *id, struct error *err)
{
	autojson struct json *record = build_record_load(builder->records, id, err);

	if (record && !same(json_string(record, "scope", ""), scope_text(&builder->scope))) {
		error_set(err, STATUS_NOT_FOUND, "there is no such build");
		return NULL;
	}
	return take(record);
}

static bool is_running(const struct builder *builder, const struct json *record)
{
	if (!json_get(record, "started_at") || json_get(record, "finished_at"))
		return false;

	autofree char *name = running_lock_name(json_string(record, "id", ""));
	autoclose int lock = store_try_lock(&builder->store, name);

	return lock < 0;
}

struct json *record_load(const struct builder *builder, const char *id, struct error *err)
{
	autojson struct json *record = load_own(builder, id, err);

	if (!record)
		return NULL;
	if (!json_get(record, "started_at") || is_running(builder, record)) {
		json_add_string(record, "status",
				json_get(record, "started_at") ? "building" : "waiting");
		return take(record);
	}
	/* The build may have finished since the record was read. */
	if (!json_get(record, "finished_at")) {
		json_free(&record);
		if (!(record = load_own(builder, id, err)))
			return NULL;
	}
	json_add_string(record, "status", json_get(record, "digest") ? "ready" : "error");
	if (!json_get(record, "digest") && !json_get(record, "error"))
		json_add_string(record, "error", "the build was interrupted; start it again");
	return take(record);
}

struct json *records_load(const struct builder *builder, const char *name)
{
	struct json *records = json_new(JSON_ARRAY);
	autolist struct list ids = { 0 };

	build_records_list(builder->records, &ids);
	items_each(id, ids.items, ids.count) {
		autojson struct json *record = record_load(builder, *id, &(struct error){ 0 });

		if (record && (!name || same(name, json_string(record, "name", ""))))
			json_add(records, NULL, take(record));
	}
	return records;
}

int record_change(const struct builder *builder, const char *id, struct json *changes,
		  struct error *err)
{
	autojson struct json *owned = changes;
	autojson struct json *record = load_own(builder, id, err);

	if (!record)
		return -1;
	json_merge(record, owned);
	return build_record_save(builder->records, record, err);
}

/* Removes the tenant's oldest records, except those of running builds, to make room for one. */
static void make_room(const struct builder *builder)
{
	autolist struct list ids = { 0 };

	build_records_list(builder->records, &ids);
	for (size_t i = 0, count = ids.count; i < ids.count && count >= MAX_BUILD_RECORDS; i++) {
		autojson struct json *record =
			build_record_load(builder->records, ids.items[i], NULL);

		if (!is_running(builder, record)) {
			build_record_remove(builder->records, ids.items[i]);
			count--;
		}
	}
}

/* Fills in TAGS from the operand and the input, and checks that they may be set. */
static int read_tags(const struct builder *builder, const char *name, struct list *tags,
		     struct error *err)
{
	const char *colon = strchr(builder->operand, ':');
	autolist struct list given = { 0 };

	if (colon)
		list_add(&given, colon + 1);
	json_list(builder->input, "tags", &given);
	if (!given.count)
		list_add(&given, DEFAULT_E2B_TAG);
	if (given.count > MAX_BUILD_TAGS)
		return fail(err, STATUS_INVALID, "a build can have at most %d tags",
			    MAX_BUILD_TAGS);
	items_each(tag, given.items, given.count) {
		autofree char *reference = NULL;
		struct template_target target;

		if (own_target(builder, name, *tag, &reference, &target, err) < 0)
			return -1;
		if (!list_has(tags, *tag))
			list_add(tags, *tag);
	}
	return 0;
}

int verb_create(struct builder *builder, struct error *err)
{
	const struct json *input = builder->input;
	const struct resources size = { json_number(input, "cpus", 0),
					json_number(input, "memory_bytes", 0),
					json_number(input, "min_free_bytes", 0) };
	autofree char *name = bare_name(builder, builder->operand);
	autolist struct list tags = { 0 };
	char id[ID_SIZE];

	if (same(name, BASE_TEMPLATE))
		return fail(err, STATUS_CONFLICT,
			    "the name '" BASE_TEMPLATE "' is reserved for the default template");
	if (strchr(name, '/') || *name == '-')
		return fail(err, STATUS_INVALID,
			    "the name of a template cannot contain '/' or start with '-'");
	if (template_check_reference(builder->operand, err) < 0 ||
	    read_tags(builder, name, &tags, err) < 0 || resources_check(&size, err) < 0)
		return -1;
	id_generate(id, "");

	autojson struct json *record =
		OBJECT({ "id", json_of_string(id) },
		       { "scope", json_of_string(scope_text(&builder->scope)) },
		       { "name", json_of_string(name) }, { "tags", json_of_list(&tags) },
		       { "cpus", json_of_number(size.cpus) },
		       { "memory_bytes", json_of_number(size.memory_bytes) },
		       { "min_free_bytes", json_of_number(size.disk_bytes) },
		       { "created_at", json_of_time(realtime_ms()) });
	autoclose int lock = records_lock(builder, err);

	if (lock < 0 || require_free_space(&builder->store, 0, err) < 0)
		return -1;
	make_room(builder);
	if (build_record_save(builder->records, record, err) < 0)
		return -1;
	cli_print_json(record);
	return 0;
}

/* Prints the record and then the log, so that the log of a finished build is complete. */
int verb_log(struct builder *builder, struct error *err)
{
	autojson struct json *record = record_load(builder, builder->operand, err);
	autoclose int log =
		record ? build_log_open(builder->records, builder->operand, O_RDONLY, NULL) : -1;
	autobuf struct buf lines = { 0 };

	if (!record || (log >= 0 && fd_read(log, 16 * MIB, &lines, err) < 0))
		return -1;
	cli_print_json(record);
	fputs(buf_string(&lines), stdout);
	return 0;
}
