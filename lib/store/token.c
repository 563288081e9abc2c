#include "store/token.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/audit.h"
#include "store/caller.h"
#include "json/build.h"

/* E2B's clients refuse to send an API key that lacks this prefix. */
#define E2B_PREFIX "e2b_"

/* A read-only token's file has this in place of `scope`, so that a server of release 0.1.0 rejects
 * it. */
#define READ_ONLY_SCOPE "read_only_scope"

#define TOKEN(member) JSON_MEMBER(struct token, member)

/* The expiry is required, so that damage to a file cannot make its token valid for ever. */
static const struct json_mapping token_mapping[] = {
	{ "name", &json_as_text, TOKEN(name), .flags = JSON_REQUIRED | JSON_NOT_EMPTY },
	{ "scope", &json_as_scope, TOKEN(scope), .flags = JSON_REQUIRED },
	{ "created_at", &json_as_optional_time, TOKEN(created_at) },
	{ "expires_at", &json_as_optional_time, TOKEN(expires_at), .flags = JSON_REQUIRED },
	{ "read_only", &json_as_bool, TOKEN(read_only) },
	{ "delegated", &json_as_bool, TOKEN(delegated), .flags = JSON_OMIT_ZERO },
	{ 0 },
};

static int fail_invalid_token(struct error *err)
{
	return fail(err, STATUS_DENIED, "the token is not valid");
}

static char *token_path(const char *id)
{
	return format_string(TOKENS_DIR "/%s" TOKEN_SUFFIX, id);
}

static int read_token(const struct store *store, const char *id, struct token *token,
		      struct error *err)
{
	if (!is_hex(id, DIGEST_SIZE - 1))
		return fail_invalid_token(err);

	struct error cause = { 0 };
	autofree char *path = token_path(id);
	autojson struct json *file = json_load(store->dir, path, &cause);
	struct token read = { 0 };

	if (!file && cause.cause)
		return cause.cause == ENOENT ? fail_invalid_token(err)
					     : fail(err, STATUS_FAILED, "%s", cause.text);
	if (json_get(file, READ_ONLY_SCOPE))
		json_put(file, "scope", json_copy_field(file, READ_ONLY_SCOPE));
	if (json_decode(token_mapping, file, &read, NULL) < 0)
		return fail_invalid_token(err);
	COPY_INTO(read.id, id);
	*token = read;
	return 0;
}

static bool token_has_expired(const struct token *token)
{
	return token->expires_at && token->expires_at <= realtime_ms();
}

int token_load(const struct store *store, const char *id, struct token *token, struct error *err)
{
	if (read_token(store, id, token, err) < 0)
		return -1;
	return token_has_expired(token) ? fail(err, STATUS_DENIED, "the token has expired") : 0;
}

int token_check(const struct store *store, const char *text, struct token *token, struct error *err)
{
	char id[DIGEST_SIZE];

	if ((!starts_with(text, TOKEN_PREFIX) && !starts_with(text, E2B_PREFIX)) ||
	    !is_hex(strchr(text, '_') + 1, TOKEN_DIGITS))
		return fail_invalid_token(err);
	return digest_of_text(strchr(text, '_') + 1, id, err) < 0
		       ? -1
		       : token_load(store, id, token, err);
}

struct json *token_to_json(const struct token *token)
{
	struct json *object = json_encode(token_mapping, token, json_new(JSON_OBJECT));

	json_remove(object, "delegated");
	return object;
}

/* Adds NAME=ID to INDEX for every token, including tokens that the caller cannot see. */
static int index_tokens(const struct store *store, struct list *index, struct error *err)
{
	autolist struct list files = { 0 };
	struct token token;

	if (dir_list(store->dir, TOKENS_DIR, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		*strchrnul(files.items[i], '.') = '\0';
		if (read_token(store, files.items[i], &token, err) == 0)
			list_adopt(index, format_string("%s=%s", token.name, token.id));
		else if (err->status != STATUS_DENIED)
			return -1;
	}
	list_sort(index);
	return 0;
}

static bool read_if_visible(const struct store *store, const char *id, struct token *token)
{
	return id && read_token(store, id, token, NULL) == 0 &&
	       caller_can_see(scope_text(&token->scope));
}

struct json *token_list(const struct store *store, struct error *err)
{
	autolist struct list index = { 0 };
	struct token token;

	if (index_tokens(store, &index, err) < 0)
		return NULL;

	struct json *rows = json_new(JSON_ARRAY);

	for (size_t i = 0; i < index.count; i++)
		if (read_if_visible(store, strrchr(index.items[i], '=') + 1, &token))
			json_add_bool(json_add(rows, NULL, token_to_json(&token)), "expired",
				      token_has_expired(&token));
	return rows;
}

static int audit(const struct store *store, const char *action, const struct token *token,
		 struct error *err)
{
	autojson struct json *record =
		audit_record_new(action, scope_text(&token->scope), NULL, NULL);

	json_add_string(record, "detail", token->name);
	return audit_write(store, record, err);
}

/* Validates NAME, locks the tokens directory and fills INDEX. Returns the locked directory. */
static int begin_edit(const struct store *store, const char *name, struct list *index,
		      struct error *err)
{
	const size_t max_length = sizeof((struct token *)NULL)->name - 1;

	if (plain_name_check(name, max_length, "a name", err) < 0)
		return -1;

	autoclose int tokens = dir_lock(store->dir, TOKENS_DIR, LOCK_EX, err);

	return tokens < 0 || index_tokens(store, index, err) < 0 ? -1 : take_fd(&tokens);
}

int token_create(const struct store *store, const char *name, struct token *token,
		 char text[TOKEN_SIZE], struct error *err)
{
	autolist struct list index = { 0 };
	autoclose int tokens = begin_edit(store, name, &index, err);
	char *digits = stpcpy(text, TOKEN_PREFIX);
	uint8_t bytes[TOKEN_DIGITS / 2];

	if (tokens < 0 || caller_require_scope(&token->scope, err) < 0)
		return -1;
	if (pairs_get(&index, name))
		return fail(err, STATUS_CONFLICT, "%s: the name is taken by another token", name);
	random_bytes(bytes, sizeof bytes);
	hex_encode(digits, bytes, sizeof bytes);
	COPY_INTO(token->name, name);
	token->created_at = realtime_ms();
	token->delegated = caller_is_confined();
	if (digest_of_text(digits, token->id, err) < 0 ||
	    (!token->delegated && audit_grant_budget(store, &token->scope, err) < 0) ||
	    audit(store, "token.create", token, err) < 0)
		return -1;

	autojson struct json *file = json_encode(token_mapping, token, json_new(JSON_OBJECT));
	autofree char *path = token_path(token->id);

	if (token->read_only) {
		json_add(file, READ_ONLY_SCOPE, json_copy_field(file, "scope"));
		json_remove(file, "scope");
	}
	return json_save(tokens, basename(path), file, DURABLE, err);
}

int token_remove(const struct store *store, const char *name, struct error *err)
{
	autolist struct list index = { 0 };
	autoclose int tokens = begin_edit(store, name, &index, err);
	struct token token;

	if (tokens < 0)
		return -1;
	if (!read_if_visible(store, pairs_get(&index, name), &token))
		return fail(err, STATUS_NOT_FOUND, "%s: no such token", name);

	autofree char *path = token_path(token.id);

	if (unlinkat(store->dir, path, 0) < 0)
		return fail_errno(err, "cannot remove %s", path);
	/* Write the audit log last and ignore failure: nothing may prevent revoking a token. */
	audit(store, "token.remove", &token, NULL);
	return file_sync(tokens, ".", err);
}
