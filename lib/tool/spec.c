#include "tool/spec.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "cli/key_value.h"
#include "policy/policy.h"
#include "record/annotations.h"
#include "remote/user.h"
#include "sandbox/create.h"
#include "store/caller.h"
#include "json/build.h"

#define MAX_NAMES 1024
#define ANY_USE (SPEC_CREATE | SPEC_FORK | SPEC_SET)
#define NOT_A_CHANGE 8 /* a flag next to enum spec_use: not a change to the record */

static int check_id(const struct json *value, struct error *err)
{
	/* Links and tokens name a sandbox by its ID, which another scope's sandbox may once have
	 * had. */
	if (user_is_served() && caller_is_confined())
		return fail(err, STATUS_INVALID, "only root can choose a sandbox's ID");
	return sandbox_check_id(value->text, err);
}

static int check_pairs(const struct json *object,
		       int (*check)(const char *, const char *, struct error *), struct error *err)
{
	json_each(pair, object)
		if (check(pair->key, pair->text, err) < 0)
			return -1;
	return 0;
}

static int check_labels(const struct json *value, struct error *err)
{
	return check_pairs(value, label_check, err);
}

static int check_env(const struct json *value, struct error *err)
{
	return check_pairs(value, env_var_check, err);
}

/* The size is checked this early because a tree with too many values is costly to copy. */
static int check_annotations(const struct json *value, struct error *err)
{
	autobuf struct buf text = { 0 };

	json_each(annotation, value)
		if (annotation->type != JSON_NULL)
			json_write(&text, annotation);
	if (text.size > MAX_ANNOTATIONS_BYTES)
		return fail(err, STATUS_INVALID, "larger than the limit of %s",
			    format_size(MAX_ANNOTATIONS_BYTES).text);
	return 0;
}

static int check_policy(const struct json *value, struct error *err)
{
	autopolicy struct policy policy = { 0 };

	return policy_from_json(value, &policy, err);
}

#define CREATE_ONLY (SPEC_CREATE | NOT_A_CHANGE)
#define CREATE_OR_SET (SPEC_CREATE | SPEC_SET | NOT_A_CHANGE)

/* The tag of a row says which tools take the field. */
const struct json_mapping spec_mapping[] = {
	{ "id", &json_as_text, .flags = JSON_NOT_EMPTY, .check = check_id, .tag = CREATE_ONLY },
	{ "template", &json_as_text, .flags = JSON_NOT_EMPTY, .tag = CREATE_ONLY },
	{ "name", &json_as_text, .flags = JSON_NOT_EMPTY, .tag = CREATE_ONLY },
	{ "user", &json_as_text, .flags = JSON_NOT_EMPTY, .tag = CREATE_ONLY },
	{ "cpus", &json_as_number, .min = 1, .max = MAX_CPUS, .tag = CREATE_OR_SET },
	{ "memory_bytes", &json_as_number, .min = MIN_MEMORY, .max = MAX_MEMORY,
	  .tag = CREATE_OR_SET },
	{ "disk_bytes", &json_as_number, .min = 1, .max = MAX_DISK, .tag = CREATE_OR_SET },
	{ "clip", &json_as_bool, .tag = CREATE_OR_SET },
	{ "within_template", &json_as_bool, .tag = CREATE_OR_SET },
	{ "policy", &json_as_object, .check = check_policy, .tag = CREATE_ONLY },
	{ "policy", &json_as_optional_object, .check = check_policy,
	  .tag = SPEC_SET | NOT_A_CHANGE },
	{ "env", &json_as_pairs, .max = MAX_ENV, .check = check_env,
	  .tag = SPEC_CREATE | SPEC_FORK },
	{ "labels", &json_as_pairs, .max = MAX_LABELS, .check = check_labels, .tag = ANY_USE },
	{ "secrets", &json_as_list, .max = MAX_NAMES, .tag = ANY_USE },
	{ "notes", &json_as_object, .max = MAX_ANNOTATIONS, .check = check_annotations,
	  .tag = ANY_USE },
	{ "volumes", &json_as_array, .max = VOLUME_DRIVES, .check = mount_specs_check,
	  .tag = SPEC_CREATE | SPEC_SET },
	{ "remove_volumes", &json_as_list, .max = VOLUME_DRIVES, .tag = SPEC_SET },
	{ "unlabel", &json_as_list, .max = MAX_NAMES, .tag = SPEC_SET },
	{ "unsecrets", &json_as_list, .max = MAX_NAMES, .tag = SPEC_SET },
	{ 0 },
};

