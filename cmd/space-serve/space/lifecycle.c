/*
 * Translates between the API's lifecycle policy and a sandbox's idle stages and `wake_on`
 * annotation.
 */
#include "routes.h"

#include <inttypes.h>

#include "record/lifecycle_policy.h"

static void put_stages(struct json *spec, struct json *stages, uint64_t idle_ms)
{
	json_put(spec, "stages", stages);
	json_put(spec, "idle_ms", json_of_number(idle_ms));
	json_put(spec, "idle_action",
		 json_of_string(action_names[default_lifecycle_policy.idle_action]));
}

/*
 * Of two idle stages that differ only in their times, the later could never act, so only the
 * earlier is kept.
 */
static void add_stage(struct json *stages, uint64_t after_ms, const char *action,
		      bool despite_commands)
{
	for (struct json *stage = stages->first; stage; stage = stage->next) {
		if (!same(json_string(stage, "action", ""), action) ||
		    json_true(stage, "despite_commands") != despite_commands)
			continue;
		if (after_ms < json_number(stage, "after_ms", 0))
			json_put(stage, "after_ms", json_of_number(after_ms));
		return;
	}
	json_add(stages, NULL,
		 OBJECT({ "after_ms", json_of_number(after_ms) },
			{ "action", json_of_string(action) },
			{ "despite_commands", json_of_bool(despite_commands) }));
}

/* Returns the rank of an idle stage's action, or -1 for "none". */
static int severity(const struct json *stage)
{
	const enum lifecycle_action action = action_from_name(json_string(stage, "action", ""));

	return action == ACTIONS ? -1 : (int)action;
}

/*
 * Running commands postpone an idle stage, but by no more than the condition set's
 * max_guest_idle_extension.
 */
static int add_condition_set(struct request *request, const struct json *policy, const char *set,
			     struct json *stages)
{
	const char *extension = json_string(json_get(json_get(policy, "condition_sets"), set),
					    "max_guest_idle_extension", NULL);
	uint64_t last_ms = 0;
	int last_severity = -1;

	json_each(stage, json_get(policy, "stages")) {
		const uint64_t at = duration_ms(json_string(stage, "at", ""));
		const uint64_t latest = at + (extension ? duration_ms(extension) : 0);
		const char *action = json_string(stage, "action", "");

		if (!same(json_string(stage, "condition_set", ""), set))
			continue;
		if (at <= last_ms || severity(stage) < last_severity)
			return refuse(request, FAULT_INVALID,
				      "each stage of %s must be later than the previous stage, "
				      "with the same or a stronger action",
				      set);
		if (severity(stage) >= 0)
			add_stage(stages, at, action, same(set, "access_idle"));
		if (severity(stage) >= 0 && extension)
			add_stage(stages, latest < MAX_LIFECYCLE_MS ? latest : MAX_LIFECYCLE_MS,
				  action, true);
		last_ms = at;
		last_severity = severity(stage);
	}
	return 0;
}

int lifecycle_set(struct request *request, const struct json *policy, struct json *spec)
{
	const struct json *sets = json_get(policy, "condition_sets");
	struct json *stages = json_new(JSON_ARRAY);
	autolist struct list wake_on = { 0 };

	put_stages(spec, stages, policy ? 0 : default_lifecycle_policy.idle_ms);
	json_list(json_get(policy, "wake"), "on", &wake_on);
	spec_annotate(spec, WAKE_ON_ANNOTATION,
		      wake_triggers_to_json(
			      (struct wake_triggers){ .access = list_has(&wake_on, "access"),
						      .command = list_has(&wake_on, "command") }));
	json_each(stage, json_get(policy, "stages"))
		if (!json_get(sets, json_string(stage, "condition_set", "")))
			return refuse(request, FAULT_INVALID,
				      "a stage's condition_set is missing from condition_sets");
	json_each(set, sets)
		if (add_condition_set(request, policy, set->key, stages) < 0)
			return -1;
	return 0;
}

static int set_single_timeout(struct request *request, const char *key, const char *action,
			      struct json *spec)
{
	const char *text = json_string(request->body, key, "");
	const uint64_t timeout = duration_ms(text);
	struct json *stages = json_new(JSON_ARRAY);

