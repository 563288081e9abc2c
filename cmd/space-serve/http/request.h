/*
 * One HTTP request in the front end, and the helpers that route handlers use.
 *
 * A function here that fails returns -1 or NULL. Unless it has a `struct error` parameter, it has
 * then recorded a refusal in the request. The router sends that refusal, unless a reply has already
 * begun.
 *
 * A "tool" is a command-line program, such as space-fs, that the monitor runs for the request. A
 * "row" is one JSON object that a tool prints. A "view" is an object in the form that the API
 * returns.
 */
#pragma once

#include "../server.h"
#include "base/text.h"
#include "http/body.h"
#include "tls/buffered_socket.h"

/* The kinds of refusal. reply.c maps each to an HTTP status and an error code. */
enum fault {
	FAULT_INVALID,
	FAULT_UNAUTHORIZED,
	FAULT_FORBIDDEN,
	FAULT_NOT_FOUND,
	FAULT_METHOD,
	FAULT_TIMEOUT,
	FAULT_CONFLICT,
	FAULT_KEY_REUSED,
	FAULT_PRECONDITION,
	FAULT_TOO_LARGE,
	FAULT_MEDIA_TYPE,
	FAULT_RANGE,
	FAULT_UNPROCESSABLE,
	FAULT_QUOTA,
	FAULT_RATE,
	FAULT_HEAD_TOO_LARGE,
	FAULT_INTERNAL,
	FAULT_OUTCOME_UNKNOWN,
	FAULT_NOT_IMPLEMENTED,
	FAULT_UPSTREAM,
	FAULT_CAPACITY,
	FAULT_UNAVAILABLE,
	FAULT_NOT_READY,
	FAULT_DISK_FULL, /* the guest's disk, not the host's */
	FAULT_COUNT,
};

/* Some values include the bit of another flag, so test for those with (flags & FLAG) == FLAG. */
enum route_flag {
	ROUTE_NEEDS_KEY = 1,	     /* needs an Idempotency-Key */
	ROUTE_NEEDS_SANDBOX_KEY = 3, /* the same, and each sandbox has its own keys */
	ROUTE_BODY_OPTIONAL = 4,
	ROUTE_NO_API_TOKEN = 8, /* needs no API token */
	ROUTE_DATA_PLANE = 24,	/* needs a session token instead; has its own error format */
	ROUTE_AT_ROOT = 32,	/* has no /v1 prefix */
	ROUTE_KEY_OPTIONAL = 129,
	ROUTE_READS_BODY = 64,	     /* the handler reads the body itself */
	ROUTE_CREATES_SANDBOX = 256, /* is placed on a node of the fleet that has capacity */
	ROUTE_FLEET_SHARED = 512,    /* reads or changes what all nodes share */
	ROUTE_PROXIED = 1024,	     /* goes to the guest, with any query and headers */
	/* Frees or closes something, so a scope that is over a record limit may still use it. */
	ROUTE_FREES_RESOURCES = 2048,
};

struct request;
typedef int route_handler(struct request *request);

struct route {
	const char *method; /* null for any method */
	const char *pattern;
	/* Null if the route is not implemented. `detail` then names the missing feature. */
	route_handler *handle;
	unsigned flags;
	const char *schema;    /* of the body; null if the body takes no fields */
	const char *detail;    /* tells apart the routes that share a handler */
	size_t max_body_bytes; /* 0 for the default */
	/*
	 * The allowed query parameters, separated by spaces. A name ending in '*' may be repeated.
	 */
	const char *query;
};

/* A group of routes that share a way to authenticate and a format for errors. */
struct dialect {
	const struct route *tables[3]; /* null-terminated; each ends with a null pattern */
	route_handler *authenticate;
	void (*send_refusal)(struct request *request);
	const char *how_to_reboot; /* completes "to boot the sandbox from its disk, ..." */
};

struct request {
	const struct server *server;
	struct buffered_socket *client;
	struct ipc_channel *ipc;

