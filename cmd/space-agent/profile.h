/* Agent profiles, which space-agent-profile(5) describes. */
#pragma once

#include "json/json.h"

#define PROFILE_FILE "profile.json"

struct credential {
	char *variable; /* the environment variable from which the agent takes it */
	struct list hosts, options;
	char *prefix;	       /* how a pasted value starts, or null */
	char *token_url;       /* null unless the value is an OAuth refresh token */
	char *login_field;     /* where the agent's own login file has the value, or null */
	struct list login_env; /* VARIABLE=FIELD, for parts of that file that are not secret */
};

struct profile {
	char *name, *dir;
	struct list command, allowed, build_allowed, env;
	uint64_t cpus; /* 0 for the default */
	char *memory, *prompt;
	struct json *credential_list;
	struct credential *credentials;
	size_t credential_count;
};

#define autoprofile CLEANUP(profile_free)

/* Free PROFILE even if this fails. */
int profile_load(const char *name, struct profile *profile, struct error *err);
void profile_free(struct profile *profile);
/* Adds the name of every profile to NAMES, in order. */
void profile_list(struct list *names);
