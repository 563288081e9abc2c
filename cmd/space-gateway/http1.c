/*
 * HTTP/1, towards the guest and towards servers: parses bytes into exchanges, and writes them out.
 */
#include "base/text.h"
#include "http_proxy.h"
#include "redact_response.h"
#include "sanitize_http.h"
#include "upstream_connect.h"

static int read_body(struct proxy *proxy, struct http_body *body, struct channel *from,
		     struct message *message, size_t limit, struct error *err)
{
	const size_t before = from->in.size;

	if (message->ended || message->body.size >= limit)
		return 0;

	const int complete =
		http_body_read(body, &from->in, &message->body, &message->trailers, err);

	if (complete < 0)
		return -1;
	message->ended =
		complete || (from->read_ended && !from->error && body->framing == FRAMING_CLOSE);
	proxy->progressed |= message->ended || from->in.size != before;
	if (from->read_ended && !message->ended)
		return fail(err, STATUS_FAILED, "%s",
			    from->error ? from->error : "the HTTP body is truncated");
	return 0;
}

static void write_body(struct proxy *proxy, enum framing framing, struct message *message,
		       struct channel *to)
{
	if (message->end_sent || channel_backlog(to) >= QUEUE_LIMIT)
		return;
	proxy->progressed |= message->body.size || message->ended;
	http_body_write(framing, &message->body, &to->out);
	if (message->ended)
		http_body_end(framing, &message->trailers, &to->out);
	message->end_sent = message->ended;
}

/* Adds the hop-by-hop headers that describe the gateway's own connection. */
static void add_hop_by_hop_headers(struct http_headers *headers, enum framing framing,
				   const struct exchange *exchange)
{
	if (framing == FRAMING_CHUNKED)
		headers_add(headers, "Transfer-Encoding", "chunked");
	if (exchange->websocket) {
		headers_add(headers, "Connection", "Upgrade");
		headers_add(headers, "Upgrade", "websocket");
	} else if (exchange->close_after || exchange->keep_alive) {
		headers_add(headers, "Connection", exchange->close_after ? "close" : "keep-alive");
	}
}

static void refuse_request(struct proxy *proxy, struct exchange *exchange, const char *cause)
{
	proxy_log_refusal(proxy, cause);
	proxy_detach(exchange);
	exchange->dispatched = exchange->close_after = exchange->request.ended = true;
	if (exchange->response.head_sent)
		exchange->broken = true;
	else
		exchange_respond(exchange, 400, "%s", cause);
	proxy->progressed = true;
}

static void read_request_head(struct proxy *proxy)
{
	struct channel *guest = &proxy->connection->guest;
	CLEANUP(http_head_free) struct http_head head = { 0 };
	struct error err;
	/* Stop reading requests from a guest that does not read the responses. */
	const int complete = channel_backlog(guest) < QUEUE_LIMIT
				     ? http_read_request(&guest->in, &head, &err)
				     : 0;

	if (complete == 0) {
		proxy->done = guest->read_ended && channel_backlog(guest) < QUEUE_LIMIT;
		return;
	}

	struct exchange *exchange = proxy_add_exchange(proxy);

	if (complete < 0 || http_request_framing(&head, &proxy->incoming, &err) < 0) {
		refuse_request(proxy, exchange, err.text);
		return;
	}
	exchange->close_after = http_wants_close(&head);
	exchange->request.head = head;
	head = (struct http_head){ 0 };
	exchange->request.head_complete = proxy->progressed = true;
}

static void write_response_head(struct proxy *proxy, struct exchange *exchange)
{
	struct message *response = &exchange->response;

	/* With no upstream to consume the rest of the request, the start of the next is unknown. */
	exchange->close_after |= !exchange->upstream && !exchange->request.ended;
	if (exchange->redaction && exchange->redaction->codec)
		proxy->outgoing = FRAMING_CHUNKED;
	if (headers_get(&response->head.headers, "content-length") || response->head.status == 101)
		proxy->outgoing = FRAMING_LENGTH;
	if (exchange->request.head.is_http10 && proxy->outgoing == FRAMING_CHUNKED) {
		proxy->outgoing = FRAMING_CLOSE;
		exchange->close_after = true;
	}
	add_hop_by_hop_headers(&response->head.headers, proxy->outgoing, exchange);
	http_write_response(&proxy->connection->guest.out, &response->head);
	response->head_sent = proxy->progressed = true;
}

