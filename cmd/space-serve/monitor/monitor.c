/*
 * The monitor's main loop, its table of verbs, and the verbs that run tools. ../protocol.h
 * describes each verb.
 */
#include "monitor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../tls_key.h"
#include "base/io.h"
#include "base/text.h"
#include "jail/cpu_share.h"
#include "record/record.h"

#define RECHECK_MS 2000
#define SHARE_DELAY_MS 250
#define ANONYMOUS_RECHECK_MS 250

const char *id_argument(const struct json *args, const char *key, const char *prefix,
			struct error *err)
{
	const char *id = json_string(args, key, "");

	if (id_valid(id, prefix))
		return id;
	error_set(err, STATUS_INVALID, "%s is not a valid ID", key);
	return NULL;
}

const char *target_sandbox_id(const struct monitor *monitor, const struct json *args,
			      struct error *err)
{
	if (monitor->role & (ROLE_ANONYMOUS | ROLE_API_TOKEN))
		return id_argument(args, "sandbox_id", SANDBOX_ID_PREFIX, err);
	return monitor->grant.sandbox_id;
}

static struct json *verb_tool_wait(struct monitor *monitor, const struct json *args,
				   struct error *err)
{
	autojson struct json *warnings = json_new(JSON_ARRAY);

	if (monitor->run.pid &&
	    tool_process_finish_collecting(&monitor->run, json_true(args, "terminate"), warnings,
					   err) < 0)
		return NULL;
	return OBJECT({ "warnings", take(warnings) });
}

static struct json *verb_tls_sign(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	if (!monitor->server->tls || monitor->connection->has_signed) {
		error_set(err, STATUS_DENIED, "the connection has no TLS handshake to sign");
		return NULL;
	}
	monitor->connection->has_signed = true;
	return tls_key_sign(monitor->server->tls_key, args, err);
}

static struct monitor new_monitor(const struct server *server, struct connection *connection)
{
	return (struct monitor){ .server = server,
				 .connection = connection,
				 .store = &server->store,
				 .role = ROLE_ANONYMOUS,
				 .key_lock = -1,
				 .fd = -1 };
}

static struct json *verb_end_request(struct monitor *monitor, const struct json *args,
				     struct error *err)
{
	struct error ignored;

	if (monitor->run.pid)
		tool_process_finish(&monitor->run, true, &ignored);
	/* Reap the space-operate processes and the sessions that have exited. */
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	close_fd(&monitor->key_lock);
	free_pointer(&monitor->grant.token);
	free_pointer(&monitor->grant.path);
	free_pointer(&monitor->grant.user);
	api_session_free(&monitor->grant.session);
	monitor->connection->was_authenticated = !(monitor->role & (ROLE_ANONYMOUS | ROLE_REVOKED));
	monitor->connection->last_caller = monitor->caller;
	*monitor = new_monitor(monitor->server, monitor->connection);
	return json_new(JSON_OBJECT);
}

/*
 * Starts the tool for CALL. The answer's descriptor is the tool's stdin and stdout. FIRST_LINE, if
 * not null, is sent to the tool before the front end can write to it.
 */
static struct json *start_tool(struct monitor *monitor, struct json *call,
			       const struct json *first_line, struct error *err)
{
	autobuf struct buf line = { 0 };
	int ends[2];

	if (monitor->run.pid || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
		error_set(err, STATUS_FAILED,
			  "cannot start a tool: another tool is running, or socketpair failed");
		return NULL;
	}

	/* Using a sandbox may resume it, but only an explicit request for a boot may boot it. */
	json_put(call, "warm", json_of_bool(true));

	const int result = tool_process_start(&monitor->run, monitor->store, &monitor->caller, call,
					      ends[1], monitor->key_lock, err);

	close(ends[1]);
	monitor->fd = ends[0];
	if (result < 0)
		return NULL;
	/* A failed write is ignored: a tool that has already exited has reported its own error. */
	if (first_line) {
		json_write(&line, first_line);
		buf_add_string(&line, "\n");
		send_all(monitor->fd, &line, -1, NEVER);
	}
	fcntl(monitor->fd, F_SETFL, O_NONBLOCK);
	return json_new(JSON_OBJECT);
}

