#include "mcp.h"

#include <string.h>

#include "../space/routes.h"
#include "api/mcp.h"
#include "store/template.h"

/* A reply that takes longer than this is sent as an event stream, if the client accepts one. */
#define STREAM_DELAY_MS 500
/* A response repeats the ID, and must still fit into one message. */
#define MAX_ID_LENGTH 1024

/* Without this, space-mcp would refuse the requests of revisions that expect a session. */
#define INITIALIZE \
	"{\"jsonrpc\":\"2.0\",\"id\":\"\",\"method\":\"initialize\"," \
	"\"params\":{\"protocolVersion\":\"\"}}\n"

static int reply_error(struct request *request, unsigned status, enum rpc_error code,
		       const char *text)
{
	return reply_json(request, status,
			  mcp_error_message(json_get(request->body, "id"), code, text));
}

static void send_refusal(struct request *request)
{
	const unsigned status = fault_status(request->fault);

	add_retry_after(request);
	if (request->fault == FAULT_UNAUTHORIZED)
		headers_add(&request->fields, "WWW-Authenticate", "Bearer");
	reply_error(request, status, status < 500 ? RPC_INVALID_REQUEST : RPC_INTERNAL_ERROR,
		    fault_message(request->fault, &request->error));
}

/* Only browsers send Origin, and this server has no pages other than those of its guests. */
static int authenticate_client(struct request *request)
{
	if (request_header(request, "origin"))
		return refuse(request, FAULT_FORBIDDEN,
			      "the request has an Origin header, and web pages may not use MCP");
	return authenticate(request, request_bearer_token(request));
}

static bool header_is(const struct request *request, const char *name, const char *value)
{
	return value && headers_count(&request->head.headers, name) == 1 &&
	       same(request_header(request, name), value);
}

static const char *stated_revision(const struct json *message)
{
	return json_string(json_get(json_get(message, "params"), "_meta"),
			   MCP_META "protocolVersion", NULL);
}

static bool is_stateless(const struct request *request)
{
	return stated_revision(request->body) ||
	       header_is(request, "mcp-protocol-version", mcp_revisions[0]);
}

/*
 * A stateless request repeats parts of its body in headers, on which a proxy may have acted.
 * Returns the name of a header that is missing or differs, or NULL.
 */
static const char *mismatched_header(const struct request *request)
{
	const char *method = json_string(request->body, "method", NULL);
	const char *tool = json_string(json_get(request->body, "params"), "name", NULL);

	if (!header_is(request, "mcp-protocol-version", stated_revision(request->body)))
		return "MCP-Protocol-Version";
	if (!header_is(request, "mcp-method", method))
		return "Mcp-Method";
	return same(method, "tools/call") && !header_is(request, "mcp-name", tool) ? "Mcp-Name"
										   : NULL;
}

static int start_server(struct request *request)
{
	autofree char *template = query_value(request, "template");
	autolist struct list parameters = { 0 };
	struct json *call = call_new(request, "mcp");

	call_add_operand(call, template ? template : DEFAULT_TEMPLATE);
	query_parameters(request, &parameters);
	for (size_t i = 0; i < parameters.count; i += 2)
		if (!same(parameters.items[i], "template"))
			call_add_option(call, "%s=%s", parameters.items[i],
					parameters.items[i + 1]);
	if (tool_begin(request, call) < 0)
		return -1;
	buf_add_string(&request->tool.out, INITIALIZE);
	json_write(&request->tool.out, request->body);
	buf_add_string(&request->tool.out, "\n");
	return 0;
}

static int refuse_unanswered(struct request *request)
{
	struct error err;

	if (request->tool.ended && tool_end(request, &err) < 0)
		return refuse_with_error(request, &err);
	return refuse(request, FAULT_UNAVAILABLE, "the call was interrupted");
}

/* Returns the next message of space-mcp, or NULL. Begins the event stream once it is due. */
static struct json *next_message(struct request *request, deadline_t stream_due)
{
	const struct buffered_socket *client = request->client;
	struct buf *in = &request->tool.in;
	enum pump_result flow = PUMP_CONTINUE;
	struct json *message;
	struct error err;

	while (!(message = json_next_line(in))) {
		if (request->tool.ended || flow != PUMP_CONTINUE ||
		    (client->ended && client->on_socket)) {
			refuse_unanswered(request);
			return NULL;
		}
		flow = request->status ? pump_events(request, -1, NEVER)
				       : pump(request, -1, stream_due);
		if (flow == PUMP_TIMED_OUT) {
			sse_begin(request, 200);
			flow = PUMP_CONTINUE;
		}
		if (reserve_memory(request, request->memory_for_body + memory_for_text(in->size),
				   &err) < 0) {
			refuse_with_error(request, &err);
			return NULL;
		}
	}
	return message;
}

