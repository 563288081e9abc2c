/*
 * The monitor's verbs for sandbox tokens (see lib/api/sandbox_token.h), and for URLs that are
 * signed with them. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <openssl/sha.h>
#include <string.h>

#include "api/sandbox_token.h"
#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "record/names.h"
#include "tool/exec_request.h"

#define FILE_FORMS \
	"read write stat list mkdir remove rename watch watch-start watch-read watch-stop"
#define COMMAND_FORMS "stream ps kill"

struct json *verb_sandbox_tokens(struct monitor *monitor, const struct json *args,
				 struct error *err)
{
	const char *id = target_sandbox_id(monitor, args, err);
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = id ? open_sandbox_unscoped(monitor->store, id, &sandbox) : -1;
	struct signer signer;

	if (dir < 0 || !scope_contains(&monitor->caller.scope, scope_text(&sandbox.scope))) {
		error_set(err, STATUS_NOT_FOUND, "there is no such sandbox");
		return NULL;
	}
	if (signer_load_or_create(monitor->store, &signer, err) < 0)
		return NULL;

	autofree char *access =
		sandbox_token_create(&signer, ACCESS_PURPOSE, id, monitor->token.id);
	autofree char *traffic =
		sandbox_token_create(&signer, TRAFFIC_PURPOSE, id, monitor->token.id);

	return OBJECT({ "access", json_of_string(access) }, { "traffic", json_of_string(traffic) });
}

struct json *verb_sandbox_environment(struct monitor *monitor, const struct json *args,
				      struct error *err)
{
	const struct grant *grant = &monitor->grant;
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = open_sandbox_unscoped(monitor->store, grant->sandbox_id, &sandbox);
	autolist struct list all = { 0 };
	autolist struct list latest = { 0 };

	if (dir < 0 || grant->path ||
	    !sandbox_token_valid(monitor->store, ACCESS_PURPOSE, grant->sandbox_id, grant->token)) {
		error_set(err, STATUS_DENIED, "the request needs the sandbox's access token");
		return NULL;
	}
	exec_sandbox_environment(&sandbox, &all);
	items_each(pair, all.items, all.count)
		pairs_set(&latest, *pair);
	return json_of_pairs(&latest);
}

/*
 * Gives the request ROLE_SANDBOX_TOKEN for those FORMS, once TOKEN has been checked. SIGNED_URL has
 * the arguments of a signed URL, or is null.
 */
static struct json *authenticate_with_grant(struct monitor *monitor, const char *id,
					    const char *token, const char *forms,
					    const struct json *signed_url, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = open_sandbox_unscoped(monitor->store, id, &sandbox);

	if (dir < 0) {
		error_set(err, STATUS_NOT_FOUND, "the sandbox was not found");
		return NULL;
	}
	if (charge_owner(monitor, token, err) < 0)
		return NULL;
	monitor->role = ROLE_SANDBOX_TOKEN;
	monitor->grant = (struct grant){ .token = copy_string(token), .forms = forms };
	COPY_INTO(monitor->grant.sandbox_id, id);
	if (signed_url) {
		monitor->grant.path = copy_string(json_string(signed_url, "path", ""));
		monitor->grant.user = copy_string(json_string(signed_url, "username", ""));
	}
	monitor->caller.scope = sandbox.scope;
	COPY_INTO(monitor->caller.actor, signed_url ? "signed-url" : "access-token");
	return OBJECT({ "actor", json_of_string(monitor->caller.actor) },
		      { "sandbox_id", json_of_string(id) }, { "signed", json_of_bool(signed_url) });
}

struct json *verb_auth_access_token(struct monitor *monitor, const struct json *args,
				    struct error *err)
{
	const char *id = target_sandbox_id(monitor, args, err);
	const char *token = json_string(args, "token", "");

	if (id && sandbox_token_valid(monitor->store, ACCESS_PURPOSE, id, token))
		return authenticate_with_grant(monitor, id, token, FILE_FORMS " " COMMAND_FORMS,
					       NULL, err);
	error_set(err, STATUS_DENIED, "the X-Access-Token header is missing or invalid");
	return NULL;
}

