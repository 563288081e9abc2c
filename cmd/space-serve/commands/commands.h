/*
 * Runs the command-line tools for clients: the server's side of lib/remote/protocol.h. Each command
 * has a session, which is one process that relays between the client and the served tool.
 */
#pragma once

#include "../server.h"
#include "remote/request.h"
#include "store/token.h"

/* Who a session runs a tool for. */
struct command_user {
	struct api_caller caller;
	struct payer payer;
	bool has_token; /* if set, the payer's ID is the token's */
	bool read_only;
};

struct session {
	const struct server *server;
	struct command_user user;
	struct slot slot;
};

/* users.c */

/* Identifies the process at the other end of a Unix socket. It must be root or in USERS_GROUP. */
int command_user_from_peer(const struct store *store, int socket, struct command_user *user,
			   struct error *err);
void command_user_from_token(const struct store *store, const struct token *token,
			     struct command_user *user);

/* session.c */

/*
 * Serves USER on SOCKET until the command has ended, and takes ownership of SOCKET. With
 * CAN_RESUME, the command outlives the connection, and the connection may instead continue an
 * earlier session. Any failure is reported to the client.
 */
void session_serve(const struct server *server, const struct command_user *user, int socket,
		   bool can_resume);

/* handover.c: passes a new connection to the process of the session that it continues. */

/* Returns the session's name, which differs for each token. The caller frees it. */
char *handover_name(const struct session *session, const struct frame *hello, struct error *err);
int handover_listen(const struct store *store, const char *name, struct error *err);
void handover_remove(const struct store *store, const char *name);
/* RECEIVED is how much of the session's stream the client has. */
int handover_send(const struct store *store, const char *name, int socket, uint64_t received,
		  struct error *err);
/* Returns the connection, or -1. */
int handover_receive(int listener, uint64_t *received);

/* served_tool.c */

struct served_tool {
	char *name;
	pid_t pid; /* 0 unless it has started and has not been reaped */
	int pidfd;
	/* Our ends of the tool's descriptors. The entry for stderr is -1 if stdout serves as both.
	 */
	int fds[SERVED_REQUEST_FD];
	uint64_t started_us;
	int wait_status;
};

#define SERVED_TOOL_INIT \
	{ \
		.pidfd = -1, .fds = { -1, -1, -1, -1, -1 } \
	}

/* START is the frame REMOTE_START. */
int served_tool_start(struct served_tool *tool, const struct session *session,
		      const struct frame *start, struct error *err);
/* Kills the tool if it is still running, and sets its `wait_status`. */
void served_tool_reap(struct served_tool *tool);
/* Reaps the tool, writes its line of the access log, and frees it. */
void served_tool_close(struct served_tool *tool, const struct session *session);

/* unix_socket.c */

/* Returns the socket that systemd has passed, or else a new socket at PATH for USERS_GROUP. */
int unix_socket_open(const char *path, struct error *err);
/* Serves each connection in a child process. Returns only on failure. */
int unix_socket_serve(struct server *server, int listener, struct error *err);