	struct http_head head;
	struct http_body framing;
	bool body_read, close;
	bool close_if_anonymous; /* close afterwards, unless the request authenticates */
	char *path, *query, *id;
	const char *prefix; /* of the path: "/v1", "/api/v1" or "" */
	const struct dialect *dialect;
	const struct route *route;
	struct list arguments; /* from the route's pattern, as NAME=VALUE */
	const char *sandbox;   /* the ID of the request's sandbox, or null */
	struct json *body, *caller;
	struct json *key_record; /* what was saved under the idempotency key */
	struct json *warnings;	 /* from the last tool that succeeded */
	deadline_t deadline;	 /* the client's deadline for the whole call, or NEVER */
	uint64_t memory_reserved, memory_for_body;

	struct {
		int fd; /* the tool's stdin and stdout, or -1 */
		struct buf in, out;
		bool ended;
		deadline_t deadline; /* for all output; 0 if only each wait is limited */
	} tool;

	unsigned status; /* the reply's HTTP status, or 0 until a reply has begun */
	/* The headers of the reply. */
	struct http_headers fields;
	enum framing reply_framing;
	deadline_t keepalive_deadline; /* see sse_sleep() */
	bool sandbox_absent;	       /* refused because the sandbox is missing or not running */
	enum fault fault;
	struct error error;
	struct json *details;
};

/* reply.c */

void set_refusal(struct request *request, enum fault fault, const char *format, ...) PRINTF(3, 4);
#define refuse(...) (set_refusal(__VA_ARGS__), -1)
/* Records the error of a tool or of the monitor as the refusal, and returns -1. */
int refuse_with_error(struct request *request, const struct error *err);
/* The same for an error from authentication, where a denial is a 401 and not a 403. */
int refuse_authentication(struct request *request, const struct error *err);
enum fault fault_from_error(const struct error *err);
const char *fault_code(enum fault fault);
unsigned fault_status(enum fault fault);
/* Returns the message that a client may see for the error. */
const char *fault_message(enum fault fault, const struct error *err);
/* Adds a key and a value to the `details` of the recorded refusal, and returns -1. */
int refusal_add_detail(struct request *request, const char *key, const char *value);
/* Returns the refusal's `code`, `message`, `retryable` and any `details`. */
struct json *refusal_view(const struct request *request);
/* Adds Retry-After to the reply's headers, if a retry can help with the refusal. */
void add_retry_after(struct request *request);
void reply_refusal(struct request *request);

/* These queue a complete reply, and return 0. reply_json() takes ownership of VALUE. */
int reply(struct request *request, unsigned status, const char *type, struct buf *body);
int reply_json(struct request *request, unsigned status, struct json *value);
int reply_ok(struct request *request);
/* Queues the reply's head, with request->fields and the headers that describe the framing. */
void reply_begin(struct request *request, unsigned status, enum framing framing);
/* These send a body of unknown length. stream_add() consumes DATA. */
void stream_begin(struct request *request, unsigned status, const char *type);
void stream_add(struct request *request, struct buf *data);
void stream_end(struct request *request);
/* Server-sent events. An ID of 0 sends no ID. sse_add_event() takes ownership of DATA. */
bool sse_is_requested(const struct request *request);
void sse_begin(struct request *request, unsigned status);
void sse_add_event(struct request *request, uint64_t id, const char *name, struct json *data);

/* reboot_advice.c */

/* Whether an error with this REASON leaves a sandbox that can boot, but cannot resume. */
bool needs_reboot(enum reason reason);
/* Returns the message for such an error, for the caller to free. CAUSE may be null. */
char *reboot_advice(const struct dialect *dialect, enum reason reason, const char *cause);
int refuse_reboot(struct request *request, enum reason reason, const char *cause);

/* request_head.c: the first two return NULL if there is no such header or argument. */

const char *request_header(const struct request *request, const char *name);
const char *route_argument(const struct request *request, const char *name);
/* Adds the decoded name and value of each query parameter, as alternating items. */
void query_parameters(const struct request *request, struct list *parameters);
/*
 * These give the decoded values of a query parameter: all of them, or the first (for the caller to
 * free) or NULL.
 */
