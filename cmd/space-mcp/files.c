/* The MCP tools read_file, write_file and list_directory, which run space-fs. */
#include <inttypes.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"
#include "excerpt.h"
#include "image.h"
#include "job.h"

/*
 * Reading this many extra bytes shows whether the file goes on, and whether the cut would split a
 * UTF-8 character.
 */
#define LOOK_AHEAD 3
#define ENTRY_LIMIT_OPTION "limit=20000"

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

/* Runs space-fs on the `path` of the job's arguments. Takes ownership of OPTIONS. */
static int run_on_path(const struct job *job, const char *form, struct json *options,
		       struct buf *output, struct error *err)
{
	struct json *call = file_call(job, form, json_string(job->arguments, "path", "."),
				      json_string(job->arguments, "user", NULL), options);

	return job_call_cancellable(job, call, NULL, output, err);
}

struct json *stat_guest_file(const struct job *job, struct error *err)
{
	autobuf struct buf line = { 0 };

	return run_on_path(job, "stat", STRING_ARRAY("follow-link"), &line, err) < 0
		       ? NULL
		       : json_parse(buf_string(&line), line.size, err);
}

int read_guest_file(const struct job *job, uint64_t offset, uint64_t length, struct buf *data,
		    struct error *err)
{
	autofree char *offset_option = format_string("offset=%" PRIu64, offset);
	autofree char *length_option = format_string("length=%" PRIu64, length);

	return run_on_path(job, "read", STRING_ARRAY(offset_option, length_option), data, err);
}

static bool asks_for_bytes(const struct json *arguments)
{
	return json_get(arguments, "offset") || json_get(arguments, "length") ||
	       json_get(arguments, "encoding");
}

static struct json *read_image(const struct job *job, const char *media_type, struct error *err)
{
	autobuf struct buf image = { 0 };
	autobuf struct buf encoded = { 0 };

	if (read_guest_file(job, 0, MAX_IMAGE_BYTES + 1, &image, err) < 0)
		return NULL;
	if (image.size > MAX_IMAGE_BYTES) {
		error_set(err, STATUS_INVALID,
			  "the image is larger than %d bytes; make a smaller copy with run, or set "
			  "encoding to base64 for its bytes",
			  MAX_IMAGE_BYTES);
		return NULL;
	}
	base64_encode(&encoded, image.data, image.size);
	return OBJECT({ "media_type", json_of_string(media_type) },
		      { "size", json_of_number(image.size) },
		      { IMAGE_FIELD, json_of_string(buf_string(&encoded)) });
}

struct json *do_read(const struct job *job, struct error *err)
{
	const struct json *arguments = job->arguments;
	const uint64_t offset = json_number(arguments, "offset", 0);
	const uint64_t length = json_number(arguments, "length", job->server->options->max_output);
	autojson struct json *entry = stat_guest_file(job, err);
	autobuf struct buf data = { 0 };
	autobuf struct buf content = { 0 };

	if (!entry || read_guest_file(job, offset, length + LOOK_AHEAD, &data, err) < 0)
		return NULL;

	const char *media_type = image_media_type(&data);

	/* A text may begin like a GIF. */
	if (media_type && !asks_for_bytes(arguments) &&
	    !is_text(data.data, character_start(&data, data.size - 1)))
		return read_image(job, media_type, err);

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

static int compare_names(const struct json *a, const struct json *b)
{
	return strcmp(json_string(a, "name", ""), json_string(b, "name", ""));
}

static struct json *entry_view(const struct json *row)
{
	const char *type = json_string(row, "type", ""), *target = json_string(row, "target", "");

	return OBJECT({ "name", json_copy_field(row, "name") }, { "type", json_of_string(type) },
		      { "size", same(type, "file") ? json_copy_field(row, "size_bytes") : NULL },
		      { "target", *target ? json_of_string(target) : NULL });
}

/* Returns the entries from OFFSET on that fit into LIMIT bytes of JSON, but at least one. */
static struct json *page_of(const struct json *all, uint64_t offset, uint64_t limit)
{
	struct json *entries = json_new(JSON_ARRAY), *page = OBJECT({ "entries", entries });
	autobuf struct buf text = { 0 };
	uint64_t index = 0;

	for (const struct json *entry = json_first(all); entry; entry = entry->next, index++) {
		if (index < offset)
			continue;
		json_write(&text, entry);
		if (text.size > limit && index > offset) {
			json_add_number(page, "next_offset", index);
			break;
		}
		json_add(entries, NULL, json_copy(entry));
	}
	return page;
}

struct json *do_list_directory(const struct job *job, struct error *err)
{
	const struct json *arguments = job->arguments;
	autofree char *depth = format_string("depth=%" PRIu64, json_number(arguments, "depth", 1));
	autojson struct json *all = json_new(JSON_ARRAY);
	autobuf struct buf rows = { 0 };

	if (run_on_path(job, "list", STRING_ARRAY(depth, ENTRY_LIMIT_OPTION), &rows, err) < 0)
		return NULL;
	for (struct json *row; (row = json_next_line(&rows)); json_free(&row))
		json_add(all, NULL, entry_view(row));
	json_sort(all, compare_names);
	return page_of(all, json_number(arguments, "offset", 0), job->server->options->max_output);
}
