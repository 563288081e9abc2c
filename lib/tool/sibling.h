/*
 * Runs another tool of this installation, with the caller's own rights. ARGV starts with the tool's
 * name. The tool gets --json, its error becomes ERR, and its warnings go to warning_report().
 */
#pragma once

#include "base/child.h"
#include "json/json.h"

/* Appends the tool's stdout to OUTPUT, unless that is null. OPTIONS may be null too. */
int sibling_run(const char *const *argv, const struct child_options *options, struct buf *output,
		struct error *err);
/* For a tool that prints one JSON object. The caller frees the result. */
struct json *sibling_query(const char *const *argv, struct error *err);
/* Returns the path of the tool NAME, for the caller to free. */
char *sibling_path(const char *name);
