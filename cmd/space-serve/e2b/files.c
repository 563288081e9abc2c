/* Builds the calls of space-fs for E2B's file routes, and translates their rows and errors. */
#include "files.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/units.h"
#include "filestream/tree.h"

#define MAX_LIST (32 * MIB)

struct json *e2b_file_call(const struct request *request, const char *form, const char *path)
{
	autofree char *user = e2b_user(request);
	struct json *call = call_new(request, form);

	if (user)
		call_add_option(call, "user=%s", user);
	call_add_option(call, "home");
	/*
	 * envd runs as root. The user only decides whose home directory is meant, and who owns new
	 * files.
	 */
	call_add_option(call, "override");
	call_add_operand(call, *path ? path : ".");
	return call;
}

struct json *e2b_directory_call(const struct request *request, const char *form)
{
	const char *path = json_string(request->body, "path", "");
	autofree char *directory =
		format_string("%s%s", *path ? path : ".", ends_with(path, "/") ? "" : "/");

	return e2b_file_call(request, form, directory);
}

int e2b_refuse_file(struct request *request, const struct error *err)
{
	static const struct {
		int cause;
		enum fault fault;
	} faults[] = {
		{ ENOSPC, FAULT_DISK_FULL },  { EDQUOT, FAULT_DISK_FULL },
		{ EISDIR, FAULT_INVALID },    { ENOTDIR, FAULT_INVALID },
		{ ENOTEMPTY, FAULT_INVALID }, { EMLINK, FAULT_QUOTA },
	};

	if (err->status == STATUS_NOT_FOUND && request->sandbox && require_sandbox(request) < 0)
		return -1;
	if (needs_reboot(err->reason) && request->sandbox)
		return refuse_guest_tool_error(request, err);
	if (!deadline_left(request->deadline))
		return refuse(request, FAULT_TIMEOUT, "the call timed out");
	if (err->reason == REASON_NO_SUCH_USER)
		return refuse(request, FAULT_UNAUTHORIZED, "%s", err->text);
	for (size_t i = 0; i < COUNT(faults) && err->status != STATUS_NO_CAPACITY; i++)
		if (err->cause == faults[i].cause)
			return refuse(request, faults[i].fault, "%s", err->text);
	/* An error from the guest's kernel is not a failure of the server. */
	if (fault_from_error(err) == FAULT_INTERNAL && protocol_allows_cause((uint64_t)err->cause))
		return refuse(request, FAULT_INVALID, "%s", err->text);
	if (!request->sandbox)
		return refuse_with_error(request, err);
	/* The sandbox may have gone meanwhile. */
	if (fault_from_error(err) == FAULT_UNAVAILABLE || err->cause == EPIPE)
		return require_running(request, false, false) < 0
			       ? -1
			       : refuse(request, FAULT_UNAVAILABLE, "%s", err->text);
	return refuse_guest_tool_error(request, err);
}

struct json *e2b_file_result(struct request *request)
{
	struct error err;
	autojson struct json *rows = tool_collect(request, &err);

	if (!rows)
		e2b_refuse_file(request, &err);
	return tool_first_row(request, rows);
}

/* The array is built as text, which takes a tenth of the memory of a JSON tree. */
int e2b_collect_entries(struct request *request, uint64_t depth,
			struct json *(*view)(const struct json *row), struct buf *text)
{
	struct error err;

	buf_add_string(text, "[");
	for (const char *comma = "";; comma = ",") {
		autojson struct json *row = tool_next_row(request);
		autojson struct json *entry = row ? view(row) : NULL;

		if (!entry)
			break;
		if (require_complete_listing(request, row, depth) < 0)
			return -1;
		buf_add_string(text, comma);
		json_write(text, entry);
		if (text->size > MAX_LIST)
			return refuse(request, FAULT_INVALID, "the listing is larger than 32 MiB");
	}
	buf_add_string(text, "]");
	return tool_end(request, &err) < 0 ? e2b_refuse_file(request, &err) : 0;
}

/*
 * Formats a mode as Go does: a letter for each type and special bit that is set, or else '-',
 * followed by the permissions.
 */
static struct json *permissions_of(mode_t mode)
{
	const bool holds[] = { S_ISDIR(mode),  S_ISLNK(mode),  S_ISBLK(mode) || S_ISCHR(mode),
			       S_ISFIFO(mode), S_ISSOCK(mode), mode & S_ISUID,
			       mode & S_ISGID, S_ISCHR(mode),  mode & S_ISVTX };
	autobuf struct buf text = { 0 };

	for (size_t i = 0; i < COUNT(holds); i++)
		if (holds[i])
			buf_add(&text, &"dLDpSugct"[i], 1);
	if (!text.size)
		buf_add_string(&text, "-");
	for (unsigned i = 0; i < 9; i++)
		buf_add(&text, mode & (0400U >> i) ? &"rwx"[i % 3] : "-", 1);
	return json_of_string(buf_string(&text));
}

static struct json *name_or_number(const struct json *row, const char *name, const char *number)
{
	const char *text = json_string(row, name, NULL);

	return text ? json_of_string(text)
		    : json_of_format("%u", (unsigned)json_number(row, number, 0));
}

static struct json *metadata_of(const struct json *row)
{
	autojson struct json *metadata = json_new(JSON_OBJECT);

	json_each(xattr, json_get(row, "xattrs"))
		if (starts_with(xattr->key, METADATA_PREFIX))
			json_add_string(metadata, xattr->key + strlen(METADATA_PREFIX),
					xattr->text);
	return metadata->first ? take(metadata) : NULL;
}

struct json *e2b_entry_info(const struct json *row)
{
	const char *path = json_string(row, "path", "");
	const char *target = json_string(row, "real_path", json_string(row, "target", NULL));
	const mode_t own = (mode_t)json_number(row, "st_mode", 0),
		     real = (mode_t)json_number(row, "real_st_mode", 0), mode = real ? real : own;
	autofree char *name = tree_source_name(path);

	return OBJECT({ "name", json_of_string(*name ? name : path) },
		      { "type", json_of_string(S_ISREG(mode)   ? "FILE_TYPE_FILE"
					       : S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY"
					       : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
							       : "FILE_TYPE_UNSPECIFIED") },
		      { "path", json_of_string(path) },
		      { "size", json_of_format("%" PRIu64, json_number(row, "size_bytes", 0)) },
		      { "mode", json_of_number(mode & 0777) },
		      { "permissions", permissions_of(own) },
		      { "owner", name_or_number(row, "owner", "uid") },
		      { "group", name_or_number(row, "group", "gid") },
		      { "modifiedTime",
			json_of_string(json_string(row, "modified_at", timestamp_of(0).text)) },
		      { "symlinkTarget", target ? json_of_string(target) : NULL },
		      { "metadata", metadata_of(row) });
}
