/*
 * The route handlers of SPACE's API (see space-api(7)), and the helpers that they share with the
 * router and with E2B's routes. ../http/request.h explains the conventions.
 */
#pragma once

#include "../http/request.h"
#include "api/annotations.h"
#include "api/session.h"

/* routes.c */
extern const struct dialect space_dialect;

/* ../http/router.c: authenticates the request with an API token. A null TOKEN is refused. */
int authenticate(struct request *request, const char *token);

/*
 * ../http/route_match.c: sets the request's dialect, route and arguments. The first matching route
 * wins.
 */
int route_find(struct request *request);
int route_check_arguments(struct request *request);

/* sandboxes.c */
route_handler list_sandboxes, get_sandbox, create_sandbox, update_sandbox, fork_sandbox,
	sandbox_action, roll_back;
/*
 * These return the rows of space-ls, for this node or for the whole fleet. A row has `under_way`,
 * the kind of the sandbox's unfinished operation, if there is one. A sandbox that is still being
 * created has a placeholder row without a `state`.
 */
struct json *list_local_rows(struct request *request);
/* A node that does not answer is left out, or if STRICTLY is an error. */
struct json *list_all_rows(struct request *request, bool strictly);
/* Returns the row of space-inspect for the request's sandbox. */
struct json *inspect_sandbox(struct request *request);
/* Returns why the sandbox of ROW cannot be relied on to keep its files, or NULL. */
const char *disk_problem(const struct json *row);
struct json *resources_view(const struct json *row);
/* Return all annotations of a ROW, or one of them. The result may be null. */
const struct json *row_annotations(const struct json *row);
const struct json *row_annotation(const struct json *row, const char *name);
/*
 * Makes SPEC set an annotation to VALUE, and takes ownership of VALUE. A null VALUE leaves the
 * annotation unchanged.
 */
void spec_annotate(struct json *spec, const char *key, struct json *value);
/* Returns a tool call with SPEC as its input. Takes ownership of SPEC. */
struct json *call_new_with_spec(const struct request *request, const char *form, struct json *spec);
/*
 * Applies a SPEC (see space-spec(5)) to the sandbox at once, without an operation. Takes ownership
 * of SPEC.
 */
int apply_spec_now(struct request *request, struct json *spec);

/* state.c */

/*
 * Returns the API's name for STATE during an operation of that KIND, which may be null. STATE is
 * null for a sandbox that does not exist yet.
 */
const char *api_state_name(const char *state, const char *kind);
/* Fails unless the request's sandbox is in the caller's scope, or is being created there. */
int require_sandbox(struct request *request);
/* Whether the sandbox would be running if the host were not short of memory or disk space. */
bool is_held_by_host(struct request *request);
/*
 * As require_sandbox(), but also fails if the sandbox is running or paused and has no operation
 * under way.
 */
int require_no_vm(struct request *request);
/*
 * Returns 1 if the sandbox must be woken for this use, and 0 if it need not be. Fails if it cannot
 * be used. A sandbox that is still being created is accepted only if the use comes LATER.
 */
int require_running(struct request *request, bool for_command, bool later);
/* As tool_begin() and tool_run_rows(), for a tool that needs the sandbox to be running. */
int guest_tool_begin(struct request *request, struct json *call);
struct json *guest_tool_run_rows(struct request *request, struct json *call);
/* As refuse_with_error(), for the error of such a tool. */
int refuse_guest_tool_error(struct request *request, const struct error *err);

/* lifecycle.c */
route_handler set_timeout;
/*
 * These add idle stages to SPEC: from the body of a create request, or from a POLICY. A null POLICY
 * is the default.
 */
int lifecycle_from_create(struct request *request, struct json *spec);
int lifecycle_set(struct request *request, const struct json *policy, struct json *spec);
void lifecycle_view(const struct json *row, struct json *view);

/* operations.c */
route_handler get_operation, operation_events, lifecycle_events;
/*
 * Queues CALL as an operation, and replies. Takes ownership of CALL and of PLACEHOLDER, which is
 * the row to show while a new sandbox is being created, or null.
 */
int operation_submit(struct request *request, const char *kind, const char *action,
		     struct json *call, struct json *placeholder);
/*
 * Queues CALL as an operation or, if CALL is null, finds the operation of the request's idempotency
 * key. Fails unless the operation succeeds. Takes ownership of CALL.
 */
int operation_submit_and_wait(struct request *request, const char *kind, struct json *call,
			      struct operation *operation);
/* Replies 202 with the operation that the monitor returns for VERB. Takes ownership of ARGS. */
int operation_reply_accepted(struct request *request, enum verb verb, struct json *args);
/* Replies to a retry as operation_submit() replied to the first request. */
int operation_replay(struct request *request, const char *id);

/* sessions.c */
route_handler create_command, create_process, create_terminal, create_watch, create_port_session,
	list_sessions, get_session, revoke_session;

/* attach.c */
route_handler session_events, session_attach;
/*
 * Replies 201 with a stream of events: first COMMAND, and then those of SESSION, which has just
 * been issued a token.
 */
int session_stream(struct request *request, const struct api_session *session,
		   const struct json *command);

/* session_auth.c */
int forbid_token_in_query(struct request *request);
/* Authenticates with the session token in the request's head. */
int session_authenticate(struct request *request, struct api_session *session);
/*
 * The two steps of session_authenticate(). The first returns the token, for the caller to free, or
 * NULL if the head has none.
 */
