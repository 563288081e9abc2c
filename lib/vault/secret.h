/*
 * A secret's description, which is everything except its value: its name and scope, the requests
 * that may carry it, and where in a request it is inserted.
 */
#pragma once

#include "policy/credential.h"
#include "store/scope.h"
#include "json/json.h"

#define MAX_SECRETS 32 /* per sandbox */
#define MAX_RATE 100000
/* In place of a secret's value, the guest sees this prefix followed by the secret's name. */
#define SECRET_PLACEHOLDER_PREFIX "space-placeholder-"

/* How the refresh token of an OAuth secret is exchanged for the access token that is sent. */
struct secret_oauth {
	char *token_url; /* null for any other secret */
	char *client_id; /* may be null */
	bool uses_json;	 /* the request's body is JSON, and not a form */
};

struct secret_rate {
	uint64_t count, period_ms; /* COUNT uses per period; 0 for no limit */
};

struct secret {
	char name[MAX_SECRET_NAME + 1];
	struct scope scope;
	bool inherit;
	/* The secret has no hosts and no placement. A policy's header rules supply them. */
	bool unbound;
	struct list hosts;	    /* each NAME:PORT */
	struct list methods, paths; /* empty for any, except TRACE and TRACK */
	struct secret_placement placement;
	struct secret_oauth oauth;
	struct secret_rate rate;
	struct json *metadata; /* the owner's notes, as an object; may be null */
	uint64_t version;      /* how many values the secret has had */
	uint64_t created_at, updated_at, expires_at; /* in Unix milliseconds, or 0 */
};

void secret_free(struct secret *secret);

/* Validates TEXT, which is NAME or NAME:PORT, and adds it to HOSTS. The default port is 443. */
int secret_hosts_add(struct list *hosts, const char *text, struct error *err);
/* Validates the URL of a token endpoint. Returns it in normal form, for the caller to free. */
char *secret_token_url_normalize(const char *text, struct error *err);

struct json *secret_to_json(const struct secret *secret);
bool secret_from_json(struct secret *secret, const struct json *object);

/* Returns true if the secret may be sent to HOST and PORT. A PORT of 0 matches any port. */
bool secret_is_for_host(const struct secret *secret, const char *host, uint16_t port);
/* Returns true if the secret's methods and paths allow the request. */
bool secret_is_for_request(const struct secret *secret, const char *method, const char *path);
bool secret_has_expired(const struct secret *secret);