void query_values(const struct request *request, const char *name, struct list *values);
char *query_value(const struct request *request, const char *name);
/* Returns the bearer token of the Authorization header, or NULL. */
const char *request_bearer_token(const struct request *request);
/* Returns the Content-Type in lower case and without parameters, or "", for the caller to free. */
char *request_media_type(const struct request *request);

/* unsupported.c */

/* Refuses any query parameter or header that the route would otherwise silently ignore. */
int refuse_unsupported(struct request *request);

/* request_body.c */

/* Reads and validates the whole body. If the route has a schema, sets request->body. */
int body_read(struct request *request);
/* The two steps of body_read(), for a body that is not plain JSON. */
int body_receive(struct request *request, struct buf *body);
int body_parse(struct request *request, const char *text, size_t size);

/* The next four are for a body that is handled as it arrives. This answers Expect: 100-continue. */
void body_send_continue(struct request *request);
/*
 * Appends the bytes that have arrived to DATA. Returns 1, and sets request->body_read, once the
 * body is complete.
 */
int body_read_available(struct request *request, struct buf *data);
int body_wait(struct request *request, deadline_t deadline);
/*
 * Returns the deadline for more bytes of a body that began at BEGUN, and of which RECEIVED bytes
 * have arrived.
 */
deadline_t body_deadline(const struct request *request, deadline_t begun, uint64_t received);

/* Whether the field is present and not true. This is for a field whose default is true. */
bool field_is_false(const struct json *object, const char *key);
/* Validates a VALUE other than the request's body. */
int validate_against_schema(const struct request *request, const char *schema, struct json *value,
			    struct error *err);

/* request_memory.c */

/* These estimate the memory that the front end needs to handle text, or JSON, of that size. */
uint64_t memory_for_text(uint64_t size);
uint64_t memory_for_json(const char *text, size_t size);
/* Reserves a total of BYTES for the request, until the request ends. */
int reserve_memory(struct request *request, uint64_t bytes, struct error *err);
/* The same for the request's body. A failure is recorded as the refusal. */
int require_memory(struct request *request, uint64_t bytes);

/* string_formats.c */

bool string_has_format(const char *format, const char *text);
/*
 * These convert a valid "duration-text". The milliseconds are rounded up and limited to ten years.
 * The seconds are as written.
 */
uint64_t duration_ms(const char *text);
long double duration_seconds(const char *text);
/* Converts a valid "date-time" to milliseconds since 1970. The result is at least 1. */
uint64_t date_time_ms(const char *text);

/* monitor_client.c */

/*
 * Calls a verb of ../protocol.h, and returns its result or NULL. Takes ownership of ARGS, which may
 * be null. If FD is not null, it is set to the descriptor that comes with the answer, or to -1.
 */
struct json *monitor_call(struct request *request, enum verb verb, struct json *args, int *fd,
			  struct error *err);
/* The same, but an error is recorded as the refusal. The second function discards the result. */
struct json *monitor_call_or_refuse(struct request *request, enum verb verb, struct json *args);
int monitor_do_or_refuse(struct request *request, enum verb verb, struct json *args);

/*
 * As monitor_call(), for a verb whose result is an API record of that TYPE. The result replaces the
 * contents of RECORD.
 */
int monitor_call_for_record(struct request *request, enum verb verb, struct json *args,
			    const struct api_record_type *type, void *record, int *fd,
			    struct error *err);

/* These build a tool call (see lib/api/tool_call.h) about the request's sandbox. */
struct json *call_new(const struct request *request, const char *form);
void call_add_option(struct json *call, const char *format, ...) PRINTF(2, 3);
void call_add_operand(struct json *call, const char *operand);

/*
 * These start a tool, and take ownership of CALL or ARGS. The second is for any verb that starts a
 * tool.
 */
int tool_begin(struct request *request, struct json *call);
int tool_begin_with_verb(struct request *request, enum verb verb, struct json *args);
/* Sends all of INPUT to the tool, followed by end-of-file. INPUT is consumed. */
void tool_send_input(struct request *request, struct buf *input);
/*
 * Waits for more output in request->tool.in, and sends request->tool.out meanwhile. Returns 1 if
 * there is more, and 0 at the end. Returns -1, without a refusal, if the wait was cut short.
 */
