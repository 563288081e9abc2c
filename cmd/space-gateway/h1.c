/* HTTP/1 on either side: from bytes to exchanges, and back. */
#include "base/text.h"
#include "dial.h"
#include "proxy.h"
#include "screen.h"
#include "veil.h"

static int read_body(struct proxy *proxy, struct http_body *body, struct channel *from,
		     struct message *message, struct error *err)
{
	const size_t before = from->in.size;

	if (message->ended || message->body.size >= QUEUE_LIMIT)
		return 0;

	const int whole = http_body_read(body, &from->in, &message->body, &message->trailers, err);

	if (whole < 0)
		return -1;
	message->ended = whole || (from->ended && !from->fault && body->framing == FRAMING_CLOSE);
	proxy->moved |= message->ended || from->in.size != before;
	if (from->ended && !message->ended)
		return fail(err, STATUS_FAILED, "%s",
			    from->fault ? from->fault : "the body is cut off");
	return 0;
}

static void write_body(struct proxy *proxy, enum framing framing, struct message *message,
		       struct channel *to)
{
	if (message->finished || channel_backlog(to) >= QUEUE_LIMIT)
		return;
	proxy->moved |= message->body.size || message->ended;
	http_body_write(framing, &message->body, &to->out);
	if (message->ended)
		http_body_end(framing, &message->trailers, &to->out);
	message->finished = message->ended;
}

/* Adds the fields that are about our own connection. */
static void add_hop_fields(struct fields *fields, enum framing framing,
			   const struct exchange *exchange)
{
	if (framing == FRAMING_CHUNKED)
		fields_add(fields, "Transfer-Encoding", "chunked");
	if (exchange->websocket) {
		fields_add(fields, "Connection", "Upgrade");
		fields_add(fields, "Upgrade", "websocket");
	} else if (exchange->last || exchange->keep_alive) {
		fields_add(fields, "Connection", exchange->last ? "close" : "keep-alive");
	}
}

static void refuse_request(struct proxy *proxy, struct exchange *exchange, const char *cause)
{
	proxy_log_refusal(proxy, cause);
	proxy_detach(exchange);
	exchange->judged = exchange->last = exchange->request.ended = true;
	if (exchange->response.started)
		exchange->broken = true;
	else
		exchange_answer(exchange, 400, "%s", cause);
	proxy->moved = true;
}

static void read_request_head(struct proxy *proxy)
{
	struct channel *guest = &proxy->connection->guest;
	CLEANUP(http_head_free) struct http_head head = { 0 };
	struct error err;
	/* A guest that sends requests and reads no answers gets no more of either. */
	const int whole = channel_backlog(guest) < QUEUE_LIMIT
				  ? http_read_request(&guest->in, &head, &err)
				  : 0;

	if (whole == 0) {
		proxy->done = guest->ended && channel_backlog(guest) < QUEUE_LIMIT;
		return;
	}

	struct exchange *exchange = proxy_add_exchange(proxy);

	if (whole < 0 || http_request_framing(&head, &proxy->incoming, &err) < 0) {
		refuse_request(proxy, exchange, err.text);
		return;
	}
	exchange->last = http_wants_close(&head);
	exchange->request.head = head;
	head = (struct http_head){ 0 };
	exchange->request.ready = proxy->moved = true;
}

static void write_response_head(struct proxy *proxy, struct exchange *exchange)
{
	struct message *response = &exchange->response;

	/* With no origin to take the rest of the request, we cannot find where the next begins. */
	exchange->last |= !exchange->origin && !exchange->request.ended;
	if (exchange->veil && exchange->veil->coding)
		proxy->outgoing = FRAMING_CHUNKED;
	if (fields_get(&response->head.fields, "content-length") || response->head.status == 101)
		proxy->outgoing = FRAMING_LENGTH;
	if (exchange->request.head.old && proxy->outgoing == FRAMING_CHUNKED) {
		proxy->outgoing = FRAMING_CLOSE;
		exchange->last = true;
	}
	add_hop_fields(&response->head.fields, proxy->outgoing, exchange);
	http_write_response(&proxy->connection->guest.out, &response->head);
	response->started = proxy->moved = true;
}

