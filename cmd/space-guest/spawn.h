/*
 * Starts the process of a command. The child does everything that reads the workload's disk, so the
 * agent itself never blocks on that disk.
 */
#pragma once

#include "account.h"
#include "guest/protocol.h"

struct child {
	pid_t pid;
	/*
	 * The agent's ends, which are non-blocking. With a terminal, input and output are both its
	 * master.
	 */
	int streams[STREAMS];
	/*
	 * The child writes a struct error with STATUS_OK whose text is the working directory, and
	 * another struct error if it cannot execute the command. End-of-file follows.
	 */
	int status_pipe;
};

/* Fills in CHILD, whose descriptors the caller closes even on failure. */
int spawn(const struct frame *request, int pts, int cgroup, struct child *child, struct error *err);

/* For a child process: switches to the user and the working directory that REQUEST specifies. */
int spawn_become_user(const struct frame *request, struct account *account, struct error *err);

/* Writes the script that gives a login shell the same PATH as any other command. */
void spawn_install_login_script(void);

/* Sets the size of a terminal from the ROWS and COLUMNS of FRAME. */
void spawn_resize(int terminal, const struct frame *frame);
