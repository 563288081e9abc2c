/*
 * HTTP/2, towards the guest and towards servers, with nghttp2. The two sides are symmetric: each
 * receives one message of an exchange and sends the other. A stream's flow-control window reopens
 * only as its bytes are forwarded.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "http_proxy.h"
#include "sanitize_http.h"

#define MAX_STREAMS 128
#define STREAM_WINDOW (256 << 10)
/*
 * A distant server needs a large window. But each stream can make the gateway buffer its whole
 * window, so only WIDE_STREAMS streams at a time get one.
 */
#define WIDE_WINDOW (2 << 20)
#define WIDE_STREAMS 8

/* Null if the host's nghttp2 is older than 1.50. Versions up to 1.48 accept such spaces anyway. */
/* NOLINTBEGIN(readability-redundant-declaration): this makes it weak */
__attribute__((weak)) void
nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(nghttp2_option *option, int val);
/* NOLINTEND(readability-redundant-declaration) */

static bool faces_guest(nghttp2_session *session)
{
	return nghttp2_session_check_server_session(session);
}

static struct message *inbound(nghttp2_session *session, struct exchange *exchange)
{
	return faces_guest(session) ? &exchange->request : exchange_raw_response(exchange);
}

static struct message *outbound(nghttp2_session *session, struct exchange *exchange)
{
	return faces_guest(session) ? &exchange->response : &exchange->request;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *proxy)
{
	if (faces_guest(session) && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
		struct exchange *exchange = proxy_add_exchange(proxy);

		exchange->guest_stream = frame->hd.stream_id;
		nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, exchange);
	}
	return 0;
}

/*
 * nghttp2 has checked that no pseudo-header is repeated or misplaced, and terminates both strings
 * with NUL.
 */
static void store_pseudo_header(struct exchange *exchange, struct http_head *head, const char *name,
				const char *value)
{
	if (same(name, ":method"))
		head->method = copy_string(value);
	else if (same(name, ":path"))
		head->target = copy_string(value);
	else if (same(name, ":authority"))
		exchange->authority = copy_string(value);
	else if (same(name, ":status"))
		head->status = (unsigned)strtoul(value, NULL, 10);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
		     void *proxy)
{
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct message *message = exchange ? inbound(session, exchange) : NULL;

	if (message && *name == ':')
		store_pseudo_header(exchange, &message->head, (const char *)name,
				    (const char *)value);
	else if (message && !headers_add_checked(message->head_complete ? &message->trailers
									: &message->head.headers,
						 (const char *)name, name_size, (const char *)value,
						 value_size))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *proxy)
{
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct message *message = exchange ? inbound(session, exchange) : NULL;

	if (!message || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (!message->head_complete && message->head.status / 100 == 1)
		exchange_keep_interim(exchange);
	else
		message->head_complete = true;
	message->ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int code,
			    void *proxy)
{
	if (faces_guest(session) && frame->hd.type == NGHTTP2_HEADERS)
		proxy_log_refusal(proxy, nghttp2_strerror(code));
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t size, void *proxy)
{
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);

	/*
	 * Reopen the connection's window at once, so that a stalled stream blocks no other stream.
	 */
	nghttp2_session_consume_connection(session, size);
	if (exchange) {
		buf_add(&inbound(session, exchange)->body, bytes, size);
		inbound(session, exchange)->unacknowledged += size;
	}
	return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *proxy)
{
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

	if (exchange && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	    (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
		outbound(session, exchange)->end_sent = true;
	if (exchange && !faces_guest(session) && frame->hd.type == NGHTTP2_HEADERS &&
	    exchange->upstream->active_requests <= WIDE_STREAMS)
		nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE,
						      frame->hd.stream_id, WIDE_WINDOW);
	return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *proxy)
{
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);

	if (!exchange)
		return 0;
	exchange->error_code = code;
	if (faces_guest(session)) {
		exchange->guest_stream = 0;
		/*
		 * After a clean close, the end of the request may still have to be sent to the
		 * server.
		 */
		exchange->guest_done = code != NGHTTP2_NO_ERROR || !exchange->request.ended ||
				       !exchange->response.end_sent;
	} else {
		exchange->upstream_stream = 0;
		exchange->broken = !exchange_raw_response(exchange)->ended;
		if (code != NGHTTP2_REFUSED_STREAM || !proxy_replay(exchange))
			proxy_detach(exchange);
	}
	return 0;
}

static nghttp2_nv header_pair(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
			     NGHTTP2_NV_FLAG_NONE };
}

/*
 * Returns an array of the *COUNT headers in PSEUDO followed by HEADERS, for the caller to free, and
 * sets *COUNT to the total.
 */
