/* API sessions. A session is the right to attach to one process, file watch or port of a sandbox.
 */
#pragma once

#include "api/records.h"
#include "store/token.h"

#define ATTACH_TOKEN_PREFIX "dpt_"

enum session_kind {
	SESSION_PROCESS,
	SESSION_TERMINAL,
	SESSION_FILE_WATCH,
	SESSION_PORT,
	SESSION_PROTOCOL,
	SESSION_KINDS,
};

/* A session's state only advances, in this order. */
enum session_state {
	SESSION_PENDING,
	SESSION_OPEN,
	SESSION_CLOSED,
	SESSION_REVOKED,
	SESSION_STATES,
};

extern const char *const session_kind_names[SESSION_KINDS];
extern const char *const session_id_prefixes[SESSION_KINDS];
extern const char *const session_state_names[SESSION_STATES];

/* What a session attaches to. The members that do not apply to its kind are empty. */
struct session_target {
	bool terminal; /* the command has a terminal */
	char *path;
	uint64_t port;
	char protocol[8]; /* "tcp", "http" or "cdp" */
};

/* Times are in Unix milliseconds. */
struct api_session {
	char id[ID_SIZE], sandbox_id[ID_SIZE];
	enum session_kind kind;
	enum session_state state;
	struct session_target target;
	struct api_caller caller;
	uint64_t created_at, updated_at, expires_at;
	uint64_t attaches;

	struct json *call;    /* the tool call that an attach runs */
	struct json *request; /* for a command: the first line of that tool's input */
	/* When the request was first sent, and the pid of the sandbox's supervisor at that time. */
	uint64_t sent_at;
	pid_t sent_to;

	/* Set only by api_session_issue_token(), and never stored. */
	char token[sizeof ATTACH_TOKEN_PREFIX + TOKEN_DIGITS];
	char token_hash[DIGEST_SIZE];
	uint64_t token_expires_at;
	char owner[DIGEST_SIZE]; /* the ID of the API token that the token was issued to */
};

extern const struct api_record_type session_record;

void api_session_free(struct api_session *session);
#define autosession CLEANUP(api_session_free)

bool api_session_id_valid(const char *id);

/*
 * Saves a new session for CALLER, with the ID, kind, sandbox, target, call and request of PARAMS.
 * The other members of PARAMS are ignored.
 */
int api_session_create(const struct store *store, const struct api_caller *caller,
		       const struct api_session *params, struct error *err);

/*
 * The following functions load the session ID into SESSION, which must be initialized, and which
 * ID must not point into.
 */
int api_session_load(const struct store *store, const struct api_caller *caller, const char *id,
		     struct api_session *session, struct error *err);
/*
 * Gives the session a new token, which replaces any earlier token. The token must first be used
 * within 5 minutes, and is valid only while the API token OWNER is.
 */
int api_session_issue_token(const struct store *store, const struct api_caller *caller,
			    const struct token *owner, const char *id, struct api_session *session,
			    struct error *err);
/*
 * Both fail with STATUS_DENIED unless TOKEN is valid for the session. api_session_attach() also
 * counts an attach, and keeps the token valid until the session expires.
 */
int api_session_check_token(const struct store *store, const char *id, const char *token,
			    struct api_session *session, struct error *err);
int api_session_attach(const struct store *store, const char *id, const char *token,
		       struct api_session *session, struct error *err);
/* Advances the session to STATE, unless it is further on. Revoking a session ends its attaches. */
int api_session_set_state(const struct store *store, const struct api_caller *caller,
			  const char *id, enum session_state state, struct api_session *session,
			  struct error *err);

/*
 * Given the result of api_session_attach(), returns whether the session has not ended and its
 * owner's API token is still valid.
 */
bool api_session_still_valid(const struct store *store, const struct api_session *attached);
/*
 * Sets *REQUEST to the request that an attach begins with, for the caller to free, or to NULL. The
 * request's command is started at most once.
 */
int api_session_initial_request(const struct store *store, const char *id, struct json **request,
				struct error *err);
/* Returns a descriptor that hangs up (POLLHUP) when the session is revoked. */
int api_session_watch_revocation(const struct store *store, const char *id, struct error *err);