static void write_response(struct proxy *proxy, struct exchange *exchange)
{
	struct channel *guest = &proxy->connection->guest;
	struct message *response = &exchange->response;

	if (channel_backlog(guest) >= QUEUE_LIMIT && !response->started)
		return;
	for (size_t i = 0; i < exchange->interim_count; i++) {
		http_write_response(&guest->out, &exchange->interim[i]);
		http_head_free(&exchange->interim[i]);
	}
	exchange->interim_count = 0;
	if (response->ready && !response->started)
		write_response_head(proxy, exchange);
	if (response->started)
		write_body(proxy, proxy->outgoing, response, guest);
}

void h1_step_guest(struct proxy *proxy)
{
	struct channel *guest = &proxy->connection->guest;
	struct error err;

	if (!proxy->exchanges)
		read_request_head(proxy);

	struct exchange *exchange = proxy->exchanges;

	if (!exchange)
		return;
	if (read_body(proxy, &proxy->incoming, guest, &exchange->request, &err) < 0) {
		proxy->done = err.status != STATUS_INVALID;
		if (!proxy->done)
			refuse_request(proxy, exchange, err.text);
	}
	write_response(proxy, exchange);
	if (exchange->broken && !exchange->response.body.size) {
		/* Where the end of the connection is the end of the body, only a reset tells of a
		 * fault. */
		if (exchange->response.started && proxy->outgoing == FRAMING_CLOSE && !guest->tls)
			channel_close(guest, true);
		channel_finish(guest, false);
		proxy->done = true;
	} else if (exchange->response.finished && !exchange->origin) {
		exchange->over = proxy->moved = true;
		proxy->done |= exchange->last || !exchange->request.ended;
	}
}

/* HTTP/2 splits Cookie into crumbs, and has the authority apart. */
static void adapt_from_h2(struct exchange *exchange)
{
	struct fields *fields = &exchange->request.head.fields;
	autobuf struct buf cookie = { 0 };
	struct fields adapted = { 0 };

	fields_add(&adapted, "Host", exchange->authority);
	fields_each(field, fields) {
		if (same(field.name, "cookie"))
			buf_printf(&cookie, "%s%s", cookie.size ? "; " : "", field.value);
		else if (!same(field.name, "host"))
			fields_add(&adapted, field.name, field.value);
	}
	if (cookie.size)
		fields_add(&adapted, "cookie", buf_string(&cookie));
	fields_free(fields);
	*fields = adapted;
}

static void write_request_head(struct origin *origin, struct exchange *exchange)
{
	struct message *request = &exchange->request;
	struct fields *fields = &request->head.fields;
	autofree char *authority =
		origin->through_proxy ? dial_authority(&exchange->grant.question) : NULL;
	autofree char *prefix = authority ? format_string("http://%s", authority) : copy_string("");
	const bool has_length = fields_get(fields, "content-length");

	if (origin->proxy->h2 || (exchange->authority && !fields_get(fields, "host")))
		adapt_from_h2(exchange);
	if (origin->proxy->h2)
		origin->outgoing =
			has_length || message_is_bare(request) ? FRAMING_LENGTH : FRAMING_CHUNKED;
	else
		origin->outgoing = origin->proxy->incoming.framing;
	if (origin->proxy->h2 && !has_length && origin->outgoing == FRAMING_LENGTH &&
	    *request->head.method == 'P')
		fields_add(fields, "content-length", "0");
	add_hop_fields(fields, origin->outgoing, exchange);
	if (authority && config.proxy_credentials) {
		/* With it, TRACE has the proxy itself echo the request, password and all. */
		fields_remove(fields, "max-forwards");
		fields_add(fields, "Proxy-Authorization", config.proxy_credentials);
	}
	http_write_request(&origin->channel.out, &request->head, prefix);
	request->started = origin->proxy->moved = true;
}

