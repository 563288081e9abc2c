/*
 * The monitor's verbs for the Idempotency-Key header, which lets a client repeat a request without
 * repeating its effect. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <poll.h>

#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"

#define KEY_LOCK_TIMEOUT_MS SECONDS(60)
#define KEY_RETRY_MS 10

/* What is saved under an idempotency key. */
struct key_record {
	char fingerprint[DIGEST_SIZE]; /* of the request */
	uint64_t expires_at;
	struct json *outcome;
	struct scope scope;
	char sandbox_id[ID_SIZE];	   /* if set, the key is removed with that sandbox */
	char suffix[ID_SUFFIX_DIGITS + 1]; /* in a fleet, the key moves with that ID suffix */
};

#define KEY(member) JSON_MEMBER(struct key_record, member)

static const struct json_mapping key_mapping[] = {
	{ "fingerprint", &json_as_text, KEY(fingerprint) },
	{ "expires_at", &json_as_optional_time, KEY(expires_at) },
	{ "memory", &json_as_optional_object, KEY(outcome) },
	{ "scope", &json_as_scope, KEY(scope) },
	{ "sandbox_id", &json_as_text, KEY(sandbox_id), .flags = JSON_OMIT_ZERO },
	{ "tail", &json_as_text, KEY(suffix), .flags = JSON_OMIT_ZERO },
	{ 0 },
};

static const struct api_record_type key_record = { API_KEYS_DIR, key_mapping,
						   sizeof(struct key_record),
						   .may_overflow = true };

static void key_record_free(struct key_record *record)
{
	json_release(key_mapping, record);
}

/* The wait is limited, because the request that holds the lock may be stalled by a guest. */
static int lock_key(struct monitor *monitor, struct error *err)
{
	const deadline_t deadline = deadline_in(KEY_LOCK_TIMEOUT_MS);

	while ((monitor->key_lock = store_try_lock(monitor->store, monitor->key)) < 0) {
		if (!deadline_left(deadline))
			return fail(err, STATUS_TIMED_OUT,
				    "another request with this Idempotency-Key is still running");
		poll(NULL, 0, KEY_RETRY_MS);
	}
	return 0;
}

struct json *verb_key_check_limits(struct monitor *monitor, const struct json *args,
				   struct error *err)
{
	const enum record_priority priority =
		json_true(args, "frees_resource") ? RECORD_FREES_RESOURCE : RECORD_ORDINARY;

	return monitor->may_save_key || check_record_limits(monitor, priority, args, err) == 0
		       ? json_new(JSON_OBJECT)
		       : NULL;
}

/*
 * Waits for any other request with the same key. The lock then keeps further requests waiting until
 * this request has saved its outcome.
 */
struct json *verb_key_lock(struct monitor *monitor, const struct json *args, struct error *err)
{
	autofree char *key = format_string("%s %s", scope_text(&monitor->caller.scope),
					   json_string(args, "key", ""));
	CLEANUP(key_record_free) struct key_record record = { 0 };

	close_fd(&monitor->key_lock);
	monitor->may_save_key = monitor->key_exists = false;
	if (digest_of(key, ARGV(NULL), monitor->key, err) < 0 || lock_key(monitor, err) < 0)
		return NULL;
	COPY_INTO(monitor->fingerprint, json_string(args, "fingerprint", ""));
	if (api_record_load_own(monitor->store, &key_record, monitor->key, &monitor->caller.scope,
				&record, err) < 0 &&
	    err->status != STATUS_NOT_FOUND)
		return NULL;
	if (record.expires_at <= realtime_ms() || !record.outcome)
		return json_new(JSON_OBJECT);
	monitor->may_save_key = monitor->key_exists = true;
	if (same(record.fingerprint, monitor->fingerprint))
		return take(record.outcome);
	error_set(err, STATUS_CONFLICT, "the Idempotency-Key was used for another request");
	return NULL;
}

int save_key_record(struct monitor *monitor, struct json *saved, const char *sandbox,
		    uint64_t ttl_ms, struct error *err)
{
	const struct scope *scope = &monitor->caller.scope;
	CLEANUP(key_record_free)
	struct key_record record = { .expires_at = realtime_ms() + ttl_ms,
				     .outcome = saved,
				     .scope = *scope };

	COPY_INTO(record.fingerprint, monitor->fingerprint);
	COPY_INTO(record.sandbox_id, sandbox ? sandbox : "");
	COPY_INTO(record.suffix, monitor->suffix);
	if (monitor->key_lock < 0)
		return fail(err, STATUS_FAILED, "no idempotency key is locked");
	if (api_record_save(monitor->store, &key_record, monitor->key, scope, &record, err) < 0)
		return -1;
	if (ttl_ms < API_RECORD_TTL)
		api_record_shorten_ttl(monitor->store, API_KEYS_DIR, monitor->key, scope, ttl_ms);
	/* A failure is harmless: without the history entry, the key just stays until it expires. */
	if (sandbox && !monitor->key_exists)
		api_history_add(monitor->store, scope, sandbox, monitor->key, UNSYNCED, NULL);
	monitor->key_exists = true;
	return 0;
}

struct json *verb_key_save(struct monitor *monitor, const struct json *args, struct error *err)
{
	const struct json *saved = json_get(args, "outcome");
	const uint64_t ttl_ms = json_number(args, "ttl_ms", API_RECORD_TTL);
	const char *sandbox = id_argument(args, "sandbox_id", SANDBOX_ID_PREFIX, NULL);

	if (!saved && monitor->key_lock >= 0)
		return api_record_remove(monitor->store, API_KEYS_DIR, monitor->key,
					 &monitor->caller.scope, err) < 0
			       ? NULL
			       : json_new(JSON_OBJECT);

	if (saved && saved->type != JSON_OBJECT) {
		error_set(err, STATUS_INVALID, "the outcome to save is not a JSON object");
		return NULL;
	}

	autojson struct json *result = verb_key_check_limits(monitor, args, err);

	if (!result || save_key_record(monitor, json_copy(saved), sandbox,
				       ttl_ms < API_RECORD_TTL ? ttl_ms : API_RECORD_TTL, err) < 0)
		return NULL;
	return take(result);
}