	add_stage(stages, timeout, action, true);
	put_stages(spec, stages, 0);
	if (timeout % SECONDS(1) || duration_seconds(text) > UINT32_MAX)
		return refuse(request, FAULT_INVALID, "%s must be from 1 to %u whole seconds", key,
			      UINT32_MAX);
	return 0;
}

int lifecycle_from_create(struct request *request, struct json *spec)
{
	const struct json *body = request->body, *policy = json_get(body, "auto_lifecycle");
	const char *action = json_string(body, "idle_action", "suspend");

	if (json_get(body, "idle_timeout") ? policy != NULL : json_get(body, "idle_action") != NULL)
		return refuse(request, FAULT_INVALID,
			      "idle_action needs idle_timeout, and auto_lifecycle excludes both");
	if (!json_get(body, "idle_timeout"))
		return lifecycle_set(request, policy, spec);
	spec_annotate(
		spec, WAKE_ON_ANNOTATION,
		wake_triggers_to_json((struct wake_triggers){ .access = same(action, "suspend") }));
	return set_single_timeout(request, "idle_timeout", action, spec);
}

/*
 * If the sandbox's policy is a single idle timeout, returns its action and sets AFTER_MS. Otherwise
 * returns NULL.
 */
static const char *single_timeout(const struct json *row, uint64_t *after_ms)
{
	const struct json *stage = json_first(json_get(row, "stages"));
	const uint64_t idle_ms = json_number(row, "idle_ms", 0);
	const char *action =
		stage ? json_string(stage, "action", "") : json_string(row, "idle_action", "");

	*after_ms = stage ? json_number(stage, "after_ms", 0) : idle_ms;
	if (!*after_ms ||
	    (stage && (idle_ms || stage->next || !json_true(stage, "despite_commands"))))
		return NULL;
	return same(action, "suspend") || same(action, "delete") ? action : NULL;
}

static struct json *seconds_text(uint64_t ms)
{
	return json_of_format("%" PRIu64 "s", (ms + SECONDS(1) - 1) / SECONDS(1));
}

/*
 * Returns the earlier of the end of the sandbox's TTL and the end of its idle timeout, assuming no
 * further use.
 */
static struct json *expiry_of(const struct json *row)
{
	uint64_t after_ms;
	const char *action = single_timeout(row, &after_ms);
	const uint64_t used_at = json_time(row, "used_at"), ends_at = json_time(row, "expires_at");
	const bool counts =
		action && used_at &&
		(same(action, "delete") || same(json_string(row, "state", ""), "running") ||
		 same(json_string(row, "state", ""), "paused"));

	return json_of_time(counts && (!ends_at || used_at + after_ms < ends_at)
				    ? used_at + after_ms
				    : ends_at);
}

void lifecycle_view(const struct json *row, struct json *view)
{
	uint64_t after_ms;
	const char *action = single_timeout(row, &after_ms);

	json_add(view, "expires_at", expiry_of(row));
	json_add(view, "idle_timeout", action ? seconds_text(after_ms) : json_of_string(NULL));
	json_add(view, "idle_action", json_of_string(action));
}

int set_timeout(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);
	autojson struct json *spec = json_new(JSON_OBJECT);
	uint64_t after_ms;
	const char *action = single_timeout(row, &after_ms);

	if (!row || set_single_timeout(request, "timeout", action ? action : "suspend", spec) < 0)
		return -1;
	if (!action || wake_triggers_load(row_annotations(row)).command)
		return refuse(
			request, FAULT_PRECONDITION,
			"the sandbox's lifecycle policy is not a single idle timeout, or wakes "
			"on commands; PATCH the sandbox's auto_lifecycle instead");
	json_free(&row);
	if (idempotency_check_limits(request) < 0 || apply_spec_now(request, take(spec)) < 0 ||
	    !(row = inspect_sandbox(request)))
		return -1;
	single_timeout(row, &after_ms);
	return idempotency_save_and_reply(request,
					  OBJECT({ "sandbox_id", json_of_string(request->sandbox) },
						 { "idle_timeout", seconds_text(after_ms) },
						 { "expires_at", expiry_of(row) }),
					  API_RECORD_TTL);
}
