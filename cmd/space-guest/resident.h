/*
 * A process that outlasts the service that starts it, and holds no connection. It has an abstract
 * socket in the agent's network namespace: no workload sees that, and it goes with the process.
 */
#pragma once

#include "service.h"

/* Returns a socket, or fails with errno EADDRINUSE if another has the name. */
int resident_listen(const char *name);
/* As fork(2). The child has left the call. */
pid_t resident_fork(struct errand *errand);
/* Sets *FILE to what it gives for MESSAGE; to -1 if it hangs up, or there is none. */
int resident_ask(const char *name, const struct buf *message, int *file, struct error *err);
