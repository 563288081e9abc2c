/* What a watch with a connection and one without have in common. */
#pragma once

#include "notifier.h"
#include "service.h"

/* Starts to watch what the request names. NOTIFIER has its `report`, which gets ERRAND. */
int watch_begin(struct notifier *notifier, struct errand *errand, struct error *err);
void watch_add_event(struct buf *out, const struct errand *errand, enum change change,
		     const char *path);