static nghttp2_nv *build_header_list(const nghttp2_nv *pseudo, size_t *count,
				     const struct http_headers *headers)
{
	nghttp2_nv *list = reallocate(NULL, *count + headers->count, sizeof *list);

	for (size_t i = 0; i < *count; i++)
		list[i] = pseudo[i];
	headers_each(header, headers)
		list[(*count)++] = header_pair(header.name, header.value);
	return list;
}

static ssize_t read_body_callback(nghttp2_session *session, int32_t stream, uint8_t *bytes,
				  size_t capacity, uint32_t *flags, nghttp2_data_source *source,
				  void *proxy)
{
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);

	if (!exchange)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

	struct message *message = outbound(session, exchange);
	const size_t size = message->body.size < capacity ? message->body.size : capacity;

	if (size)
		memcpy(bytes, message->body.data, size);
	buf_consume(&message->body, size);
	if (message->body.size || !message->ended) {
		message->deferred = size == 0;
		return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
	}
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	(faces_guest(session) ? sanitize_hop_by_hop : sanitize_trailers)(&message->trailers);
	if (message->trailers.count) {
		size_t count = 0;
		autofree nghttp2_nv *list = build_header_list(NULL, &count, &message->trailers);

		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		nghttp2_submit_trailer(session, stream, list, count);
	}
	return (ssize_t)size;
}

static const nghttp2_data_provider *body_provider(const struct message *message)
{
	static const nghttp2_data_provider provider = { .read_callback = read_body_callback };

	return message_is_head_only(message) ? NULL : &provider;
}

/* PROXY is null for a session with a server, which may outlive the guest's connection. */
static nghttp2_session *open_session(struct proxy *proxy)
{
	const bool for_guest = proxy != NULL;
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
		{ for_guest ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS
			    : NGHTTP2_SETTINGS_ENABLE_PUSH,
		  for_guest ? MAX_STREAMS : 0 },
	};
	nghttp2_session_callbacks *callbacks;
	nghttp2_session *session;
	nghttp2_option *options;

	/* These fail only when memory runs out. */
	if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
		abort();
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	nghttp2_option_set_no_auto_window_update(options, 1);
	nghttp2_option_set_no_closed_streams(options, 1);
	/* Real clients and servers send header values with leading or trailing spaces. */
	if (nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation)
		nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
	if ((for_guest ? nghttp2_session_server_new2
		       : nghttp2_session_client_new2)(&session, callbacks, proxy, options))
		abort();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(options);
	nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT(settings));
	nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, 16 * WIDE_WINDOW);
	return session;
}

void http2_open_guest(struct proxy *proxy)
{
	proxy->h2 = open_session(proxy);
}

void http2_open_upstream(struct upstream *upstream)
{
	upstream->h2 = open_session(NULL);
}

void http2_drop_stream(nghttp2_session *session, int32_t *stream, uint32_t code)
{
	if (*stream) {
		nghttp2_session_set_stream_user_data(session, *stream, NULL);
		nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, *stream, code);
	}
	*stream = 0;
}

/* Returns false if the session has failed for good. */
static bool receive_frames(struct proxy *proxy, nghttp2_session *session, struct channel *channel)
{
	if (!channel->in.size)
		return true;

	const ssize_t taken = nghttp2_session_mem_recv(session, (const uint8_t *)channel->in.data,
						       channel->in.size);

	buf_consume(&channel->in, channel->in.size);
	proxy->progressed = true;
	return taken >= 0;
}

static bool send_frames(struct proxy *proxy, nghttp2_session *session, struct channel *channel)
{
	const uint8_t *bytes;
	ssize_t size = 0;

	while (channel_backlog(channel) < QUEUE_LIMIT &&
	       (size = nghttp2_session_mem_send(session, &bytes)) > 0) {
		buf_add(&channel->out, bytes, (size_t)size);
		proxy->progressed = true;
	}
	return size >= 0 && !channel->read_ended &&
	       (nghttp2_session_want_read(session) || nghttp2_session_want_write(session));
}

static void update_flow_control(nghttp2_session *session, int32_t stream, struct exchange *exchange)
{
	struct message *in = inbound(session, exchange), *out = outbound(session, exchange);
	const size_t queued = exchange->signing_key ? 0 : in->body.size;

	if (in->unacknowledged > queued) {
		nghttp2_session_consume_stream(session, stream, in->unacknowledged - queued);
		in->unacknowledged = queued;
	}
	if (out->deferred && (out->body.size || out->ended)) {
		out->deferred = false;
		nghttp2_session_resume_data(session, stream);
	}
}

