/* The MCP tool edit_file, which replaces text in a file of the guest. */
#include <string.h>

#include "base/text.h"
#include "job.h"

#define MAX_EDITED_FILE (8 * MIB)

static const char *find(const struct buf *file, const char *from, const char *text)
{
	return memmem(from, (size_t)(file->data + file->size - from), text, strlen(text));
}

/* Whether FILE has line ends, and all of them are CRLF. */
static bool uses_crlf(const struct buf *file)
{
	for (size_t i = 0; i < file->size; i++)
		if (file->data[i] == '\n' && (i == 0 || file->data[i - 1] != '\r'))
			return false;
	return memchr(file->data, '\n', file->size);
}

/* Models write LF, whatever the file has. The caller frees the result. */
static char *with_line_ends(const char *text, bool crlf)
{
	autobuf struct buf converted = { 0 };

	for (const char *at = text; *at; at++) {
		if (crlf && *at == '\n' && (at == text || at[-1] != '\r'))
			buf_add_string(&converted, "\r");
		buf_add(&converted, at, 1);
	}
	return copy_string(buf_string(&converted));
}

/* Returns the number of replacements. */
static int replace(const struct buf *file, const struct json *arguments, struct buf *edited,
		   struct error *err)
{
	const bool crlf = uses_crlf(file);
	autofree char *old_text = with_line_ends(json_string(arguments, "old_text", ""), crlf);
	autofree char *new_text = with_line_ends(json_string(arguments, "new_text", ""), crlf);
	const char *rest = file->data, *match = find(file, rest, old_text);
	int count = 0;

	if (!match)
		return fail(err, STATUS_NOT_FOUND,
			    "old_text is not in the file; copy it exactly, with its indentation");
	if (!json_true(arguments, "replace_all") && find(file, match + 1, old_text))
		return fail(err, STATUS_CONFLICT,
			    "old_text is in the file more than once; include the lines around it, "
			    "or set replace_all");
	for (; match && edited->size <= MAX_EDITED_FILE; match = find(file, rest, old_text)) {
		buf_add(edited, rest, (size_t)(match - rest));
		buf_add_string(edited, new_text);
		rest = match + strlen(old_text);
		count++;
	}
	buf_add(edited, rest, (size_t)(file->data + file->size - rest));
	if (edited->size > MAX_EDITED_FILE)
		return fail(err, STATUS_INVALID, "the file would grow beyond %s; edit it with run",
			    format_size(MAX_EDITED_FILE).text);
	return count;
}

static int read_whole_file(const struct job *job, struct buf *file, struct error *err)
{
	autojson struct json *entry = stat_guest_file(job, err);

	if (!entry)
		return -1;
	if (!same(json_string(entry, "type", ""), "file"))
		return fail(err, STATUS_INVALID, "the path is not a regular file");
	if (json_number(entry, "size_bytes", 0) <= MAX_EDITED_FILE &&
	    read_guest_file(job, 0, MAX_EDITED_FILE + 1, file, err) < 0)
		return -1;
	if (json_number(entry, "size_bytes", 0) > MAX_EDITED_FILE || file->size > MAX_EDITED_FILE)
		return fail(err, STATUS_INVALID, "the file is larger than %s; edit it with run",
			    format_size(MAX_EDITED_FILE).text);
	buf_string(file);
	return 0;
}

struct json *do_edit(const struct job *job, struct error *err)
{
	/*
	 * Models make several edits at once, and none may overwrite another. The lock covers the
	 * sandbox, because a file can have many paths.
	 */
	autofree char *subject = format_string("%s/edit", job->sandbox.id);
	autoclose int lock = job_lock(job, subject, err);
	autobuf struct buf file = { 0 };
	autobuf struct buf edited = { 0 };

	if (lock < 0 || read_whole_file(job, &file, err) < 0)
		return NULL;

	const int count = replace(&file, job->arguments, &edited, err);

	if (count < 0 ||
	    write_guest_file(job, json_string(job->arguments, "path", ""),
			     json_string(job->arguments, "user", NULL), false, &edited, err) < 0)
		return NULL;
	return OBJECT({ "replacements", json_of_number((uint64_t)count) });
}
