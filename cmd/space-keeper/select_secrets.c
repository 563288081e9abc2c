/*
 * Decides which secrets a request may carry, and sends them to the gateway. This is a trust
 * boundary: the gateway parses the guest's traffic, so the host, method, path, expiry and rate
 * limit of each secret are checked here. No secret is sent before its use has been written to the
 * audit log and synced to disk.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/aws_sigv4.h"
#include "ipc/secret_keeper.h"
#include "keeper.h"
#include "oauth.h"
#include "store/audit.h"
#include "vault/ratelimit.h"
#include "vault/value.h"
#include "json/build.h"

#define MAX_AUDITED_PATH 1024
#define REFRESH_AUDIT_BYTES 1024 /* at most, for the record of one refresh */

enum outcome {
	UNRELATED, /* the secret has nothing to do with the request, and is not audited */
	SENT,
	WRONG_HOST,
	NOT_TLS,
	OUT_OF_BOUNDS,
	DISPLACED,
	EXPIRED,
	MISSING,
	RATE_LIMITED,
	UNUSABLE,
	TOKEN_REQUEST, /* the guest has called the token endpoint, and gets placeholders */
	WITHHELD,      /* it would have been sent, but the request is refused */
};

static const char *const outcome_names[] = {
	[SENT] = "sent",
	[WRONG_HOST] = "wrong_host",
	[NOT_TLS] = "not_tls",
	[OUT_OF_BOUNDS] = "out_of_bounds",
	[DISPLACED] = "displaced",
	[EXPIRED] = "expired",
	[MISSING] = "missing",
	[RATE_LIMITED] = "rate_limited",
	[UNUSABLE] = "unusable",
	[WITHHELD] = "withheld",
	[TOKEN_REQUEST] = "token_request",
};

/* One of the sandbox's secrets, considered for one request. */
struct candidate {
	const char *name;
	/* The request contains the secret's placeholder. */
	bool mentioned;
	bool from_credential_rule; /* only the policy's credential rules grant the secret */
	const struct header_rule *header_rule; /* the rule that grants an unbound secret, or null */
	struct vault_entry entry;
	struct buf value; /* for an OAuth secret, the access token */
	bool needs_refresh;
	enum outcome outcome;
	int ratelimit_fd; /* open from the rate check until the use is synced to disk */
};

/* State shared by the queries that are answered together. */
struct batch {
	struct audit_receipt receipt;
	bool disk_space_checked;
};

struct request {
	const struct keeper *keeper;
	struct batch *batch;
	const char *host, *method, *path;
	uint16_t port;
	bool tls, path_truncated;
	size_t audit_bytes;
	struct candidate candidates[MAX_SECRETS + MAX_CREDENTIAL_SECRETS + MAX_HEADER_RULE_SECRETS];
	size_t count;
	unsigned status; /* the HTTP status of a refusal, or 0 */
	struct error error;
	uint64_t wait_ms;
	struct json *retry; /* the whole answer, if an access token must be refreshed first */
};

static void refuse(struct request *request, unsigned status, const struct error *error)
{
	if (!request->status) {
		request->status = status;
		request->error = *error;
	}
}

/* The guest sees the error, so it must not name the host's files. */
static int load_vault_key(struct vault_key *key, const char *secret, struct error *err)
{
	if (vault_key_load(key, NULL) == 0)
		return 0;
	return fail(err, STATUS_FAILED,
		    "%s: cannot load the encryption key; run space-doctor on the host", secret);
}

/* Uses the secret's current header, which may have changed since the rule was validated. */
static bool credential_rule_allows(const struct request *request, const struct candidate *candidate,
				   const char *path)
{
	const struct secret_placement *placement = &candidate->entry.secret.placement;

	return placement->kind != PLACEMENT_QUERY &&
	       same_or_null(credential_rules_find_secret(&request->keeper->policy.credentials,
							 request->host, request->port,
							 request->method, path, placement->key),
			    candidate->name);
}

/* An unbound secret gets the host and the header of its header rule, for this request alone. */
static int load_secret(const struct request *request, struct candidate *candidate,
		       struct error *err)
{
	const struct keeper *keeper = request->keeper;
	const struct header_rule *rule = candidate->header_rule;
	struct secret *secret = &candidate->entry.secret;

	if ((rule ? vault_find_unbound : vault_find)(&keeper->store, candidate->name,
						     &keeper->sandbox.scope, &candidate->entry,
						     err) < 0)
		return -1;
	if (rule) {
		list_adopt(&secret->hosts, format_string("%s:%d", request->host, HEADER_RULE_PORT));
		secret->placement =
			(struct secret_placement){ PLACEMENT_HEADER, copy_string(rule->name),
						   copy_string(rule->value) };
	}
	return 0;
}

