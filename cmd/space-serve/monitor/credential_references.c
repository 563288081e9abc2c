/*
 * The monitor's verbs for credential references. A credential reference is a UUID that stands for
 * the name of a secret. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"
#include "vault/vault.h"

struct reference {
	char id[ID_SIZE];
	char *source; /* as the client gave it */
	char *name;   /* of the secret */
	struct api_caller caller;
	/* The record of a removed reference stays, so its request_id never names another secret. */
	bool removed;
};

#define REFERENCE(member) JSON_MEMBER(struct reference, member)

static const struct json_mapping reference_mapping[] = {
	{ "id", &json_as_text, REFERENCE(id), .flags = JSON_REQUIRED },
	{ "source", &json_as_optional_string, REFERENCE(source) },
	{ "name", &json_as_optional_string, REFERENCE(name) },
	API_CALLER_ROWS(struct reference),
	{ "removed", &json_as_bool, REFERENCE(removed), .flags = JSON_OMIT_ZERO },
	{ 0 },
};

static const struct api_record_type reference_record = { API_CREDENTIALS_DIR, reference_mapping,
							 sizeof(struct reference),
							 .may_overflow = false };

static void reference_free(struct reference *reference)
{
	json_release(reference_mapping, reference);
}

#define autoreference CLEANUP(reference_free)

static struct json *reference_result(const struct reference *reference)
{
	return OBJECT({ "id", json_of_string(reference->id) },
		      { "name", json_of_string(reference->name) });
}

static int find_or_create(struct monitor *monitor, const struct json *args, const char *id,
			  struct reference *reference, struct error *err)
{
	const struct scope *scope = &monitor->caller.scope;
	const char *source = json_string(args, "source", "");
	const char *name = strchr(source, ':') ? strrchr(source, ':') + 1 : source;
	autovaultentry struct vault_entry entry = { 0 };
	autoclose int lock = store_lock(monitor->store, id, err);

	if (lock < 0)
		return -1;
	if (api_record_load_own(monitor->store, &reference_record, id, scope, reference, err) ==
	    0) {
		if (!same_or_null(reference->source, source))
			return fail(err, STATUS_CONFLICT,
				    "the request_id was used for another secret");
		if (!reference->removed)
			return 0;
	} else if (err->status != STATUS_NOT_FOUND) {
		return -1;
	}
	if (secret_check_name(name, err) < 0 ||
	    vault_find(monitor->store, name, scope, &entry, err) < 0)
		return err->status == STATUS_FAILED
			       ? -1
			       : fail(err, STATUS_DENIED,
				      "secret_arn names no secret of this scope");
	if (check_record_limits(monitor, RECORD_ORDINARY, args, err) < 0)
		return -1;
	reference_free(reference);
	*reference = (struct reference){ .source = copy_string(source),
					 .name = copy_string(name),
					 .caller = monitor->caller };
	COPY_INTO(reference->id, id);
	return api_record_save(monitor->store, &reference_record, id, scope, reference, err);
}

struct json *verb_reference_create(struct monitor *monitor, const struct json *args,
				   struct error *err)
{
	autofree char *seed = format_string("%s %s", scope_text(&monitor->caller.scope),
					    json_string(args, "request_id", ""));
	autoreference struct reference reference = { 0 };
	char hash[DIGEST_SIZE], id[ID_SIZE];

	if (digest_of(seed, ARGV(NULL), hash, err) < 0)
		return NULL;
	id_from_hash(id, "", hash);
	return find_or_create(monitor, args, id, &reference, err) < 0
		       ? NULL
		       : reference_result(&reference);
}

static int load_reference(const struct monitor *monitor, const struct json *args,
			  struct reference *reference, struct error *err)
{
	const char *id = id_argument(args, "id", "", err);

	if (!id || api_record_load(monitor->store, &reference_record, id, &monitor->caller,
				   reference, err) < 0)
		return -1;
	return reference->removed ? fail(err, STATUS_NOT_FOUND, "%s: not found", id) : 0;
}

struct json *verb_reference_get(struct monitor *monitor, const struct json *args, struct error *err)
{
	autoreference struct reference reference = { 0 };

	return load_reference(monitor, args, &reference, err) < 0 ? NULL
								  : reference_result(&reference);
}

struct json *verb_reference_remove(struct monitor *monitor, const struct json *args,
				   struct error *err)
{
	autoreference struct reference reference = { 0 };

	if (load_reference(monitor, args, &reference, err) < 0)
		return NULL;
	reference.removed = true;
	if (api_record_save_revoked(monitor->store, &reference_record, reference.id,
				    &reference.caller.scope, &reference, err) < 0)
		return NULL;
	return reference_result(&reference);
}
