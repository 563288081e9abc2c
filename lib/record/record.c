#include "record/record.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "store/audit.h"
#include "store/template.h"
#include "json/build.h"

#define MAX_DETAIL 4096

void sandbox_free(struct sandbox *sandbox)
{
	buf_free(&sandbox->policy);
	list_free(&sandbox->env);
	list_free(&sandbox->labels);
	list_free(&sandbox->secrets);
	free_pointer(&sandbox->user);
	free_pointer(&sandbox->workdir);
	free_pointer(&sandbox->annotations);
	startup_free(&sandbox->startup);
}

static struct list copy_list(const struct list *list)
{
	struct list copy = { 0 };

	list_append(&copy, list);
	return copy;
}

struct sandbox sandbox_copy(const struct sandbox *sandbox)
{
	struct sandbox copy = *sandbox;

	copy.env = copy_list(&sandbox->env);
	copy.labels = copy_list(&sandbox->labels);
	copy.secrets = copy_list(&sandbox->secrets);
	copy.user = copy_optional(sandbox->user);
	copy.workdir = copy_optional(sandbox->workdir);
	copy.annotations = copy_optional(sandbox->annotations);
	copy.startup = startup_copy(&sandbox->startup);
	copy.policy = (struct buf){ 0 };
	buf_add(&copy.policy, sandbox->policy.data, sandbox->policy.size);
	return copy;
}

static int check_id(const struct json *value, struct error *err)
{
	return sandbox_check_id(value->text, err);
}

static int decode_digest(const struct json *value, void *member, size_t size, struct error *err)
{
	if (!starts_with(value->text, DIGEST_PREFIX) ||
	    !copy_into(member, size, value->text + strlen(DIGEST_PREFIX)))
		return fail(err, STATUS_INVALID, "expected " DIGEST_PREFIX " followed by a digest");
	return 0;
}

static struct json *encode_digest(const void *member)
{
	const char *digest = member;

	return *digest ? json_of_format(DIGEST_PREFIX "%s", digest) : json_of_string(NULL);
}

static const struct json_codec json_as_digest = {
	.type = JSON_STRING,
	.size = DIGEST_SIZE,
	.decode = decode_digest,
	.encode = encode_digest,
};

#define SANDBOX(member) JSON_MEMBER(struct sandbox, member)

/* The record consists of these two tables and lifecycle_policy_mapping. */
static const struct json_mapping record_only_mapping[] = {
	{ "id", &json_as_text, SANDBOX(id), .flags = JSON_REQUIRED, .check = check_id },
	{ "name", &json_as_optional_text, SANDBOX(name) },
	{ "env", &json_as_pairs, SANDBOX(env) },
	{ "user", &json_as_optional_string, SANDBOX(user) },
	{ "workdir", &json_as_optional_string, SANDBOX(workdir) },
	{ "startup", &json_as_startup, SANDBOX(startup), .flags = JSON_OMIT_ZERO },
	{ "notes", &json_as_optional_string, SANDBOX(annotations) },
	{ "updated_at", &json_as_optional_time, SANDBOX(updated_at) },
	{ "spare", &json_as_bool, SANDBOX(prewarmed), .flags = JSON_OMIT_ZERO },
	{ "background", &json_as_bool, SANDBOX(background), .flags = JSON_OMIT_ZERO },
	{ "machine", &json_as_vm_assets, SANDBOX(vm_assets), .flags = JSON_REQUIRED },
	{ 0 },
};

static const struct json_mapping common_mapping[] = {
	{ "scope", &json_as_scope, SANDBOX(scope), .flags = JSON_REQUIRED },
	{ "created_at", &json_as_optional_text, SANDBOX(created_at) },
	{ "template", &json_as_optional_text, SANDBOX(template) },
	{ "template_digest", &json_as_digest, SANDBOX(digest), .flags = JSON_REQUIRED },
	{ "cpus", &json_as_number, SANDBOX(resources.cpus) },
	{ "memory_bytes", &json_as_number, SANDBOX(resources.memory_bytes) },
	{ "disk_bytes", &json_as_number, SANDBOX(resources.disk_bytes) },
	{ "next_cpus", &json_as_number, SANDBOX(next_cpus), .flags = JSON_OMIT_ZERO },
	{ "next_memory_bytes", &json_as_number, SANDBOX(next_memory_bytes),
	  .flags = JSON_OMIT_ZERO },
	{ "labels", &json_as_pairs, SANDBOX(labels) },
	{ "secrets", &json_as_list, SANDBOX(secrets) },
	{ "parent", &json_as_optional_text, SANDBOX(parent) },
	{ "rebooted_at", &json_as_optional_time, SANDBOX(rebooted_at) },
	{ "reboot_reason", &json_as_optional_text, SANDBOX(reboot_reason) },
	{ "ephemeral", &json_as_bool, SANDBOX(ephemeral) },
	{ "expires_at", &json_as_optional_time, SANDBOX(lifecycle.expires_at) },
	{ 0 },
};

int sandbox_check_id(const char *id, struct error *err)
{
	if (id_valid(id, SANDBOX_ID_PREFIX))
		return 0;
	return fail(err, STATUS_INVALID,
		    "invalid sandbox ID '%.100s': expected " SANDBOX_ID_PREFIX
		    " followed by a lower-case UUID",
		    id);
}

