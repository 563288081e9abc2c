/* The client's side of protocol.h: has the server run a tool, and relays its streams and signals.
 */
#pragma once

#include "remote/request.h"

/* What a client connects the served tool to, besides its own standard streams and terminal. */
struct client_streams {
	int output;		   /* takes the place of standard output */
	int transfer;		   /* a socket for CHANNEL_TRANSFER, or -1 */
	struct buf *status_report; /* receives REMOTE_STATUS_REPORT; may be null */
};

#define CLIENT_STREAMS_INIT \
	{ \
		.output = 1, .transfer = -1 \
	}

struct client_result {
	int status;
	int signal;	  /* that ended the served tool, or that must end the client; or 0 */
	int output_error; /* why output of the tool was lost, as an errno value; or 0 */
};

/*
 * Runs the command of user_request() as the tool TOOL. Succeeds only if the tool's exit and all of
 * its output have arrived, or if a signal ends the client.
 */
int client_run(const char *tool, const struct client_streams *streams, struct client_result *result,
	       struct error *err);
