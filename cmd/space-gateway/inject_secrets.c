#include "inject_secrets.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "base/io.h"
#include "base/percent_encoding.h"
#include "base/text.h"
#include "egress_log.h"
#include "http/basic_auth.h"
#include "ipc/gateway.h"
#include "ipc/secret_keeper.h"
#include "redact_response.h"
#include "sanitize_http.h"
#include "sign_request.h"
#include "token_request.h"
#include "vault/value.h"
#include "json/build.h"

#define KEEPER_TIMEOUT SECONDS(60)
#define MIN_RUN_LENGTH 12
#define REFRESH_POLL_MS 100
#define PLACEHOLDER_LIFETIME_SECONDS 86400

static _Atomic bool has_keeper;

/*
 * All threads share one socket to the secret keeper, which answers in order. Each query takes a
 * number, and its thread reads the answer when that number's turn comes.
 */
static struct {
	sem_t free_slots;
	pthread_mutex_t sending, reading;
	pthread_cond_t advanced;
	uint64_t sent, answered; /* guarded by `sending` and by `reading`, respectively */
	bool broken;		 /* an answer was missed, so later answers cannot be matched */
} queue = { .sending = PTHREAD_MUTEX_INITIALIZER,
	    .reading = PTHREAD_MUTEX_INITIALIZER,
	    .advanced = PTHREAD_COND_INITIALIZER };

static __attribute__((constructor)) void init_queue(void)
{
	sem_init(&queue.free_slots, 0, MAX_KEEPER_QUERIES);
}

void secrets_enable(bool enabled)
{
	has_keeper = enabled;
}

/* The wait can be long, so keep calling flow_poll() in order not to delay a new policy. */
static void wait_for_slot(struct flow *flow)
{
	struct timespec until;

	do {
		flow_poll(flow, NULL, 0, 0);
		until = (struct timespec){ time(NULL) + 1, 0 };
	} while (sem_timedwait(&queue.free_slots, &until) != 0);
}

/* Returns an array of the messages in the secret keeper's answer, or NULL. */
static struct json *read_answer(void)
{
	autojson struct json *answer = json_new(JSON_ARRAY);
	struct json *message;

	do
		message = wait_fd(GATEWAY_KEEPER_FD, POLLIN, -1, deadline_in(KEEPER_TIMEOUT)) < 0
				  ? NULL
				  : json_receive(GATEWAY_KEEPER_FD, MAX_KEEPER_MESSAGE, NULL);
	while (message && json_get(json_add(answer, NULL, message), "value"));
	return message ? take(answer) : NULL;
}

static struct json *read_in_turn(uint64_t number)
{
	pthread_mutex_lock(&queue.reading);
	while (queue.answered != number)
		pthread_cond_wait(&queue.advanced, &queue.reading);

	struct json *answer = queue.broken ? NULL : read_answer();

	/*
	 * A late answer must not be mistaken for the answer to the next query. Shutting the socket
	 * down makes the supervisor start afresh.
	 */
	if (!answer) {
		queue.broken = true;
		shutdown(GATEWAY_KEEPER_FD, SHUT_RDWR);
	}
	queue.answered++;
	pthread_cond_broadcast(&queue.advanced);
	pthread_mutex_unlock(&queue.reading);
	return answer;
}

static struct json *query_keeper(struct flow *flow, const struct json *query)
{
	wait_for_slot(flow);
	pthread_mutex_lock(&queue.sending);

	const bool sent = json_send(GATEWAY_KEEPER_FD, query, -1) == 0;
	const uint64_t number = queue.sent;

	queue.sent += sent;
	pthread_mutex_unlock(&queue.sending);
	if (!sent)
		shutdown(GATEWAY_KEEPER_FD, SHUT_RDWR);

	struct json *answer = sent ? read_in_turn(number) : NULL;

	sem_post(&queue.free_slots);
	return answer;
}

static struct json *new_keeper_query(const char *name, uint16_t port, bool tls)
{
	struct json *query = json_new(JSON_OBJECT);

	json_add_string(query, "host", name);
	json_add_number(query, "port", port);
	json_add_bool(query, "tls", tls);
	return query;
}

bool secrets_exist_for_host(struct flow *flow, const char *name, uint16_t port)
{
	if (!has_keeper)
		return false;

	autojson struct json *query = new_keeper_query(name, port, true);
	autojson struct json *answer = query_keeper(flow, query);

	return !answer || json_true(answer->last, "bound");
}