static struct json *verb_tool_run(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	const struct json *given = json_get(args, "call");

	if (!given || given->type != JSON_OBJECT || tool_call_kind(given) == CALL_CREATING ||
	    (monitor->role != ROLE_API_TOKEN && !grant_allows_call(&monitor->grant, given))) {
		error_set(err, STATUS_DENIED, "the token does not permit this request");
		return NULL;
	}

	if (monitor->token.read_only && !tool_call_only_reads(given)) {
		error_set(err, STATUS_DENIED, READ_ONLY_REFUSAL);
		return NULL;
	}

	autojson struct json *call = json_copy(given);

	if (!(monitor->role & (ROLE_API_TOKEN | ROLE_VOLUME_TOKEN)) && json_true(call, "wake") &&
	    caller_may_wake(monitor, true, err) <= 0)
		json_remove(call, "wake");
	return start_tool(monitor, call, NULL, err);
}

static struct json *port_relay_call(const struct grant *grant)
{
	autofree char *port = format_string("%u", grant->port);

	return OBJECT({ "form", json_of_string("port") },
		      { "sandbox", json_of_string(grant->sandbox_id) },
		      { "operands", STRING_ARRAY(port) });
}

/*
 * The call comes from the grant, not from the front end. ARGS choose only where output resumes,
 * whether input is sent, and whether a permitted wake is wanted.
 */
static struct json *verb_tool_attach(struct monitor *monitor, const struct json *args,
				     struct error *err)
{
	const struct grant *grant = &monitor->grant;
	autojson struct json *call = monitor->role == ROLE_SESSION ? json_copy(grant->session.call)
								   : port_relay_call(grant);
	autojson struct json *request = NULL;
	const int wake =
		caller_may_wake(monitor, same(json_string(call, "form", ""), "stream"), err);

	if (wake < 0 ||
	    (monitor->role == ROLE_SESSION &&
	     api_session_initial_request(monitor->store, grant->session.id, &request, err) < 0))
		return NULL;
	if (!call || tool_call_kind(call) != CALL_STREAMING) {
		error_set(err, STATUS_INVALID, "the session has nothing to attach to");
		return NULL;
	}
	json_put(call, "wake", json_of_bool(wake && json_true(args, "wake")));
	if (request) {
		json_put(request, "after", json_of_number(json_number(args, "after", 0)));
		json_put(request, "feed", json_of_bool(json_true(args, "feed")));
	}
	/*
	 * A command that is started by a client that cannot send input gets end-of-file on its
	 * stdin.
	 */
	if (json_get(request, "argv") && !json_true(args, "feed"))
		json_remove(request, "input");
	return start_tool(monitor, call, request, err);
}

