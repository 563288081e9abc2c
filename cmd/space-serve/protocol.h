/*
 * The protocol between a connection's front end and its monitor. This is the server's trust
 * boundary. The front end parses bytes from the network, and is assumed to be compromised. The
 * monitor runs as root, and does only what is listed here. Its table of verbs is in
 * monitor/monitor.c.
 *
 * MESSAGES
 *
 * The front end sends a call and waits for the answer. Each is one line of JSON:
 *
 *   call      {"verb": NUMBER, FIELD: VALUE, ...}
 *   success   {"result": {...}}, with "fd": true if a descriptor comes with it
 *   failure   {"code": ..., "message": ..., "cause": ..., "reason": ...}; see error_to_json()
 *
 * A call is limited to 4 MiB and an answer to 256 MiB. A call that is too long or is not JSON makes
 * the monitor kill the front end. Descriptors travel only from the monitor to the front end.
 *
 * AUTHORISATION
 *
 * A connection starts as ROLE_ANONYMOUS. The front end cannot claim a role or a scope. It can only
 * pass on a credential, from which the monitor derives both. A verb that is unknown, or is not
 * listed for the current role, fails with STATUS_DENIED. The role lasts until the front end calls
 * VERB_END_REQUEST, which it does after each HTTP request; the monitor sees no other end of a
 * request.
 *
 * Before each call, and every 2 seconds while a tool runs, the monitor checks that the credential
 * is still valid. If it is not, the role becomes ROLE_REVOKED and a streaming tool is terminated.
 * A peer's key is not checked again. For a signed URL, the access token is, but not the expiry.
 *
 * A read-only API token may use only the verbs that the table marks with ROLE_READ_ONLY. They
 * change nothing, reach no guest and issue no credential.
 *
 * In enum verb, each verb has its roles in brackets, its fields, and after "->" its result. "In
 * scope" means in the caller's scope or in a scope below it. An object that is not in scope is
 * reported as not found. "The sandbox" is the one that `sandbox_id` names for an API token. For a
 * session, a preview or a sandbox token it is the credential's own sandbox, and `sandbox_id` is
 * ignored.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/operation.h"

/* What the caller of the current request has proved. The values are bits, to form sets of roles. */
enum role {
	ROLE_ANONYMOUS = 1,
	ROLE_API_TOKEN = 2,
	ROLE_SESSION = 4,	 /* attached to a session, with that session's token */
	ROLE_PREVIEW = 8,	 /* visiting one port of one sandbox */
	ROLE_SANDBOX_TOKEN = 16, /* has a sandbox's access token, or a URL signed with it */
	ROLE_PEER = 32,		 /* another node of the fleet */
	ROLE_REVOKED = 64,	 /* the credential became invalid during the request */
	ROLE_VOLUME_TOKEN = 128, /* has a volume's token */
	ROLE_UPLOAD_URL = 256,	 /* has a signed URL for one archive of a template build */
	/* Takes the place of ROLE_API_TOKEN in the table of verbs, if the token is read-only. */
	ROLE_READ_ONLY = 512,
	ROLE_AUTHENTICATED = ROLE_API_TOKEN | ROLE_SESSION | ROLE_PREVIEW | ROLE_SANDBOX_TOKEN |
			     ROLE_PEER | ROLE_VOLUME_TOKEN | ROLE_UPLOAD_URL | ROLE_READ_ONLY,
	ROLE_ANY = 1023,
};

enum verb {
	/*
	 * AUTHENTICATION
	 *
	 * Each of these verbs also charges the connection to a payer (slots.h), and fails without
	 * granting the role if that payer is at its limit.
	 */