static enum outcome authorize_secret(struct request *request, struct candidate *candidate)
{
	const struct secret *secret = &candidate->entry.secret;
	const char *path = request->path_truncated ? "" : request->path;
	autovaultkey struct vault_key key = { 0 };
	struct error err;

	if (load_secret(request, candidate, &err) < 0 ||
	    load_vault_key(&key, candidate->name, &err) < 0 ||
	    vault_decrypt(&key, &candidate->entry, &candidate->value, &err) < 0) {
		/*
		 * A damaged secret refuses every request, as its hosts and the value to redact are
		 * unknown.
		 */
		if (err.status == STATUS_NOT_FOUND && !candidate->mentioned)
			return UNRELATED;
		refuse(request, err.status == STATUS_NOT_FOUND ? 403 : 502, &err);
		return err.status == STATUS_NOT_FOUND ? MISSING : UNUSABLE;
	}
	if (secret->oauth.token_url)
		candidate->needs_refresh = !oauth_take_access_token(&candidate->value);
	if (request->tls &&
	    oauth_is_token_request(secret, request->host, request->port, request->path))
		return TOKEN_REQUEST;
	if (!request->tls || !secret_is_for_host(secret, request->host, request->port))
		return !candidate->mentioned ? UNRELATED : request->tls ? WRONG_HOST : NOT_TLS;
	if (!secret_is_for_request(secret, request->method, path) ||
	    (candidate->from_credential_rule && !credential_rule_allows(request, candidate, path)))
		return OUT_OF_BOUNDS;
	if (!secret_has_expired(secret))
		return SENT;
	error_set(&err, STATUS_DENIED, "%s: the secret has expired", candidate->name);
	if (candidate->mentioned)
		refuse(request, 403, &err);
	return EXPIRED;
}

/*
 * If two secrets need the same header or query parameter, the one that the request mentions wins,
 * or else the earlier one.
 */
static void resolve_placement_conflicts(struct request *request)
{
	items_each(late, request->candidates, request->count)
		for (struct candidate *early = request->candidates; early < late; early++)
			if (early->outcome == SENT && late->outcome == SENT &&
			    secret_placements_conflict(&early->entry.secret.placement,
						       &late->entry.secret.placement))
				(late->mentioned && !early->mentioned ? early : late)->outcome =
					DISPLACED;
}

static void refresh_if_needed(struct request *request, struct candidate *candidate)
{
	struct error err;

	if (request->status || request->retry || !candidate->needs_refresh ||
	    candidate->outcome != SENT)
		return;
	request->retry = oauth_begin_refresh(request->keeper, &candidate->entry.secret, &err);
	if (request->retry)
		return;
	candidate->outcome = UNUSABLE;
	error_prefix(&err, "%s: cannot refresh the access token", candidate->name);
	refuse(request, 502, &err);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct candidate *)a)->name, ((const struct candidate *)b)->name);
}

static void check_rate(struct request *request, struct candidate *candidate)
{
	const struct secret *secret = &candidate->entry.secret;
	struct error err;

	candidate->ratelimit_fd = secret_ratelimit_open(&request->keeper->store, secret, &err);
	if (candidate->ratelimit_fd < 0) {
		candidate->outcome = UNUSABLE;
		refuse(request, 502, &err);
		return;
	}
	request->wait_ms =
		secret_ratelimit_delay_ms(candidate->ratelimit_fd, &secret->rate, realtime_ms());
	if (request->wait_ms) {
		candidate->outcome = RATE_LIMITED;
		error_set(&err, STATUS_DENIED, "%s: the secret has reached its rate limit",
			  candidate->name);
		refuse(request, 429, &err);
	}
}

static void apply_rate_limits(struct request *request)
{
	struct candidate *const end = request->candidates + request->count;
	struct error err;

	qsort(request->candidates, request->count, sizeof *request->candidates, by_name);
	for (struct candidate *candidate = request->candidates; candidate < end && !request->status;
	     candidate++)
		if (candidate->outcome == SENT && candidate->entry.secret.rate.count)
			check_rate(request, candidate);
	for (struct candidate *candidate = request->candidates; candidate < end; candidate++) {
		if (candidate->ratelimit_fd >= 0 && !request->status &&
		    secret_ratelimit_count_use(candidate->ratelimit_fd, realtime_ms(), &err) < 0)
			refuse(request, 502, &err);
		if (candidate->ratelimit_fd >= 0)
			flock(candidate->ratelimit_fd, LOCK_UN);
	}
}

