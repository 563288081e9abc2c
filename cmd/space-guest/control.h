/*
 * The control NIC. It lives in a network namespace that only our sockets hold, out of reach of a
 * workload's firewall, routes and `ip link`.
 */
#pragma once

#include "base/clock.h"
#include "boot.h"

struct control {
	const struct anchors *anchors;
	int netns;
	int listener;
	int changes;	  /* readable when something has happened to the NIC */
	deadline_t retry; /* when to call control_mend() again regardless */
};

/* Starts listening, and tells the host so. */
int control_open(struct control *control, const struct anchors *anchors, struct error *err);

/* Brings the NIC back if its driver was unloaded or unbound. */
void control_mend(struct control *control);
