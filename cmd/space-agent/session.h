/* Runs the agents, and passes the user's terminal, streams and signals on to them. */
#pragma once

#include "prepare.h"

/*
 * Starts the agent of each attempt in the guest's directory WORKDIR, or reconnects to one that is
 * still running. Returns once all have exited or the terminal has been closed, in which case they
 * keep running. The result is the first exit status that is not 0, or -1 if no agent was started.
 * SIGHUP stays blocked afterwards, so that the caller can save the work.
 */
int session_run(const struct plan *plan, const char *workdir, struct error *err);
