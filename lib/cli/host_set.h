/*
 * Host sets: files that list hosts, one on each line, and that @NAME stands for in a network
 * option. A user's own set hides the administrator's set of the same name.
 */
#pragma once

#include "cli/cli.h"

/* The label with which space-agent names the host set for `space-net allow --remember`. */
#define REMEMBER_LABEL "agent.host-set"
#define REMEMBER_PREFIX "repository-"
/* The denied hosts are in the set that has the same name followed by this. */
#define DENIED_SUFFIX "-denied"

/* Like add_text(). For @NAME, a client also reads its user's set, to send it to the server. */
option_setter add_host_or_set;

/* Adds each of the ARGUMENTS to HOSTS, with every @NAME replaced by the hosts of that set. */
int host_sets_expand(const struct list *arguments, struct list *hosts, struct error *err);

int host_set_check_name(const char *name, struct error *err);
/* These concern the user's own set. A served tool cannot call them. */
bool host_set_exists(const char *name);
/* Creates the set if necessary. It keeps the lines that it has, except for the hosts in REMOVED. */
int host_set_update(const char *name, const struct list *added, const struct list *removed,
		    struct error *err);

/*
 * Returns the path of RELATIVE in the user's configuration directory, ~/.config/space, or NULL if
 * the user has no home. The caller frees the result.
 */
char *user_config_path(const char *relative);
