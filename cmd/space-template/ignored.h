/* Telling the user which parts of an image or a Dockerfile have no effect on a template. */
#pragma once

#include "base/list.h"

/* Adds NAME unless it is there. */
void ignored_add(struct list *ignored, const char *name);
/* Warns once, if the list is not empty. SUBJECT is the image or the Dockerfile. */
void ignored_report(const char *subject, const struct list *ignored);
