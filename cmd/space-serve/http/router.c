/*
 * The front end's main loop. It reads a request, authenticates it, calls the handler of its route,
 * and logs it.
 */
#include "../space/routes.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "../e2b/e2b.h"
#include "../tls_key.h"
#include "base/id.h"
#include "base/process.h"
#include "store/digest.h"
#include "store/token.h"

#define MAX_KEY 1024
#define MAX_REQUEST_ID 200
#define MAX_LOGGED_PATH 2048
#define MAX_LOGGED_METHOD 32
/* How long an idle connection is kept for another request, as a multiple of --timeout. */
#define IDLE_FACTOR 6

/*
 * Returns 1 for a request, 0 if the client has no further request, and -1 with a refusal. The whole
 * head must arrive by HEAD_DEADLINE.
 */
static int read_head(struct request *request, deadline_t head_deadline)
{
	const uint64_t timeout_ms = request->server->timeout_ms;
	struct buffered_socket *client = request->client;
	struct error err;
	int whole;

	if (!client->in.size &&
	    buffered_socket_wait_input(
		    client,
		    deadline_earlier(head_deadline, deadline_in(IDLE_FACTOR * timeout_ms))) < 0)
		return 0;

	const deadline_t deadline = deadline_earlier(head_deadline, deadline_in(timeout_ms));

	while (!(whole = http_read_request(&client->in, &request->head, &err)))
		if (buffered_socket_wait_input(client, deadline) < 0)
			return errno == ETIMEDOUT ? refuse(request, FAULT_TIMEOUT,
							   "timed out reading the headers")
						  : 0;
	if (whole < 0)
		return refuse(request,
			      client->in.size >= HTTP_MAX_HEAD ? FAULT_HEAD_TOO_LARGE
							       : FAULT_INVALID,
			      "%s", err.text);
	if (http_request_framing(&request->head, &request->framing, &err) < 0)
		return refuse(request, FAULT_INVALID, "%s", err.text);
	if (*request->head.target != '/' || headers_count(&request->head.headers, "host") > 1 ||
	    (!request->head.is_http10 && !request_header(request, "host")))
		return refuse(request, FAULT_INVALID,
			      "the request needs an absolute path and exactly one Host header");
	return 1;
}

static void parse_id_and_target(struct request *request)
{
	const char *target = request->head.target ? request->head.target : "";
	const char *given = request_header(request, "x-request-id");
	char id[ID_SIZE];

	given = given && *given ? given : request_header(request, "x-correlation-id");
	id_generate(id, "");
	request->id = copy_string(given && *given && strlen(given) <= MAX_REQUEST_ID ? given : id);
	request->path = copy_bytes(target, strcspn(target, "?"));
	request->query = copy_string(strchr(target, '?') ? strchr(target, '?') + 1 : "");
}

int authenticate(struct request *request, const char *token)
{
	struct error err;

	if (!token)
		return refuse(request, FAULT_UNAUTHORIZED, "the request needs an API token");
	request->caller = monitor_call(request, VERB_AUTH_API_TOKEN,
				       OBJECT({ "token", json_of_string(token) }), NULL, &err);
	if (request->caller)
		return 0;
	return err.status == STATUS_DENIED
		       ? refuse(request, FAULT_UNAUTHORIZED,
				"the token is unknown, has expired or was revoked")
		       : refuse_with_error(request, &err);
}

static bool is_valid_key(const char *key)
{
	for (const char *byte = key; *byte; byte++)
		if ((*byte < ' ' || *byte > '~') && *byte != '\t')
			return false;
	return *key && strlen(key) <= MAX_KEY;
}

/*
 * Sets request->key_record. Validation has already removed the meaningless fields from the body, so
 * they do not affect the fingerprint.
 */
