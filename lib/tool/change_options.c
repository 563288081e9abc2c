#include "tool/change_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/key_value.h"
#include "record/lifecycle_policy.h"
#include "volume/mount_spec.h"

#define FIELD(member) offsetof(struct change_options, member)
#define DESPITE_COMMANDS "despite-commands"

/*
 * Returns the JSON object of lifecycle changes in FIELD, creating it if necessary, with any earlier
 * KEY removed.
 */
static struct json *lifecycle_without(void *field, const char *key)
{
	struct json **lifecycle = field;

	if (!*lifecycle)
		*lifecycle = json_new(JSON_OBJECT);
	json_remove(*lifecycle, key);
	return *lifecycle;
}

/* Parses "never" or DURATION[:REST]. *REST is set only if the text has that part. */
static int set_period(void *field, const char *key, const char *text, const char **rest,
		      struct error *err)
{
	autofree char *duration = copy_bytes(text, strcspn(text, ":"));
	uint64_t milliseconds = 0;

	if (!same(text, "never") && parse_duration(duration, &milliseconds, err) < 0)
		return -1;
	if (strchr(text, ':'))
		*rest = strchr(text, ':') + 1;
	json_add_number(lifecycle_without(field, key), key, milliseconds);
	return 0;
}

/* Parses TIME[:ACTION]. Without an action, the sandbox keeps its current action. */
static int set_timer(void *field, const char *time_key, const char *action_key, const char *text,
		     struct error *err)
{
	const char *action = NULL;

	if (set_period(field, time_key, text, &action, err) < 0 ||
	    (action && action_check_name(action, err) < 0))
		return -1;
	if (action)
		json_add_string(lifecycle_without(field, action_key), action_key, action);
	return 0;
}

static int set_idle(void *field, const char *text, struct error *err)
{
	return set_timer(field, "idle_ms", "idle_action", text, err);
}

static int add_stage(struct json *stages, const char *text, struct error *err)
{
	autolist struct list parts = { 0 };
	struct idle_stage stage = { 0 };

	list_split(&parts, text, ":");
	stage.despite_commands = parts.count == 3 && same(parts.items[2], DESPITE_COMMANDS);
	if (parts.count != 2 && !stage.despite_commands)
		return fail(err, STATUS_INVALID,
			    "'%.60s' is not TIME:ACTION or TIME:ACTION:" DESPITE_COMMANDS, text);
	if (parse_duration(parts.items[0], &stage.after_ms, err) < 0 ||
	    action_check_name(parts.items[1], err) < 0)
		return -1;
	stage.action = action_from_name(parts.items[1]);
	idle_stage_to_json(&stage, stages);
	return 0;
}

static int set_stages(void *field, const char *text, struct error *err)
{
	struct json *stages =
		json_add(lifecycle_without(field, "stages"), "stages", json_new(JSON_ARRAY));
	autolist struct list items = { 0 };

	if (same(text, "none"))
		return 0;
	list_split(&items, text, ", ");
	if (!items.count || items.count > MAX_IDLE_STAGES)
		return fail(err, STATUS_INVALID, "expected 1 to %d idle stages, or 'none'",
			    MAX_IDLE_STAGES);
	for (size_t i = 0; i < items.count; i++)
		if (add_stage(stages, items.items[i], err) < 0)
			return -1;
	return 0;
}

static int set_ttl(void *field, const char *text, struct error *err)
{
	return set_timer(field, "ttl_ms", "ttl_action", text, err);
}

static int set_checkpoints(void *field, const char *text, struct error *err)
{
	const char *count = NULL;
	uint64_t kept = DEFAULT_KEPT_CHECKPOINTS;

	if (set_period(field, "checkpoint_ms", text, &count, err) < 0 ||
	    (count && parse_number(count, 1, MAX_KEPT_CHECKPOINTS, &kept, err) < 0))
		return -1;

	const uint64_t interval = json_number(*(struct json **)field, "checkpoint_ms", 0);

	if (interval && interval < SECONDS(1))
		return fail(err, STATUS_INVALID, "the interval must be at least 1s");
	json_add_number(lifecycle_without(field, "checkpoints_kept"), "checkpoints_kept",
			interval ? kept : 0);
	return 0;
}

static int set_cpu_quota(void *field, const char *text, struct error *err)
{
	char *end = NULL;
	const double cpus = consists_of(text, DIGITS ".", 10) ? strtod(text, &end) : 0;

	if (!same(text, "none") && (!end || *end || cpus < 0.05 || cpus > 32))
		return fail(err, STATUS_INVALID,
			    "'%.40s' is not 'none' or a number of CPUs from 0.05 to 32", text);
	json_add_number(lifecycle_without(field, "cpu_percent"), "cpu_percent",
			(uint64_t)(cpus * 1000 + 5) / 10);
	return 0;
}

/* Parses "none" or SIZE[/s]. */
static int set_byte_rate(void *field, const char *key, const char *text, struct error *err)
{
	autofree char *size = copy_bytes(text, strlen(text) - (ends_with(text, "/s") ? 2 : 0));
	uint64_t rate = 0;

	if (ends_with(size, "b") || strcasestr(size, "bit") || strcasestr(size, "bps"))
		return fail(err, STATUS_INVALID,
			    "'%.40s' may mean bits; give bytes per second, such as 10M", text);
	if (!same(text, "none") &&
	    (parse_size(size, &rate, NULL) < 0 || rate < MIN_BYTE_RATE || rate > MAX_BYTE_RATE))
		return fail(err, STATUS_INVALID,
			    "'%.40s' is not 'none' or a rate from %s to %s bytes per second", text,
			    format_size(MIN_BYTE_RATE).text, format_size(MAX_BYTE_RATE).text);
	json_add_number(lifecycle_without(field, key), key, rate);
	return 0;
}

