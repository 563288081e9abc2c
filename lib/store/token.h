/*
 * API tokens, stored as tokens/HASH.json. A token's text is never stored and never compared. Its
 * SHA-256 hash is the name of the file to open.
 */
#pragma once

#include "store/digest.h"
#include "store/scope.h"
#include "store/store.h"
#include "json/json.h"

#define TOKEN_PREFIX "spt_"
#define TOKEN_DIGITS 64
#define TOKEN_SIZE (sizeof TOKEN_PREFIX + TOKEN_DIGITS)

#define READ_ONLY_REFUSAL "the token is read-only, so it can only list and inspect"

struct token {
	char name[64];
	struct scope scope;
	char id[DIGEST_SIZE];		 /* the token's hash */
	uint64_t created_at, expires_at; /* Unix milliseconds; expires_at is 0 for never */
	bool read_only;
	bool delegated; /* created by a confined caller, so its scope does not become a tenant */
};

/* Looks up a token by its TEXT. Fails with STATUS_DENIED if it is unknown, malformed or expired. */
int token_check(const struct store *store, const char *text, struct token *token,
		struct error *err);
/* Like token_check(), but looks the token up by its hash. */
int token_load(const struct store *store, const char *id, struct token *token, struct error *err);
/*
 * Returns a JSON array of the tokens that the caller can see, including expired tokens, sorted by
 * name. Returns NULL on failure.
 */
struct json *token_list(const struct store *store, struct error *err);
struct json *token_to_json(const struct token *token);

/*
 * Creates a token, and writes its secret text to TEXT. The caller sets the scope, the expiry and
 * `read_only` in TOKEN, and this function fills in the other fields.
 */
int token_create(const struct store *store, const char *name, struct token *token,
		 char text[TOKEN_SIZE], struct error *err);
int token_remove(const struct store *store, const char *name, struct error *err);