static void find_placeholders(const char *text, struct list *names)
{
	while (text && (text = strstr(text, SECRET_PLACEHOLDER_PREFIX))) {
		text += strlen(SECRET_PLACEHOLDER_PREFIX);

		const size_t size = strspn(text, ALPHANUMERICS "_");

		if (size <= MAX_SECRET_NAME)
			list_adopt(names, copy_bytes(text, size));
	}
}

static void describe_request(struct json *query, const struct http_head *head)
{
	const size_t size = strcspn(head->target, "?");
	autofree char *path =
		copy_bytes(head->target, size > MAX_KEEPER_PATH ? MAX_KEEPER_PATH : size);
	autolist struct list mentions = { 0 };

	find_placeholders(head->target + size, &mentions);
	headers_each(header, &head->headers) {
		autofree char *credentials = basic_auth_decode(header.value);

		find_placeholders(credentials ? credentials : header.value, &mentions);
	}
	json_add_string(query, "method", head->method);
	json_add_string(query, "path", path);
	json_add_bool(query, "cut", size > MAX_KEEPER_PATH);
	json_add_list(query, "mentions", &mentions);
}

static char *format_header_value(const struct secret_placement *placement, const char *value)
{
	if (placement->kind == PLACEMENT_BASIC_AUTH) {
		autofree char *credentials =
			format_string("%s:%s", placement->format_or_user, value);

		return basic_auth_encode(credentials);
	}

	const char *slot = strstr(placement->format_or_user, "{}");

	return format_string("%.*s%s%s", (int)(slot - placement->format_or_user),
			     placement->format_or_user, value, slot + 2);
}

/* Replaces any query parameter with that key that the guest supplied. */
static void set_query_key(struct http_head *head, const char *key, const char *value)
{
	const size_t path_size = strcspn(head->target, "?");
	autofree char *encoded = percent_encode(value);
	autolist struct list pairs = { 0 };
	autobuf struct buf target = { 0 };

	buf_add(&target, head->target, path_size);
	buf_add_string(&target, "?");
	list_split(&pairs, head->target + path_size + (head->target[path_size] == '?'), "&");
	for (size_t i = 0; i < pairs.count; i++) {
		autofree char *name = copy_bytes(pairs.items[i], strcspn(pairs.items[i], "="));

		percent_decode(name);
		if (!same(name, key))
			buf_printf(&target, "%s&", pairs.items[i]);
	}
	buf_printf(&target, "%s=%s", key, encoded);
	free(head->target);
	head->target = copy_string(buf_string(&target));
}

static void add_escaped(struct redactor *redactor, const char *value, const char *special)
{
	CLEANUP(buf_wipe) struct buf escaped = { 0 };

	for (; *value; value++) {
		buf_add(&escaped, "\\", strchr(special, *value) ? 1 : 0);
		buf_add(&escaped, value, 1);
	}
	redactor_add_pattern(redactor, buf_string(&escaped));
}

/*
 * Adds each long run of letters and digits as a pattern. Encoders differ in how they escape
 * punctuation, but all of them leave these runs unchanged.
 */
static void add_alphanumeric_runs(struct redactor *redactor, const char *text)
{
	for (; *text; text += strcspn(text, ALPHANUMERICS)) {
		const size_t size = strspn(text, ALPHANUMERICS);
		autofree char *run = copy_bytes(text, size < MIN_RUN_LENGTH ? 0 : size);

		redactor_add_pattern(redactor, run);
		text += size;
	}
}

/* After a wrong signature, S3 repeats the signed headers as bytes in this form: "61 62 63". */
static void add_spaced_hex(struct redactor *redactor, const char *value)
{
	CLEANUP(buf_wipe) struct buf digits = { 0 };

	for (; *value; value++)
		buf_printf(&digits, "%s%02x", digits.size ? " " : "", (unsigned char)*value);
	redactor_add_pattern(redactor, buf_string(&digits));
}

/* Adds the value as it is sent, and as it would appear if echoed in a URL or in JSON. */
static void add_redaction_patterns(struct redactor *redactor,
				   const struct secret_placement *placement, const char *value)
{
	autofree char *encoded = percent_encode(value);
	autofree char *basic = placement->kind == PLACEMENT_BASIC_AUTH
				       ? format_header_value(placement, value)
				       : NULL;

	redactor_add_pattern(redactor, value);
	redactor_add_pattern(redactor, encoded);
	add_alphanumeric_runs(redactor, value);
	add_escaped(redactor, value, "\"\\");
	add_escaped(redactor, value, "\"\\/");
	if (placement->kind == PLACEMENT_AWS_SIGV4)
		add_spaced_hex(redactor, value);
	if (basic) {
		*strchrnul(basic, '=') = '\0';
		redactor_add_pattern(redactor, strchr(basic, ' ') + 1);
		add_alphanumeric_runs(redactor, strchr(basic, ' ') + 1);
	}
}

