/*
 * The monitor's verbs for the signed URLs to which clients upload the files of template builds.
 * ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <inttypes.h>

#include "api/sandbox_token.h"
#include "base/text.h"

#define UPLOAD_URL_SECONDS 3600

static char *signed_text(const struct json *args, uint64_t expiry)
{
	return format_string("%" PRIu64 " %s", expiry, json_string(args, "hash", ""));
}

struct json *verb_sign_upload_url(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	const uint64_t expiry = realtime_ms() / 1000 + UPLOAD_URL_SECONDS;
	autofree char *text = signed_text(args, expiry);
	struct signer signer;

	if (signer_load_or_create(monitor->store, &signer, err) < 0)
		return NULL;

	autofree char *token =
		sandbox_token_create(&signer, UPLOAD_PURPOSE, text, monitor->token.id);

	return OBJECT({ "signature", json_of_string(token) },
		      { "signature_expiration", json_of_format("%" PRIu64, expiry) });
}

struct json *verb_auth_upload_url(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	uint64_t expiry = 0;
	const bool is_current = parse_number(json_string(args, "signature_expiration", ""),
					     realtime_ms() / 1000, INT64_MAX, &expiry, NULL) == 0;
	autofree char *text = signed_text(args, expiry);
	struct token owner;

	if (!is_current || !sandbox_token_load_owner(monitor->store, UPLOAD_PURPOSE, text,
						     json_string(args, "signature", ""), &owner)) {
		error_set(err, STATUS_DENIED, "the upload URL is invalid or has expired");
		return NULL;
	}
	if (charge_token(monitor, &owner, err) < 0)
		return NULL;
	monitor->role = ROLE_UPLOAD_URL;
	monitor->token = owner;
	monitor->grant = (struct grant){ .forms = "build-upload",
					 .path = copy_string(json_string(args, "hash", "")),
					 .user = copy_string("") };
	monitor->caller.scope = owner.scope;
	COPY_INTO(monitor->caller.actor, "upload-url");
	return OBJECT({ "actor", json_of_string(monitor->caller.actor) });
}
