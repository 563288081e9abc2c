/* Imports a template. Everything in the stream is untrusted. */
#include "base/lock.h"
#include "remote/user.h"
#include "store/caller.h"
#include "transfer/import.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "sandbox/create.h"
#include "sandbox/imported_base.h"
#include "store/audit.h"
#include "transfer/trial_run.h"
#include "json/build.h"

/* A release that was exported by its digest has no tag, so a tag is derived from the digest. */
static char *reference_for(const struct json *description, const char *requested)
{
	const char *own = json_string(description, "reference", ""),
		   *digest = strstr(own, "@" DIGEST_PREFIX);

	if (requested)
		return format_string("%s%s", requested, strchr(requested, ':') ? "" : ":latest");
	if (!digest)
		return copy_string(own);
	return format_string("%.*s:sha256-%.12s", (int)(digest - own), own,
			     digest + strlen("@" DIGEST_PREFIX));
}

static bool has_valid_policy(const struct json *object)
{
	autopolicy struct policy policy = { 0 };
	struct error err;

	return !json_get(object, "policy") ||
	       (policy_from_json(json_get(object, "policy"), &policy, &err) == 0 &&
		!policy.headers.count);
}

static bool is_valid_defaults(const struct json *defaults)
{
	const struct resources size = { json_number(defaults, "cpus", 1),
					json_number(defaults, "memory_bytes", 0),
					json_number(defaults, "disk_bytes", 0) };
	struct error err;

	return defaults && defaults->type == JSON_OBJECT && size.cpus && size.cpus <= MAX_CPUS &&
	       resources_check(&size, &err) == 0 && has_valid_policy(defaults);
}

/* Receives the release's files into DIR, and updates CONFIG to describe what was kept. */
static int receive_release(struct importer *importer, struct json *config, int dir,
			   struct error *err)
{
	struct json *live = (struct json *)json_get(config, "live");
	autojson struct json *description =
		reader_take_json(importer->reader, EXPORT_FRAME_SNAPSHOT, err);
	struct snapshot snapshot;

	importer->size = (struct resources){ json_number(live, "cpus", 0),
					     json_number(live, "memory_bytes", 0), 0 };
	if (!description)
		return -1;
	if (!live != !json_get(description, "saved") ||
	    json_string(description, "checkpoint", NULL) ||
	    (live && !import_sizes_valid(&importer->size)))
		return fail_stream_damaged(err,
					   "the template release does not match its description");
	if (snapshot_receive(importer, description, dir, &snapshot, err) < 0)
		return -1;
	json_remove(config, "created_at");
	if (snapshot.has_memory) {
		json_remove(live, "machine");
		vm_assets_to_json(&snapshot.vm_assets,
				  json_add(live, "machine", json_new(JSON_OBJECT)));
	} else {
		json_remove(config, "live");
	}
	return 0;
}

/* Receives each base snapshot into a subdirectory of DIR that is named after its key. */
static int receive_bases(const struct importer *importer, int dir, struct list *keys,
			 struct error *err)
{
	while (importer->reader->frame.type == EXPORT_FRAME_BASE_SNAPSHOT) {
		autojson struct json *description =
			reader_take_json(importer->reader, EXPORT_FRAME_BASE_SNAPSHOT, err);
		const char *key = json_string(description, "key", "");

		if (!description)
			return -1;
		if (keys->count == MAX_EXPORTED_BASES)
			return fail(err, STATUS_INVALID,
				    "the stream has more than %d base snapshots",
				    MAX_EXPORTED_BASES);
		if (!imported_base_key_valid(key) || file_exists(dir, key))
			return fail_stream_damaged(err, "invalid or duplicate base snapshot key");

		autoclose int subdir =
			dir_create(dir, key, 0700, err) < 0 ? -1 : dir_open(dir, key, err);

		list_add(keys, key);
		if (subdir < 0 ||
		    sparse_file_receive(
			    importer->reader, importer->assets->store, subdir,
			    &(struct expected_file){ MEMORY_FILE, MIN_MEMORY, MAX_MEMORY, { 0 } },
			    err) < 0)
			return -1;
	}
	return 0;
}

static bool same_json(const struct json *a, const struct json *b)
{
	autobuf struct buf one = { 0 }, other = { 0 };

	if (!a || !b)
		return false;
	json_write(&one, a);
	json_write(&other, b);
	return same(buf_string(&one), buf_string(&other));
}

/* Must run before the tag is set, so that the template is never used without its policy. */
static int import_defaults(const struct store *store, const struct template_target *target,
			   const struct json *defaults, const struct json *config,
			   struct error *err)
{
	autojson struct json *new = json_copy(defaults);
	struct template_scope scope = { 0 };

	template_scope_save(&scope, new);
	/* A setting of this release must not become the default for other tags. */
	for (const char *const *key = template_release_defaults; *key; key++)
		if (same_json(json_get(new, *key), json_get(config, *key)))
			json_remove(new, *key);
	if (!json_first(new))
		return 0;

