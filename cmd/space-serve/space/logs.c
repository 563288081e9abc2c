/* The routes that read the egress log and the audit log a page at a time, and that stream events.
 */
#include "routes.h"

#include <inttypes.h>

#include "base/units.h"
#include "record/record.h"
#include "vault/secret.h"

/*
 * Takes ownership of CALL. The sort key of a log record is the latest time seen so far, followed by
 * the record's position among those with that time. A cursor therefore stays valid while the log
 * grows at one end and is truncated at the other.
 */
static int reply_log(struct request *request, const char *kind, struct json *call, uint64_t since)
{
	autojson struct json *owned = call;
	autopage struct page page;
	uint64_t latest = 0, position = 0;
	struct error err;

	if (page_open(request, &page, kind, false) < 0 || tool_begin(request, take(owned)) < 0)
		return -1;
	for (struct json *row; !page.more && (row = tool_next_row(request)); json_free(&row)) {
		const uint64_t time = json_time(row, "time");

		if (time < since)
			continue;
		position = time > latest ? 0 : position + 1;
		latest = time > latest ? time : latest;

		autofree char *key = format_string("%016" PRIx64 "%08" PRIx64, latest, position);

		page_offer(&page, key, take(row));
	}
	if (tool_end(request, &err) < 0 && !page.more)
		return refuse_with_error(request, &err);
	return page_reply(request, &page);
}

int get_egress_log(struct request *request)
{
	return reply_log(request, "egress", call_new(request, "egress"), 0);
}

int get_audit_log(struct request *request)
{
	autofree char *since = query_value(request, "since");
	autofree char *sandbox = query_value(request, "sandbox_id");
	autofree char *secret = query_value(request, "secret");

	if ((since && !string_has_format("date-time", since)) ||
	    (sandbox && !id_valid(sandbox, SANDBOX_ID_PREFIX)) ||
	    (secret && secret_check_unbound_name(secret, NULL) < 0))
		return refuse(request, FAULT_INVALID, "since, sandbox_id or secret is malformed");

	const uint64_t from = since ? date_time_ms(since) : 0, now = realtime_ms();
	struct json *call = call_new(request, "audit");

	/* This option only saves the tool some reading, so it need not be exact. */
	if (from + 365 * API_RECORD_TTL > now)
		call_add_option(call, "since=%" PRIu64 "ms",
				(from < now ? now - from : 0) + SECONDS(60));
	if (sandbox)
		call_add_option(call, "sandbox=%s", sandbox);
	if (secret)
		call_add_option(call, "secret=%s", secret);
	return reply_log(request, "audit", call, from);
}

int follow_events(struct request *request)
{
	const char *last = request_header(request, "last-event-id");
	uint64_t cursor = realtime_ms() * 1000;

	if (last && parse_number(last, 0, INT64_MAX, &cursor, NULL) < 0)
		return refuse(request, FAULT_INVALID, "Last-Event-ID is not the ID of an event");

	struct json *call = call_new(request, "events");

	call_add_option(call, "cursor=%" PRIu64, cursor);
	if (tool_begin(request, call) < 0)
		return -1;
	sse_begin(request, 200);
	while (!request->tool.ended && pump_events(request, -1, NEVER) == PUMP_CONTINUE)
		for (struct json *event; (event = json_next_line(&request->tool.in));)
			sse_add_event(request, json_number(event, "id", 0), "message", event);
	request->close = true;
	stream_end(request);
	return 0;
}
