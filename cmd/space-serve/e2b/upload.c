/*
 * Uploads, such as POST /files. The body is decompressed and split into files as it arrives. Each
 * file goes to space-fs in chunked encoding, and the guest changes nothing unless the final chunk
 * arrives.
 */
#include "files.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "http/content_encoding.h"
#include "http/multipart.h"

#define METADATA_HEADER "x-metadata-"
#define MAX_METADATA 4096
#define MAX_REPLY (4 * MIB)
#define DECODE_CHUNK (128 << 10)

struct upload {
	struct request *request;
	char *path; /* from the query, or null */
	struct list xattrs;
	struct content_codec *coding; /* null if the body is not compressed */
	bool is_multipart, writing;
	struct multipart parts;
	struct buf encoded, decoded;
	uint64_t received, waited_us; /* bytes from the client, and time spent waiting for it */
	struct buf written;	      /* the reply so far, which lists the written files */
};

static void upload_free(struct upload *self)
{
	free_pointer(&self->path);
	list_free(&self->xattrs);
	content_codec_close(self->coding);
	multipart_free(&self->parts);
	buf_free(&self->encoded);
	buf_free(&self->decoded);
	buf_free(&self->written);
}

static bool is_printable(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static int read_metadata_headers(struct upload *self)
{
	struct request *request = self->request;
	size_t total = 0;

	headers_each(field, &request->head.headers) {
		if (strncasecmp(field.name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;

		autofree char *name =
			format_string(METADATA_PREFIX "%s", field.name + strlen(METADATA_HEADER));

		lower_case(name);
		if (pairs_get(&self->xattrs, name))
			continue;
		if (same(name, METADATA_PREFIX) || strlen(name) > XATTR_NAME_MAX)
			return refuse(request, FAULT_INVALID,
				      "a metadata key must be 1 to 246 bytes long");
		if (!is_printable(field.value))
			return refuse(request, FAULT_INVALID, "metadata must be printable ASCII");
		if ((total += strlen(name) + strlen(field.value)) > MAX_METADATA)
			return refuse(request, FAULT_INVALID,
				      "the metadata is larger than %d bytes", MAX_METADATA);
		list_adopt(&self->xattrs, format_string("%s=%s", name, field.value));
	}
	return 0;
}

static int read_encoding(struct upload *self)
{
	struct request *request = self->request;
	const char *coding = request_header(request, "content-encoding");

	if (headers_count(&request->head.headers, "content-encoding") > 1 ||
	    (coding && strcasecmp(coding, "identity") != 0 &&
	     !(self->coding = content_codec_open(coding))))
		return refuse(request, FAULT_INVALID,
			      "the Content-Encoding can only be gzip or deflate");
	return 0;
}

static int read_body_format(struct upload *self)
{
	struct request *request = self->request;
	autofree char *media = request_media_type(request);
	struct error err;

	self->is_multipart = same(media, "multipart/form-data");
	if (!self->is_multipart && !same(media, "application/octet-stream"))
		return refuse(
			request, FAULT_INVALID,
			"the Content-Type must be multipart/form-data or application/octet-stream");
	if (self->is_multipart &&
	    multipart_open(&self->parts, request_header(request, "content-type"), &err) < 0)
		return refuse_with_error(request, &err);
	return read_encoding(self);
}

static int file_begin(struct upload *self, const char *path)
{
	struct request *request = self->request;

	if (!path || !*path || strlen(path) >= PATH_MAX || ends_with(path, "/") ||
	    !utf8_valid(path))
		return refuse(request, FAULT_INVALID,
			      "the upload's file path is missing or invalid");
	if (self->written.size > MAX_REPLY)
		return refuse(request, FAULT_INVALID, "the upload has too many files");

	struct json *call = e2b_file_call(request, "write", path);

	call_add_option(call, "describe");
	call_add_option(call, "parents");
	call_add_option(call, "chunked");
	call_add_option(call, "drop-xattrs=" METADATA_PREFIX);
	for (size_t i = 0; i < self->xattrs.count; i++)
		call_add_option(call, "xattr=%s", self->xattrs.items[i]);
	self->writing = true;
	return guest_tool_begin(request, call);
}

/* Returns the row of the file. */
static struct json *finish_writing(struct upload *self)
{
	self->writing = false;
	http_body_end(FRAMING_CHUNKED, &(struct http_headers){ 0 }, &self->request->tool.out);
	return e2b_file_result(self->request);
}

static int file_end(struct upload *self)
{
	if (!self->writing)
		return 0;

	autojson struct json *row = finish_writing(self);

	if (!row)
		return -1;

	autojson struct json *entry = e2b_entry_info(row);
	autojson struct json *item = OBJECT({ "name", json_copy_field(entry, "name") },
					    { "path", json_copy_field(entry, "path") },
					    { "type", json_of_string("file") },
					    { "metadata", json_copy(json_get(entry, "metadata")) });

	buf_add_string(&self->written, self->written.size ? "," : "[");
	json_write(&self->written, item);
	return 0;
}

/* Consumes DATA. */
static int file_add(struct upload *self, struct buf *data)
{
	struct request *request = self->request;
	const deadline_t deadline = deadline_in(MAX_STALL_MS);

	if (!self->writing) {
		buf_free(data);
		return 0;
	}
	http_body_write(FRAMING_CHUNKED, data, &request->tool.out);
	while (request->tool.out.size && !request->tool.ended)
		if (pump(request, -1, deadline) != PUMP_CONTINUE)
			return refuse(request, FAULT_UNAVAILABLE, "the upload was interrupted");
	if (!request->tool.ended)
		return 0;
	return file_end(self) < 0 ? -1
				  : refuse(request, FAULT_INTERNAL,
					   "space-fs exited before the end of the upload");
}

static int split_into_files(struct upload *self)
{
	const struct multipart *parts = &self->parts;
	autobuf struct buf data = { 0 };
	struct error err;

	if (!self->is_multipart)
		return file_add(self, &self->decoded);
	for (;;) {
		const int begun = multipart_read(&self->parts, &self->decoded, &data, &err);

		if (begun < 0)
			return refuse_with_error(self->request, &err);
		if (file_add(self, &data) < 0)
			return -1;
		if (!begun)
			return 0;

		if (!same_or_null(parts->name, "file"))
			return refuse(self->request, FAULT_INVALID,
				      "every part of the form must be called 'file'");
		if (self->path && (self->writing || self->written.size))
			return refuse(
				self->request, FAULT_INVALID,
				"an upload with the query parameter path takes only one file");
		if (file_end(self) < 0 ||
		    file_begin(self, self->path ? self->path : parts->filename) < 0)
			return -1;
	}
}

static int decode_received(struct upload *self)
{
	if (!self->coding) {
		buf_move(&self->decoded, &self->encoded, self->encoded.size);
		return split_into_files(self);
	}
	for (int more = 1; more;) {
		more = content_codec_decode(self->coding, &self->encoded, &self->decoded,
					    DECODE_CHUNK);
		if (more < 0)
			return refuse(self->request, FAULT_INVALID,
				      "the compressed body is damaged");
		if (split_into_files(self) < 0)
			return -1;
	}
	return 0;
}

/* Only the time spent waiting for the client counts towards its deadline, not the guest's time. */
static int await_client(struct upload *self)
{
	struct request *request = self->request;
	const uint64_t begun_us = monotonic_us();
	const deadline_t as_if_begun = deadline_in(0) - (deadline_t)(self->waited_us / 1000);

	if (body_wait(request, body_deadline(request, as_if_begun, self->received)) < 0)
		return -1;
	self->waited_us += monotonic_us() - begun_us;
	return 0;
}

/* Otherwise a client that is still sending would get a TCP reset in place of the refusal. */
static int discard_rest(struct request *request)
{
	const deadline_t deadline = deadline_in(request->server->timeout_ms);
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf data = { 0 };
	struct error err;

	close_fd(&request->tool.fd);
	while (!request->body_read && deadline_left(deadline)) {
		const int whole = http_body_read(&request->framing, &request->client->in, &data,
						 &trailers, &err);

		buf_consume(&data, data.size);
		request->body_read = whole > 0;
		if (whole || buffered_socket_wait_input(request->client, deadline) < 0)
			break;
	}
	return -1;
}

static int receive(struct upload *self)
{
	struct request *request = self->request;

	body_send_continue(request);
	while (!request->body_read) {
		const int whole = body_read_available(request, &self->encoded);
		const size_t size = self->encoded.size;

		if (whole < 0)
			return -1;
		self->received += size;
		if (size && decode_received(self) < 0)
			return discard_rest(request);
		if (!size && !whole && await_client(self) < 0)
			return -1;
	}
	if ((self->coding && !content_codec_is_complete(self->coding)) ||
	    (self->is_multipart && !multipart_is_complete(&self->parts)))
		return refuse(request, FAULT_INVALID,
			      "the compressed or multipart body is truncated");
	return 0;
}

int e2b_upload(struct request *request)
{
	CLEANUP(upload_free)
	struct upload self = { .request = request, .path = query_value(request, "path") };

	if (self.path && !*self.path)
		free_pointer(&self.path);
	if (read_metadata_headers(&self) < 0 || read_body_format(&self) < 0 ||
	    (!self.is_multipart && file_begin(&self, self.path) < 0) || receive(&self) < 0 ||
	    file_end(&self) < 0)
		return -1;
	if (!self.written.size)
		return refuse(request, FAULT_INVALID, "the form has no part called 'file'");
	buf_add_string(&self.written, "]\n");
	return reply(request, 200, "application/json", &self.written);
}

struct json *e2b_upload_body(struct request *request, struct json *call)
{
	CLEANUP(upload_free) struct upload self = { .request = request, .writing = true };
	autojson struct json *owned = call;

	return read_encoding(&self) < 0 || tool_begin(request, take(owned)) < 0 ||
			       receive(&self) < 0
		       ? NULL
		       : finish_writing(&self);
}
