/*
 * The protocol by which a gateway gets secrets from the secret keeper, space-keeper. The supervisor
 * starts the keeper next to the gateway, with the store's path as its argument. Each message is a
 * JSON object.
 *
 * A query has `host`, `port` and `tls`. A query about an HTTP request also has `method`, `path` and
 * `mentions`, the names of the secrets whose placeholders occur in the request.
 *
 * The answer is one message for each secret of that host, and then a final message with no `value`.
 * A secret's message has its `value`, its placement in the request, whether to `send` it, and
 * whether it is `narrow`: limited to some methods or paths, or selected by a credential rule. If
 * the request must be refused, the final message has an HTTP `status`, a `message` and perhaps
 * `retry_after`. A query without a request gets only the final message, in which `bound` tells
 * whether any secret goes to that host.
 *
 * For an AWS secret, `value` is a signing key for the day of `time`, and the message also has the
 * `key_id` and any `session_token`.
 *
 * If an OAuth secret has no valid access token, the answer is only a final message, and the gateway
 * then repeats its query. With `wait`, it first waits a moment. With `refresh`, it first posts the
 * `body` and `content_type` of that object to its `url`, and sends a report. A report is a query
 * with the object's `number` in `refreshed`, whether the request was `sent`, and the response's
 * `status` and `body` or else a `failure`. Its answer is an empty message or a refusal. For the
 * guest's own request to a token endpoint, the final message has the `placeholder` with which the
 * gateway must respond.
 *
 * Answers come in the order of the queries.
 */
#pragma once

enum {
	KEEPER_SOCKET_FD = 3,
	KEEPER_SANDBOX_FD, /* the sandbox's directory */
	KEEPER_FDS,
};

#define MAX_KEEPER_MESSAGE (192 << 10)
/* A report fits in a message even if every byte of this body is escaped. */
#define MAX_TOKEN_RESPONSE (30 << 10)
/* How long the secret keeper waits for a report. */
#define REFRESH_TIMEOUT SECONDS(120)
/*
 * The secret keeper holds this range of the sandbox's directory during a refresh. The supervisor
 * then waits before it kills the gateway, because the new refresh token would be lost.
 */
#define KEEPER_REFRESH_LOCK LOCK_BYTE(2)
/*
 * The maximum number of unanswered queries. Queries that wait together share one sync of the audit
 * log.
 */
#define MAX_KEEPER_QUERIES 16
/* A longer path is sent truncated, with `cut` set, and then matches no path prefix. */
#define MAX_KEEPER_PATH 8192