static int look_up_idempotency_key(struct request *request)
{
	const struct route *route = request->route;
	const char *key = request_header(request, "idempotency-key");
	const bool per_sandbox =
		(route->flags & ROUTE_NEEDS_SANDBOX_KEY) == ROUTE_NEEDS_SANDBOX_KEY;
	CLEANUP(buf_wipe) struct buf text = { 0 };
	char fingerprint[DIGEST_SIZE];
	struct error err;

	if (!key && (route->flags & ROUTE_KEY_OPTIONAL) == ROUTE_KEY_OPTIONAL)
		return 0;
	if (!key || !is_valid_key(key))
		return refuse(request, FAULT_INVALID,
			      "this route needs an Idempotency-Key header of 1 to %d "
			      "printable ASCII characters",
			      MAX_KEY);
	for (size_t i = 0; i < request->arguments.count; i++)
		buf_printf(&text, "%s\n", request->arguments.items[i]);
	/* For a sandbox action, an empty object and no body at all are the same request. */
	if (request->body && (request->body->first || route->handle != sandbox_action)) {
		json_sort_keys(request->body);
		json_write(&text, request->body);
	}
	if (digest_of(buf_string(&text), ARGV(NULL), fingerprint, &err) < 0)
		return refuse_with_error(request, &err);
	request->key_record = monitor_call(
		request, VERB_KEY_LOCK,
		OBJECT({ "key", json_of_format("%s %s %s %s", route->method, route->pattern,
					       per_sandbox ? request->sandbox : "-", key) },
		       { "fingerprint", json_of_string(fingerprint) }),
		NULL, &err);
	if (request->key_record)
		return 0;
	return refuse(request,
		      err.status == STATUS_CONFLICT ? FAULT_KEY_REUSED : fault_from_error(&err),
		      "%s", err.text);
}

static int replay_or_handle(struct request *request)
{
	if ((request->route->flags & ROUTE_NEEDS_KEY) && look_up_idempotency_key(request) < 0)
		return -1;
	if (request->dialect == &space_dialect && json_get(request->key_record, "operation"))
		return operation_replay(request, json_string(request->key_record, "operation", ""));
	if (json_get(request->key_record, "reply"))
		return reply_json(request, 200, json_copy_field(request->key_record, "reply"));
	if (json_get(request->key_record, "begun"))
		return refuse(request, FAULT_OUTCOME_UNKNOWN,
			      "an earlier request with this Idempotency-Key was interrupted, "
			      "and may have taken effect");
	return request->route->handle(request);
}

/*
 * The reply is not sent until this returns, and by then the other nodes can see the request's
 * changes.
 */
static int serve_with_fleet_sync(struct request *request)
{
	const bool is_shared = request->route->flags & ROUTE_FLEET_SHARED;
	const bool may_name_secrets = json_first(json_get(request->body, "secrets")) ||
				      json_get(request->body, "network_policy") ||
				      json_get(request->body, "rules") ||
				      json_get(json_get(request->body, "network"), "rules") ||
				      json_get(json_get(request->body, "metadata"), POLICY_KEY);

	const bool reads = same(request->head.method, "GET");
	const int full = is_shared || may_name_secrets ? fleet_sync_shared(request, false) : 0;

	if (full > 0 && is_shared && !reads && !same(request->head.method, "DELETE"))
		return refuse(request, FAULT_QUOTA,
			      "the fleet's storage for secrets and credential references is full");
	if (full < 0 || replay_or_handle(request) < 0)
		return -1;
	/* If this fails, the node retries by itself later. */
	if (is_shared && !reads)
		fleet_sync_shared(request, false);
	return 0;
}

static int dispatch(struct request *request)
{
	const bool for_preview = is_preview(request);

	request->close |= http_wants_close(&request->head);
	request->body_read = request->framing.framing == FRAMING_LENGTH && !request->framing.left;
	if (!for_preview && route_find(request) < 0)
		return -1;

	/*
	 * Any node can check an API token, so do that before forwarding. Only the sandbox's own
	 * node can check the other credentials.
	 */
	const bool authenticates_first = !for_preview && (request->dialect == &space_dialect ||
							  request->dialect == &e2b_control);

	if (authenticates_first && request->dialect->authenticate(request) < 0)
		return -1;
	/* The monitor enforces this too. Here, the refusal comes before the body is read. */
	if (json_true(request->caller, "read_only") && !same(request->head.method, "GET"))
		return refuse(request, FAULT_FORBIDDEN, READ_ONLY_REFUSAL);

	int forwarded = fleet_forward_request(request);

	if (forwarded || for_preview)
		return forwarded ? forwarded : preview(request);

	const unsigned flags = request->route->flags;

	if ((!authenticates_first && request->dialect->authenticate(request) < 0) ||
	    refuse_unsupported(request) < 0 ||
	    (!(flags & ROUTE_READS_BODY) && body_read(request) < 0))
		return -1;
	forwarded = flags & ROUTE_CREATES_SANDBOX ? fleet_place_create(request) : 0;
	return forwarded ? forwarded : serve_with_fleet_sync(request);
}