/* For the older revisions, an error in reply to a well-formed request has status 200. */
static unsigned status_of(const struct request *request, const struct json *response)
{
	switch (mcp_error_code(response)) {
	case RPC_PARSE_ERROR:
	case RPC_INVALID_REQUEST:
	case RPC_UNSUPPORTED_VERSION:
		return 400;
	case RPC_METHOD_NOT_FOUND:
		return is_stateless(request) ? 404 : 200;
	default:
		return 200;
	}
}

/* An image can be larger than the 1 MiB to which the official SDK limits an event. */
static bool may_stream(const struct request *request)
{
	return sse_is_requested(request) &&
	       !same(json_string(json_get(request->body, "params"), "name", ""), "read_file");
}

/* The end of the request ends space-mcp, which cancels a call that is still running. */
static int relay_response(struct request *request)
{
	autojson struct json *initialized = next_message(request, NEVER);
	const deadline_t stream_due = may_stream(request) ? deadline_in(STREAM_DELAY_MS) : NEVER;

	if (!initialized)
		return -1;
	for (struct json *message; (message = next_message(request, stream_due));) {
		const bool is_response = !json_get(message, "method");

		if (is_response && !request->status)
			return reply_json(request, status_of(request, message), message);
		if (request->status)
			sse_add_event(request, 0, "message", message);
		else
			json_free(&message);
		if (is_response) {
			stream_end(request);
			return 0;
		}
	}
	return -1;
}

static bool needs_no_response(const struct json *message)
{
	return json_string(message, "method", NULL)
		       ? !json_get(message, "id")
		       : json_get(message, "result") || json_get(message, "error");
}

static int serve_message(struct request *request)
{
	const char *revision = request_header(request, "mcp-protocol-version");
	const char *header = is_stateless(request) ? mismatched_header(request) : NULL;

	if (revision && mcp_revision_index(revision) == MCP_REVISION_COUNT)
		return reply_json(
			request, 400,
			mcp_unsupported_revision(json_get(request->body, "id"), revision));
	if (needs_no_response(request->body))
		return reply(request, 202, NULL, NULL);
	if (header) {
		autofree char *text =
			format_string("the header %s is missing or differs from the body", header);

		return reply_error(request, 400, RPC_HEADER_MISMATCH, text);
	}
	return start_server(request) < 0 ? -1 : relay_response(request);
}

static int post_message(struct request *request)
{
	autofree char *media_type = request_media_type(request);
	autobuf struct buf text = { 0 };
	struct error err;

	/* A load balancer could send the next request to a node that does not have the sandbox. */
	if (request->server->in_fleet)
		return refuse(request, FAULT_NOT_IMPLEMENTED, "a fleet does not serve MCP");
	if (!same(media_type, "application/json"))
		return refuse(request, FAULT_MEDIA_TYPE,
			      "the Content-Type must be application/json");
	if (body_receive(request, &text) < 0 ||
	    require_memory(request, memory_for_json(text.data, text.size)) < 0)
		return -1;
	request->body = json_parse(buf_string(&text), text.size, &err);
	if (!request->body)
		return reply_error(request, 400, RPC_PARSE_ERROR, err.text);
	if (request->body->type != JSON_OBJECT)
		return refuse(request, FAULT_INVALID,
			      "a message must be one JSON object; batches are not supported");
	if (mcp_is_id(json_get(request->body, "id")) &&
	    strlen(json_get(request->body, "id")->text) > MAX_ID_LENGTH)
		return refuse(request, FAULT_INVALID, "the id is longer than %d bytes",
			      MAX_ID_LENGTH);
	return serve_message(request);
}

static const struct route routes[] = {
	{ "POST", "/mcp", post_message, .flags = ROUTE_AT_ROOT | ROUTE_READS_BODY,
	  .max_body_bytes = JSON_MAX_SIZE,
	  .query = "template allow* deny* no-intercept* secret* label* volume* cpus memory disk "
		   "idle ttl timeout max-timeout max-output max-sandboxes" },
	{ 0 },
};

const struct dialect mcp_dialect = {
	{ routes }, authenticate_client, send_refusal, "call run with reboot"
};