static int set_disk_rate(void *field, const char *text, struct error *err)
{
	return set_byte_rate(field, DISK_RATE_KEY, text, err);
}

static int set_network_rate(void *field, const char *text, struct error *err)
{
	return set_byte_rate(field, NETWORK_RATE_KEY, text, err);
}

static int set_disk_operations(void *field, const char *text, struct error *err)
{
	uint64_t rate = 0;

	if (!same(text, "none") &&
	    parse_number(text, MIN_DISK_IOPS, MAX_DISK_IOPS, &rate, NULL) < 0)
		return fail(err, STATUS_INVALID,
			    "'%.40s' is not 'none' or a rate from %d to %d requests per second",
			    text, MIN_DISK_IOPS, MAX_DISK_IOPS);
	json_add_number(lifecycle_without(field, DISK_OPERATIONS_KEY), DISK_OPERATIONS_KEY, rate);
	return 0;
}

static int add_volume(void *field, const char *text, struct error *err)
{
	struct json **volumes = field;
	struct json *spec = mount_spec_parse(text, err);

	if (!spec)
		return -1;
	if (!*volumes)
		*volumes = json_new(JSON_ARRAY);
	json_add(*volumes, NULL, spec);
	return 0;
}

const struct option_spec volume_option_specs[] = {
	{ 'v', "volume", "NAME:/PATH[:MODE]", add_volume, FIELD(volumes),
	  "mount a volume; MODE is rw (default), ro or cow; see space-volume(1)" },
	{ 0 },
};

const struct option_spec change_option_specs[] = {
	{ 'l', "label", "KEY=VALUE", add_label, FIELD(labels), "add or change a label" },
	{ 0, "secret", "NAME", add_text, FIELD(secrets),
	  "allow the sandbox to use this secret; see space-secret(1)" },
	{ 0, "idle", "TIME[:ACTION]", set_idle, FIELD(lifecycle),
	  "pause, suspend, stop or delete when idle, or never (default 6h:suspend)" },
	{ 0, "stages", "TIME:ACTION,...", set_stages, FIELD(lifecycle),
	  "idle stages, each an ACTION after TIME idle, or none" },
	{ 0, "ttl", "TIME[:ACTION]", set_ttl, FIELD(lifecycle),
	  "time to live, then ACTION (default never; default action delete)" },
	{ 0, "checkpoints", "TIME[:COUNT]", set_checkpoints, FIELD(lifecycle),
	  "checkpoint every TIME and keep COUNT (default 3), or never" },
	{ 0, "cpu-quota", "CPUS", set_cpu_quota, FIELD(lifecycle),
	  "limit CPU time to this number of host CPUs, such as 0.5, or none" },
	{ 0, "disk-rate", "SIZE", set_disk_rate, FIELD(lifecycle),
	  "limit disk reads and writes to SIZE bytes per second, or none" },
	{ 0, "disk-iops", "COUNT", set_disk_operations, FIELD(lifecycle),
	  "limit disk requests to COUNT per second, or none" },
	{ 0, "net-rate", "SIZE", set_network_rate, FIELD(lifecycle),
	  "limit network traffic to SIZE bytes per second each way, or none" },
	{ 0, "spec", "FILE", set_input_file, FIELD(spec_path),
	  "read settings from a JSON file; see space-spec(5)" },
	{ 0 },
};

const struct option_spec env_option_specs[] = {
	{ 'e', "env", "KEY[=VALUE]", add_env_var, FIELD(env_overrides),
	  "set an environment variable for every command" },
	{ 0, "env-file", "FILE", add_env_file, FIELD(env), "read environment variables from FILE" },
	{ 0 },
};

const struct option_spec removal_option_specs[] = {
	{ 0, "remove-label", "KEY", add_text, FIELD(removed_labels), "remove a label" },
	{ 0, "remove-secret", "NAME", add_text, FIELD(removed_secrets),
	  "revoke the sandbox's access to a secret" },
	{ 0, "remove-volume", "NAME", add_text, FIELD(removed_volumes),
	  "detach the volume with this name or mount path" },
	{ 0 },
};

struct json *spec_from_options(const struct change_options *options, enum spec_use use,
			       struct error *err)
{
	return options->spec_path ? spec_load(options->spec_path, use, err) : json_new(JSON_OBJECT);
}

static void move_list(struct json *changes, const char *key, struct list *list,
		      void (*add)(struct json *, const char *, const struct list *))
{
	if (list->count)
		add(changes, key, list);
	list_free(list);
}

struct json *changes_from_options(struct change_options *options)
{
	struct json *changes =
		options->lifecycle ? take(options->lifecycle) : json_new(JSON_OBJECT);

	pairs_merge(&options->env, &options->env_overrides);
	list_free(&options->env_overrides);
	move_list(changes, "env", &options->env, json_add_pairs);
	move_list(changes, "labels", &options->labels, json_add_pairs);
	move_list(changes, "unlabel", &options->removed_labels, json_add_list);
	move_list(changes, "secrets", &options->secrets, json_add_list);
	move_list(changes, "unsecrets", &options->removed_secrets, json_add_list);
	move_list(changes, "remove_volumes", &options->removed_volumes, json_add_list);
	if (options->volumes)
		json_add(changes, "volumes", take(options->volumes));
	return changes;
}
