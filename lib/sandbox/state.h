/* What a sandbox is doing. Its supervisor says so in status.json, but only a held lock is believed.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/record.h"

enum state {
	STATE_RUNNING,
	STATE_PAUSED,
	STATE_SUSPENDED,
	STATE_STOPPED,
	STATES,
};

extern const char *const state_names[STATES];

struct status_report {
	enum state state;
	char reason[512];		/* why it is not running */
	pid_t supervisor, vmm, gateway; /* or 0 */
};

/* For a supervisor. The sandbox counts as alive until the descriptor that this returns is closed.
 */
int state_claim(int dir, struct error *err);
int state_publish(int dir, const struct status_report *report, struct error *err);

struct status_report state_read(int dir);

/* Returns the sandbox as the tools print it. One whose record is damaged is still described. */
struct json *sandbox_describe(int dir, const char *id);