/* The roles that may use each verb. Keep ../protocol.h in step with this table. */
static const struct {
	unsigned roles;
	verb_handler *handle;
} verbs[VERBS] = {
	[VERB_AUTH_API_TOKEN] = { ROLE_ANONYMOUS, verb_auth_api_token },
	[VERB_AUTH_SESSION] = { ROLE_ANONYMOUS, verb_auth_session },
	[VERB_AUTH_PREVIEW] = { ROLE_ANONYMOUS, verb_auth_preview },
	[VERB_AUTH_ACCESS_TOKEN] = { ROLE_ANONYMOUS, verb_auth_access_token },
	[VERB_AUTH_SIGNED_URL] = { ROLE_ANONYMOUS, verb_auth_signed_url },
	[VERB_AUTH_PEER] = { ROLE_ANONYMOUS, verb_auth_peer },
	[VERB_AUTH_VOLUME_TOKEN] = { ROLE_ANONYMOUS, verb_auth_volume_token },
	[VERB_AUTH_UPLOAD_URL] = { ROLE_ANONYMOUS, verb_auth_upload_url },
	[VERB_TLS_SIGN] = { ROLE_ANONYMOUS, verb_tls_sign },
	[VERB_END_REQUEST] = { ROLE_ANY, verb_end_request },
	[VERB_LOG_REPLY] = { ROLE_ANY, verb_log_reply },
	[VERB_RESERVE_MEMORY] = { ROLE_AUTHENTICATED, verb_reserve_memory },
	[VERB_CHECK_HEALTH] = { ROLE_ANY, verb_check_health },
	[VERB_GET_COUNTERS] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_get_counters },
	[VERB_SANDBOX_STATUS] = { ROLE_API_TOKEN | ROLE_READ_ONLY | ROLE_SESSION | ROLE_PREVIEW |
					  ROLE_SANDBOX_TOKEN,
				  verb_sandbox_status },
	[VERB_PENDING_OPERATIONS] = { ROLE_API_TOKEN | ROLE_READ_ONLY | ROLE_PEER,
				      verb_pending_operations },
	[VERB_DISK_STATUS] = { ROLE_SANDBOX_TOKEN, verb_disk_status },
	[VERB_SANDBOX_ENVIRONMENT] = { ROLE_SANDBOX_TOKEN | ROLE_PREVIEW,
				       verb_sandbox_environment },
	[VERB_SANDBOX_TOKENS] = { ROLE_API_TOKEN, verb_sandbox_tokens },
	[VERB_TOOL_RUN] = { ROLE_API_TOKEN | ROLE_READ_ONLY | ROLE_SANDBOX_TOKEN |
				    ROLE_VOLUME_TOKEN | ROLE_UPLOAD_URL | ROLE_PEER,
			    verb_tool_run },
	[VERB_TOOL_ATTACH] = { ROLE_SESSION | ROLE_PREVIEW, verb_tool_attach },
	[VERB_TOOL_WAIT] = { ROLE_AUTHENTICATED, verb_tool_wait },
	[VERB_COMMAND_SESSION] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_command_session },
	[VERB_KEY_LOCK] = { ROLE_API_TOKEN, verb_key_lock },
	[VERB_KEY_CHECK_LIMITS] = { ROLE_API_TOKEN, verb_key_check_limits },
	[VERB_KEY_SAVE] = { ROLE_API_TOKEN, verb_key_save },
	[VERB_OPERATION_CREATE] = { ROLE_API_TOKEN, verb_operation_create },
	[VERB_OPERATION_GET] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_operation_get },
	[VERB_LIST_HISTORY] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_list_history },
	[VERB_SESSION_CREATE] = { ROLE_API_TOKEN, verb_session_create },
	[VERB_SESSION_ISSUE_TOKEN] = { ROLE_API_TOKEN, verb_session_issue_token },
	[VERB_SESSION_GET] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_session_get },
	[VERB_SESSION_SET_STATE] = { ROLE_API_TOKEN | ROLE_SESSION, verb_session_set_state },
	[VERB_SESSION_WATCH] = { ROLE_SESSION, verb_session_watch },
	[VERB_VOLUME_TOKEN] = { ROLE_API_TOKEN, verb_volume_token },
	[VERB_VOLUME_RECORD_OPERATION] = { ROLE_API_TOKEN, verb_volume_record_operation },
	[VERB_VOLUME_WAS_REMOVED] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_volume_was_removed },
	[VERB_SIGN_UPLOAD_URL] = { ROLE_API_TOKEN, verb_sign_upload_url },
	[VERB_REFERENCE_CREATE] = { ROLE_API_TOKEN, verb_reference_create },
	[VERB_REFERENCE_GET] = { ROLE_API_TOKEN, verb_reference_get },
	[VERB_REFERENCE_REMOVE] = { ROLE_API_TOKEN, verb_reference_remove },
	[VERB_FLEET_LOCATE] = { ROLE_ANONYMOUS | ROLE_API_TOKEN | ROLE_READ_ONLY,
				verb_fleet_locate },
	[VERB_FLEET_PLACE] = { ROLE_API_TOKEN, verb_fleet_place },
	[VERB_FLEET_HAS_MOVED] = { ROLE_ANY, verb_fleet_has_moved },
	[VERB_FLEET_FETCH_TEMPLATE] = { ROLE_API_TOKEN | ROLE_READ_ONLY,
					verb_fleet_fetch_template },
	[VERB_FLEET_SYNC] = { ROLE_API_TOKEN | ROLE_READ_ONLY, verb_fleet_sync },
};

