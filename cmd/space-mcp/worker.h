/* The process that carries out one call. */
#pragma once

#include "catalogue.h"

/*
 * Returns a socket, from which comes the result of tools/call and then the end. To shut it down for
 * writing, or to close it, cancels the call. The process closes the COUNT descriptors in FOREIGN.
 */
int worker_start(const struct offer *offer, struct job *job, const int *foreign, size_t count,
		 struct error *err);

/* The result for a call that has failed. */
struct json *failed_call(const struct error *err);