static int write_audit_record(struct request *request, const struct candidate *candidate,
			      struct error *err)
{
	const struct keeper *keeper = request->keeper;
	const enum outcome outcome =
		candidate->outcome == SENT && request->status ? WITHHELD : candidate->outcome;
	autojson struct json *record =
		sandbox_audit_record(&keeper->sandbox, "secret.use", candidate->name);
	autofree char *path = copy_bytes(request->path, strnlen(request->path, MAX_AUDITED_PATH));
	autobuf struct buf line = { 0 };

	/* A guest must not be able to use up the disk space that other sandboxes need. */
	if (!request->batch->disk_space_checked && keeper_check_disk_space(keeper, err) < 0)
		return fail_context(err, "cannot write the audit log");
	request->batch->disk_space_checked = true;
	json_add_optional(record, "secret_scope",
			  candidate->value.size || candidate->needs_refresh
				  ? scope_text(&candidate->entry.secret.scope)
				  : NULL);
	json_add_string(record, "host", request->host);
	json_add_number(record, "port", request->port);
	json_add_string(record, "method", request->method);
	json_add_string(record, "path", path);
	json_add_string(record, "outcome", outcome_names[outcome]);
	json_add_optional(record, "detail", outcome == UNUSABLE ? request->error.text : NULL);
	json_write(&line, record);
	request->audit_bytes += line.size;
	return audit_append(&keeper->store, record, &request->batch->receipt, err);
}

static void audit(struct request *request)
{
	struct error err;

	items_each(candidate, request->candidates, request->count)
		if (candidate->outcome != UNRELATED &&
		    write_audit_record(request, candidate, &err) < 0)
			refuse(request, err.cause == EDQUOT ? 429 : 502, &err);
}

/* The gateway never gets the secret access key, but only a key for one day and one service. */
static void add_signing_key(struct json *message, const struct candidate *candidate)
{
	autosecretjson struct json *keys =
		json_parse(candidate->value.data, candidate->value.size, NULL);
	const uint64_t now = realtime_ms();
	char signing_key[AWS_HASH_SIZE];

	aws_derive_signing_key(json_string(keys, AWS_SECRET_KEY, ""),
			       candidate->entry.secret.placement.format_or_user, now, signing_key);
	json_add_string(message, "key_id", json_string(keys, AWS_KEY_ID, ""));
	json_add_optional(message, "session_token", json_string(keys, AWS_SESSION_TOKEN, NULL));
	json_add_number(message, "time", now);
	json_add_string(message, "value", signing_key);
}

/*
 * This is also called for a secret that must not go in the request, because the gateway needs the
 * value in order to redact it from the response.
 */
static void send_secret(struct candidate *candidate)
{
	const struct secret *secret = &candidate->entry.secret;
	autosecretjson struct json *message = json_new(JSON_OBJECT);

	secret_placement_to_json(&secret->placement, message);
	json_add_bool(message, "send", candidate->outcome == SENT);
	json_add_bool(message, "narrow",
		      candidate->from_credential_rule || secret->methods.count ||
			      secret->paths.count);
	if (secret->placement.kind == PLACEMENT_AWS_SIGV4)
		add_signing_key(message, candidate);
	else
		json_add_string(message, "value", buf_string(&candidate->value));
	json_send(KEEPER_SOCKET_FD, message, -1);
}

static void decide_request(struct request *request)
{
	for (size_t i = 0; i < request->count; i++)
		request->candidates[i].outcome = authorize_secret(request, &request->candidates[i]);
	resolve_placement_conflicts(request);
	for (size_t i = 0; i < request->count; i++)
		refresh_if_needed(request, &request->candidates[i]);
	if (request->retry)
		return;
	apply_rate_limits(request);
	audit(request);
}

/* A rate limit that lost its count in a power failure would allow the same uses again. */
static int sync_ratelimits(const struct request *request, struct error *err)
{
	items_each(candidate, request->candidates, request->count)
		if (candidate->ratelimit_fd >= 0 && !request->status &&
		    fdatasync(candidate->ratelimit_fd) < 0)
			return fail_errno(err, "%s: cannot sync the rate limit counter",
					  candidate->name);
	return 0;
}

static void answer_request(struct request *request, struct json *last)
{
	struct error err;

	items_each(candidate, request->candidates, request->count) {
		if (candidate->outcome == TOKEN_REQUEST && !request->status) {
			json_add(last, "placeholder",
				 json_of_format(SECRET_PLACEHOLDER_PREFIX "%s", candidate->name));
			return;
		}
	}
	if (sync_ratelimits(request, &err) < 0)
		refuse(request, 502, &err);
	items_each(candidate, request->candidates, request->count)
		if (!request->status && candidate->value.size &&
		    secret_is_for_host(&candidate->entry.secret, request->host, 0))
			send_secret(candidate);
}