	/*
	 * [anonymous] token -> scope, actor, read_only
	 * `token` must be an API token that exists and has not expired. Gives ROLE_API_TOKEN, in
	 * the token's scope.
	 */
	VERB_AUTH_API_TOKEN,
	/*
	 * [anonymous] id, token -> the session
	 * `token` must be the current, unexpired token of the session `id`. The session must be
	 * neither revoked nor expired, and the API token that it was issued to must be valid.
	 * Records the attach, and gives ROLE_SESSION in the session's scope.
	 */
	VERB_AUTH_SESSION,
	/*
	 * [anonymous] sandbox_id, port, token -> actor, signed
	 * The port must not have been closed. Either `token` is an unexpired link token for that
	 * port or the sandbox's traffic token (`signed` is then true), or the port is public. For
	 * CODE_INTERPRETER_PORT, it may also be the sandbox's access token. Gives ROLE_PREVIEW for
	 * that port, in the sandbox's scope. If a client of E2B's API has turned public traffic
	 * off, a wrong token gives no role and the answer `forbidden`, and not an error.
	 */
	VERB_AUTH_PREVIEW,
	/*
	 * [anonymous] sandbox_id, token -> actor, sandbox_id, signed
	 * `token` must be an access token of that sandbox, issued to an API token that is still
	 * valid. Gives ROLE_SANDBOX_TOKEN for files and commands, in the sandbox's scope.
	 */
	VERB_AUTH_ACCESS_TOKEN,
	/*
	 * [anonymous] signature, signature_expiration, path, username, writes -> as for
	 * VERB_AUTH_ACCESS_TOKEN
	 * `signature` must cover the other fields, and have been made with the access token of some
	 * sandbox for some valid API token that has that sandbox in scope. The expiry is optional,
	 * and must not have passed. `username` must not contain ':'. Gives ROLE_SANDBOX_TOKEN for
	 * only that path, user and direction.
	 */
	VERB_AUTH_SIGNED_URL,
	/*
	 * [anonymous] token -> actor
	 * `token` must equal fleet/peer.key in the store. Gives ROLE_PEER, in the top scope.
	 */
	VERB_AUTH_PEER,
	/*
	 * [anonymous] volume_id, token -> actor
	 * `token` must be a token of that volume, issued to an API token that is still valid. Gives
	 * ROLE_VOLUME_TOKEN, in that API token's scope.
	 */
	VERB_AUTH_VOLUME_TOKEN,
	/*
	 * [anonymous] hash, signature, signature_expiration -> actor
	 * The fields must be from VERB_SIGN_UPLOAD_URL, for an API token that is still valid, and
	 * must not have expired. Gives ROLE_UPLOAD_URL, in that API token's scope.
	 */
	VERB_AUTH_UPLOAD_URL,

	/* THE REQUEST AND THE SERVER */

	/*
	 * [anonymous] data -> signature
	 * Signs the TLS handshake with the server's private key, once for each connection. Both
	 * fields are in hexadecimal. tls_key.h has the details.
	 */
	VERB_TLS_SIGN,
	/*
	 * [any] -> {}
	 * Terminates the running tool, releases the idempotency key, and returns to ROLE_ANONYMOUS.
	 */
	VERB_END_REQUEST,
	/*
	 * [any] line -> {}, or for an anonymous connection: anonymous_ms, crowded_out
	 * Counts the reply, releases reserved memory, and appends `line` to the access log. The
	 * contents of `line` are not checked, and a line over 32 KiB is dropped. If the last
	 * VERB_END_REQUEST found no valid credential, the connection counts as anonymous again.
	 * `anonymous_ms` is the time left for the next request head, and `crowded_out` asks the
	 * front end to close.
	 */
	VERB_LOG_REPLY,
	/*
	 * [any role but anonymous and revoked] bytes -> {}
	 * Reserves `bytes` in all for this request, within the payer's limits. Waits up to 5
	 * seconds for other requests to release memory. The front end is trusted to keep to its
	 * reservation.
	 */
	VERB_RESERVE_MEMORY,
	/*
	 * [any] -> {}
	 * Fails if the store's VM assets cannot be loaded.
	 */
	VERB_CHECK_HEALTH,
	/*
	 * [API token] -> connections, refused, replies, free_bytes, available_memory_bytes
	 * The result is empty unless the token has the top scope.
	 */
	VERB_GET_COUNTERS,

	/* SANDBOXES */

