/* Waits for the service that a sandbox's supervisor has started after a boot. */
#pragma once

#include "record/record.h"

/*
 * Returns once the ready command has succeeded in the sandbox in DIR. It fails, with the reason
 * REASON_START_FAILED, if the start command fails first or the time is up.
 */
int readiness_wait(int dir, const struct startup *startup, struct error *err);
/*
 * The same for a sandbox that a user already has, where a failure is only a warning. The user needs
 * the sandbox to find the cause.
 */
void readiness_wait_or_warn(int dir, const struct sandbox *sandbox);
