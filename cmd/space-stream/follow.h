/* Joins stdin and stdout to a command, as lines of JSON, until it ends. */
#pragma once

#include "guest/call.h"
#include "request.h"

/* CALL has been accepted with FLAGS. If the VM or the connection was lost, err->cause is ECANCELED.
 */
int follow(struct call *call, const struct request *request, uint64_t flags, struct lines *lines,
	   struct error *err);