/*
 * Handles one secret from the secret keeper. The value is always redacted from the response, but is
 * put in the request only if MESSAGE has `send`.
 */
static void inject_secret(struct exchange *exchange, const struct json *message)
{
	struct http_head *head = &exchange->request.head;
	const char *value = json_string(message, "value", "");
	CLEANUP(secret_placement_free) struct secret_placement placement = { 0 };

	if (!secret_placement_from_json(&placement, message))
		abort();

	/* Of an AWS key, a request carries nothing secret but the session token. */
	const char *carried = placement.kind == PLACEMENT_AWS_SIGV4
				      ? json_string(message, "session_token", NULL)
				      : value;

	if (carried)
		add_redaction_patterns(&redaction_ensure(exchange)->redactor, &placement, carried);
	if (!json_true(message, "send"))
		return;
	if (json_true(message, "narrow"))
		sanitize_routing_headers(&head->headers, true);
	if (placement.kind == PLACEMENT_QUERY) {
		set_query_key(head, placement.key, value);
	} else if (placement.kind == PLACEMENT_AWS_SIGV4) {
		sign_request_begin(exchange, message);
	} else {
		autofree char *text = format_header_value(&placement, value);

		headers_remove(&head->headers, placement.key);
		headers_add(&head->headers, placement.key, text);
	}
}

static void refuse_request(struct exchange *exchange, const struct json *refusal)
{
	const unsigned status = (unsigned)json_number(refusal, "status", 502);
	const char *cause = json_string(refusal, "message", "the secret keeper did not answer");

	(status == 502 ? egress_log_failure : egress_log_refusal)(&exchange->grant.query, cause);
	exchange_respond(exchange, status, "%s", cause);
	if (status == 429)
		headers_add(&exchange->response.head.headers, "Retry-After",
			    json_get(refusal, "retry_after")->text);
}

/* The guest's own request for a token never reaches the token endpoint. */
static void respond_with_placeholders(struct exchange *exchange, const char *placeholder)
{
	autojson struct json *tokens =
		OBJECT({ "access_token", json_of_string(placeholder) },
		       { "refresh_token", json_of_string(placeholder) },
		       { "token_type", json_of_string("Bearer") },
		       { "expires_in", json_of_number(PLACEHOLDER_LIFETIME_SECONDS) });
	autobuf struct buf body = { 0 };

	json_write(&body, tokens);
	exchange_respond_with(exchange, 200, "application/json", buf_string(&body));
}

/* Like query_keeper(), but first has any access token that the request needs refreshed. */
static struct json *query_until_ready(struct flow *flow, const struct json *query)
{
	for (const deadline_t deadline = deadline_in(REFRESH_TIMEOUT); deadline_left(deadline);) {
		autosecretjson struct json *answer = query_keeper(flow, query);
		const struct json *last = answer ? answer->last : NULL;

		if (json_true(last, "wait")) {
			flow_poll(flow, NULL, 0, deadline_in(REFRESH_POLL_MS));
		} else if (json_get(last, "refresh")) {
			autosecretjson struct json *report =
				token_request_send(flow, json_get(last, "refresh"));
			autojson struct json *outcome = query_keeper(flow, report);

			if (!outcome || json_get(outcome->last, "status"))
				return take(outcome);
		} else {
			return take(answer);
		}
	}
	return NULL;
}

bool secrets_inject(const struct connection *connection, struct exchange *exchange)
{
	const char *name = exchange->grant.query.name;

	if (!has_keeper)
		return true;

	const struct address_text destination = address_format(&connection->address);
	autojson struct json *query =
		new_keeper_query(name ? name : destination.text, connection->port,
				 connection->intercepted_name != NULL);

	describe_request(query, &exchange->request.head);

	autosecretjson struct json *answer = query_until_ready(connection->flow, query);

	if (!answer || json_get(answer->last, "status")) {
		refuse_request(exchange, answer ? answer->last : NULL);
		return false;
	}
	if (json_get(answer->last, "placeholder")) {
		respond_with_placeholders(exchange, json_string(answer->last, "placeholder", ""));
		return false;
	}
	for (const struct json *message = answer->first; message != answer->last;
	     message = message->next)
		inject_secret(exchange, message);
	if (exchange->redaction)
		redaction_prepare_request(&exchange->request.head.headers);
	return true;
}
