/*
 * The value of a secret, as it is encrypted. For most secrets it is the text that a request
 * carries. For OAuth and AWS secrets it is a JSON object with the fields below.
 */
#pragma once

#include "vault/secret.h"

#define OAUTH_REFRESH_TOKEN "refresh_token"
#define OAUTH_CLIENT_SECRET "client_secret" /* optional */

#define AWS_KEY_ID "AccessKeyId"
#define AWS_SECRET_KEY "SecretAccessKey"
#define AWS_SESSION_TOKEN "SessionToken" /* optional */

#define autosecretjson CLEANUP(secret_json_wipe)

/* Validates what the user has given as the value of SECRET, and appends the value to VALUE. */
int secret_value_from_input(const struct secret *secret, const struct buf *input, struct buf *value,
			    struct error *err);
/* Like json_free(), but first zeroes every string. */
void secret_json_wipe(struct json **value);