int sandbox_from_json(const struct json *record, struct sandbox *sandbox, struct error *err)
{
	struct error cause;

	*sandbox = (struct sandbox){ 0 };
	if (!record)
		return -1;

	/* All three are decoded in any case, so that a damaged sandbox can still be listed. */
	int result = json_decode(lifecycle_policy_mapping, record, &sandbox->lifecycle, &cause);

	result |= json_decode(common_mapping, record, sandbox, &cause);
	result |= json_decode(record_only_mapping, record, sandbox, &cause);
	if (result < 0)
		return fail(err, STATUS_FAILED, SANDBOX_RECORD_FILE " is damaged: %s", cause.text);
	return 0;
}

int sandbox_load(int dir, struct sandbox *sandbox, struct error *err)
{
	autojson struct json *record = json_load(dir, SANDBOX_RECORD_FILE, err);

	return sandbox_from_json(record, sandbox, err);
}

struct resources sandbox_sizes_at_boot(const struct sandbox *sandbox)
{
	const struct resources *now = &sandbox->resources;

	return (struct resources){
		sandbox->next_cpus ? sandbox->next_cpus : now->cpus,
		sandbox->next_memory_bytes ? sandbox->next_memory_bytes : now->memory_bytes,
		now->disk_bytes,
	};
}

void sandbox_set_sizes(struct sandbox *sandbox, const struct resources *now,
		       const struct resources *at_boot)
{
	sandbox->resources.cpus = now->cpus;
	sandbox->resources.memory_bytes = now->memory_bytes;
	sandbox->next_cpus = at_boot->cpus == now->cpus ? 0 : at_boot->cpus;
	sandbox->next_memory_bytes =
		at_boot->memory_bytes == now->memory_bytes ? 0 : at_boot->memory_bytes;
}

void sandbox_take_boot_sizes(struct sandbox *sandbox)
{
	const struct resources sizes = sandbox_sizes_at_boot(sandbox);

	sandbox_set_sizes(sandbox, &sizes, &sizes);
}

void sandbox_add_common_fields(const struct sandbox *sandbox, struct json *object)
{
	json_encode(common_mapping, sandbox, object);
	json_encode(lifecycle_policy_mapping, &sandbox->lifecycle, object);
}

int sandbox_save(int dir, const struct sandbox *sandbox, enum durability durability,
		 struct error *err)
{
	autojson struct json *record = json_new(JSON_OBJECT);
	struct sandbox saved = *sandbox;

	saved.updated_at = realtime_ms();
	saved.background &= saved.prewarmed;
	/* This puts the scope first, where record_is_outside_scope() looks for it. */
	sandbox_add_common_fields(&saved, record);
	json_encode(record_only_mapping, &saved, record);
	if (sandbox->policy.size &&
	    file_replace(dir, POLICY_FILE, &sandbox->policy, durability, err) < 0)
		return -1;
	return json_save(dir, SANDBOX_RECORD_FILE, record, durability, err);
}

struct json *sandbox_audit_record(const struct sandbox *sandbox, const char *action,
				  const char *secret)
{
	struct json *record =
		audit_record_new(action, scope_text(&sandbox->scope), sandbox->id, secret);

	json_add_optional(record, "name", sandbox->name);
	return record;
}

int sandbox_audit(const struct store *store, const struct sandbox *sandbox, const char *action,
		  const char *detail, struct error *err)
{
	autojson struct json *record = sandbox_audit_record(sandbox, action, NULL);
	autofree char *truncated = detail ? copy_bytes(detail, strnlen(detail, MAX_DETAIL)) : NULL;

	json_add_optional(record, "detail", truncated);
	return audit_write(store, record, err);
}

int sandbox_audit_dir(const struct store *store, int dir, const char *action, const char *detail,
		      struct error *err)
{
	autosandbox struct sandbox sandbox;

	if (sandbox_load(dir, &sandbox, err) < 0)
		return err->cause == ENOENT
			       ? fail(err, STATUS_NOT_FOUND, "the sandbox has just been removed")
			       : -1;
	return sandbox_audit(store, &sandbox, action, detail, err);
}

const char *sandbox_display_name(const struct sandbox *sandbox)
{
	return *sandbox->name ? sandbox->name : sandbox->id;
}

char *sandbox_hostname(const struct sandbox *sandbox)
{
	if (consists_of(sandbox->name, ALPHANUMERICS "-", MAX_NAME) &&
	    !ends_with(sandbox->name, "-"))
		return copy_string(sandbox->name);
	return format_string("sbx-%s", strrchr(sandbox->id, '-') + 1);
}

char *sandbox_cgroup_name(int dir)
{
	return format_string("vm-%" PRIu64, file_inode(dir));
}

char *gateway_cgroup_name(int dir)
{
	return format_string("vm-%" PRIu64 ".gateway", file_inode(dir));
}

char *sandbox_path(const char *id)
{
	return format_string(SANDBOXES_DIR "/%s", id);
}

int sandbox_open_dir(const struct store *store, const char *id, struct error *err)
{
	autofree char *path = sandbox_path(id);

	return dir_open(store->dir, path, err);
}
