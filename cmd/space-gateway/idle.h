/*
 * Connections to servers that have outlived the guest's, kept for its next. A handshake with a far
 * server is most of what a short command such as curl waits for.
 */
#pragma once

#include "proxy.h"

#define IDLE_CHECK_MS 5000

/* Takes an origin that belongs to no proxy and holds no grant. EARLIER is its latest question. */
void idle_keep(struct origin *origin, const struct question *earlier);

/*
 * Returns one that leads where ADMISSION does and that the policy allows for it, and completes the
 * admission; or NULL. The server may be closing it at this very moment.
 */
struct origin *idle_take(const struct proxy *proxy, struct admission *admission);

/* Closes those that have waited too long, or all. */
void idle_expire(bool all);
