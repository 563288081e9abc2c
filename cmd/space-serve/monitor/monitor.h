/*
 * The monitor: the process of a connection that runs as root. It trusts nothing that its front end
 * says about who is calling. ../protocol.h describes the verbs and their authorisation.
 */
#pragma once

#include "../protocol.h"
#include "../server.h"
#include "api/record_limits.h"
#include "api/session.h"
#include "api/tool_call.h"
#include "record/record.h"
#include "store/token.h"

/* The state that lasts from one request to the next. */
struct connection {
	struct slot *slot;
	const struct ipc_channel *ipc;
	struct payer payer;
	deadline_t head_deadline; /* applies while the connection is anonymous */
	bool has_signed;	  /* its TLS handshake */
	bool was_answered;
	struct api_caller last_caller; /* of the last request, if it was authenticated */
	bool was_authenticated;	       /* at the end of the last request */
	pid_t frontend_pid;
	deadline_t cpu_share_deadline;
	/*
	 * Whether both processes have moved to the payer's CPU share, which is due at the deadline.
	 */
	bool in_cpu_share;
	struct scope cpu_share_scope;
};

/* What a credential other than an API token gives access to. */
struct grant {
	char sandbox_id[ID_SIZE]; /* empty for a peer or a volume token */
	char volume_id[ID_SIZE];  /* for a volume token */
	uint16_t port;		  /* for a preview or a port's session */
	char *token;		  /* for a preview, sandbox or volume token, to be checked again */
	const char *forms;	  /* the allowed forms of tool calls, if any */
	char *path, *user;	  /* for a signed URL; the `path` of an upload URL is its hash */
	struct api_session session; /* for ROLE_SESSION */
};

/* The state of one request. VERB_END_REQUEST resets it. */
struct monitor {
	const struct server *server;
	struct connection *connection;
	const struct store *store;
	enum role role;
	struct api_caller caller;
	struct token token; /* for ROLE_API_TOKEN and ROLE_UPLOAD_URL */
	struct grant grant; /* for the other authenticated roles */
	struct tool_process run;

	/*
	 * The request's idempotency key: its lock or -1, its hash, and the request's fingerprint.
	 */
	int key_lock;
	char key[DIGEST_SIZE], fingerprint[DIGEST_SIZE];
	bool key_exists;
	bool may_save_key; /* the key exists, or its record has passed the record limits */
	/* In a fleet: the ID suffix of the sandbox that the request is about, or will create. */
	char suffix[ID_SUFFIX_DIGITS + 1];
	bool suffix_is_new; /* the suffix is for a sandbox that the request will create */
	bool was_local;	    /* the sandbox was on this node when the request arrived */

	int fd; /* the descriptor to send with the answer, or -1 */
};

/*
 * Handles one verb. Returns the result, which is an object that the caller owns, or NULL on
 * failure.
 */
typedef struct json *verb_handler(struct monitor *monitor, const struct json *args,
				  struct error *err);

/* auth.c */
verb_handler verb_auth_api_token, verb_auth_session;
/* Whether the credential that gave the request its role is still valid. */
bool credential_is_still_valid(struct monitor *monitor);

/* command_session.c */
verb_handler verb_command_session;

/* volumes.c */
verb_handler verb_volume_token, verb_auth_volume_token, verb_volume_record_operation,
	verb_volume_was_removed;

/* upload_urls.c */
verb_handler verb_sign_upload_url, verb_auth_upload_url;

/* preview_access.c */
verb_handler verb_auth_preview;
bool preview_is_still_allowed(const struct store *store, const struct grant *grant);

/* status.c */
verb_handler verb_sandbox_status, verb_pending_operations, verb_check_health, verb_disk_status;

/*
 * Loads a sandbox record and returns the sandbox's directory, or -1 if the record is missing or
 * damaged. It does not check the scope: the caller must.
 */
int open_sandbox_unscoped(const struct store *store, const char *id, struct sandbox *sandbox);

/* Fails unless the sandbox ID is in the caller's scope, or is being created there. */
int sandbox_status_load(const struct monitor *monitor, const char *id,
			struct sandbox_status *status, struct error *err);

/*
 * For a caller without an API token: returns 1 if this use may wake the sandbox, and 0 if not.
 * Fails if the sandbox has gone or the caller's port has been closed.
 */
int caller_may_wake(struct monitor *monitor, bool for_command, struct error *err);

/* accounting.c */
verb_handler verb_reserve_memory, verb_log_reply, verb_get_counters;
/*
 * The charge functions make the connection count against a payer's limits, until a later request
 * has another caller or none. They fail if the payer is at a limit.
 */
int charge_token(struct monitor *monitor, const struct token *token, struct error *err);
/* TEXT starts with the ID of the API token that a session or a sandbox token was issued to. */
int charge_owner(struct monitor *monitor, const char *text, struct error *err);
int charge_preview(struct monitor *monitor, const struct scope *scope, const char *sandbox,
		   struct error *err);
int charge_peer(struct monitor *monitor, struct error *err);
int charge_forwarded(struct monitor *monitor, struct error *err);
/* Moves the connection's two processes to the payer's CPU share, if that is due. */
void charge_cpu(struct monitor *monitor);

/* sandbox_tokens.c */
verb_handler verb_sandbox_tokens, verb_sandbox_environment, verb_auth_access_token,
	verb_auth_signed_url;
/* Whether the GRANT of a sandbox token, of a signed URL or of a peer allows CALL. */
bool grant_allows_call(const struct grant *grant, const struct json *call);

/* idempotency.c */
verb_handler verb_key_lock, verb_key_save, verb_key_check_limits;
/*
 * Saves the outcome of the request under its key, and takes ownership of SAVED. If SANDBOX is not
 * null, the key is removed together with that sandbox.
 */
int save_key_record(struct monitor *monitor, struct json *saved, const char *sandbox,
		    uint64_t ttl_ms, struct error *err);

/* records.c */
verb_handler verb_operation_create, verb_operation_get, verb_list_history, verb_session_create,
	verb_session_issue_token, verb_session_get, verb_session_set_state, verb_session_watch;
/* Returns SESSION as the result of a verb, and drops its request. */
struct json *session_result(struct api_session *session);
/*
 * Fails if the records of a request with these CONTENTS would exceed the record limits of the
 * caller's scope.
 */
int check_record_limits(struct monitor *monitor, enum record_priority priority,
			const struct json *contents, struct error *err);

/* fleet.c */
verb_handler verb_fleet_locate, verb_fleet_has_moved, verb_fleet_place, verb_fleet_fetch_template,
	verb_fleet_sync, verb_auth_peer;
/*
 * In a fleet, fails if the request's idempotency key has been used for a sandbox on another node.
 */
int reserve_key_in_fleet(const struct monitor *monitor, struct error *err);

/* credential_references.c */
verb_handler verb_reference_create, verb_reference_get, verb_reference_remove;

/* Returns the field KEY of ARGS if it is an ID with that PREFIX, or NULL. */
const char *id_argument(const struct json *args, const char *key, const char *prefix,
			struct error *err);
/*
 * Returns the ID of the sandbox that a call is about, or NULL if it is malformed. A caller with a
 * grant always gets the grant's sandbox. Other callers name one in `sandbox_id`, and its scope is
 * not checked here.
 */
const char *target_sandbox_id(const struct monitor *monitor, const struct json *args,
			      struct error *err);
