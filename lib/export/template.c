/* Importing a template. */
#include "export/import.h"

#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "policy/policy.h"
#include "sandbox/create.h"
#include "sandbox/origin.h"
#include "store/audit.h"
#include "json/make.h"

/* One that was exported by its digest has no tag, and is given one from that. */
static char *reference_for(const struct json *about, const char *wished)
{
	const char *own = json_string(about, "reference", ""),
		   *digest = strstr(own, "@" DIGEST_PREFIX);

	if (wished)
		return format_string("%s%s", wished, strchr(wished, ':') ? "" : ":latest");
	if (!digest)
		return copy_string(own);
	return format_string("%.*s:sha256-%.12s", (int)(digest - own), own,
			     digest + strlen("@" DIGEST_PREFIX));
}

static bool are_defaults(const struct json *defaults)
{
	const struct resources size = { json_number(defaults, "cpus", 1),
					json_number(defaults, "memory_bytes", 0),
					json_number(defaults, "disk_bytes", 0) };
	autopolicy struct policy policy = { 0 };
	struct scope scope;
	struct error err;

	return defaults && defaults->type == JSON_OBJECT && size.cpus && size.cpus <= MAX_CPUS &&
	       resources_check(&size, &err) == 0 &&
	       scope_parse(json_string(defaults, "scope", "/"), &scope, &err) == 0 &&
	       (!json_get(defaults, "policy") ||
		policy_from_json(json_get(defaults, "policy"), &policy, &err) == 0);
}

/* Leaves CONFIG saying what has come. */
static int receive_release(struct arrival *arrival, struct json *config, int dir, struct error *err)
{
	struct json *live = (struct json *)json_get(config, "live");
	autojson struct json *about = reader_take_json(arrival->reader, PIECE_SNAPSHOT, err);
	struct snapshot snapshot;

	arrival->size = (struct resources){ json_number(live, "cpus", 0),
					    json_number(live, "memory_bytes", 0), 0 };
	if (!about)
		return -1;
	if (!live != !json_get(about, "saved") || json_string(about, "checkpoint", NULL) ||
	    (live && !import_sizes_valid(&arrival->size)))
		return damaged(err, "its release is not as was said");
	if (snapshot_receive(arrival, about, dir, &snapshot, err) < 0)
		return -1;
	json_remove(config, "created_at");
	if (snapshot.has_memory) {
		json_remove(live, "machine");
		machine_to_json(&snapshot.machine,
				json_add(live, "machine", json_new(JSON_OBJECT)));
	} else {
		json_remove(config, "live");
		unlinkat(dir, "resolved", 0);
	}
	return 0;
}

/* Each into a folder with its key. */
static int receive_origins(const struct arrival *arrival, int dir, struct list *keys,
			   struct error *err)
{
	while (arrival->reader->frame.type == PIECE_ORIGIN) {
		autojson struct json *about = reader_take_json(arrival->reader, PIECE_ORIGIN, err);
		const char *key = json_string(about, "key", "");

		if (!about)
			return -1;
		if (keys->count == MAX_ORIGINS)
			return fail(err, STATUS_INVALID, "it has more than %d bases", MAX_ORIGINS);
		if (!origin_key_valid(key) || file_exists(dir, key))
			return damaged(err, "a base's key is malformed or repeated");

		autoclose int folder =
			dir_make(dir, key, 0700, err) < 0 ? -1 : dir_open(dir, key, err);

		list_add(keys, key);
		if (folder < 0 ||
		    image_receive(
			    arrival->reader, arrival->kits->store, folder,
			    &(struct image_wish){ "memory", LEAST_MEMORY, MOST_MEMORY, { 0 } },
			    err) < 0)
			return -1;
	}
	return 0;
}

/* Before the tag, so that one that is for a scope is never seen outside it. */
static int adopt_defaults(const struct store *store, const char *reference,
			  const struct json *defaults, struct error *err)
{
	autofree char *path =
		format_string("templates/%.*s", (int)strcspn(reference, ":"), reference);

	if (!json_first(defaults))
		return 0;

	autoclose int folder = dir_make(store->dir, path, 0700, err) < 0
				       ? -1
				       : dir_lock(store->dir, path, LOCK_EX, err);
	autojson struct json *old = folder < 0 ? NULL : template_defaults(folder, err);
	autojson struct json *new = json_copy(defaults);

	if (json_get(old, "scope"))
		json_put(new, "scope", json_of_member(old, "scope"));
	return old ? json_save(folder, TEMPLATE_DEFAULTS, new, DURABLE, err) : -1;
}

static int audit(const struct store *store, const char *reference, struct error *err)
{
	autojson struct json *record = audit_record("template.import", "/", NULL, NULL);

	json_add_string(record, "detail", reference);
	return audit_write(store, record, err);
}

int import_template(struct arrival *arrival, const struct json *about,
		    const struct import_wishes *wishes, struct imported *imported,
		    struct error *err)
{
	const struct store *store = arrival->kits->store;
	const struct json *defaults = json_get(about, "defaults");
	autojson struct json *config = json_copy(json_get(about, "release"));
	autofree char *reference = reference_for(about, wishes->name);
	autofree char *link = template_link(reference, err);
	autolist struct list keys = { 0 };
	autostage struct stage stage = { 0 };

	if (wishes->new_id || wishes->scope)
		return fail(err, STATUS_INVALID,
			    "the stream holds a template, which takes no --new-id or --scope");
	if (!link)
		return -1;
	if (!config || config->type != JSON_OBJECT || !are_defaults(defaults))
		return damaged(err, "its description is not that of a template");
	if (stage_open(&stage, store, NULL, err) < 0 ||
	    receive_release(arrival, config, stage.dir, err) < 0 ||
	    receive_origins(arrival, stage.dir, &keys, err) < 0 ||
	    reader_end(arrival->reader, err) < 0 || audit(store, reference, err) < 0 ||
	    kits_install(arrival->kits, err) < 0 ||
	    release_make(store, stage.dir, config, false, imported->digest, err) < 0)
		return -1;
	if (keys.count && syncfs(stage.dir) < 0)
		return fail_errno(err, "sync %s", store->path);
	for (size_t i = 0; i < keys.count; i++)
		if (origin_adopt(store, stage.dir, keys.items[i], err) < 0)
			return -1;
	COPY_INTO(imported->reference, reference);
	return adopt_defaults(store, reference, defaults, err) < 0
		       ? -1
		       : template_point(store, reference, imported->digest, err);
}
