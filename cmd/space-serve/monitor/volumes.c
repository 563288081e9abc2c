/*
 * The monitor's verbs for volumes: their tokens, and the records of operations on them.
 * ../protocol.h describes each verb.
 */
#include "monitor.h"

#include "api/sandbox_token.h"
#include "base/text.h"

#define VOLUME_FORMS \
	"volume-read volume-write volume-stat volume-list volume-mkdir volume-set volume-remove"

/* The volume is not looked up, because its token gives no more access than the API token has. */
struct json *verb_volume_token(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *id = id_argument(args, "volume_id", "", err);
	struct signer signer;

	if (!id || signer_load_or_create(monitor->store, &signer, err) < 0)
		return NULL;

	autofree char *token = sandbox_token_create(&signer, VOLUME_PURPOSE, id, monitor->token.id);

	return OBJECT({ "token", json_of_string(token) });
}

struct json *verb_auth_volume_token(struct monitor *monitor, const struct json *args,
				    struct error *err)
{
	const char *id = id_argument(args, "volume_id", "", err),
		   *token = json_string(args, "token", "");
	struct token owner;

	if (!id || !sandbox_token_load_owner(monitor->store, VOLUME_PURPOSE, id, token, &owner)) {
		error_set(err, STATUS_DENIED, "the request needs the volume's token");
		return NULL;
	}
	if (charge_token(monitor, &owner, err) < 0)
		return NULL;
	monitor->role = ROLE_VOLUME_TOKEN;
	monitor->grant = (struct grant){ .token = copy_string(token), .forms = VOLUME_FORMS };
	COPY_INTO(monitor->grant.volume_id, id);
	monitor->caller.scope = owner.scope;
	COPY_INTO(monitor->caller.actor, "volume-token");
	return OBJECT({ "actor", json_of_string(monitor->caller.actor) });
}

struct json *verb_volume_record_operation(struct monitor *monitor, const struct json *args,
					  struct error *err)
{
	const char *id = id_argument(args, "volume_id", "", err);
	const bool is_removal = json_true(args, "removed");
	autooperation struct operation operation = { .caller = monitor->caller };

	if (!id ||
	    check_record_limits(monitor, is_removal ? RECORD_FREES_RESOURCE : RECORD_ORDINARY, args,
				err) < 0)
		return NULL;
	COPY_INTO(operation.volume_id, id);
	COPY_INTO(operation.kind, json_string(args, "kind", ""));
	if (operation_save_succeeded(monitor->store, &operation, err) < 0 ||
	    (is_removal && api_history_add(monitor->store, &monitor->caller.scope, id, operation.id,
					   DURABLE, err) < 0) ||
	    (monitor->key_lock >= 0 &&
	     save_key_record(monitor, OBJECT({ "operation", json_of_string(operation.id) }), NULL,
			     API_RECORD_TTL, err) < 0))
		return NULL;
	return api_record_encode(&operation_record, &operation);
}

/* Only the operation that removed a volume is added to its history. */
struct json *verb_volume_was_removed(struct monitor *monitor, const struct json *args,
				     struct error *err)
{
	const char *id = id_argument(args, "volume_id", "", err);
	autolist struct list operations = { 0 };

	if (!id)
		return NULL;
	api_history_read(monitor->store, &monitor->caller.scope, id, &operations);
	return OBJECT({ "removed", json_of_bool(operations.count) });
}
