/*
 * Tokens that grant access to a single sandbox or volume. Such a token is the ID of the API token
 * to which it was issued, followed by a signature. It is therefore not stored anywhere, and it
 * stops being valid when that API token is removed or expires.
 */
#pragma once

#include "api/signer.h"
#include "store/token.h"

/*
 * An access token is for the sandbox's commands and files. A traffic token is for all of its ports.
 */
#define ACCESS_PURPOSE "access"
#define TRAFFIC_PURPOSE "traffic"
/* A volume token is for a volume's files. The parameter SANDBOX is then the volume's ID. */
#define VOLUME_PURPOSE "volume"
/* An upload token is for one archive of a template build. SANDBOX is then its hash and an expiry.
 */
#define UPLOAD_PURPOSE "upload"

/* OWNER is the ID of an API token. The caller frees the result. */
char *sandbox_token_create(const struct signer *signer, const char *purpose, const char *sandbox,
			   const char *owner);
/*
 * Returns whether TOKEN was issued for this purpose and sandbox, and its API token is still valid.
 */
bool sandbox_token_valid(const struct store *store, const char *purpose, const char *sandbox,
			 const char *token);
/* The same, and sets OWNER to that API token. */
bool sandbox_token_load_owner(const struct store *store, const char *purpose, const char *sandbox,
			      const char *token, struct token *owner);
