/* Connects standard input and output to a new SSH server process in a sandbox. */
#pragma once

#include "record/record.h"

/*
 * Runs the server as USER, or as the sandbox's default user if USER is null, and returns its exit
 * status when the connection ends. Wakes the sandbox and installs the server if necessary.
 */
int proxy_run(const struct sandbox_ref *target, const char *user, struct error *err);
