/* The server's configuration, and the entry points of its processes. main.c has an overview. */
#pragma once

#include <openssl/ssl.h>

#include "api/records.h"
#include "net/address.h"
#include "protocol.h"
#include "slots.h"

enum openapi_part {
	OPENAPI_STABLE,
	OPENAPI_PUBLIC,
	OPENAPI_FULL,
	OPENAPI_PART_COUNT,
};

/* The state that is set up once, before any connection, and that every process inherits. */
struct server {
	const char *listen, *certificate, *key, *log;
	char *domain;
	uint64_t max_connections, max_records, timeout_ms;

	struct store store;
	bool in_fleet;
	SSL_CTX *tls; /* null for plain HTTP */
	int tls_key;  /* a copy of the private key's file, or -1; see tls_key.h */
	/* Each part holds what its OpenAPI document adds to the previous document. */
	struct json *openapi_parts[OPENAPI_PART_COUNT];
	struct json *schemas;
	struct slot_table slots;
	int log_stream; /* the access log if it is not a regular file, or -1 */
};

/* monitor/access_log.c */

int access_log_prepare(struct server *server, struct error *err);
/* A line that cannot be written is dropped, so that a full disk does not make requests fail. */
void access_log_write(const struct server *server, const struct json *line);

/* listen.c */

/* Returns the listening socket that systemd has passed, or -1. */
int inherited_listener(void);
/*
 * Serves each connection to SOCKET in a child process, and reloads the certificate on SIGHUP.
 * Returns only on failure.
 */
int accept_forever(struct server *server, int socket, struct error *err);

/* connection.c */

/*
 * Takes ownership of the slot and of the descriptors, which may be the same descriptor. The calling
 * process becomes the monitor. Returns once the connection has ended.
 */
int serve_connection(const struct server *server, struct slot *slot, int input, int output,
		     struct error *err);

/* monitor/monitor.c */

/*
 * Answers the front end's calls until it exits, sends a malformed message, or is anonymous for too
 * long. Then kills and reaps it.
 */
void monitor_run(const struct server *server, struct slot *slot, struct ipc_channel *ipc,
		 pid_t frontend_pid);

/* http/router.c */

/* Serves requests until the connection ends. PEER is the client's IP address, or "". */
void frontend_run(const struct server *server, struct ipc_channel *ipc, int input, int output,
		  const char *peer);