static struct json *dispatch_call(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	const uint64_t verb = json_number(args, "verb", VERBS);
	const bool read_only = monitor->role == ROLE_API_TOKEN && monitor->token.read_only;

	if (verb < VERBS && (verbs[verb].roles & (read_only ? ROLE_READ_ONLY : monitor->role)))
		return verbs[verb].handle(monitor, args, err);
	error_set(err, STATUS_DENIED,
		  read_only ? READ_ONLY_REFUSAL
			    : "the token does not permit this request, or is no longer valid");
	return NULL;
}

/*
 * Waits for the next call on an anonymous connection, and returns false if the connection must be
 * closed. The front end itself enforces the deadline for a request head. The monitor allows one
 * more timeout, for a WebSocket's first frame or for a reply that the client does not read.
 */
static bool wait_while_anonymous(const struct monitor *monitor, const struct ipc_channel *ipc)
{
	const struct connection *connection = monitor->connection;
	const deadline_t end = connection->head_deadline + (deadline_t)monitor->server->timeout_ms;

	while (wait_fd(ipc->message_socket, POLLIN, -1, deadline_in(ANONYMOUS_RECHECK_MS)) < 0 &&
	       errno == ETIMEDOUT)
		if (!deadline_left(end) ||
		    slot_should_evict(connection->slot, connection->was_answered))
			return false;
	return true;
}

/*
 * Waits for the next call. The credential is checked again before each call, and every RECHECK_MS
 * while a tool runs, so that removing a token or the expiry of a link also ends its streams.
 */
static void wait_for_call(struct monitor *monitor, const struct ipc_channel *ipc)
{
	for (bool has_call = false; !has_call;) {
		has_call = wait_fd(ipc->message_socket, POLLIN, -1,
				   monitor->run.pid ? deadline_in(RECHECK_MS) : NEVER) == 0 ||
			   errno != ETIMEDOUT;
		if (!has_call)
			charge_cpu(monitor);
		if (credential_is_still_valid(monitor))
			continue;
		monitor->role = ROLE_REVOKED;
		if (monitor->run.pid && monitor->run.kind == CALL_STREAMING)
			kill(monitor->run.pid, SIGTERM);
	}
}

static void serve_calls(struct monitor *monitor, struct ipc_channel *ipc)
{
	struct error err;

	while (slot_get_class(monitor->connection->slot) != SLOT_ANONYMOUS ||
	       wait_while_anonymous(monitor, ipc)) {
		wait_for_call(monitor, ipc);

		autojson struct json *args = ipc_channel_receive(ipc, NULL);

		if (!args)
			return;

		struct json *result = dispatch_call(monitor, args, &err);

		ipc_channel_send(ipc, result ? OBJECT({ "result", result }) : error_to_json(&err),
				 result ? monitor->fd : -1);
		close_fd(&monitor->fd);
		charge_cpu(monitor);
	}
}

void monitor_run(const struct server *server, struct slot *slot, struct ipc_channel *ipc,
		 pid_t frontend_pid)
{
	struct connection connection = { .slot = slot,
					 .ipc = ipc,
					 .head_deadline = deadline_in(server->timeout_ms),
					 .frontend_pid = frontend_pid,
					 .cpu_share_deadline = deadline_in(SHARE_DELAY_MS) };
	struct monitor monitor = new_monitor(server, &connection);

	serve_calls(&monitor, ipc);
	/* The front end is not trusted to exit, as it may just have sent a malformed message. */
	kill(frontend_pid, SIGKILL);
	waitpid(frontend_pid, NULL, 0);
	if (connection.in_cpu_share)
		cpu_share_leave(server->store.cgroup, connection.cpu_share_scope.path);
}
