/*
 * JSON-RPC and the MCP methods. Two styles of MCP are supported. Up to revision 2025-11-25, a
 * client starts with `initialize`. From 2026-07-28, each request is stateless and names its own
 * revision.
 */
#include <sys/socket.h>

#include "api/mcp.h"
#include "base/text.h"
#include "transport.h"
#include "worker.h"

#define PROGRESS_INTERVAL SECONDS(1)
#define CACHE_TTL_MS SECONDS(3600)

struct request {
	const struct json *id, *params;
	bool stateless;
};

static bool is_object(const struct json *value)
{
	return value && value->type == JSON_OBJECT;
}

/* Queues a message for the client. Takes ownership of FIELDS. */
static void send_message(struct transport *transport, struct json *fields)
{
	autojson struct json *message = fields;

	json_put(message, "jsonrpc", json_of_string("2.0"));
	json_write(&transport->out, message);
	buf_add_string(&transport->out, "\n");
}

static void send_error(struct transport *transport, const struct json *id, enum rpc_error code,
		       const char *text)
{
	send_message(transport, mcp_error_message(id, code, text));
}

static struct json *server_info(void)
{
	return OBJECT({ "name", json_of_string("space") },
		      { "version", json_of_string(SPACE_VERSION) });
}

/* Takes ownership of RESULT. */
static void reply(struct transport *transport, const struct request *request, struct json *result)
{
	if (request->stateless) {
		autojson struct json *more =
			OBJECT({ "resultType", json_of_string("complete") },
			       { "_meta", OBJECT({ MCP_META "serverInfo", server_info() }) });

		json_merge(result, more);
	}
	send_message(transport, OBJECT({ "id", json_copy(request->id) }, { "result", result }));
}

/* Sends a result that the client may cache, as it never changes while this server runs. */
static void reply_cacheable(struct transport *transport, const struct request *request,
			    struct json *result)
{
	if (request->stateless) {
		json_add_number(result, "ttlMs", CACHE_TTL_MS);
		json_add_string(result, "cacheScope", "private");
	}
	reply(transport, request, result);
}

static struct json *capabilities_and_instructions(const struct server *server)
{
	autofree char *instructions = tools_instructions(server);

	return OBJECT({ "capabilities", OBJECT({ "tools", json_new(JSON_OBJECT) }) },
		      { "instructions", json_of_string(instructions) });
}

static void initialize(struct transport *transport, const struct request *request)
{
	const char *wanted = json_string(request->params, "protocolVersion", NULL);

	if (!wanted) {
		send_error(transport, request->id, RPC_INVALID_PARAMS,
			   "protocolVersion must be a string");
		return;
	}

	const size_t at = mcp_revision_index(wanted);
	struct json *result = capabilities_and_instructions(transport->server);

	json_add_string(result, "protocolVersion",
			mcp_revisions[at && at < MCP_REVISION_COUNT ? at : 1]);
	json_add(result, "serverInfo", server_info());
	transport->initialized = true;
	reply(transport, request, result);
}

static void discover(struct transport *transport, const struct request *request)
{
	struct json *result = capabilities_and_instructions(transport->server);

	json_add(result, "supportedVersions", json_of_strings(mcp_revisions, MCP_REVISION_COUNT));
	reply_cacheable(transport, request, result);
}

static void ping(struct transport *transport, const struct request *request)
{
	reply(transport, request, json_new(JSON_OBJECT));
}

static void list_tools(struct transport *transport, const struct request *request)
{
	if (json_string(request->params, "cursor", NULL))
		send_error(transport, request->id, RPC_INVALID_PARAMS,
			   "invalid cursor: the tool list has only one page");
	else
		reply_cacheable(transport, request,
				OBJECT({ "tools", tools_describe(transport->server) }));
}

static int begin_call(struct transport *transport, const struct request *request,
		      const struct mcp_tool *tool, struct json *arguments, struct error *err)
{
	const struct json *token = json_get(json_get(request->params, "_meta"), "progressToken");
	struct job job = { .server = transport->server, .arguments = arguments };
	size_t at = 0;

	if (tools_check_arguments(transport->server, tool, arguments, err) < 0)
		return -1;
	while (at < MAX_CALLS && transport->worker_fds[at] >= 0)
		at++;
	if (at == MAX_CALLS)
		return fail(err, STATUS_NO_CAPACITY,
			    "%d calls are in progress, which is the limit; wait for one to finish",
			    MAX_CALLS);
	transport->worker_fds[at] =
		worker_start(tool, &job, transport->worker_fds, COUNT(transport->worker_fds), err);
	if (transport->worker_fds[at] < 0)
		return -1;
	transport->calls[at] =
		(struct pending_call){ .id = json_copy(request->id),
				       .progress_token = mcp_is_id(token) ? json_copy(token) : NULL,
				       .stateless = request->stateless,
				       .next_progress = deadline_in(PROGRESS_INTERVAL) };
	return 0;
}

/*
 * A failure that the model can correct is sent as a result, which the model gets to see, and not as
 * a JSON-RPC error.
 */
