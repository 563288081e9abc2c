/*
 * An attempt is one sandbox that works on one repository, and whose work becomes the branch
 * space/NAME. The sandbox's own name follows from the repository's path and that NAME.
 */
#pragma once

#include "repository.h"
#include "json/json.h"

#define MAX_ATTEMPT_NAME 32
#define BRANCH_PREFIX "space/"

#define NAME_LABEL "agent.name"
#define PROFILE_LABEL "agent.profile"
#define DIRECTORY_LABEL "agent.directory"
/* A hash of the options that shaped the sandbox. */
#define SETTINGS_LABEL "agent.settings"
/* A sandbox gets this label once it has the repository, and before any agent runs in it. */
#define READY_LABEL "agent.ready"

/* The agent is started by env(1) with this argument, by which it is recognized later. */
#define AGENT_MARKER "SPACE_AGENT=1"

struct attempt {
	const struct repository *repository;
	char *name, *sandbox_name;
	struct json *sandbox; /* as space-inspect prints it, or null if there is none yet */
	int lock;	      /* -1 if another space-agent is running the attempt */
};

#define autoattempt CLEANUP(attempt_free)

/* Returns the caller's own scope, for the caller to free. */
char *current_scope(struct error *err);

/* Looks for the attempt's sandbox in SCOPE. Free ATTEMPT even if this fails. */
int attempt_open(struct attempt *attempt, const struct repository *repository, const char *scope,
		 const char *name, struct error *err);
/* Fails with STATUS_CONFLICT if another space-agent is running the attempt. */
int attempt_require_lock(const struct attempt *attempt, struct error *err);
void attempt_free(struct attempt *attempt);

const char *attempt_id(const struct attempt *attempt);
/* Returns the value of one of the sandbox's labels, or "". */
const char *attempt_label(const struct attempt *attempt, const char *label);

/* Sets *ID, which the caller frees, to the ID of the agent's command if the agent is running. */
int attempt_find_agent(const struct attempt *attempt, char **id, struct error *err);

/*
 * Runs a command of share/agents/workspace.sh in the guest's copy of REPOSITORY. Whatever it prints
 * may be hostile. OPTIONS and OUTPUT may be null.
 */
int attempt_run_script(const struct attempt *attempt, const struct repository *repository,
		       const char *const *arguments, const struct child_options *options,
		       struct buf *output, struct error *err);
