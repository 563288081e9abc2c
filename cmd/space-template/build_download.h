/*
 * Downloads the sources of ADD that are URLs. A VM of the default template does that, so the
 * download passes through the gateway under the build's network policy and with its secrets.
 */
#pragma once

#include "build.h"
#include "dockerfile/remote_source.h"

/* A zeroed struct has not been downloaded yet. */
struct download {
	struct remote_source source;
	struct staging staging;
	char *path; /* of the file on the host; a Git repository arrives as a tar archive */
	char digest[DIGEST_SIZE];
};

/* Downloads the source and verifies its checksum. Does nothing if that has been done. */
int download_fetch(struct download *download, const struct build *build, bool keeps_git_dir,
		   struct error *err);
void download_free(struct download *download);