char *session_offered_token(const struct request *request);
int session_authenticate_with(struct request *request, const char *id, const char *token,
			      struct api_session *session);
/* Whether SESSION carries HTTP through its /proxy route, and not frames or raw bytes. */
static inline bool session_is_proxied(const struct api_session *session)
{
	return session->target.port && !same(session->target.protocol, "tcp");
}

/*
 * Starts the tool of SESSION, or of a preview if SESSION is null, and wakes the sandbox if that is
 * allowed. Takes ownership of ARGS. For a session, sets REVOCATION_FD to a descriptor that hangs up
 * when the session is revoked.
 */
int session_start_tool(struct request *request, const struct api_session *session,
		       struct json *args, int *revocation_fd);
void session_report_state(struct request *request, const struct api_session *session,
			  enum session_state state);
/*
 * The first function adds the subprotocols in Sec-WebSocket-Protocol to OFFERED. The second returns
 * the first subprotocol that is a session token, or that is not if TOKEN is false, for the caller
 * to free.
 */
void offered_protocols(const struct request *request, struct list *offered);
char *offered_protocol(const struct request *request, bool token);

/* processes.c */
route_handler list_processes, get_process, signal_process;
/* Returns the API's exit status for a row of space-ps, or for the `ended` line of space-stream. */
const char *exit_status_of(const struct json *row);

/* files.c */
route_handler file_stat, file_list, file_read_part, file_write, file_write_batch, file_rename,
	file_mkdir_or_remove, changes_enable, changes_disable, changes_list;
/*
 * Refuses if a ROW of space-fs ls shows that a listing to that DEPTH would leave out deeper levels.
 */
int require_complete_listing(struct request *request, const struct json *row, uint64_t depth);

/* ports.c */
route_handler list_ports, change_port, create_port_link;
/* Opens the port to the holders of tokens and links, unless it is open already. */
int port_expose(struct request *request, uint64_t port, const char *protocol);

/* ../http/proxy.c */
route_handler session_proxy;
/*
 * Forwards the request to TARGET at the guest's port of SESSION, or of a preview if SESSION is
 * null. PROTOCOL, if not null, is the WebSocket subprotocol to reply with if the guest chooses
 * none.
 */
int proxy_to_guest(struct request *request, const struct api_session *session, const char *target,
		   const char *protocol);

/*
 * Forwards the request to another node over request->tool.fd. BODY is the body if it has been read
 * already, or null.
 */
int proxy_to_peer(struct request *request, struct buf *body);

/*
 * ../http/fleet_routing.c. Outside a fleet, these functions do nothing. The first two return 1 if
 * another node has answered the request.
 */
int fleet_forward_request(struct request *request);
int fleet_place_create(struct request *request);
/* Fetches a template from the fleet if this node lacks it. */
int fleet_fetch_template(struct request *request, const char *template);
/*
 * Exchanges tokens, scopes and secrets with the other nodes, and also templates if TEMPLATES is
 * true. Returns 1 if the fleet's shared storage is full.
 */
int fleet_sync_shared(struct request *request, bool templates);
/*
 * If a sandbox was not found because it has just left this node, changes the refusal to one that
 * the client retries.
 */
void fleet_retry_if_moved(struct request *request);
route_handler get_fleet_rows;

/* ../http/preview.c */
route_handler preview;
/*
 * Whether the request is for a port of a sandbox, according to its Host or to E2B's headers. If so,
 * sets PORT and ID.
 */
bool preview_target(const struct request *request, uint64_t *port, char id[ID_SIZE]);
bool is_preview(const struct request *request);

/* network.c */
route_handler get_policy, create_reference, remove_reference, list_secrets, put_secret,
	remove_secret;
/*
 * Adds a network POLICY from the API to SPEC. The tool refuses it if it allows more than the
 * template's policy. A null POLICY removes the sandbox's own policy.
 */
int spec_set_policy(struct request *request, const struct json *policy, struct json *spec);

/* volumes.c */
route_handler list_volumes, get_volume, create_volume, resize_volume, remove_volume;
/* Refuses on a node of a fleet, because a volume exists on only one node. */
int require_volumes(struct request *request);
/* Returns a tool call about the volume ID, which may be null. It may wake the volume's writer. */
struct json *volume_call(const char *form, const char *id);
/* Adds the `volume_mounts` of a create request to SPEC, and the IDs of the new volumes to CREATED.
 */
int spec_add_volume_mounts(struct request *request, struct json *spec, struct list *created);
/* Removes those volumes again, and leaves the request's refusal as it is. */
void remove_unused_volumes(struct request *request, const struct list *ids);
struct json *volume_mounts_view(const struct json *row);

/* logs.c */
route_handler get_egress_log, get_audit_log, follow_events;

/* catalog.c */
route_handler list_templates, get_template, list_snapshots, get_snapshot;
/* Returns the name of the checkpoint that has this ID or name, for the caller to free. */
char *snapshot_find(struct request *request, const char *name);
/* Returns the size of a template's disk in bytes, or 0 if it is not found. */
uint64_t template_size(struct request *request, const char *reference);

/* metrics.c */
route_handler get_stats, stream_stats, get_metrics;

/* commands.c */

route_handler upgrade_to_commands;

/* server_info.c */
route_handler get_openapi_document, get_health;