	autoclose int subdir = template_open_target(store, target, err);
	autoclose int lock = subdir < 0 ? -1 : dir_lock(subdir, ".", LOCK_EX, err);

	if (lock < 0 || template_read_scope(subdir, &scope, err) < 0)
		return -1;

	autojson struct json *scoped = json_new(JSON_OBJECT);

	template_scope_save(&scope, scoped);
	json_merge(scoped, new);
	return json_save(subdir, TEMPLATE_DEFAULTS_FILE, scoped, DURABLE, err);
}

/* An existing tag is moved to the new release, in DIR, only after a VM has started from it. */
static int try_replacement(const struct importer *importer, const char *reference, int dir,
			   const struct json *config, const struct json *defaults,
			   const char *digest, struct error *err)
{
	const struct store *store = importer->assets->store;
	const struct json *live = json_get(config, "live"), *size = live ? live : defaults;
	struct sandbox model = {
		.scope = caller_scope(),
		.resources = { json_number(size, "cpus", 1),
			       round_up(json_number(size, "memory_bytes", DEFAULT_MEMORY),
					2 * MIB) },
		.vm_assets = importer->assets->local,
	};
	autorelease struct template_release old = { 0 };
	struct stat disk;

	if (template_find(store, reference, &old, err) < 0 ? err->status == STATUS_NOT_FOUND
							   : same(old.digest, digest))
		return 0;
	if (fstatat(dir, DISK_FILE, &disk, 0) < 0)
		return fail_errno(err, "cannot stat the template release's disk");
	model.resources.disk_bytes = (uint64_t)disk.st_size;
	COPY_INTO(model.digest, digest);
	if ((live && vm_assets_from_json(&model.vm_assets, json_get(live, "machine"), err) < 0) ||
	    trial_run(store, dir, &model, err) < 0)
		return fail_context(
			err, "%s is unchanged, because the new template release does not start",
			reference);
	return 0;
}

static int audit(const struct store *store, const char *reference, struct error *err)
{
	const struct scope caller = caller_scope();
	autojson struct json *record =
		audit_record_new("template.import", scope_text(&caller), NULL, NULL);

	json_add_string(record, "detail", reference);
	return audit_write(store, record, err);
}

int import_template(struct importer *importer, const struct json *description,
		    const struct import_params *params, struct import_result *imported,
		    struct error *err)
{
	const struct store *store = importer->assets->store;
	const struct json *defaults = json_get(description, "defaults");
	autojson struct json *config = json_copy(json_get(description, "release"));
	autofree char *reference = reference_for(description, params->name);
	autolist struct list keys = { 0 };
	autostaging struct staging staging = { 0 };
	struct template_target target;
	struct template_scope exported;

	if (params->new_id)
		return fail(
			err, STATUS_INVALID,
			"--new-id applies only to a sandbox, but the stream contains a template");
	if (template_target_init(&target, reference,
				 params->scope ? scope_text(params->scope) : NULL, false, err) < 0)
		return -1;
	if (!config || config->type != JSON_OBJECT || !is_valid_defaults(defaults) ||
	    !has_valid_policy(config) || template_scope_load(defaults, &exported, err) < 0)
		return fail_stream_damaged(err, "invalid template description");
	/* A confined caller's copy is its own, whichever scope the original had. */
	if (caller_can_see(scope_text(&exported.owner)))
		template_target_add_source(&target, &exported);
	if (json_get(config, "private_to") &&
	    !caller_can_see(json_string(config, "private_to", "/")))
		json_put(config, "private_to", json_of_string(scope_text(&target.scope.owner)));
	target.release_is_private = json_string(config, "private_to", NULL) != NULL;
	if (template_check_target(store, &target, err) < 0 ||
	    staging_open(&staging, store, NULL, err) < 0 ||
	    receive_release(importer, config, staging.dir, err) < 0 ||
	    receive_bases(importer, staging.dir, &keys, err) < 0 ||
	    reader_end(importer->reader, err) < 0 || audit(store, reference, err) < 0 ||
	    received_assets_install(importer->assets, err) < 0 ||
	    template_release_create(store, staging.dir, config, false, imported->digest, err) < 0)
		return -1;
	if (params->with_trial && try_replacement(importer, reference, staging.dir, config,
						  defaults, imported->digest, err) < 0)
		return -1;
	if (keys.count && syncfs(staging.dir) < 0)
		return fail_errno(err, "cannot sync %s", store->path);
	/* Every tenant's thin exports may refer to an imported base snapshot, so only root adds
	 * any. */
	for (size_t i = 0; i < keys.count && !user_is_served(); i++)
		if (imported_base_add(store, staging.dir, keys.items[i], err) < 0)
			return -1;
	COPY_INTO(imported->reference, reference);
	return import_defaults(store, &target, defaults, config, err) < 0
		       ? -1
		       : template_set_tag(store, &target, imported->digest, err);
}
