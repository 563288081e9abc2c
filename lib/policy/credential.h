/*
 * What a secret's name and value may be, and where in a request the value may be inserted. These
 * rules apply to the secrets in the vault and to a policy's header rules.
 */
#pragma once

#include "json/json.h"

#define MAX_SECRET_NAME 100
#define MAX_SECRET_VALUE 8192
#define MAX_PLACEMENT_TEXT 256

enum placement_kind {
	PLACEMENT_HEADER,
	PLACEMENT_BASIC_AUTH,
	PLACEMENT_QUERY,
	PLACEMENT_AWS_SIGV4,
	PLACEMENT_KINDS,
};

/* Where the gateway inserts the value into a request. */
struct secret_placement {
	enum placement_kind kind;
	char *key; /* the header's name, or the query parameter's name */
	/* The header's format, the user for basic authentication, or AWS's REGION/SERVICE. */
	char *format_or_user;
};

void secret_placement_free(struct secret_placement *placement);

/* Accepts the names that are also valid for an environment variable. */
int secret_check_name(const char *name, struct error *err);
/* Accepts the name of any secret. That of an unbound secret need not be valid for a variable. */
int secret_check_unbound_name(const char *name, struct error *err);
int secret_check_value(const char *bytes, size_t size, struct error *err);
int secret_placement_check(const struct secret_placement *placement, struct error *err);

void secret_placement_to_json(const struct secret_placement *placement, struct json *object);
bool secret_placement_from_json(struct secret_placement *placement, const struct json *object);
/* Returns true if both placements use the same header or the same query parameter. */
bool secret_placements_conflict(const struct secret_placement *a, const struct secret_placement *b);
