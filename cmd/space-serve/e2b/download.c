/* The route table of /files and /envs, and the downloads. */
#include "files.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/percent_encoding.h"
#include "base/units.h"

#define BYTES_TYPE "application/octet-stream"
/*
 * A file up to this size is buffered and its length measured, because files in /proc and /sys
 * report a wrong size.
 */
#define MAX_BUFFERED (128 << 10)

static void add_disposition(struct request *request, const char *path)
{
	autofree char *name = percent_encode(basename(path));
	autofree char *disposition = format_string("inline; filename*=UTF-8''%s", name);

	headers_add(&request->fields, "Content-Disposition", disposition);
	headers_add(&request->fields, "X-Content-Type-Options", "nosniff");
}

/* If the file grows meanwhile, only LEFT bytes are sent. If it shrinks, the reply is cut off. */
static int send_sized(struct request *request, unsigned status, uint64_t left)
{
	autofree char *length = format_string("%" PRIu64, left);
	struct buf *in = &request->tool.in;

	headers_add(&request->fields, "Content-Type", BYTES_TYPE);
	headers_add(&request->fields, "Content-Length", length);
	headers_add(&request->fields, "Cache-Control", "no-store");
	reply_begin(request, status, FRAMING_LENGTH);
	do {
		in->size = in->size < left ? in->size : left;
		left -= in->size;
		stream_add(request, in);
	} while (left && tool_wait_output(request) > 0);
	return left ? refuse(request, FAULT_UPSTREAM,
			     "the file shrank, or the read was interrupted")
		    : 0;
}

static int send_unsized(struct request *request)
{
	struct error err;

	stream_begin(request, 200, BYTES_TYPE);
	do
		stream_add(request, &request->tool.in);
	while (tool_wait_output(request) > 0);
	if (tool_end(request, &err) < 0)
		return e2b_refuse_file(request, &err);
	stream_end(request);
	return 0;
}

int e2b_send_file(struct request *request, const char *path)
{
	const struct buf *in = &request->tool.in;
	struct error err;
	autojson struct json *row = tool_next_row(request);
	const uint64_t size = json_number(row, "size_bytes", 0);

	while (row && in->size <= MAX_BUFFERED && tool_wait_output(request) > 0)
		;
	if (in->size <= MAX_BUFFERED && tool_end(request, &err) < 0)
		return e2b_refuse_file(request, &err);
	add_disposition(request, path);
	if (in->size <= MAX_BUFFERED)
		return send_sized(request, 200, in->size);
	return size > MAX_BUFFERED ? send_sized(request, 200, size) : send_unsized(request);
}

/* One range of bytes: FIRST-LAST, FIRST- or, as a suffix, -COUNT with the count in `last`. */
struct range {
	uint64_t first, last;
	bool is_suffix;
};

/*
 * Returns 1 if one range is asked for. As HTTP prescribes, a request with If-Range gets the whole
 * file, because no validator that we sent can match it.
 */
static int read_range(struct request *request, struct range *range)
{
	const char *text = request_header(request, "range");

	if (!text || request_header(request, "if-range"))
		return 0;

	autofree char *copy = copy_string(text);
	char *last = copy;
	const char *unit = strsep(&last, "="), *first = strsep(&last, "-");

	*range = (struct range){ .last = INT64_MAX, .is_suffix = first && !*first };
	if (!first || !last || strcasecmp(unit, "bytes") != 0 ||
	    (*first && parse_number(first, 0, INT64_MAX, &range->first, NULL) < 0) ||
	    ((*last || !*first) &&
	     parse_number(last, range->first, INT64_MAX, &range->last, NULL) < 0))
		return refuse(request, FAULT_INVALID,
			      "Range must be one range of bytes, such as bytes=0-99");
	return 1;
}

static int download_range(struct request *request, const char *path, struct range range)
{
	struct json *call = e2b_file_call(request, "stat", path);
	struct error err;

	call_add_option(call, "follow-link");

	autojson struct json *stat_row =
		guest_tool_begin(request, call) < 0 ? NULL : e2b_file_result(request);
	const uint64_t size = json_number(stat_row, "size_bytes", 0);
	const uint64_t first = !range.is_suffix	   ? range.first
			       : size > range.last ? size - range.last
						   : 0;
	const uint64_t end = range.is_suffix || range.last >= size ? size : range.last + 1;
	autofree char *span = first < end ? format_string("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
							  first, end - 1, size)
					  : format_string("bytes */%" PRIu64, size);

	if (!stat_row)
		return -1;
	if (first >= end) {
		headers_add(&request->fields, "Content-Range", span);
		return refuse(request, FAULT_RANGE, "the range is outside the file");
	}
	call = e2b_file_call(request, "read", path);
	call_add_option(call, "offset=%" PRIu64, first);
	call_add_option(call, "length=%" PRIu64, end - first);
	if (guest_tool_begin(request, call) < 0)
		return -1;
	if (tool_wait_output(request) <= 0 && tool_end(request, &err) < 0)
		return e2b_refuse_file(request, &err);
	add_disposition(request, path);
	headers_add(&request->fields, "Content-Range", span);
	return send_sized(request, 206, end - first);
}

static int download(struct request *request)
{
	autofree char *path = query_value(request, "path");
	struct range range;

	if (!path || !*path)
		return refuse(request, FAULT_INVALID, "the query parameter path is missing");

	const int has_range = read_range(request, &range);

	if (has_range)
		return has_range < 0 ? -1 : download_range(request, path, range);

	struct json *call = e2b_file_call(request, "read", path);

	call_add_option(call, "describe");
	return guest_tool_begin(request, call) < 0 ? -1 : e2b_send_file(request, path);
}

static int get_environment(struct request *request)
{
	struct json *environment = monitor_call_or_refuse(request, VERB_SANDBOX_ENVIRONMENT, NULL);

	return environment ? reply_json(request, 200, environment) : -1;
}

/* Answers a browser's CORS preflight request for a signed URL. */
static int allow_web_pages(struct request *request)
{
	headers_add(&request->fields, "Access-Control-Allow-Methods", "GET, POST");
	headers_add(&request->fields, "Access-Control-Allow-Headers", "*");
	return reply(request, 204, NULL, NULL);
}

#define QUERY .query = "path username signature signature_expiration"

const struct route e2b_file_routes[] = {
	{ "GET", "/files", download, .flags = ROUTE_AT_ROOT, QUERY },
	{ "POST", "/files", e2b_upload, .flags = ROUTE_AT_ROOT | ROUTE_READS_BODY, QUERY },
	{ "OPTIONS", "/files", allow_web_pages, .flags = ROUTE_AT_ROOT | ROUTE_NO_API_TOKEN,
	  QUERY },
	{ "POST", "/files/compose", .flags = ROUTE_AT_ROOT, .detail = "composing files" },
	{ "GET", "/envs", get_environment, .flags = ROUTE_AT_ROOT },
	{ 0 },
};
