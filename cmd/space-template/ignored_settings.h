/* Warns about the parts of an OCI image or a Dockerfile that have no effect on a template. */
#pragma once

#include "base/list.h"

/* Adds NAME unless the list already has it. */
void ignored_add(struct list *ignored, const char *name);
/* Prints one warning if the list is not empty. SUBJECT names the OCI image or the Dockerfile. */
void ignored_report(const char *subject, const struct list *ignored);
