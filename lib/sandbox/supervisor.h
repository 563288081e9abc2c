/*
 * Starting a supervisor, and talking to one. A request is one JSON message on the socket `control`
 * in the sandbox's directory, and so is its reply. Either may carry a descriptor.
 *
 *   connect  The reply has a socket in the sandbox's network namespace. A second message on the
 *            connection, or its end, means that the VM has ended.
 *   pause, resume
 *   save     Into the empty directory that comes with the request; with "all", every page.
 *   policy   Store the policy that comes with the request, and put it in force.
 *   flush    Write out what the gateway has logged.
 *   remove
 */
#pragma once

#include "base/clock.h"
#include "store/stage.h"
#include "json/json.h"

#define SUPERVISOR_VERSION 1
#define SUPERVISOR_SOCKET "control"
#define MAX_SUPERVISOR_MESSAGE 8192

/* What a supervisor is started with, beside /dev/null three times. */
enum {
	LEASH_FD = 3,
	DIRECTORY_FD, /* locked */
};

struct supervisor_limits {
	uint64_t start_ms; /* for the guest to answer */
	uint64_t min_free;
};

/*
 * Starts the VM of a staged sandbox: restored if it has a `vmstate`, booted if not. Returns, once
 * it can run a command, the leash. When that closes, the supervisor removes the sandbox if it is
 * still staged or is ephemeral. If the VMM started but the guest never answered, err->cause is
 * ESTALE.
 */
int supervisor_start(const struct stage *stage, const struct supervisor_limits *limits,
		     struct error *err);

/* Returns a connection, or -1 with errno set. */
int supervisor_connect(int dir);
struct json *supervisor_request(const char *verb);
/* Sends a request, with FD or -1, and reads the reply. REPLY_FD may be null. */
int supervisor_call(int connection, const struct json *request, int fd, int *reply_fd,
		    deadline_t deadline, struct error *err);
/* The same on a connection of its own, for a reply with nothing in it. */
int supervisor_ask(int dir, const struct json *request, int fd, struct error *err);

/* The two ends of a reply. A null FAILURE is success. If the peer has gone, err->cause is EPIPE. */
int supervisor_reply(int connection, const struct error *failure, int fd);
int supervisor_read_reply(int connection, int *fd, deadline_t deadline, struct error *err);