	/*
	 * [API token, session, preview, sandbox token] sandbox_id -> a struct sandbox_status
	 * The sandbox must be in scope, or be the subject of an unfinished create that is in scope.
	 */
	VERB_SANDBOX_STATUS,
	/*
	 * [API token, peer] sandbox_id -> {SANDBOX_ID: {kind, placeholder}, ...}
	 * The oldest unfinished operation in scope of that sandbox or, without `sandbox_id`, of
	 * each.
	 */
	VERB_PENDING_OPERATIONS,
	/*
	 * [sandbox token] -> disk_error, rescue
	 * Those fields of space-inspect, for the sandbox.
	 */
	VERB_DISK_STATUS,
	/*
	 * [sandbox token, preview] -> {NAME: VALUE, ...}
	 * The environment variables of the sandbox's commands. The request's token must be the
	 * sandbox's access token, and not a signed URL.
	 */
	VERB_SANDBOX_ENVIRONMENT,
	/*
	 * [API token] sandbox_id -> access, traffic
	 * The sandbox must be in scope. Returns its two tokens, which last as long as the API
	 * token.
	 */
	VERB_SANDBOX_TOKENS,

	/*
	 * TOOLS
	 *
	 * A tool runs as root, with the caller's scope in SPACE_SCOPE, and it is the tool that
	 * enforces that scope. A `call` can only select a form from the table in
	 * lib/api/tool_call.c, with that form's options and operands. One tool can run at a time.
	 * The answers to VERB_TOOL_RUN and VERB_TOOL_ATTACH come with a socket, which is the tool's
	 * stdout and, unless the call has an `input`, its stdin. A tool may resume a sandbox in
	 * order to use it, but never boots it for that.
	 */

	/*
	 * [API token, sandbox token, volume token, upload URL, peer] call -> {} and a descriptor
	 * No role may run a form that creates a sandbox; see VERB_OPERATION_CREATE. Beyond that:
	 * - An API token may run any form, unless it is read-only; see tool_call_only_reads().
	 * - An access token may run the FILE_FORMS and COMMAND_FORMS of monitor/sandbox_tokens.c,
	 *   on its own sandbox.
	 * - A signed URL may run `stat`, and `read` or `write` as signed, on its own sandbox, with
	 *   the signed user and path. An upload that was signed with an empty path may name any
	 *   path.
	 * - A volume token may run the VOLUME_FORMS of monitor/volumes.c, on its own volume.
	 * - An upload URL may run `build-upload`, with its own hash.
	 * - A peer may run only `ls`.
	 * With a sandbox token, the call's `wake` is dropped unless the sandbox's `wake_on` allows
	 * it or a wake is already under way.
	 */
	VERB_TOOL_RUN,
	/*
	 * [session, preview] wake, after, feed -> {} and a descriptor
	 * Runs the call that is in the session's record, which must be a streaming form, or for a
	 * preview a relay to its port. Fails if the port has been closed. `wake` is limited as for
	 * VERB_TOOL_RUN. For a command, `after` is where its output resumes, and `feed` is whether
	 * the client will send input.
	 */
	VERB_TOOL_ATTACH,
	/*
	 * [any role but anonymous and revoked] terminate -> warnings
	 * Waits for the tool, after terminating it if `terminate`. Fails with the tool's error.
	 */
	VERB_TOOL_WAIT,
	/*
	 * [API token] -> {} and a descriptor
	 * The descriptor leads to a session of commands/commands.h, which runs any tool of
	 * remote_tool_is_served() in the token's scope. The session is a process of its own. It
	 * takes its own slot, checks the token every 2 seconds, and can outlive this connection.
	 */
	VERB_COMMAND_SESSION,

	/*
	 * IDEMPOTENCY KEYS
	 *
	 * The monitor combines a key with the caller's exact scope, so scopes never share keys.
	 */

