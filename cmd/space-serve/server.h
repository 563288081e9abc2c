/*
 * space-serve. Each connection has two processes: the front, which has no privileges and speaks
 * HTTP, and the monitor, which is root and does the few things that a front can ask for.
 */
#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "api/ledger.h"
#include "net/address.h"

enum document {
	DOCUMENT_STABLE,
	DOCUMENT_PUBLIC,
	DOCUMENT_FULL,
	DOCUMENTS,
};

/* Shared by every server of a store, through the file api/counters. */
struct counters {
	_Atomic uint64_t replies[6]; /* by the first digit of the status; 0 for none */
	_Atomic uint64_t connections, refused;
};

/* What is set up once, before any connection. */
struct server {
	const char *listen, *certificate, *key, *log;
	char *domain;
	uint64_t max_connections, timeout_ms;

	struct store store;
	bool in_fleet;
	SSL_CTX *tls;		       /* or null */
	struct json *parts[DOCUMENTS]; /* of the OpenAPI documents, each less the one before */
	struct json *schemas;
	struct counters *counters;
};

/* The front's and the monitor's ends of what joins them. */
struct bond {
	int words; /* a stream of JSON lines: a question, and then its answer */
	int fds;   /* for the descriptor that an answer may say comes with it */
	size_t most_in, most_out;
	struct buf in;
};

/* bond.c */

/* Takes MESSAGE. FD may be -1. */
int bond_send(struct bond *bond, struct json *message, int fd);
/* Returns NULL once the other has gone. With a null FD, no descriptor is taken. */
struct json *bond_receive(struct bond *bond, int *fd);

/* listen.c */

/* Returns the socket that systemd has passed, or -1. */
int inherited_listener(void);
/* Returns only if it fails. */
int accept_forever(const struct server *server, int listener, struct error *err);

/* connection.c */

/* Takes the descriptors, which may be one, and returns once the connection has ended. */
int serve_connection(const struct server *server, int input, int output, struct error *err);

/* monitor.c */

void monitor_run(const struct store *store, struct bond *bond);

/* admission.c: by the monitor's answer about a sandbox's STANDING. */
bool wakes_for(const struct json *standing, bool for_command);

/* router.c */

void front_run(const struct server *server, struct bond *bond, int input, int output, int log,
	       const char *peer);