int tool_wait_output(struct request *request);
/* Returns the tool's next row, or NULL if there is no more output. It records no refusal. */
struct json *tool_next_row(struct request *request);
/*
 * Waits for the tool to exit. A tool whose output has not ended is terminated, which is an error.
 */
int tool_end(struct request *request, struct error *err);
/* Reads all of the tool's rows and ends the tool. Returns the rows as an array. */
struct json *tool_collect(struct request *request, struct error *err);
/*
 * These run a tool from start to end, and take ownership of CALL. They return all rows, the first
 * row, or just 0.
 */
struct json *tool_run_rows(struct request *request, struct json *call);
struct json *tool_run_object(struct request *request, struct json *call);
int tool_run(struct request *request, struct json *call);
/* Returns a copy of the first of ROWS, or NULL. ROWS may be null after a refusal. */
struct json *tool_first_row(struct request *request, const struct json *rows);

/*
 * Saves SAVED under the request's idempotency key, and takes ownership of it. A retry finds it in
 * request->key_record. A null SAVED deletes the key.
 */
int idempotency_save(struct request *request, struct json *saved, uint64_t ttl_ms);
/*
 * For a request that saves its key only after taking effect: refuses now if the record limits would
 * prevent that.
 */
int idempotency_check_limits(struct request *request);
/* The same as idempotency_save(), but a refusal says that the request has already taken effect. */
int idempotency_save_after_effect(struct request *request, struct json *saved, uint64_t ttl_ms);
/* Replies 200 with VALUE, and saves that reply for retries. Takes ownership of VALUE. */
int idempotency_save_and_reply(struct request *request, struct json *value, uint64_t ttl_ms);

/* pump.c */

/* For how long a stream waits for a client that reads nothing. */
#define MAX_STALL_MS SECONDS(600)

enum pump_result {
	PUMP_CONTINUE,
	PUMP_TIMED_OUT, /* the deadline has passed */
	PUMP_CLIENT_GONE,
	PUMP_REVOKED,
	PUMP_MONITOR_GONE,
};

/*
 * Polls once, and moves bytes between the descriptors and the buffers of the client and the tool.
 * Neither side is read while much data is waiting for the other. REVOCATION_FD may be -1. No
 * refusal is recorded.
 */
enum pump_result pump(struct request *request, int revocation_fd, deadline_t deadline);
/*
 * The same for a stream of events, on which it sends keep-alives. A client that reads nothing for
 * MAX_STALL_MS is dropped.
 */
enum pump_result pump_events(struct request *request, int revocation_fd, deadline_t deadline);
/* For a stream of events that polls: waits until DEADLINE. Returns false if the stream is over. */
bool sse_sleep(struct request *request, deadline_t deadline);

/* pagination.c */

struct page {
	const char *kind;
	bool descending;
	uint64_t limit, count, bytes;
	char *after, *last;
	bool more;
	struct json *data;
};

#define autopage CLEANUP(page_free)

/* Starts a page from the query's `limit` and `cursor`. KIND ties a cursor to its collection. */
int page_open(struct request *request, struct page *page, const char *kind, bool descending);
/* The same, with the cursor in another query PARAMETER. */
int page_open_at(struct request *request, struct page *page, const char *kind, bool descending,
		 const char *parameter);
/*
 * Adds ITEM if it belongs on the page, and takes ownership of it. The keys of successive calls must
 * strictly ascend, or strictly descend for a descending page.
 */
void page_offer(struct page *page, const char *key, struct json *item);
/* Offers all ITEMS, sorted by their string fields FIRST and then SECOND, which may be null. */
void page_offer_all(struct page *page, const struct json *items, const char *first,
		    const char *second);
/* Returns the cursor of the next page, for the caller to free, or NULL on the last page. */
char *page_cursor(const struct page *page);
int page_reply(struct request *request, struct page *page);
void page_free(struct page *page);
/* Opens a page, offers all ITEMS, and replies. */
int reply_page(struct request *request, const char *kind, bool descending, const struct json *items,
	       const char *first, const char *second);