	/*
	 * [API token] key, fingerprint -> the saved `outcome`, or {} for a new or expired key
	 * Locks the key, waiting up to 60 seconds. Fails with STATUS_CONFLICT if the key was saved
	 * with another fingerprint. VERB_OPERATION_CREATE, VERB_OPERATION_GET, VERB_SESSION_CREATE,
	 * VERB_SESSION_ISSUE_TOKEN and VERB_END_REQUEST release the lock.
	 */
	VERB_KEY_LOCK,
	/*
	 * [API token] frees_resource -> {}
	 * Checks in advance that the scope's record limits allow the key to be saved. With
	 * `frees_resource`, the request may use the reserve of lib/api/record_limits.h. The monitor
	 * does not verify `frees_resource`.
	 */
	VERB_KEY_CHECK_LIMITS,
	/*
	 * [API token] outcome, ttl_ms, sandbox_id, frees_resource -> {}
	 * Needs the lock from VERB_KEY_LOCK, and checks the limits as VERB_KEY_CHECK_LIMITS does.
	 * Saves `outcome` under the key for `ttl_ms`, at most a day, or until the sandbox is
	 * removed. Without `outcome`, it deletes the key.
	 */
	VERB_KEY_SAVE,

	/*
	 * OPERATIONS
	 *
	 * The result is a struct operation without its call and placeholder. If this call has
	 * started the operation, the answer comes with a pipe that closes when the operation ends.
	 */

	/*
	 * [API token] kind, action, sandbox_id, call, placeholder -> the operation
	 * `call` must be a form that creates or changes a sandbox. For a change, the sandbox must
	 * pass the check of VERB_SANDBOX_STATUS, and `call` must name the same sandbox. For a
	 * create, the monitor chooses the ID, and `placeholder` is the row to show meanwhile. The
	 * record limits apply. The operation's ID is saved under the locked key, if there is one.
	 * space-operate then runs the tool in the caller's scope.
	 */
	VERB_OPERATION_CREATE,
	/*
	 * [API token] id -> the operation
	 * The operation must be in scope. It is started if it is queued and no process has it.
	 */
	VERB_OPERATION_GET,
	/*
	 * [API token] sandbox_id, operations, after -> ids
	 * Up to 1001 sorted IDs that follow `after`: of the sandbox's operations if `operations` is
	 * true, and otherwise of its sessions. Only records in scope are listed.
	 */
	VERB_LIST_HISTORY,

	/*
	 * SESSIONS
	 *
	 * A result that is a session is a struct api_session without its request, which holds the
	 * command.
	 */

	/*
	 * [API token] the fields of a struct api_session -> the session, with a `token`
	 * Only `id`, `kind`, `sandbox_id`, `target`, `call` and `request` are used. The sandbox
	 * must pass the check of VERB_SANDBOX_STATUS, `call` must name the same sandbox, and `id`
	 * must be unused in all scopes. Needs the lock from VERB_KEY_LOCK. The record limits apply.
	 */
	VERB_SESSION_CREATE,
	/*
	 * [API token] id -> the session, with a `token`
	 * The session must be in scope, and neither revoked nor expired. The new token replaces any
	 * earlier token, and lasts no longer than the caller's API token.
	 */
	VERB_SESSION_ISSUE_TOKEN,
	/*
	 * [API token] id -> the session
	 * The session must be in scope.
	 */
	VERB_SESSION_GET,
	/*
	 * [API token, session] id, state -> the session
	 * Moves the state, which is an enum session_state, forwards, and ignores any other change.
	 * An API token may name any session in scope. A session can advance only itself.
	 */
	VERB_SESSION_SET_STATE,
	/*
	 * [session] -> {} and a descriptor
	 * The descriptor hangs up when the caller's session is revoked.
	 */
	VERB_SESSION_WATCH,

	/* VOLUMES */

	/*
	 * [API token] volume_id -> token
	 * The token lasts as long as the API token, and works only if the volume is in its scope.
	 */
	VERB_VOLUME_TOKEN,
	/*
	 * [API token] kind, volume_id, removed -> the operation
	 * Records an operation that has succeeded, and saves its ID under the locked key. The
	 * record limits apply. The monitor does not verify that the change was made.
	 */
	VERB_VOLUME_RECORD_OPERATION,
	/*
	 * [API token] volume_id -> removed
	 * Whether an operation in scope with `removed` has been recorded within about a day.
	 */
	VERB_VOLUME_WAS_REMOVED,

