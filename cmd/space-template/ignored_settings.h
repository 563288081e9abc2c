/* Tells the user which settings of an image or a Dockerfile have no effect on the template. */
#pragma once

#include "verbs.h"

/* Adds NAME to the list, unless it is already there. */
void ignored_add(struct list *ignored, const char *name);
/*
 * Reports a warning about SUBJECT, unless IGNORED is empty. ENTRYPOINT and CMD are removed from
 * IGNORED if the template that JOB has made is set to start them.
 */
void ignored_report(const struct job *job, const char *subject, struct list *ignored);
