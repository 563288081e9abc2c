/*
 * The control NIC. It lives in a network namespace that only our sockets hold, out of reach of a
 * workload's firewall, routes and `ip link`.
 */
#pragma once

#include "base/error.h"

/* Sets up both NICs, starts listening, tells the host so, and returns the listener. */
int control_open(struct error *err);