	/* TEMPLATE BUILDS */

	/*
	 * [API token] hash -> signature, signature_expiration
	 * The signature lasts for an hour, and no longer than the API token.
	 */
	VERB_SIGN_UPLOAD_URL,

	/* CREDENTIAL REFERENCES */

	/*
	 * [API token] request_id, source -> id, name
	 * The part of `source` after its last ':' must name a secret that the caller's scope has or
	 * inherits. The ID is derived from the scope and `request_id`, and reusing `request_id`
	 * with another `source` is a conflict. The record limits apply. The secret's value is not
	 * returned.
	 */
	VERB_REFERENCE_CREATE,
	/*
	 * [API token] id -> id, name
	 * The reference must be in scope, and not removed.
	 */
	VERB_REFERENCE_GET,
	/*
	 * [API token] id -> id, name
	 * The same check. Marks the reference as removed.
	 */
	VERB_REFERENCE_REMOVE,

	/*
	 * FLEET
	 *
	 * Except for VERB_FLEET_HAS_MOVED, these verbs fail outside a fleet, and have no check
	 * beyond the role. If `elsewhere` is true, the answer comes with a TCP connection to the
	 * other node. The address comes from space-fleet(8), never from the front end, and that
	 * node authenticates the request anew.
	 */

	/*
	 * [anonymous, API token] id, hops, memory_bytes -> elsewhere
	 * Finds the node of the sandbox that has the same ID suffix as `id`. An anonymous
	 * connection that is forwarded is charged to that suffix.
	 */
	VERB_FLEET_LOCATE,
	/*
	 * [API token] key, hops, memory_bytes -> elsewhere
	 * Chooses the node for a new sandbox. The ID suffix is a signature of the scope and `key`,
	 * and a following VERB_OPERATION_CREATE uses it.
	 */
	VERB_FLEET_PLACE,
	/*
	 * [any] -> left
	 * Whether the sandbox of the last VERB_FLEET_LOCATE or VERB_FLEET_PLACE was on this node,
	 * and has since left.
	 */
	VERB_FLEET_HAS_MOVED,
	/*
	 * [API token] template -> full, or {} if there was nothing to fetch
	 * Fetches the template from the fleet, if this node lacks it.
	 */
	VERB_FLEET_FETCH_TEMPLATE,
	/*
	 * [API token] templates -> full
	 * Exchanges tokens, scopes and secrets with the other nodes, and with `templates` also
	 * templates. `full` says that the fleet's shared storage is full.
	 */
	VERB_FLEET_SYNC,

	VERBS,
};

/* One end of the channel between a front end and its monitor. */
struct ipc_channel {
	int message_socket; /* a stream of JSON lines: a call, and then its answer */
	int fd_socket;	    /* carries the descriptor that an answer announces */
	size_t max_in_bytes, max_out_bytes;
	struct buf in;
};

/* Takes ownership of MESSAGE. FD may be -1. Fails with errno EMSGSIZE if MESSAGE is too long. */
int ipc_channel_send(struct ipc_channel *ipc, struct json *message, int fd);
/*
 * Waits for the next message. Returns NULL if the other side has gone, or if its message is too
 * long or malformed. With a null FD, no descriptor is received.
 */
struct json *ipc_channel_receive(struct ipc_channel *ipc, int *fd);

/* The result of VERB_SANDBOX_STATUS. */
struct sandbox_status {
	char state[16]; /* empty while the sandbox is being created */
	char reason[512];
	bool lost;
	bool held_by_host; /* not running only because the host is short of memory or disk space */
	char operation_kind[OPERATION_KIND_SIZE]; /* of its oldest unfinished operation, or empty */
	bool port_closed; /* about the port of the caller's session or preview */
	bool wakes_on_access, wakes_on_command;
};

extern const struct json_mapping sandbox_status_mapping[];

/* Both sides apply this rule. */
static inline bool wakes_on_use(const struct sandbox_status *status, bool for_command)
{
	return status->wakes_on_access || (for_command && status->wakes_on_command);
}
