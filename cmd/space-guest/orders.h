/* What a caller that has joined a command tells it. Each order gets a receipt. */
#pragma once

#include "caller.h"

void order_take(struct caller *caller, const struct frame *frame);
/* Tells a caller whose input was turned away once there is room for it. */
void order_invite(struct caller *caller);
