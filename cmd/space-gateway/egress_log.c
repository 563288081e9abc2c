#include "egress_log.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "dns/record_type.h"
#include "ipc/gateway.h"

/* With these limits a line fits in one atomic write to the pipe, even if every byte is escaped. */
#define MAX_PATH 256
#define MAX_CAUSE 300

static void add_truncated(struct json *object, const char *key, const char *text, size_t size,
			  size_t limit)
{
	autofree char *start = text ? copy_bytes(text, size < limit ? size : limit) : NULL;

	json_add_optional(object, key, start);
}

static void write_record(const struct policy_query *query, const char *verdict, const char *rule,
			 const char *reason, uint64_t expires_at)
{
	autofree char *type = query->record_type ? dns_type_name(query->record_type) : NULL;
	const char *target = query->target;
	autojson struct json *object = json_new(JSON_OBJECT);
	autobuf struct buf line = { 0 };

	json_add_string(object, "time", timestamp_now().text);
	json_add_string(object, "verdict", verdict);
	json_add_string(object, "protocol", protocol_names[query->protocol]);
	json_add_optional(object, "host", query->name);
	json_add_optional(object, "address",
			  policy_query_has_address(query) ? address_format(&query->address).text
							  : NULL);
	if (query->port)
		json_add_number(object, "port", query->port);
	else
		json_add_optional(object, "port", NULL);
	json_add_optional(object, "method", query->method);
	/* The query string is left out, as it often contains credentials. */
	add_truncated(object, "path", target, target ? strcspn(target, "?") : 0, MAX_PATH);
	add_truncated(object, "rule", rule, strlen(rule), MAX_CAUSE);
	json_add_optional(object, "type", type);
	json_add_optional(object, "reason", reason);
	if (expires_at)
		json_add_time(object, "expires_at", expires_at);
	buf_reserve(&line, 512);
	json_write(&line, object);
	buf_add_string(&line, "\n");
	write_all(GATEWAY_LOG_FD, line.data, line.size);
}

void egress_log_verdict(const struct policy_query *query, const struct policy_verdict *verdict)
{
	write_record(query, verdict->allowed ? "allow" : "deny", verdict->rule, NULL, 0);
}

void egress_log_question(const struct policy_query *query, const char *rule, uint64_t expires_at)
{
	write_record(query, "ask", rule, NULL, expires_at);
}

void egress_log_refusal(const struct policy_query *query, const char *cause)
{
	write_record(query, "deny", cause, NULL, 0);
}

void egress_log_failure(const struct policy_query *query, const char *cause)
{
	write_record(query, "error", cause, NULL, 0);
}

void egress_log_failure_with_reason(const struct policy_query *query, const char *reason,
				    const char *cause)
{
	write_record(query, "error", cause, reason, 0);
}
