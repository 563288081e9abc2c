/* The environment variables that make programs with their own lists of CAs trust the gateway. */
#pragma once

#include "base/list.h"

struct ca_paths {
	const char *bundle, *gateway_ca, *java_keystore;
};

/* Adds each variable that ENVIRONMENT does not have yet, with a value that refers to PATHS. */
void ca_environment_add_missing(struct list *environment, const struct ca_paths *paths);
/*
 * Adds the variables for a command. If ENVIRONMENT already sets one of them to a file of
 * certificates, the variable is pointed at a copy of that file with the gateway's CA added. Call it
 * as root.
 */
void ca_environment_merge(struct list *environment);
/* Has PAM, sudo, login shells and systemd set the variables for programs that they start. */
void ca_environment_install(void);