static int check_field(const struct json *value, enum spec_use use, struct error *err)
{
	const struct json_mapping *row = json_mapping_find(lifecycle_policy_mapping, value->key);
	struct lifecycle_policy discarded;

	if (row)
		return json_decode_field(row, value, &discarded, err);
	for (row = spec_mapping; (row = json_mapping_find(row, value->key)); row++)
		if (row->tag & use)
			return json_decode_field(row, value, NULL, err);
	return fail(err, STATUS_INVALID, "unknown field '%.100s'%s", value->key,
		    json_mapping_find(spec_mapping, value->key) ? " for this tool" : "");
}

static int check_fields(const struct json *spec, enum spec_use use, struct error *err)
{
	if (spec->type != JSON_OBJECT)
		return fail(err, STATUS_INVALID, "expected an object");
	json_each(value, spec)
		if (check_field(value, use, err) < 0)
			return -1;
	return 0;
}

static bool is_change(const char *key)
{
	const struct json_mapping *row = json_mapping_find(spec_mapping, key);

	return !row || !(row->tag & NOT_A_CHANGE);
}

/* As with --checkpoints, an interval without a count gets the default count. */
static int complete_checkpoints(struct json *spec, struct error *err)
{
	const bool never = json_number(spec, "checkpoint_ms", 1) == 0;

	if (json_get(spec, "checkpoint_ms") && !json_get(spec, "checkpoints_kept"))
		json_add_number(spec, "checkpoints_kept", never ? 0 : DEFAULT_KEPT_CHECKPOINTS);
	if (!never && json_number(spec, "checkpoints_kept", 1) == 0)
		return fail(err, STATUS_INVALID,
			    "checkpoints_kept can be 0 only if checkpoint_ms is 0");
	return 0;
}

struct json *spec_load(const char *path, enum spec_use use, struct error *err)
{
	autobuf struct buf contents = { 0 };
	autobuf struct buf text = { 0 };
	const int got = user_read_file_or_input(path, MAX_TEXT_FILE, &contents, err);
	autojson struct json *spec = got < 0 || text_decode(&contents, &text, err) < 0
					     ? NULL
					     : json_parse(buf_string(&text), text.size, err);

	if (spec && check_fields(spec, use, err) == 0 && complete_checkpoints(spec, err) == 0)
		return take(spec);
	error_set(err, STATUS_INVALID, "--spec: %s", err->text);
	return NULL;
}

/* An entry is a field of an object, a string, or a mount spec. */
static const char *name_of(const struct json *entry)
{
	return entry->key ? entry->key : json_string(entry, "volume", entry->text);
}

/*
 * Returns the entries of FROM_SPEC that are neither overridden nor named in REMOVED, followed by
 * those of FROM_OPTIONS.
 */
static struct json *merge(const struct json *from_spec, const struct json *from_options,
			  const struct list *removed)
{
	struct json *merged = json_new(from_spec->type);

	json_each(child, from_spec)
		if (!list_has(removed, name_of(child)) &&
		    !(child->key && json_get(from_options, child->key)))
			json_add(merged, child->key, json_copy(child));
	json_each(child, from_options)
		json_add(merged, child->key, json_copy(child));
	return merged;
}

void spec_add_changes(const struct json *spec, struct json *changes)
{
	static const struct {
		const char *key, *opposite;
	} collections[] = { { "labels", "unlabel" }, { "secrets", "unsecrets" }, { "env", "" },
			    { "volumes", "" },	     { "remove_volumes", "" },	 { "unlabel", "" },
			    { "unsecrets", "" } };

	for (size_t i = 0; i < COUNT(collections); i++) {
		const char *key = collections[i].key;
		autolist struct list removed = { 0 };

		if (!json_get(spec, key))
			continue;
		json_list(changes, collections[i].opposite, &removed);
		json_each(entry, same(key, "volumes") ? json_get(changes, key) : NULL)
			list_add(&removed, name_of(entry));

		struct json *merged = merge(json_get(spec, key), json_get(changes, key), &removed);

		json_put(changes, key, merged);
	}
	json_each(value, spec)
		if (is_change(value->key) && !json_get(changes, value->key))
			json_add(changes, value->key, json_copy(value));
}