static void send_response_head(nghttp2_session *session, struct exchange *exchange,
			       const struct http_head *head)
{
	char status[16];
	size_t count = 1;

	snprintf(status, sizeof status, "%u", head->status);

	autofree nghttp2_nv *list = build_header_list(
		(const nghttp2_nv[]){ header_pair(":status", status) }, &count, &head->headers);

	if (head->status < 200)
		nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, exchange->guest_stream, NULL,
				       list, count, NULL);
	else
		nghttp2_submit_response(session, exchange->guest_stream, list, count,
					body_provider(&exchange->response));
}

static void serve_stream(struct proxy *proxy, struct exchange *exchange)
{
	struct message *response = &exchange->response;

	for (size_t i = 0; i < exchange->interim_count; i++) {
		send_response_head(proxy->h2, exchange, &exchange->interim[i]);
		http_head_free(&exchange->interim[i]);
	}
	exchange->interim_count = 0;
	if (response->head_complete && !response->head_sent) {
		send_response_head(proxy->h2, exchange, &response->head);
		response->head_sent = true;
		proxy->progressed = true;
		return;
	}
	if (exchange->dispatched && !exchange->upstream)
		buf_free(&exchange->request.body);
	update_flow_control(proxy->h2, exchange->guest_stream, exchange);
	if (exchange->broken && !response->body.size)
		http2_drop_stream(proxy->h2, &exchange->guest_stream,
				  exchange->error_code ? exchange->error_code
						       : NGHTTP2_INTERNAL_ERROR);
	else if (response->end_sent && !exchange->upstream)
		http2_drop_stream(proxy->h2, &exchange->guest_stream, NGHTTP2_NO_ERROR);
}

void http2_step_guest(struct proxy *proxy)
{
	struct channel *guest = &proxy->connection->guest;
	const bool healthy = receive_frames(proxy, proxy->h2, guest);

	for (struct exchange *exchange = proxy->exchanges; exchange && healthy;
	     exchange = exchange->next) {
		if (exchange->guest_stream)
			serve_stream(proxy, exchange);
		exchange->guest_done |= !exchange->guest_stream && !exchange->upstream;
		proxy->progressed |= exchange->guest_done;
	}
	proxy->done = !healthy || !send_frames(proxy, proxy->h2, guest);
}

static void send_request_head(struct upstream *upstream, struct exchange *exchange)
{
	struct message *request = &exchange->request;
	const nghttp2_nv pseudo[] = {
		header_pair(":method", request->head.method),
		header_pair(":scheme", upstream->channel.tls ? "https" : "http"),
		header_pair(":authority", exchange->authority),
		header_pair(":path", request->head.target),
	};
	size_t count = COUNT(pseudo);

	headers_remove(&request->head.headers, "host");

	autofree nghttp2_nv *list = build_header_list(pseudo, &count, &request->head.headers);

	/* Otherwise a secret would stay in the connection's HPACK table. */
	for (size_t i = 0; i < count && exchange->redaction; i++)
		list[i].flags |= NGHTTP2_NV_FLAG_NO_INDEX;

	const int32_t stream = nghttp2_submit_request(upstream->h2, NULL, list, count,
						      body_provider(request), exchange);

	request->head_sent = true;
	exchange->upstream_stream = stream < 0 ? 0 : stream;
	if (stream < 0) {
		exchange_fail(exchange, nghttp2_strerror(stream));
		proxy_detach(exchange);
	}
}

void http2_step_upstream(struct upstream *upstream)
{
	struct proxy *proxy = upstream->proxy;
	struct channel *channel = &upstream->channel;
	bool healthy = receive_frames(proxy, upstream->h2, channel);

	for (struct exchange *exchange = proxy->exchanges; exchange && healthy;
	     exchange = exchange->next) {
		if (exchange->upstream != upstream || exchange->signing_key)
			continue;
		if (exchange->request.head_sent)
			update_flow_control(upstream->h2, exchange->upstream_stream, exchange);
		else
			send_request_head(upstream, exchange);
	}
	healthy = healthy && send_frames(proxy, upstream->h2, channel);
	upstream->draining |= !healthy || !nghttp2_session_check_request_allowed(upstream->h2);
	for (struct exchange *exchange = proxy->exchanges; exchange && !healthy;
	     exchange = exchange->next) {
		if (exchange->upstream != upstream || proxy_replay(exchange))
			continue;
		if (!exchange_raw_response(exchange)->ended)
			exchange_fail(exchange, channel->error
							? channel->error
							: "the server closed the connection");
		proxy_detach(exchange);
	}
}