static void call_tool(struct transport *transport, const struct request *request)
{
	const struct mcp_tool *tool = tools_find(json_string(request->params, "name", ""));
	const struct json *given = json_get(request->params, "arguments");
	autojson struct json *arguments =
		given && given->type != JSON_NULL ? json_copy(given) : json_new(JSON_OBJECT);
	struct error err;

	if (!tool)
		send_error(transport, request->id, RPC_INVALID_PARAMS, "unknown tool");
	else if (!is_object(arguments))
		send_error(transport, request->id, RPC_INVALID_PARAMS,
			   "arguments must be an object");
	else if (begin_call(transport, request, tool, arguments, &err) < 0)
		reply(transport, request, worker_error_result(&err));
}

static const struct method {
	const char *name;
	void (*handle)(struct transport *transport, const struct request *request);
	bool before_initialize, stateless_only;
} methods[] = {
	{ "initialize", initialize, true, false },    { "ping", ping, true, false },
	{ "server/discover", discover, false, true }, { "tools/list", list_tools, false, false },
	{ "tools/call", call_tool, false, false },
};

static void dispatch(struct transport *transport, const char *name, struct request *request)
{
	const struct json *meta = json_get(request->params, "_meta"), *id = request->id;
	const char *revision = json_string(meta, MCP_META "protocolVersion", NULL);
	const struct method *method = methods;

	while (method < methods + COUNT(methods) && !same(method->name, name))
		method++;
	request->stateless = same_or_null(revision, *mcp_revisions);
	if (revision && mcp_revision_index(revision) == MCP_REVISION_COUNT)
		send_message(transport, mcp_unsupported_revision(id, revision));
	else if (method == methods + COUNT(methods))
		send_error(transport, id, RPC_METHOD_NOT_FOUND, "unknown method");
	else if (request->stateless && !is_object(json_get(meta, MCP_META "clientCapabilities")))
		send_error(transport, id, RPC_INVALID_PARAMS,
			   "_meta is missing " MCP_META "clientCapabilities");
	else if (!request->stateless && !method->before_initialize &&
		 (method->stateless_only || !transport->initialized))
		send_error(transport, id, RPC_INVALID_PARAMS,
			   "give " MCP_META "protocolVersion in _meta, or for an older revision, "
			   "start with initialize");
	else
		method->handle(transport, request);
}

/* Returns the index of the pending call with this request ID, or MAX_CALLS if there is none. */
static size_t find_call(const struct transport *transport, const struct json *id)
{
	for (size_t at = 0; at < MAX_CALLS && id && mcp_is_id(id); at++) {
		const struct json *other = transport->calls[at].id;

		if (other && other->type == id->type && same(other->text, id->text))
			return at;
	}
	return MAX_CALLS;
}

static void cancel(struct transport *transport, const struct json *id)
{
	const size_t at = find_call(transport, id);

	if (at == MAX_CALLS)
		return;
	shutdown(transport->worker_fds[at], SHUT_WR);
	json_free(&transport->calls[at].id);
	json_free(&transport->calls[at].progress_token);
}

void protocol_receive(struct transport *transport, const struct client_message *received)
{
	const struct json *message = is_object(received->json) ? received->json : NULL;
	const struct json *id = json_get(message, "id"), *params = json_get(message, "params");
	const char *method = json_string(message, "method", NULL);

	/*
	 * Ignore responses: the server sends no requests, and replying to a response could loop
	 * forever.
	 */
	if (!method && (json_get(message, "result") || json_get(message, "error")))
		return;
	if (received->invalid)
		send_error(transport, id,
			   received->too_long ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR,
			   received->error.text);
	else if (!message)
		send_error(transport, id, RPC_INVALID_REQUEST,
			   "a message must be one JSON object; batches are not supported");
	else if (!method || !same(json_string(message, "jsonrpc", ""), "2.0") ||
		 (id && !mcp_is_id(id)))
		send_error(transport, id, RPC_INVALID_REQUEST,
			   "a request must have jsonrpc 2.0, a method, and a string or integer id");
	else if (!id && same(method, "notifications/cancelled"))
		cancel(transport, json_get(params, "requestId"));
	else if (id && params && !is_object(params))
		send_error(transport, id, RPC_INVALID_PARAMS, "params must be an object");
	else if (find_call(transport, id) < MAX_CALLS)
		send_error(transport, id, RPC_INVALID_REQUEST,
			   "a call with this id is already in progress");
	else if (id)
		dispatch(transport, method, &(struct request){ id, params, false });
}

void protocol_send_progress(struct transport *transport, struct pending_call *call)
{
	call->next_progress = deadline_in(PROGRESS_INTERVAL);
	send_message(transport,
		     OBJECT({ "method", json_of_string("notifications/progress") },
			    { "params",
			      OBJECT({ "progressToken", json_copy(call->progress_token) },
				     { "progress", json_of_number(++call->progress_count) }) }));
}

void protocol_finish_call(struct transport *transport, struct pending_call *call)
{
	autojson struct json *result =
		json_parse(buf_string(&call->result), call->result.size, NULL);

	if (call->id && result)
		reply(transport, &(struct request){ call->id, NULL, call->stateless },
		      take(result));
	else if (call->id)
		send_error(transport, call->id, RPC_INTERNAL_ERROR,
			   "the worker process exited without a result");
	json_free(&call->id);
	json_free(&call->progress_token);
	buf_free(&call->result);
}
