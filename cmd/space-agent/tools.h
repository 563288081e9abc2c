/*
 * Runs the other tools, through which space-agent does all its work on sandboxes. They survive a
 * hang-up of the terminal, because the agent's work is saved after one.
 */
#pragma once

#include "base/list.h"
#include "base/process.h"
#include "tool/sibling.h"

/* For the field `prepare` of struct child_options. */
void ignore_hangup(void);

/* Like sibling_run(). INPUT and OUTPUT may be null. */
int tool_run(const char *const *argv, const struct buf *input, struct buf *output,
	     struct error *err);
/* Returns an array of the JSON objects that a tool lists, for the caller to free. */
struct json *tool_list(const char *const *argv, struct error *err);

/* Appends OPTION=VALUE to ARGV, for each of the VALUES. */
void add_options(struct list *argv, const char *option, const struct list *values);
/* Appends OPTION=VALUE to ARGV, unless VALUE is null. */
void add_option(struct list *argv, const char *option, const char *value);

#define LIST_ARGV(list) ((const char *const *)(list).items)
