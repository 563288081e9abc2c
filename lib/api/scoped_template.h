/*
 * The names of the templates that clients of E2B's API build, or commit as snapshots. Template
 * names are shared by the whole store, so these have a suffix that is derived from the client's
 * scope.
 */
#pragma once

#define DEFAULT_E2B_TAG "default"
/* E2B's name for its default template. */
#define BASE_TEMPLATE "base"

/* SCOPE is as scope_text() returns it. The caller frees the results. */
char *scoped_template_suffix(const char *scope);
/* Returns the reference that stands for the client's NAME[:TAG], whether or not it exists. */
char *scoped_template_reference(const char *scope, const char *name);
