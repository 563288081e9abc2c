/*
 * For a client (remote/protocol.h): has the server run the command that cli_parse() has parsed. If
 * a signal ends the served tool, it ends this process too.
 */
#pragma once

#include "filestream/client_files.h"

/* A zeroed struct connects the tool to nothing but the standard streams. */
struct on_server_options {
	const struct file_offers *offers;
	const int *connection; /* a socket for the tool to relay, in place of `offers` */
	const int *output;     /* takes the place of standard output */
	struct buf *status_report;
};

/* Returns the tool's exit status, or -1 if that is not known. OPTIONS may be null. */
int on_server_try(const struct on_server_options *options, struct error *err);
/* Like on_server_try(), but reports the error and returns its exit status. */
int on_server_run(const struct on_server_options *options);
