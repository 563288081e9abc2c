#include "api/sandbox_token.h"

#include <string.h>

#include "base/text.h"

char *sandbox_token_create(const struct signer *signer, const char *purpose, const char *sandbox,
			   const char *owner)
{
	autofree char *subject = format_string("%s %s", purpose, owner);

	return format_string("%s%s", owner, signer_sign(signer, subject, sandbox).text);
}

bool sandbox_token_load_owner(const struct store *store, const char *purpose, const char *sandbox,
			      const char *token, struct token *owner)
{
	autofree char *owner_id = copy_bytes(token, strnlen(token, DIGEST_SIZE - 1));
	struct signer signer;
	struct error err;

	if (!signer_load(store, &signer))
		return false;

	autofree char *expected = sandbox_token_create(&signer, purpose, sandbox, owner_id);

	return constant_time_equal(expected, token) &&
	       token_load(store, owner_id, owner, &err) == 0;
}

bool sandbox_token_valid(const struct store *store, const char *purpose, const char *sandbox,
			 const char *token)
{
	struct token owner;

	return sandbox_token_load_owner(store, purpose, sandbox, token, &owner);
}