static bool host_has_secret(struct request *request)
{
	struct error err;

	/* A damaged secret counts too, so that the request is intercepted and can get an error. */
	items_each(candidate, request->candidates, request->count)
		if (load_secret(request, candidate, &err) < 0
			    ? err.status != STATUS_NOT_FOUND
			    : secret_is_for_host(&candidate->entry.secret, request->host, 0) ||
				      oauth_has_token_host(&candidate->entry.secret, request->host))
			return true;
	return false;
}

static void add_candidate(struct request *request, const char *name, bool from_credential_rule,
			  const struct list *mentions)
{
	request->candidates[request->count++] =
		(struct candidate){ .name = name,
				    .mentioned = list_has(mentions, name),
				    .from_credential_rule = from_credential_rule,
				    .ratelimit_fd = -1 };
}

/* Where a header rule sets its header, it asks for its secret as a placeholder would. */
static void add_header_rule_candidates(struct request *request)
{
	const struct header_rules *rules = &request->keeper->policy.headers;

	items_each(rule, rules->items, rules->count)
		if (rule->secret && header_rule_applies(rules, rule, request->host))
			request->candidates[request->count++] = (struct candidate){
				.name = rule->secret,
				.mentioned = request->tls && request->port == HEADER_RULE_PORT,
				.header_rule = rule,
				.ratelimit_fd = -1,
			};
}

static struct request *process_query(const struct keeper *keeper, struct batch *batch,
				     const struct json *query)
{
	const struct list *names = &keeper->sandbox.secrets;
	const struct list *rule_secrets = &keeper->policy.credentials.secrets;
	struct request *request = allocate(sizeof *request);
	autolist struct list mentions = { 0 };

	request->keeper = keeper;
	request->batch = batch;
	if (json_get(query, "refreshed") != NULL) {
		if (oauth_finish_refresh(keeper, query, &request->error) < 0)
			request->status = 502;
		return request;
	}
	request->host = json_string(query, "host", "");
	request->port = (uint16_t)json_number(query, "port", 1);
	request->tls = json_true(query, "tls") && request->port;
	request->method = json_string(query, "method", NULL);
	request->path = json_string(query, "path", "");
	request->path_truncated = json_true(query, "cut");
	json_list(query, "mentions", &mentions);
	for (size_t i = 0; i < names->count && i < MAX_SECRETS; i++)
		add_candidate(request, names->items[i], false, &mentions);
	for (size_t i = 0; i < rule_secrets->count; i++)
		if (!list_has(names, rule_secrets->items[i]))
			add_candidate(request, rule_secrets->items[i], true, &mentions);
	add_header_rule_candidates(request);
	if (request->method)
		decide_request(request);
	return request;
}

static void send_answer(struct request *request)
{
	autojson struct json *last = json_new(JSON_OBJECT);

	if (request->method && !request->retry)
		answer_request(request, last);
	else if (request->host && !request->method)
		json_add_bool(last, "bound", host_has_secret(request));
	if (request->status) {
		json_add_number(last, "status", request->status);
		json_add_string(last, "message", request->error.text);
		json_add_number(last, "retry_after",
				request->wait_ms ? (request->wait_ms + 999) / 1000 : 1);
	}
	json_send(KEEPER_SOCKET_FD, request->retry ? request->retry : last, -1);
}

static void request_free(struct request *request)
{
	items_each(candidate, request->candidates, request->count) {
		vault_entry_free(&candidate->entry);
		buf_wipe(&candidate->value);
		close_fd(&candidate->ratelimit_fd);
	}
	secret_json_wipe(&request->retry);
	free(request);
}

size_t keeper_answer(const struct keeper *keeper, const struct json *queries)
{
	struct request *requests[MAX_KEEPER_QUERIES];
	size_t count = 0, audit_bytes = 0, reports = 0;
	struct batch batch = { 0 };
	struct error err;

	json_each(query, queries) {
		requests[count] = process_query(keeper, &batch, query);
		reports += json_get(query, "refreshed") != NULL;
		audit_bytes += requests[count++]->audit_bytes;
	}

	const bool sync_failed =
		audit_bytes && audit_sync(&keeper->store, &batch.receipt, &err) < 0;

	for (size_t i = 0; i < count; i++) {
		if (sync_failed && requests[i]->audit_bytes)
			refuse(requests[i], 502, &err);
		send_answer(requests[i]);
		request_free(requests[i]);
	}
	audit_apply_retention(&keeper->store, &batch.receipt);
	return audit_bytes + reports * REFRESH_AUDIT_BYTES;
}
