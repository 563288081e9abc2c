#include "oauth.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/percent_encoding.h"
#include "base/text.h"
#include "ipc/secret_keeper.h"
#include "layout/layout.h"
#include "net/url.h"
#include "policy/path_prefix.h"
#include "store/audit.h"
#include "vault/value.h"
#include "json/build.h"

/* Further fields of the secret's value. The times are in Unix milliseconds. */
#define ACCESS_TOKEN "access_token"
#define REFRESH_AT "refresh_at"
#define FAILED_AT "failed_at"
#define FAILURE "failure"

/* Lifetimes are in seconds. The default applies if the server does not state one. */
#define DEFAULT_LIFETIME 900
#define MIN_LIFETIME 4
#define MAX_LIFETIME 86400
#define MARGIN_SECONDS 60
/* This bounds how often a guest can make the host call the token endpoint. */
#define RETRY_AFTER_FAILURE SECONDS(10)

/* The latest refresh that the gateway has been given. It is under way while `lock` is open. */
static struct {
	uint64_t number;
	bool is_reported;
	int lock;
	deadline_t deadline;
	char name[MAX_SECRET_NAME + 1];
	struct scope scope;
	uint64_t updated_at;
} refresh = { .is_reported = true, .lock = -1 };

bool oauth_has_token_host(const struct secret *secret, const char *host)
{
	autourl struct url url = { 0 };

	return secret->oauth.token_url && url_parse(secret->oauth.token_url, &url, NULL) == 0 &&
	       same(url.host, host);
}

bool oauth_is_token_request(const struct secret *secret, const char *host, uint16_t port,
			    const char *path)
{
	autourl struct url url = { 0 };

	if (!oauth_has_token_host(secret, host) ||
	    url_parse(secret->oauth.token_url, &url, NULL) < 0)
		return false;
	*strchrnul(url.target, '?') = '\0';
	return port == url.port && path_might_be_under(path, url.target);
}

static bool is_fresh(const struct json *tokens)
{
	return realtime_ms() < json_number(tokens, REFRESH_AT, 0);
}

bool oauth_take_access_token(struct buf *value)
{
	autosecretjson struct json *tokens = json_parse(value->data, value->size, NULL);

	buf_wipe(value);
	buf_add_string(value, json_string(tokens, ACCESS_TOKEN, ""));
	return is_fresh(tokens);
}

static struct json *load_tokens(const struct keeper *keeper, struct vault_entry *entry,
				struct vault_key *key, struct error *err)
{
	CLEANUP(buf_wipe) struct buf value = { 0 };

	if (vault_load(&keeper->store, refresh.name, &refresh.scope, entry, NULL) == 0 &&
	    vault_key_load(key, NULL) == 0 && vault_decrypt(key, entry, &value, NULL) == 0 &&
	    entry->secret.updated_at == refresh.updated_at)
		return json_parse(value.data, value.size, NULL);
	error_set(err, STATUS_CONFLICT, "the secret has been replaced or removed");
	return NULL;
}

static void write_form(const struct json *fields, struct buf *body)
{
	json_each(field, fields) {
		autofree char *encoded = percent_encode(field->text);

		buf_printf(body, "%s%s=%s", body->size ? "&" : "", field->key, encoded);
		explicit_bzero(encoded, strlen(encoded));
	}
}

static struct json *describe_request(const struct secret_oauth *oauth, const struct json *tokens)
{
	autosecretjson struct json *fields =
		OBJECT({ "grant_type", json_of_string("refresh_token") },
		       { "refresh_token", json_copy(json_get(tokens, OAUTH_REFRESH_TOKEN)) },
		       { "client_id", oauth->client_id ? json_of_string(oauth->client_id) : NULL },
		       { "client_secret", json_copy(json_get(tokens, OAUTH_CLIENT_SECRET)) });
	CLEANUP(buf_wipe) struct buf body = { 0 };

	if (oauth->uses_json)
		json_write(&body, fields);
	else
		write_form(fields, &body);
	return OBJECT({ "number", json_of_number(refresh.number) },
		      { "url", json_of_string(oauth->token_url) },
		      { "content_type",
			json_of_string(oauth->uses_json ? "application/json"
							: "application/x-www-form-urlencoded") },
		      { "body", json_of_string(buf_string(&body)) });
}

struct json *oauth_begin_refresh(const struct keeper *keeper, const struct secret *secret,
				 struct error *err)
{
	autofree char *name = scoped_name(secret->name, &secret->scope);
	autofree char *lock_name = format_string("refresh %s", name);
	autoclose int lock = refresh.lock < 0 ? store_try_lock(&keeper->store, lock_name) : -1;
	autovaultentry struct vault_entry entry = { 0 };
	autovaultkey struct vault_key key = { 0 };

	if (lock < 0)
		return OBJECT({ "wait", json_of_bool(true) });
	refresh.is_reported = true;
	COPY_INTO(refresh.name, secret->name);
	refresh.scope = secret->scope;
	refresh.updated_at = secret->updated_at;

	/* Another secret keeper may have used the refresh token before the lock was taken. */
	autosecretjson struct json *tokens = load_tokens(keeper, &entry, &key, NULL);

	if (!tokens || is_fresh(tokens))
		return OBJECT({ "wait", json_of_bool(true) });
	if (json_get(tokens, FAILURE) &&
	    realtime_ms() - json_number(tokens, FAILED_AT, 0) < RETRY_AFTER_FAILURE) {
		error_set(err, STATUS_FAILED, "%s", json_string(tokens, FAILURE, ""));
		return NULL;
	}
	/* If the new refresh token could not be stored, the login would be lost. */
	if (keeper_check_disk_space(keeper, err) < 0)
		return NULL;
	range_try_lock(KEEPER_SANDBOX_FD, KEEPER_REFRESH_LOCK, F_RDLCK);
	refresh.number++;
	refresh.is_reported = false;
	refresh.lock = take_fd(&lock);
	refresh.deadline = deadline_in(REFRESH_TIMEOUT);
	return OBJECT({ "refresh", describe_request(&secret->oauth, tokens) });
}

