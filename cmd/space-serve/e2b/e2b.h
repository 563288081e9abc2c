/*
 * E2B's API, served as further dialects of the same front end; see space-e2b(7). On E2B, a daemon
 * in the guest called envd serves commands and files. Here the front end answers in its place.
 */
#pragma once

#include "../space/routes.h"

#define ENVD_PORT 49983
/* The SDKs choose which features to use by this version. */
#define ENVD_VERSION "0.6.4"

/* The metadata key in which a create request can give a network policy in SPACE's format. */
#define POLICY_KEY "network.policy"

/* dialects.c */

/* The dialects of the control API, of /health, of /files, of the Connect calls, of /volumecontent,
 * and of the uploads for template builds. */
extern const struct dialect e2b_control, e2b_health, e2b_guest, e2b_connect, e2b_volume_files,
	e2b_uploads;

/* Returns E2B's ID for a sandbox: its ID without the prefix, which can be part of a host name. */
const char *e2b_id(const char *sandbox);
/* Makes the sandbox with this ID the request's sandbox. Returns false if the ID is malformed. */
bool e2b_select_sandbox(struct request *request, const char *id);

/*
 * Returns the user that a guest call names, for the caller to free, or NULL for the sandbox's
 * default user.
 */
char *e2b_user(const struct request *request);

/* volumes.c: returns the route's volume ID, or NULL. */
const char *e2b_volume_id(struct request *request);

/* connect_rpc.c: the Connect protocol, with JSON. A unary call is a plain request and reply. */

/*
 * Sends the refusal in Connect's format: as a reply, or for a streaming call as the end of the
 * stream.
 */
void connect_refuse(struct request *request);
/*
 * For a route with ROUTE_READS_BODY whose reply is a stream: reads the request's single message,
 * validates it against the route's schema, and sets request->body. A later refusal ends the stream.
 */
int connect_open(struct request *request);
/*
 * The same for a request that is a stream too. Each call sets request->body to the next message and
 * returns 1, or returns 0 at the end. PENDING is the caller's buffer, and starts empty.
 */
int connect_next(struct request *request, struct buf *pending, deadline_t deadline);
/* Sends MESSAGE on the stream, and takes ownership of it. */
void connect_send(struct request *request, struct json *message);
/* Ends the stream: with the refusal if FAILED, and otherwise with success. Returns 0. */
int connect_end(struct request *request, bool failed);
/* Sets request->deadline from Connect-Timeout-Ms, and refuses malformed Connect headers. */
int connect_read_headers(struct request *request);
/*
 * As pump(), but sends a copy of PING whenever the client's keep-alive interval passes without a
 * message. Returns false if the stream is over. It records a refusal if DEADLINE has passed or the
 * monitor has gone.
 */
bool connect_pump(struct request *request, const struct json *ping, deadline_t deadline);

/* The tables of routes, each of which ends with a null pattern. */
extern const struct route e2b_control_routes[];	    /* routes.c */
extern const struct route e2b_process_routes[];	    /* processes.c */
extern const struct route e2b_filesystem_routes[];  /* filesystem.c */
extern const struct route e2b_file_routes[];	    /* download.c: /files */
extern const struct route e2b_upload_routes[];	    /* builds.c */
extern const struct route e2b_volume_file_routes[]; /* volume_files.c */
