/*
 * The HTTP proxy for one connection from the guest. Each request is parsed into an exchange,
 * checked against the policy, and written out again to an upstream server. HTTP/1 is forwarded as
 * HTTP/1. HTTP/2 is forwarded in whichever version the server chooses.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "authorize_connection.h"
#include "http/body.h"
#include "http_exchange.h"

/* One connection to a server. */
struct upstream {
	struct upstream *next;
	struct proxy *proxy;
	struct channel channel;
	struct grant grant; /* the grant of its latest request */
	nghttp2_session *h2;
	bool through_proxy; /* requests go to the upstream proxy, without a CONNECT tunnel */
	bool draining;	    /* it takes no more requests, and is closed when it has none */
	bool for_h2;	    /* it was opened for a guest that uses HTTP/2 */
	bool authenticated; /* the server may tie the connection itself to a user */
	bool maybe_stale;   /* it came from the pool, and has not responded since */
	/* After this it is not put in the pool, as its name may resolve to another address. */
	deadline_t reuse_deadline;
	unsigned active_requests, total_requests;

	/* HTTP/1 only */
	struct exchange *exchange;
	struct http_body incoming;
	enum framing outgoing;
};

struct proxy {
	struct connection *connection;
	nghttp2_session *h2;
	struct exchange *exchanges; /* oldest first; on HTTP/1, at most one */
	struct upstream *upstreams;
	bool progressed; /* something has changed, so run the steps again before waiting */
	bool done;
	/*
	 * A failure to connect is remembered for one pass, so that streams that arrive together do
	 * not each wait for the same unreachable server.
	 */
	char *unreachable_name;
	struct error unreachable_error;

	/* HTTP/1 only */
	struct http_body incoming;
	enum framing outgoing;
};

void proxy_serve(struct connection *connection, bool h2);
struct exchange *proxy_add_exchange(struct proxy *proxy);
/* Logs the refusal of a request that could not be parsed, so that only its connection is known. */
void proxy_log_refusal(const struct proxy *proxy, const char *cause);
/* Separates the exchange from its upstream, when either has finished with the other. */
void proxy_detach(struct exchange *exchange);
/*
 * After an upstream failure, prepares the exchange to be dispatched again. Returns false if it
 * cannot be replayed.
 */
bool proxy_replay(struct exchange *exchange);
/* Closes and frees an upstream that holds no grant. UPSTREAM may be null. */
void upstream_free(struct upstream *upstream);

/*
 * http_dispatch.c: checks a request whose head is complete against the policy, and gives it either
 * an upstream or an error response, or leaves it to wait for the user.
 */
void http_dispatch(struct proxy *proxy, struct exchange *exchange);

/* http1.c */
void http1_step_guest(struct proxy *proxy);
void http1_step_upstream(struct upstream *upstream);

/* http2.c */
void http2_open_guest(struct proxy *proxy);
void http2_open_upstream(struct upstream *upstream);
void http2_step_guest(struct proxy *proxy);
void http2_step_upstream(struct upstream *upstream);
/* Resets the stream if it is still open, and sets *STREAM to 0. */
void http2_drop_stream(nghttp2_session *session, int32_t *stream, uint32_t code);