static int take_response_head(struct origin *origin, struct exchange *exchange, struct error *err)
{
	struct http_head *head = &exchange_inbox(exchange)->head;
	struct proxy *proxy = origin->proxy;

	if (head->status == 101 &&
	    !(exchange->websocket && fields_have_token(&head->fields, "upgrade", "websocket")))
		return fail(err, STATUS_FAILED,
			    "the server switched to a protocol that was not asked for");
	if (head->status == 407 && origin->through_proxy)
		return fail(err, STATUS_FAILED, "the upstream proxy answered 407");
	if (http_response_framing(head, exchange->request.head.method, &origin->incoming, err) < 0)
		return -1;

	const bool closes = http_wants_close(head) || origin->incoming.framing == FRAMING_CLOSE;

	exchange->keep_alive = fields_have_token(&head->fields, "connection", "keep-alive");
	if (fields_get(&head->fields, "transfer-encoding"))
		fields_remove(&head->fields, "content-length");
	screen_hop(&head->fields);
	if (head->status < 200 && head->status != 101) {
		exchange_keep_interim(exchange);
		return 0;
	}
	origin->spent |= closes || exchange->last || head->status == 101;
	exchange->last |= closes && !proxy->h2;
	exchange->websocket = head->status == 101;
	exchange_inbox(exchange)->ready = true;
	proxy->outgoing = origin->incoming.framing;
	return 0;
}

static int read_response(struct origin *origin, struct exchange *exchange, struct error *err)
{
	struct channel *channel = &origin->channel;
	struct message *response = exchange_inbox(exchange);

	while (!response->ready) {
		const int whole = http_read_response(&channel->in, &response->head, err);

		if (whole == 0 && channel->ended)
			return fail(err, STATUS_CONFLICT, "%s",
				    channel->fault ? channel->fault
						   : "the server closed the connection");
		if (whole <= 0 || take_response_head(origin, exchange, err) < 0)
			return whole ? -1 : 0;
		origin->proxy->moved = true;
	}
	return read_body(origin->proxy, &origin->incoming, channel, response, err);
}

/* A server may close an idle connection just as a request is on its way. Clients know to try again.
 */
static void let_guest_retry(struct exchange *exchange)
{
	const char *method = exchange->request.head.method;

	exchange->broken = true;
	/* On HTTP/2 that needs a promise that it was not acted on, or that it makes no difference.
	 */
	exchange->error_code = same(method, "GET") || same(method, "HEAD") ? NGHTTP2_REFUSED_STREAM
									   : NGHTTP2_INTERNAL_ERROR;
}

void h1_step_origin(struct origin *origin)
{
	struct exchange *exchange = origin->exchange;
	struct channel *channel = &origin->channel, *guest = &origin->proxy->connection->guest;
	struct error err;

	if (!exchange) {
		origin->spent |= channel->ended || channel->in.size;
		return;
	}
	if (!exchange->request.started)
		write_request_head(origin, exchange);
	if (exchange->request.ended)
		screen_trailers(&exchange->request.trailers);
	write_body(origin->proxy, origin->outgoing, &exchange->request, channel);
	if (read_response(origin, exchange, &err) < 0) {
		if (err.status == STATUS_CONFLICT && proxy_replay(exchange))
			return;
		if (err.status == STATUS_CONFLICT && origin->served > 1)
			let_guest_retry(exchange);
		else
			exchange_fail(exchange, err.text);
		origin->spent = true;
		proxy_detach(exchange);
	} else if (exchange_inbox(exchange)->ended &&
		   exchange_inbox(exchange)->head.status != 101 &&
		   ((exchange->request.finished && !channel_backlog(channel)) || channel->ended)) {
		proxy_detach(exchange);
	} else if (guest->ended && !guest->in.size && exchange->request.finished &&
		   !exchange->websocket) {
		/* A half-close, which is for the server to make sense of. */
		channel_finish(channel, !guest->cut);
	}
}
