/* Parses the sources of ADD that are URLs: files on a web server, and Git repositories. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"

/* A string that does not apply is empty. */
struct remote_source {
	bool is_git;
	char *url;		 /* without its fragment */
	char *file_name;	 /* the last component of the URL's path */
	char *revision, *subdir; /* from the fragment #REVISION:SUBDIR of a repository */
	char *checksum;		 /* the digits of a SHA-256 digest, or the start of a commit ID */
};

/* Returns whether TEXT is meant as a URL, and not as a path in the build context. */
bool is_remote_source(const char *text);
/* CHECKSUM is the value of --checksum, or empty. The caller frees SOURCE, also after a failure. */
int remote_source_parse(const char *text, const char *checksum, struct remote_source *source,
			struct error *err);
/* Returns whether the checksum determines the contents. */
bool remote_source_is_pinned(const struct remote_source *source);
void remote_source_free(struct remote_source *source);
