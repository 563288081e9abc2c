#include "record/lifecycle_policy.h"

#include "base/clock.h"
#include "base/text.h"
#include "json/build.h"

const char *const action_names[ACTIONS] = { "pause", "suspend", "stop", "delete" };

const struct lifecycle_policy default_lifecycle_policy = {
	.idle_ms = SECONDS(6) * 3600,
	.idle_action = ACTION_SUSPEND,
	.ttl_action = ACTION_DELETE,
};

enum lifecycle_action action_from_name(const char *name)
{
	enum lifecycle_action action = 0;

	while (action < ACTIONS && !same(name, action_names[action]))
		action++;
	return action;
}

int action_check_name(const char *name, struct error *err)
{
	if (action_from_name(name) == ACTIONS)
		return fail(err, STATUS_INVALID, "'%.40s' is not pause, suspend, stop or delete",
			    name);
	return 0;
}

static const struct json_codec json_as_action = JSON_ENUM(action_names);

#define STAGE(member) JSON_MEMBER(struct idle_stage, member)

static const struct json_mapping stage_mapping[] = {
	{ "after_ms", &json_as_number, STAGE(after_ms), .flags = JSON_REQUIRED, .min = 1,
	  .max = MAX_LIFECYCLE_MS },
	{ "action", &json_as_action, STAGE(action), .flags = JSON_REQUIRED },
	{ "despite_commands", &json_as_bool, STAGE(despite_commands) },
	{ 0 },
};

void idle_stage_to_json(const struct idle_stage *stage, struct json *stages)
{
	json_add(stages, NULL, json_encode(stage_mapping, stage, json_new(JSON_OBJECT)));
}

/* The row of the stages limits their number to MAX_IDLE_STAGES. */
static int decode_stages(const struct json *value, void *member, size_t size, struct error *err)
{
	struct idle_stages stages = { .count = 0 };

	json_each(object, value)
		if (json_decode_strictly(stage_mapping, object, &stages.items[stages.count++],
					 err) < 0)
			return -1;
	*(struct idle_stages *)member = stages;
	return 0;
}

static struct json *encode_stages(const void *member)
{
	const struct idle_stages *stages = member;
	struct json *array = json_new(JSON_ARRAY);

	items_each(stage, stages->items, stages->count)
		idle_stage_to_json(stage, array);
	return array;
}

static const struct json_codec json_as_stages = {
	.type = JSON_ARRAY,
	.size = sizeof(struct idle_stages),
	.decode = decode_stages,
	.encode = encode_stages,
};

#define POLICY(member) JSON_MEMBER(struct lifecycle_policy, member)

const struct json_mapping lifecycle_policy_mapping[] = {
	{ "idle_ms", &json_as_number, POLICY(idle_ms), .max = MAX_LIFECYCLE_MS },
	{ "idle_action", &json_as_action, POLICY(idle_action) },
	{ "stages", &json_as_stages, POLICY(stages), .max = MAX_IDLE_STAGES },
	{ "ttl_ms", &json_as_number, POLICY(ttl_ms), .flags = JSON_DECODE_ONLY,
	  .max = MAX_LIFECYCLE_MS },
	{ "ttl_action", &json_as_action, POLICY(ttl_action) },
	{ "checkpoint_ms", &json_as_number, POLICY(checkpoint_ms), .flags = JSON_OR_ZERO,
	  .min = SECONDS(1), .max = MAX_LIFECYCLE_MS },
	{ "checkpoints_kept", &json_as_number, POLICY(checkpoints_kept),
	  .max = MAX_KEPT_CHECKPOINTS },
	{ "cpu_percent", &json_as_number, POLICY(cpu_percent), .flags = JSON_OR_ZERO,
	  .min = MIN_CPU_PERCENT, .max = MAX_CPU_PERCENT },
	{ DISK_RATE_KEY, &json_as_number, POLICY(rates.disk_bytes), .flags = JSON_OR_ZERO,
	  .min = MIN_BYTE_RATE, .max = MAX_BYTE_RATE, .tag = 2 },
	{ DISK_OPERATIONS_KEY, &json_as_number, POLICY(rates.disk_operations),
	  .flags = JSON_OR_ZERO, .min = MIN_DISK_IOPS, .max = MAX_DISK_IOPS, .tag = 2 },
	{ NETWORK_RATE_KEY, &json_as_number, POLICY(rates.network_bytes), .flags = JSON_OR_ZERO,
	  .min = MIN_BYTE_RATE, .max = MAX_BYTE_RATE, .tag = 2 },
	{ 0 },
};

unsigned lifecycle_policy_version_needed(const struct json *changes)
{
	unsigned version = 1;

	json_each(value, changes) {
		const struct json_mapping *row =
			json_mapping_find(lifecycle_policy_mapping, value->key);

		if (row && row->tag > version && !same_or_null(value->text, "0"))
			version = row->tag;
	}
	return version;
}

int lifecycle_policy_update(struct lifecycle_policy *lifecycle, const struct json *changes,
			    struct error *err)
{
	if (json_get(changes, "ttl_ms"))
		lifecycle->expires_at = 0;
	return changes ? json_decode(lifecycle_policy_mapping, changes, lifecycle, err) : 0;
}

void lifecycle_policy_start_ttl(struct lifecycle_policy *lifecycle)
{
	if (lifecycle->ttl_ms)
		lifecycle->expires_at = realtime_ms() + lifecycle->ttl_ms;
	lifecycle->ttl_ms = 0;
}

bool lifecycle_policy_expired(const struct lifecycle_policy *lifecycle)
{
	return lifecycle->expires_at && lifecycle->expires_at <= realtime_ms();
}