static const char *token_in(const struct json *response, const char *key)
{
	const char *token = json_string(response, key, "");

	return secret_check_value(token, strlen(token), NULL) == 0 ? token : NULL;
}

static uint64_t next_refresh_time(const struct json *response)
{
	/* Some servers send the number as a string. */
	const struct json *stated = json_get(response, "expires_in");
	uint64_t seconds =
		stated && stated->text ? strtoull(stated->text, NULL, 10) : DEFAULT_LIFETIME;

	seconds = seconds < MIN_LIFETIME   ? MIN_LIFETIME
		  : seconds > MAX_LIFETIME ? MAX_LIFETIME
					   : seconds;
	return realtime_ms() +
	       SECONDS(seconds - (seconds / 2 < MARGIN_SECONDS ? seconds / 2 : MARGIN_SECONDS));
}

/* Returns only an error code of RFC 6749, as the rest of a response may repeat a token. */
static const char *error_code_in(const struct json *response)
{
	static const char *const codes[] = { "invalid_request",	       "invalid_client",
					     "invalid_grant",	       "unauthorized_client",
					     "unsupported_grant_type", "invalid_scope" };

	items_each(code, &codes[0], COUNT(codes))
		if (same(*code, json_string(response, "error", "")))
			return *code;
	return "no access token";
}

static void describe_failure(const struct json *report, const struct json *response,
			     struct error *err)
{
	const uint64_t status = json_number(report, "status", 0);

	if (!status)
		error_set(err, STATUS_FAILED, "cannot reach the token endpoint: %.300s",
			  json_string(report, "failure", ""));
	else
		error_set(err, STATUS_FAILED,
			  "the token endpoint answered with status %" PRIu64 " (%s)%s", status,
			  error_code_in(response),
			  status == 400 || status == 401 ? "; log in again, and set the secret anew"
							 : "");
}

static int apply_response(const struct json *report, struct json *tokens, struct error *err)
{
	const bool succeeded = json_number(report, "status", 0) == 200;
	const char *body = json_string(report, "body", "");
	autosecretjson struct json *response = json_parse(body, strlen(body), NULL);
	const char *access_token = succeeded ? token_in(response, ACCESS_TOKEN) : NULL;
	const char *refresh_token = succeeded ? token_in(response, OAUTH_REFRESH_TOKEN) : NULL;

	if (refresh_token)
		json_put(tokens, OAUTH_REFRESH_TOKEN, json_of_string(refresh_token));
	if (!access_token) {
		describe_failure(report, response, err);
		json_put(tokens, FAILURE, json_of_string(err->text));
		json_put(tokens, FAILED_AT, json_of_number(realtime_ms()));
		return -1;
	}
	json_remove(tokens, FAILURE);
	json_put(tokens, ACCESS_TOKEN, json_of_string(access_token));
	json_put(tokens, REFRESH_AT, json_of_number(next_refresh_time(response)));
	return 0;
}

static int store_response(const struct keeper *keeper, const struct json *report, struct error *err)
{
	autoclose int vault = vault_lock(&keeper->store, NULL);
	autovaultentry struct vault_entry entry = { 0 };
	autovaultkey struct vault_key key = { 0 };
	autosecretjson struct json *tokens = load_tokens(keeper, &entry, &key, err);
	CLEANUP(buf_wipe) struct buf value = { 0 };

	if (!tokens)
		return -1;

	const int result = apply_response(report, tokens, err);
	autofree char *path = vault_path(refresh.name, &refresh.scope, SECRET_SUFFIX);

	json_write(&value, tokens);

	autojson struct json *file = vault_encrypt(&key, &entry.secret, &value, NULL);

	if (vault < 0 || !file || json_save(vault, basename(path), file, DURABLE, NULL) < 0)
		return fail(err, STATUS_FAILED,
			    "cannot store the new token; run space-doctor on the host");
	return result;
}

int oauth_finish_refresh(const struct keeper *keeper, const struct json *report, struct error *err)
{
	int result = -1;

	if (refresh.is_reported || json_number(report, "refreshed", 0) != refresh.number)
		return fail(err, STATUS_FAILED, "the refresh of an access token took too long");
	/* A request that was never sent says nothing about the secret to other sandboxes. */
	if (json_true(report, "sent"))
		result = store_response(keeper, report, err);
	else
		describe_failure(report, NULL, err);
	refresh.is_reported = true;
	oauth_abandon_refresh();

	autojson struct json *record =
		sandbox_audit_record(&keeper->sandbox, "secret.use", refresh.name);

	json_add_string(record, "secret_scope", scope_text(&refresh.scope));
	json_add_string(record, "outcome", result < 0 ? "not_refreshed" : "refreshed");
	json_add_optional(record, "detail", result < 0 ? err->text : NULL);
	audit_write(&keeper->store, record, NULL);
	return result < 0 ? fail_context(err, "%s: cannot refresh the access token", refresh.name)
			  : 0;
}

deadline_t oauth_refresh_deadline(void)
{
	return refresh.lock < 0 ? NEVER : refresh.deadline;
}

void oauth_abandon_refresh(void)
{
	range_try_lock(KEEPER_SANDBOX_FD, KEEPER_REFRESH_LOCK, F_UNLCK);
	close_fd(&refresh.lock);
}
