/*
 * Brings a client's directory or archive into the store, as a tar archive that is then as untrusted
 * as any other. See filestream/client_files.h.
 */
#pragma once

#include "filestream/client_files.h"
#include "filestream/tree.h"
#include "store/staging.h"

/* The client's side. Both functions end the transfer. */

struct upload_options {
	const struct tree_filter *filter; /* may be null */
	bool enters_mounts;
	bool is_reproducible; /* leave out times and owners, so that equal contents give equal bytes
			       */
};

int upload_send_directory(struct agent_call *call, const char *path,
			  const struct upload_options *options, struct error *err);
/* PATH is for messages. */
int upload_send_file(struct agent_call *call, int fd, const char *path, struct error *err);

/* The served tool's side. */

/* Receives the rest of the transfer on CALL as a file in STAGING, and returns its descriptor. */
int upload_receive_file(struct agent_call *call, const struct staging *staging, struct error *err);
/*
 * Requests the directory that the client offers as NAME, and extracts it into STAGING, which this
 * opens. Returns its absolute path, for the caller to free, or NULL.
 */
char *upload_receive_directory(const struct store *store, const char *name, struct staging *staging,
			       struct error *err);
