#include "token_request.h"

#include <string.h>

#include "authorize_connection.h"
#include "base/text.h"
#include "egress_log.h"
#include "http/body.h"
#include "ipc/secret_keeper.h"
#include "net/url.h"
#include "tls_intercept.h"

#define RESPONSE_TIMEOUT SECONDS(30)

static int connect_to_endpoint(struct flow *flow, const struct url *url, struct grant *grant,
			       struct channel *server, struct error *err)
{
	struct connection own = { .flow = flow, .port = url->port };
	struct authorization authorization = {
		.query = { .protocol = PROTOCOL_HTTPS,
			   .name = url->host,
			   .port = url->port,
			   .method = "POST",
			   .target = url->target },
		.verdict = flow_decide(flow, &(struct policy_query){ .protocol = PROTOCOL_DNS,
								     .name = url->host }),
		.needs_lookup = true,
	};

	if (!authorization.verdict.allowed) {
		egress_log_verdict(&authorization.query, &authorization.verdict);
		error_set(err, STATUS_DENIED, "%s", authorization.verdict.rule);
	} else if (authorize_and_connect(&own, &authorization, true, grant, server, err) == 0) {
		channel_start_tls(server, tls_client(url->host, url->port, ALPN_HTTP1));
		if (channel_handshake(flow, server, err) < 0)
			return -1;
		/* This is the last chance. Once the request is sent, its response must not be lost.
		 */
		if (!grant->revoked)
			return 0;
		error_set(err, STATUS_DENIED, "the policy has changed");
	}
	return err->status == STATUS_DENIED ? fail_context(err, "the network policy refuses it")
					    : -1;
}

static void write_request(const struct url *url, const struct json *order, struct buf *out)
{
	const char *body = json_string(order, "body", "");
	autofree char *length = format_string("%zu", strlen(body));
	CLEANUP(http_head_free)
	struct http_head head = { .method = copy_string("POST"),
				  .target = copy_string(url->target) };

	headers_add(&head.headers, "Host", url->authority);
	headers_add(&head.headers, "User-Agent", "space/" SPACE_VERSION);
	headers_add(&head.headers, "Accept", "application/json");
	headers_add(&head.headers, "Content-Type", json_string(order, "content_type", ""));
	headers_add(&head.headers, "Content-Length", length);
	headers_add(&head.headers, "Connection", "close");
	http_write_request(out, &head, "");
	buf_add_string(out, body);
}

static int await_more(struct flow *flow, struct channel *server, deadline_t deadline,
		      struct error *err)
{
	if (server->read_ended)
		return fail(err, STATUS_FAILED, "the server closed the connection");
	return channel_await(flow, server, deadline) < 0
		       ? fail(err, STATUS_FAILED, "the server did not answer in time")
		       : 0;
}

/* Returns the response's status. */
static int read_response(struct flow *flow, struct channel *server, struct buf *body,
			 struct error *err)
{
	const deadline_t deadline = deadline_in(RESPONSE_TIMEOUT);
	CLEANUP(http_head_free) struct http_head head = { 0 };
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	struct http_body framing;
	int complete;

	while (head.status < 200) {
		http_head_free(&head);
		complete = http_read_response(&server->in, &head, err);
		if (complete < 0 || (!complete && await_more(flow, server, deadline, err) < 0))
			return -1;
	}
	if (http_response_framing(&head, "POST", &framing, err) < 0)
		return -1;
	while ((complete = http_body_read(&framing, &server->in, body, &trailers, err)) == 0 &&
	       body->size <= MAX_TOKEN_RESPONSE &&
	       !(server->read_ended && framing.framing == FRAMING_CLOSE))
		if (await_more(flow, server, deadline, err) < 0)
			return -1;
	if (body->size > MAX_TOKEN_RESPONSE)
		return fail(err, STATUS_FAILED, "the response is too large");
	return complete < 0 ? -1 : (int)head.status;
}

struct json *token_request_send(struct flow *flow, const struct json *order)
{
	struct json *report = json_new(JSON_OBJECT);
	CLEANUP(buf_wipe) struct buf body = { 0 };
	struct channel server = CHANNEL(-1);
	struct grant grant = { 0 };
	autourl struct url url;
	struct error err;
	int status = -1;

	if (url_parse(json_string(order, "url", ""), &url, &err) == 0 &&
	    connect_to_endpoint(flow, &url, &grant, &server, &err) == 0) {
		write_request(&url, order, &server.out);
		json_add_bool(report, "sent", true);
		status = read_response(flow, &server, &body, &err);
	}
	grant_release(flow, &grant);
	channel_close(&server, true);
	json_add_number(report, "refreshed", json_number(order, "number", 0));
	if (status < 0) {
		json_add_string(report, "failure", err.text);
	} else {
		json_add_number(report, "status", (uint64_t)status);
		json_add_string(report, "body", utf8_valid(buf_string(&body)) ? body.data : "");
	}
	return report;
}