static void write_response(struct proxy *proxy, struct exchange *exchange)
{
	struct channel *guest = &proxy->connection->guest;
	struct message *response = &exchange->response;

	if (channel_backlog(guest) >= QUEUE_LIMIT && !response->head_sent)
		return;
	for (size_t i = 0; i < exchange->interim_count; i++) {
		http_write_response(&guest->out, &exchange->interim[i]);
		http_head_free(&exchange->interim[i]);
	}
	exchange->interim_count = 0;
	if (response->head_complete && !response->head_sent)
		write_response_head(proxy, exchange);
	if (response->head_sent)
		write_body(proxy, proxy->outgoing, response, guest);
}

void http1_step_guest(struct proxy *proxy)
{
	struct channel *guest = &proxy->connection->guest;
	struct error err;

	if (!proxy->exchanges)
		read_request_head(proxy);

	struct exchange *exchange = proxy->exchanges;

	if (!exchange)
		return;
	if (read_body(proxy, &proxy->incoming, guest, &exchange->request,
		      exchange->signing_key ? SIZE_MAX : QUEUE_LIMIT, &err) < 0) {
		proxy->done = err.status != STATUS_INVALID;
		if (!proxy->done)
			refuse_request(proxy, exchange, err.text);
	}
	write_response(proxy, exchange);
	if (exchange->broken && !exchange->response.body.size) {
		/*
		 * When closing the connection marks the end of the body, only a reset can signal an
		 * error.
		 */
		if (exchange->response.head_sent && proxy->outgoing == FRAMING_CLOSE && !guest->tls)
			channel_close(guest, true);
		channel_finish(guest, false);
		proxy->done = true;
	} else if (exchange->response.end_sent && !exchange->upstream) {
		exchange->guest_done = proxy->progressed = true;
		proxy->done |= exchange->close_after || !exchange->request.ended;
	}
}

/* HTTP/2 may split Cookie into several headers, and has :authority in place of Host. */
static void adapt_from_h2(struct exchange *exchange)
{
	struct http_headers *headers = &exchange->request.head.headers;
	autobuf struct buf cookie = { 0 };
	struct http_headers adapted = { 0 };

	headers_add(&adapted, "Host", exchange->authority);
	headers_each(header, headers) {
		if (same(header.name, "cookie"))
			buf_printf(&cookie, "%s%s", cookie.size ? "; " : "", header.value);
		else if (!same(header.name, "host"))
			headers_add(&adapted, header.name, header.value);
	}
	if (cookie.size)
		headers_add(&adapted, "cookie", buf_string(&cookie));
	headers_free(headers);
	*headers = adapted;
}

static void write_request_head(struct upstream *upstream, struct exchange *exchange)
{
	struct message *request = &exchange->request;
	struct http_headers *headers = &request->head.headers;
	autofree char *authority =
		upstream->through_proxy ? upstream_authority(&exchange->grant.query) : NULL;
	autofree char *prefix = authority ? format_string("http://%s", authority) : copy_string("");
	const bool has_length = headers_get(headers, "content-length");

	if (upstream->proxy->h2 || (exchange->authority && !headers_get(headers, "host")))
		adapt_from_h2(exchange);
	if (upstream->proxy->h2)
		upstream->outgoing = has_length || message_is_head_only(request) ? FRAMING_LENGTH
										 : FRAMING_CHUNKED;
	else
		upstream->outgoing = upstream->proxy->incoming.framing;
	if (upstream->proxy->h2 && !has_length && upstream->outgoing == FRAMING_LENGTH &&
	    *request->head.method == 'P')
		headers_add(headers, "content-length", "0");
	add_hop_by_hop_headers(headers, upstream->outgoing, exchange);
	if (authority && config.proxy_credentials) {
		/*
		 * With Max-Forwards, TRACE makes the proxy echo the request, including its
		 * password.
		 */
		headers_remove(headers, "max-forwards");
		headers_add(headers, "Proxy-Authorization", config.proxy_credentials);
	}
	http_write_request(&upstream->channel.out, &request->head, prefix);
	request->head_sent = upstream->proxy->progressed = true;
}

