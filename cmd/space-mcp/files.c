/* The MCP tools read_file and write_file, which run space-fs. */
#include <inttypes.h>

#include "base/base64.h"
#include "base/text.h"
#include "excerpt.h"
#include "job.h"

/*
 * Reading this many extra bytes shows whether the file goes on, and whether the cut would split a
 * UTF-8 character.
 */
#define LOOK_AHEAD 3

/* Builds a call of space-fs. Takes ownership of OPTIONS. */
static struct json *file_call(const struct job *job, const char *form, const char *path,
			      const char *user, struct json *options)
{
	user = user ? user : job->sandbox.user;
	if (user)
		json_add(options, NULL, json_of_format("user=%s", user));
	return CALL(form, job->sandbox.id, { "operands", STRING_ARRAY(path) },
		    { "options", options });
}

static bool wants_base64(const struct job *job)
{
	return same(json_string(job->arguments, "encoding", ""), "base64");
}

struct json *do_read(const struct job *job, struct error *err)
{
	const struct json *arguments = job->arguments;
	const char *path = json_string(arguments, "path", "");
	const char *user = json_string(arguments, "user", NULL);
	const uint64_t offset = json_number(arguments, "offset", 0);
	const uint64_t length = json_number(arguments, "length", job->server->options->max_output);
	autofree char *offset_option = format_string("offset=%" PRIu64, offset);
	autofree char *length_option = format_string("length=%" PRIu64, length + LOOK_AHEAD);
	autobuf struct buf data = { 0 };
	autobuf struct buf line = { 0 };
	autobuf struct buf content = { 0 };

	if (job_call_cancellable(job,
				 file_call(job, "stat", path, user, STRING_ARRAY("follow-link")),
				 NULL, &line, err) < 0 ||
	    job_call_cancellable(
		    job,
		    file_call(job, "read", path, user, STRING_ARRAY(offset_option, length_option)),
		    NULL, &data, err) < 0)
		return NULL;

	autojson struct json *entry = json_next_line(&line);
	const size_t wanted_size = data.size > length ? length : data.size;
	const size_t text_size = character_start(&data, wanted_size);
	const bool as_text =
		!wants_base64(job) && (text_size || !wanted_size) && is_text(data.data, text_size);
	const size_t size = as_text ? text_size : wanted_size;

	(as_text ? buf_add : base64_encode)(&content, data.data, size);
	return OBJECT({ "content", json_of_string(buf_string(&content)) },
		      { "encoding", json_of_string(as_text ? "utf-8" : "base64") },
		      { "size", json_of_number(json_number(entry, "size_bytes", 0)) },
		      { "next_offset", size < data.size ? json_of_number(offset + size) : NULL });
}

int write_guest_file(const struct job *job, const char *path, const char *user, bool append,
		     struct buf *data, struct error *err)
{
	autofree char *size = format_string("size=%zu", data->size);
	autobuf struct buf output = { 0 };
	struct json *options = STRING_ARRAY(size, "parents", append ? "append" : NULL);

	return job_call_cancellable(job, file_call(job, "write", path, user, options), data,
				    &output, err);
}

struct json *do_write(const struct job *job, struct error *err)
{
	const struct json *arguments = job->arguments;
	const char *content = json_string(arguments, "content", "");
	autobuf struct buf data = { 0 };

	if (!wants_base64(job)) {
		buf_add_string(&data, content);
	} else if (!base64_decode(&data, content)) {
		error_set(err, STATUS_INVALID, "content must be padded base64 without whitespace");
		return NULL;
	}

	const size_t size = data.size;

	if (write_guest_file(job, json_string(arguments, "path", ""),
			     json_string(arguments, "user", NULL), json_true(arguments, "append"),
			     &data, err) < 0)
		return NULL;
	return OBJECT({ "bytes_written", json_of_number(size) });
}
