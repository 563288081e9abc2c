/* The code that SERVICE_WATCH shares with the watcher daemons of service_watch_buffered.c. */
#pragma once

#include "fs_monitor.h"
#include "service.h"

/*
 * Starts to watch the path in the request. The caller has set monitor->on_change, which receives
 * SERVICE as its context.
 */
int watch_begin(struct fs_monitor *monitor, struct service_call *service, struct error *err);
void watch_add_event(struct buf *out, const struct service_call *service, enum change change,
		     const char *path);