/* The query is left out, because it may contain a token. */
static struct json *log_line(const struct request *request, bool refused, const char *peer,
			     uint64_t begun_us, uint64_t bytes)
{
	const char *method = request->head.method;
	struct json *line = OBJECT(
		{ "time", json_of_time(realtime_ms()) },
		{ "peer", json_of_string(*peer ? peer : NULL) },
		{ "actor", json_copy_field(request->caller, "actor") },
		{ "method", method ? json_of_format("%.*s", MAX_LOGGED_METHOD, method)
				   : json_of_string(NULL) },
		{ "path", json_of_format("%.*s", MAX_LOGGED_PATH, request->path) },
		{ "status", json_of_number(request->status) }, { "bytes", json_of_number(bytes) },
		{ "request_id", json_of_string(request->id) },
		{ "error",
		  refused && request->status >= 500 ? json_of_string(request->error.text) : NULL });

	json_add_seconds(line, "seconds", monotonic_us() - begun_us);
	return line;
}

/*
 * Has the monitor log the request, and takes ownership of LINE. Returns the deadline for the next
 * request's head.
 */
static deadline_t report_done(struct request *request, struct json *line)
{
	struct error err;
	autojson struct json *answer =
		monitor_call(request, VERB_LOG_REPLY, OBJECT({ "line", line }), NULL, &err);

	request->close |= json_true(answer, "crowded_out");
	return json_get(answer, "anonymous_ms")
		       ? deadline_in(json_number(answer, "anonymous_ms", 0))
		       : NEVER;
}

static void request_free(struct request *request)
{
	http_head_free(&request->head);
	free(request->path);
	free(request->query);
	free(request->id);
	list_free(&request->arguments);
	json_free(&request->body);
	json_free(&request->caller);
	json_free(&request->key_record);
	json_free(&request->warnings);
	json_free(&request->details);
	buf_free(&request->tool.in);
	buf_free(&request->tool.out);
	headers_free(&request->fields);
	/* An idle connection is no longer charged for the memory, so return it to the kernel. */
	if (request->memory_reserved)
		malloc_trim(0);
}

void frontend_run(const struct server *server, struct ipc_channel *ipc, int input, int output,
		  const char *peer)
{
	struct buffered_socket client = {
		.input = input, .output = output, .cancel = ipc->message_socket, .on_socket = *peer
	};

	if (server->tls) {
		tls_key_use_monitor(ipc);
		client.tls = or_abort(SSL_new(server->tls));
		SSL_set_rfd(client.tls, input);
		SSL_set_wfd(client.tls, output);
		SSL_set_accept_state(client.tls);
	}
	/*
	 * Until a client has authenticated, it has one timeout in all, including its TLS handshake.
	 */
	deadline_t head_deadline = deadline_in(server->timeout_ms);

	for (bool last = false; !last;) {
		CLEANUP(request_free)
		struct request request = { .server = server,
					   .client = &client,
					   .ipc = ipc,
					   .dialect = &space_dialect,
					   .deadline = NEVER,
					   .tool.fd = -1 };
		const int found = read_head(&request, head_deadline);
		const uint64_t begun_us = monotonic_us(), sent = client.sent;

		if (!found)
			break;
		parse_id_and_target(&request);

		/*
		 * Announce the close early, so that the client's next request does not run into the
		 * deadline.
		 */
		request.close_if_anonymous =
			head_deadline - deadline_in(0) < (deadline_t)server->timeout_ms / 2;

		const bool refused = found < 0 || dispatch(&request) < 0;

		request.close_if_anonymous |= refused && request.fault == FAULT_RATE;
		/* A reply that fails half way can only be cut off. */
		request.close |= refused && request.status;
		if (refused && !request.status) {
			fleet_retry_if_moved(&request);
			request.dialect->send_refusal(&request);
		}
		buffered_socket_send_pending(&client);
		close_fd(&request.tool.fd);

		struct error err;
		autojson struct json *leave_result =
			monitor_call(&request, VERB_END_REQUEST, NULL, NULL, &err);

		request.close |=
			buffered_socket_flush(&client, IDLE_FACTOR * server->timeout_ms) < 0;
		head_deadline = report_done(
			&request, log_line(&request, refused, peer, begun_us, client.sent - sent));
		last = request.close;
	}
	buffered_socket_close(&client);
}
