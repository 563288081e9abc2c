/*
 * Finds, asks for and stores the credential with which an agent calls its API. A profile lists the
 * alternatives, of which one is used.
 */
#pragma once

#include "policy/policy.h"
#include "profile.h"

/* What a sandbox needs in order to use the chosen credential. */
struct access {
	struct list secrets;
	struct list env;      /* VARIABLE=PLACEHOLDER, and the details of a login */
	struct policy policy; /* allows the API's hosts */
};

#define autoaccess CLEANUP(access_free)

/*
 * Takes the credential from the environment, or else from the secrets that SCOPE can use, or else
 * from the user's terminal.
 */
int credentials_choose(const struct profile *profile, const char *scope, struct access *access,
		       struct error *err);
void access_free(struct access *access);

/* Stores the login in the file LOGIN_PATH or, if that is null, a key from the user. */
int credentials_log_in(const struct profile *profile, const char *login_path, struct error *err);
/* Whether SECRET is one of the secrets that hold this profile's credentials. */
bool credentials_include(const struct profile *profile, const char *secret);
