/* /files, and its downloads. */
#include "files.h"

#include <inttypes.h>
#include <string.h>

#include "net/url.h"

#define BYTES_TYPE "application/octet-stream"
/* Up to this, the length is measured: a file of the kernel's does not have the size that it says.
 */
#define MEASURED (128 << 10)

static void add_disposition(struct request *request, const char *path)
{
	autofree char *name = percent_encode(basename(path));
	autofree char *disposition = format_string("inline; filename*=UTF-8''%s", name);

	fields_add(&request->fields, "Content-Disposition", disposition);
	fields_add(&request->fields, "X-Content-Type-Options", "nosniff");
}

/* A file that grows meanwhile is sent as long as it was. One that shrinks is cut off. */
static int send_sized(struct request *request, uint64_t left)
{
	autofree char *length = format_string("%" PRIu64, left);
	struct buf *in = &request->tool.in;

	fields_add(&request->fields, "Content-Type", BYTES_TYPE);
	fields_add(&request->fields, "Content-Length", length);
	fields_add(&request->fields, "Cache-Control", "no-store");
	reply_begin(request, 200, FRAMING_LENGTH);
	do {
		in->size = in->size < left ? in->size : left;
		left -= in->size;
		stream_add(request, in);
	} while (left && tool_await(request) > 0);
	return left ? refuse(request, FAULT_UPSTREAM, "the file ended early") : 0;
}

static int send_unsized(struct request *request)
{
	struct error err;

	stream_begin(request, 200, BYTES_TYPE);
	do
		stream_add(request, &request->tool.in);
	while (tool_await(request) > 0);
	if (tool_end(request, &err) < 0)
		return e2b_refuse_file(request, &err);
	stream_end(request);
	return 0;
}

static int download(struct request *request)
{
	autofree char *path = query_value(request, "path");
	const struct buf *in = &request->tool.in;
	struct error err;

	if (!path || !*path)
		return refuse(request, FAULT_INVALID, "the query needs a path");

	struct json *call = e2b_file_call(request, "read", path);

	call_option(call, "describe");
	if (use_begin(request, call) < 0)
		return -1;

	autojson struct json *row = tool_next_row(request);
	const uint64_t size = json_number(row, "size_bytes", 0);

	while (row && in->size <= MEASURED && tool_await(request) > 0)
		;
	if (in->size <= MEASURED && tool_end(request, &err) < 0)
		return e2b_refuse_file(request, &err);
	add_disposition(request, path);
	if (in->size <= MEASURED)
		return send_sized(request, in->size);
	return size > MEASURED ? send_sized(request, size) : send_unsized(request);
}

const struct route e2b_file_routes[] = {
	{ "GET", "/files", download, .flags = AT_ROOT },
	{ "POST", "/files", e2b_upload, .flags = AT_ROOT | READS_BODY },
	{ 0 },
};
