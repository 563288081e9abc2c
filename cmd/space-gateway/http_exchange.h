/* An exchange is one HTTP request and its response, in a form common to HTTP/1 and HTTP/2. */
#pragma once

#include "flow.h"
#include "http/head.h"

#define MAX_INTERIM 8

/* A request or a response. The receiving side fills it in, and the sending side drains it. */
struct message {
	struct http_head head;
	struct buf body;
	struct http_headers trailers;
	bool head_complete;
	bool ended;		  /* nothing more will be added */
	bool head_sent, end_sent; /* to the other side */
	size_t unacknowledged;	  /* bytes that HTTP/2 flow control still counts */
	bool deferred;		  /* nghttp2 is waiting for nghttp2_session_resume_data() */
};

struct upstream;
struct redaction;

struct exchange {
	struct exchange *next;
	struct message request, response;
	struct redaction *redaction;	       /* set if the response may contain a secret */
	struct http_head interim[MAX_INTERIM]; /* 1xx responses not yet forwarded */
	size_t interim_count;

	/* While this is set, the request is held and its body is not limited; see sign_request.h.
	 */
	struct json *signing_key;
	size_t held_bytes; /* of the body, as counted against the limit for all held requests */

	struct http_head replay_head; /* the request as received, while it may need replaying */
	bool replayed;

	char *authority;
	bool dispatched;
	/* In ask mode: if not 0, it is dispatched again then, or when that policy is replaced. */
	deadline_t waits_until;
	unsigned policy_number;
	bool websocket;
	bool close_after; /* HTTP/1: the guest's connection closes after this exchange */
	bool keep_alive;  /* HTTP/1: the last head read had Connection: keep-alive */
	struct grant grant;
	struct upstream *upstream;	       /* null before dispatch and after detaching */
	int32_t guest_stream, upstream_stream; /* HTTP/2 stream IDs; 0 once closed */

	bool broken;	     /* the response will never be complete */
	uint32_t error_code; /* the HTTP/2 error code to send to the other side */
	bool guest_done;     /* the guest's side has finished with the exchange */
};

void message_free(struct message *message);
void exchange_free(struct flow *flow, struct exchange *exchange);

/*
 * Returns the message that the upstream side fills in: the input of the redaction if there is one,
 * and otherwise the response itself.
 */
struct message *exchange_raw_response(struct exchange *exchange);

/* Replaces the response with one line of text from the gateway. */
void exchange_respond(struct exchange *exchange, unsigned status, const char *format, ...)
	PRINTF(3, 4);
void exchange_respond_with(struct exchange *exchange, unsigned status, const char *content_type,
			   const char *body);
/*
 * Logs an upstream failure. Responds with 502 if there is no response head yet, and otherwise marks
 * the exchange as broken.
 */
void exchange_fail(struct exchange *exchange, const char *cause);
/*
 * Whether the request is safe to send twice (GET or HEAD with no body), and has not been replayed.
 */
bool exchange_can_replay(const struct exchange *exchange);
void exchange_keep_for_replay(struct exchange *exchange);
/* Restores the exchange to its state before dispatch, from `replay_head`. */
void exchange_rewind(struct exchange *exchange);
/* Moves the 1xx head that has just been read to `interim`, redacting it if necessary. */
void exchange_keep_interim(struct exchange *exchange);
/* Whether the message has ended, and has no body or trailers left in it. */
bool message_is_head_only(const struct message *message);
