/* Passes bytes both ways, half-closes and resets included, until both ends are done or GRANT is
 * revoked. */
#pragma once

#include "channel.h"

/* Closes both. */
void relay(struct flow *flow, const struct grant *grant, struct channel *guest,
	   struct channel *upstream);
