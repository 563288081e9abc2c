/* The environment variables that make programs with their own lists of CAs trust the gateway. */
#pragma once

#include "base/list.h"

struct ca_paths {
	const char *bundle, *gateway_ca, *java_keystore;
};

extern const struct ca_paths guest_ca_paths;

/*
 * Adds the variables, with values that refer to PATHS. If ENVIRONMENT already sets one of them to a
 * file of certificates under the directory ROOT, it is pointed at the copy from ca_merge() instead.
 */
void ca_environment_merge(struct list *environment, int root, const struct ca_paths *paths);
/* Has PAM, sudo, login shells and systemd set the variables for programs that they start. */
void ca_environment_install(void);
