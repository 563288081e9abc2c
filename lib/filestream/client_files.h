/*
 * Transfers files between a client and its served tool, over CHANNEL_TRANSFER of remote/protocol.h.
 *
 * Before the tool starts, the client makes an offer for each file or tree that its command line
 * names. The tool requests an offer by name, and the client refuses any other request. So the
 * client opens its files with its own rights, and the server cannot choose which.
 *
 * A transfer is a FRAME_SERVICE with the name, a FRAME_ACCEPTED, and then frames of tree.h or plain
 * FRAME_DATA. Either side can break it off with FRAME_REFUSED.
 */
#pragma once

#include "guest/stream.h"

/* The client's side. */

struct file_offer;
/* Carries out a transfer. NAME is what the tool has requested. */
typedef int offer_function(const struct file_offer *offer, const char *name,
			   struct agent_call *call, struct error *err);

struct file_offer {
	char *name;
	bool is_prefix; /* it matches any name that starts with `name`, and any number of times */
	offer_function *serve;
	char *path, *detail; /* for `serve`; either may be null */
	const void *context;
};

struct file_offers {
	struct file_offer *items;
	size_t count;
};

#define autofileoffers CLEANUP(file_offers_free)

/* Takes ownership of the offer's strings. */
void file_offers_add(struct file_offers *offers, struct file_offer offer);
void file_offers_free(struct file_offers *offers);

/* A child process that serves the offers, so that a slow file delays no output and no signal. */
struct file_server {
	int socket, pidfd;
};

#define FILE_SERVER_INIT \
	{ \
		.socket = -1, .pidfd = -1 \
	}

int file_server_start(struct file_server *server, const struct file_offers *offers,
		      struct error *err);
void file_server_stop(struct file_server *server);

/* The served tool's side. */

/*
 * Starts the transfer called NAME, and returns the call for its frames, or NULL. If GUEST is not
 * null, its timeout and the loss of its VM end the transfer too.
 */
struct agent_call *client_files_begin(const char *name, const struct agent_call *guest,
				      struct error *err);
/*
 * Must follow a transfer that has failed. If the failure was the client's, this puts the client's
 * error in ERR. Always returns -1.
 */
int client_files_fail(struct agent_call *call, struct error *err);
