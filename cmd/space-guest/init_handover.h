/* Makes the image's init system, such as systemd, process 1 of the guest. */
#pragma once

#include "base/error.h"

/*
 * Executes PROGRAM as process 1. On success it returns in a child process, which carries on as the
 * agent. Call it only while the agent has no children.
 */
int init_hand_over(const char *program, struct error *err);
/*
 * If the image's init system is running, has it stop its services, and waits until it has done so
 * or a timeout has passed.
 */
void init_stop_services(void);
