/* Environment files, as Docker Compose reads them. space-create(1) has the syntax. */
#pragma once

#include "base/buf.h"
#include "base/list.h"

/* The names that the caller should be told about. Each list ends with "..." if there are many. */
struct envfile_report {
	struct list inherited; /* their values came from this process's environment */
	struct list unset;
};

void envfile_report_free(struct envfile_report *report);

/*
 * Sets the file's variables in VARIABLES, a list of KEY=VALUE that its values may refer to. An
 * error names the line, and never shows a value.
 */
int envfile_parse(const struct buf *contents, struct list *variables, struct envfile_report *report,
		  struct error *err);
