/* The verbs ls and show, which join the tags of templates with the records of their builds. */
#include "builder.h"

#include <string.h>
#include <sys/stat.h>

void build_id_of(const struct json *records, const char *digest, char id[ID_SIZE])
{
	derive_build_id(digest, id);
	json_each(record, records)
		if (same(json_string(record, "digest", ""), digest))
			copy_into(id, ID_SIZE, json_string(record, "id", ""));
}

static struct json *find_by(const struct json *array, const char *key, const char *value)
{
	for (struct json *item = array->first; item; item = item->next)
		if (same(json_string(item, key, ""), value))
			return item;
	return NULL;
}

/* Returns a stand-in for the record of a release that was not built, or whose record is gone. */
static struct json *derive_record(const struct template_release *release, const char *id)
{
	const struct json *live = json_get(release->config, "live");
	const struct json *size = live ? live : release->defaults;

	return OBJECT({ "id", json_of_string(id) }, { "status", json_of_string("ready") },
		      { "cpus", json_of_number(json_number(size, "cpus", 1)) },
		      { "memory_bytes",
			json_of_number(json_number(size, "memory_bytes", DEFAULT_MEMORY)) },
		      { "disk_bytes", json_of_number(resources_default_disk(release)) },
		      { "created_at", json_copy_field(release->config, "created_at") },
		      { "finished_at", json_copy_field(release->config, "created_at") });
}

static uint64_t tagged_at(const struct store *store, const char *reference)
{
	autofree char *link = template_link(store, reference, NULL);
	struct stat info;

	return link && fstatat(store->dir, link, &info, AT_SYMLINK_NOFOLLOW) == 0
		       ? timespec_ns(info.st_mtim) / 1000000
		       : realtime_ms();
}

/* Adds the tag REFERENCE to the ROW of its template, and its build if the row lacks that. */
static void add_tag(const struct builder *builder, const char *reference, struct json *row)
{
	struct json *builds = (struct json *)json_get(row, "builds");
	autorelease struct template_release release = { 0 };
	char id[ID_SIZE];

	if (template_find(&builder->store, reference, &release, &(struct error){ 0 }) < 0)
		return;
	build_id_of(builds, release.digest, id);
	if (!find_by(builds, "id", id))
		json_add(builds, NULL, derive_record(&release, id));
	json_put(row, "public", json_of_bool(!release.scope.private));
	if (release_was_built(&release))
		json_put(row, "built", json_of_bool(true));
	json_add((struct json *)json_get(row, "tags"), NULL,
		 OBJECT({ "tag", json_of_string(strchr(reference, ':') + 1) },
			{ "build", json_of_string(id) },
			{ "tagged_at", json_of_time(tagged_at(&builder->store, reference)) }));
}

/*
 * Returns the row of the template that the store calls TEMPLATE and the client calls NAME.
 * REFERENCES are all the tags that the caller can see. RECORDS may be null.
 */
static struct json *describe(const struct builder *builder, const char *name, const char *template,
			     const struct list *references, const struct json *records)
{
	autofree char *prefix = format_string("%s:", template);
	struct json *builds = json_new(JSON_ARRAY);
	struct json *row = OBJECT({ "name", json_of_string(name) }, { "builds", builds },
				  { "tags", json_new(JSON_ARRAY) });

	json_each(record, records) {
		if (!same(json_string(record, "name", ""), name))
			continue;

		struct json *build = json_add(builds, NULL, json_copy(record));
		autolist struct list tags = { 0 };

		/* The long fields are dropped, so that a row with every build stays readable. */
		json_list(build, "tags", &tags);
		json_add_bool(build, "for_default_tag", list_has(&tags, DEFAULT_E2B_TAG));
		json_remove(build, "tags");
		json_remove(build, "error");
		json_put(row, "built", json_of_bool(true));
	}
	items_each(reference, references->items, references->count)
		if (starts_with(*reference, prefix))
			add_tag(builder, *reference, row);
	return row;
}

static struct json *describe_own(const struct builder *builder, const char *name,
				 const struct list *references, const struct json *records)
{
	autofree char *template = own_reference(builder, name);

	*strchr(template, ':') = '\0';
	return describe(builder, name, template, references, records);
}

/* Lists the templates that the caller has built or is building. */
int verb_ls(struct builder *builder, struct error *err)
{
	autojson struct json *records = records_load(builder, NULL);
	autolist struct list references = { 0 };
	autolist struct list names = { 0 };

	if (template_list(&builder->store, &references, err) < 0)
		return -1;
	json_each(record, records)
		list_add(&names, json_string(record, "name", ""));
	items_each(reference, references.items, references.count)
		list_adopt(&names, bare_name(builder, *reference));
	list_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		if (i && same(names.items[i - 1], names.items[i]))
			continue;

		autojson struct json *row =
			describe_own(builder, names.items[i], &references, records);

		if (json_true(row, "built"))
			cli_print_json(row);
	}
	return 0;
}

static struct json *describe_shared(const struct builder *builder, const char *name,
				    const struct list *references)
{
	autorelease struct template_release release = { 0 };
	autofree char *template =
		same(name, BASE_TEMPLATE) &&
				find_release(builder, name, &release, &(struct error){ 0 }) == 0
			? copy_bytes(release.reference, strcspn(release.reference, ":"))
			: copy_string(name);

	return describe(builder, name, template, references, NULL);
}

/* Chooses among the templates with the name in the same order as find_release(). */
int verb_show(struct builder *builder, struct error *err)
{
	autofree char *name = bare_name(builder, builder->operand);
	autojson struct json *records = records_load(builder, name);
	autolist struct list references = { 0 };

	if (template_list(&builder->store, &references, err) < 0)
		return -1;

	autojson struct json *own = describe_own(builder, name, &references, records);
	autojson struct json *shared = describe_shared(builder, name, &references);
	const struct json *row =
		json_true(own, "built") || !json_first(json_get(shared, "tags")) ? own : shared;

	if (!json_first(json_get(row, "builds")))
		return fail(err, STATUS_NOT_FOUND, "there is no such template");
	cli_print_json(row);
	return 0;
}