static int take_response_head(struct upstream *upstream, struct exchange *exchange,
			      struct error *err)
{
	struct http_head *head = &exchange_raw_response(exchange)->head;
	struct proxy *proxy = upstream->proxy;

	if (head->status == 101 &&
	    !(exchange->websocket && headers_have_token(&head->headers, "upgrade", "websocket")))
		return fail(err, STATUS_FAILED,
			    "the server switched to a protocol that was not requested");
	if (head->status == 407 && upstream->through_proxy)
		return fail(err, STATUS_FAILED,
			    "the upstream proxy requires valid credentials (HTTP status 407)");
	if (http_response_framing(head, exchange->request.head.method, &upstream->incoming, err) <
	    0)
		return -1;

	const bool closes = http_wants_close(head) || upstream->incoming.framing == FRAMING_CLOSE;

	exchange->keep_alive = headers_have_token(&head->headers, "connection", "keep-alive");
	if (headers_get(&head->headers, "transfer-encoding"))
		headers_remove(&head->headers, "content-length");
	sanitize_hop_by_hop(&head->headers);
	if (head->status < 200 && head->status != 101) {
		exchange_keep_interim(exchange);
		return 0;
	}
	upstream->draining |= closes || exchange->close_after || head->status == 101;
	exchange->close_after |= closes && !proxy->h2;
	exchange->websocket = head->status == 101;
	exchange_raw_response(exchange)->head_complete = true;
	proxy->outgoing = upstream->incoming.framing;
	return 0;
}

static int read_response(struct upstream *upstream, struct exchange *exchange, struct error *err)
{
	struct channel *channel = &upstream->channel;
	struct message *response = exchange_raw_response(exchange);

	while (!response->head_complete) {
		const int complete = http_read_response(&channel->in, &response->head, err);

		if (complete == 0 && channel->read_ended)
			return fail(err, STATUS_CONFLICT, "%s",
				    channel->error ? channel->error
						   : "the server closed the connection");
		if (complete <= 0 || take_response_head(upstream, exchange, err) < 0)
			return complete ? -1 : 0;
		upstream->proxy->progressed = true;
	}
	return read_body(upstream->proxy, &upstream->incoming, channel, response, QUEUE_LIMIT, err);
}

/*
 * A server may close an idle connection just as a request is on its way. Clients know how to retry
 * in that case, so let the guest see the same thing.
 */
static void let_guest_retry(struct exchange *exchange)
{
	const char *method = exchange->request.head.method;

	exchange->broken = true;
	/*
	 * An HTTP/2 client retries only after REFUSED_STREAM, which promises that the request had
	 * no effect. That is safe to claim only for GET and HEAD.
	 */
	exchange->error_code = same(method, "GET") || same(method, "HEAD") ? NGHTTP2_REFUSED_STREAM
									   : NGHTTP2_INTERNAL_ERROR;
}

void http1_step_upstream(struct upstream *upstream)
{
	struct exchange *exchange = upstream->exchange;
	struct channel *channel = &upstream->channel, *guest = &upstream->proxy->connection->guest;
	struct error err;

	if (!exchange) {
		upstream->draining |= channel->read_ended || channel->in.size;
		return;
	}
	if (!exchange->request.head_sent && !exchange->signing_key)
		write_request_head(upstream, exchange);
	if (exchange->request.ended)
		sanitize_trailers(&exchange->request.trailers);
	if (exchange->request.head_sent)
		write_body(upstream->proxy, upstream->outgoing, &exchange->request, channel);
	if (read_response(upstream, exchange, &err) < 0) {
		if (err.status == STATUS_CONFLICT && proxy_replay(exchange))
			return;
		if (err.status == STATUS_CONFLICT && upstream->total_requests > 1)
			let_guest_retry(exchange);
		else
			exchange_fail(exchange, err.text);
		upstream->draining = true;
		proxy_detach(exchange);
	} else if (exchange_raw_response(exchange)->ended &&
		   exchange_raw_response(exchange)->head.status != 101 &&
		   ((exchange->request.end_sent && !channel_backlog(channel)) ||
		    channel->read_ended)) {
		proxy_detach(exchange);
	} else if (guest->read_ended && !guest->in.size && exchange->request.end_sent &&
		   !exchange->websocket) {
		/* Forward the guest's half-close, and let the server interpret it. */
		channel_finish(channel, !guest->truncated);
	}
}