/* Checks a URL's signature in E2B's scheme: the SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY]. */
static bool is_signed_with(const struct json *args, const char *token)
{
	const char *expiry = json_string(args, "signature_expiration", NULL);
	autofree char *text = format_string("%s:%s:%s:%s%s%s", json_string(args, "path", ""),
					    json_true(args, "writes") ? "write" : "read",
					    json_string(args, "username", ""), token,
					    expiry ? ":" : "", expiry ? expiry : "");
	autobuf struct buf signature = { 0 };
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (!SHA256((const uint8_t *)text, strlen(text), digest))
		return false;
	buf_add_string(&signature, "v1_");
	base64_encode(&signature, digest, sizeof digest);
	/* Drop the base64 padding, which is one character. */
	signature.size--;
	return constant_time_equal(buf_string(&signature), json_string(args, "signature", ""));
}

/* Returns the `id` and the `scope` of each valid API token. */
static struct json *load_owners(const struct store *store)
{
	struct json *owners = json_new(JSON_ARRAY);
	autolist struct list names = { 0 };
	struct token token;
	struct error err;

	dir_list(store->dir, TOKENS_DIR, &names, &err);
	for (size_t i = 0; i < names.count; i++) {
		*strchrnul(names.items[i], '.') = '\0';
		if (is_hex(names.items[i], DIGEST_SIZE - 1) &&
		    token_load(store, names.items[i], &token, &err) == 0)
			json_add(owners, NULL,
				 OBJECT({ "id", json_of_string(token.id) },
					{ "scope", json_of_string(scope_text(&token.scope)) }));
	}
	return owners;
}

/*
 * Returns the access token of the sandbox ID with which the URL was signed, or NULL. Sandbox tokens
 * are not stored, so this derives and tries the token of each owner whose scope contains the
 * sandbox.
 */
static char *find_signing_token(const struct store *store, const struct signer *signer,
				const struct json *owners, const char *id, const struct json *args)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = open_sandbox_unscoped(store, id, &sandbox);
	struct scope scope;

	json_each(owner, dir < 0 ? NULL : owners) {
		if (scope_parse(json_string(owner, "scope", ""), &scope, NULL) < 0 ||
		    !scope_contains(&scope, scope_text(&sandbox.scope)))
			continue;

		autofree char *token = sandbox_token_create(signer, ACCESS_PURPOSE, id,
							    json_string(owner, "id", ""));

		if (is_signed_with(args, token))
			return take(token);
	}
	return NULL;
}

struct json *verb_auth_signed_url(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	const char *expiry = json_string(args, "signature_expiration", NULL);
	autolist struct list ids = { 0 };
	uint64_t seconds = UINT64_MAX;
	struct signer signer;

	/* With a ':' in the user name, one signed text could stand for two different requests. */
	if (json_get(args, "signature") && !strchr(json_string(args, "username", ""), ':') &&
	    (!expiry || parse_number(expiry, 0, INT64_MAX, &seconds, NULL) == 0) &&
	    signer_load(monitor->store, &signer))
		sandbox_list(monitor->store, &ids, err);

	autojson struct json *owners = ids.count ? load_owners(monitor->store) : NULL;

	for (size_t i = 0; i < ids.count; i++) {
		autofree char *token =
			find_signing_token(monitor->store, &signer, owners, ids.items[i], args);

		if (!token)
			continue;
		if (seconds < realtime_ms() / 1000) {
			error_set(err, STATUS_DENIED, "signature is already expired");
			return NULL;
		}
		return authenticate_with_grant(
			monitor, ids.items[i], token,
			json_true(args, "writes") ? "write stat" : "read stat", args, err);
	}
	error_set(err, STATUS_DENIED,
		  "the request needs the sandbox's X-Access-Token header or a valid signature");
	return NULL;
}

bool grant_allows_call(const struct grant *grant, const struct json *call)
{
	const struct json *operand = json_first(json_get(call, "operands"));
	const char *path = grant->path, *user = "";
	autolist struct list forms = { 0 };

	list_split(&forms, grant->forms, " ");
	json_each(option, json_get(call, "options"))
		if (option->text && starts_with(option->text, "user="))
			user = option->text + strlen("user=");
	if (!list_has(&forms, json_string(call, "form", "")) ||
	    !same(json_string(call, "sandbox", ""), grant->sandbox_id) ||
	    !same(json_string(call, "volume", ""), grant->volume_id))
		return false;
	/*
	 * Only a signed URL has a path. An upload that was signed with an empty path may write any
	 * path.
	 */
	return !path ||
	       (same(user, grant->user) && operand &&
		(same_or_null(operand->text, path) || (!*path && list_has(&forms, "write"))));
}
