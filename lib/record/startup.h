/*
 * What a sandbox runs after each boot, as `space-template set` configures it. A sandbox keeps its
 * own copy, so a later change of the template does not affect it.
 */
#pragma once

#include "store/template.h"
#include "json/mapping.h"

/* Every sandbox's start command has this ID, under which the agent keeps its output. */
#define START_COMMAND_ID "proc_00000000-0000-0000-0000-000000000000"
#define STARTUP_KEY_SIZE 33

/* All members are zero if the sandbox runs nothing. */
struct startup {
	struct list argv; /* the start command, or empty */
	char *init;	  /* the program that becomes process 1, or null */
	char *ready;	  /* a shell command that succeeds once the service is ready, or null */
	/* The template's settings, with which both commands run. */
	struct list env;
	char *user, *workdir;
};

extern const struct json_codec json_as_startup;

#define autostartup CLEANUP(startup_free)

void startup_free(struct startup *startup);
struct startup startup_copy(const struct startup *startup);
bool startup_is_set(const struct startup *startup);
struct json *startup_to_json(const struct startup *startup);

/*
 * Fills in STARTUP from the template's defaults. If those say nothing about it, a committed
 * template release has the start-up of its sandbox. The caller frees STARTUP even after a failure.
 */
int startup_plan(const struct template_release *release, struct startup *startup,
		 struct error *err);

/*
 * Sets KEY to a digest of STARTUP. Tenants share base snapshots by this key, so it must not be
 * possible to find another start-up with a given key.
 */
void startup_key(const struct startup *startup, char key[STARTUP_KEY_SIZE]);

/* Adds the user, the working directory and the environment to a request for the guest agent. */
void startup_add_context(const struct startup *startup, struct buf *request);
