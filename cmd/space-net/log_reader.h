/* Reads the gateway's log. The gateway is exposed to the guest, so the records are not trusted. */
#pragma once

#include "verbs.h"

typedef void record_function(const struct json *record, void *context);

/*
 * Drops this process's capabilities, and then calls HANDLE for each record. With --follow, it
 * returns only when the sandbox is removed.
 */
int log_read(const struct job *job, record_function *handle, void *context, struct error *err);
