/* Configures OpenSSH's client to reach sandboxes, either in a file or on its command line. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"

#define HOST_SUFFIX ".space"
/* The login name that stands for the sandbox's default user, since ssh always sends a name. */
#define DEFAULT_LOGIN "sandbox-default"

struct session_options {
	const char *user;
	bool forward_agent, terminal;
	struct list ssh_options;
};

/* Appends the text for ssh_config(5). */
int client_add_config(struct buf *out, struct error *err);
/* Builds the command line of an ssh that runs COMMAND, which may be empty, in SANDBOX. */
int client_build_command(struct list *argv, const struct session_options *options,
			 const char *sandbox, char *const *command, struct error *err);
