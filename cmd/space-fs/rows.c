#include "rows.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "filestream/tree.h"

static const char *type_of(mode_t mode)
{
	return S_ISREG(mode)   ? "file"
	       : S_ISDIR(mode) ? "directory"
	       : S_ISLNK(mode) ? "symlink"
			       : "other";
}

struct json *entry_row(const struct frame *frame, struct error *err)
{
	autotreeentry struct tree_entry entry = { 0 };

	if (tree_entry_read(frame, true, &entry, err) < 0)
		return NULL;

	struct json *row = json_new(JSON_OBJECT);
	autofree char *mode = format_string("%04o", entry.mode & 07777);

	json_add_optional(row, "name", entry.name);
	json_add_string(row, "type", type_of(entry.mode));
	json_add_string(row, "mode", mode);
	json_add_number(row, "uid", entry.uid);
	json_add_number(row, "gid", entry.gid);
	json_add_number(row, "size_bytes", entry.size);
	json_add_optional(row, "modified_at", timestamp_of(entry.time_ns / 1000000).text);
	json_add_optional(row, "target", entry.symlink_target);
	json_add_number(row, "links", entry.links);
	return row;
}

static struct json *description_of(const struct frame *frame, struct error *err)
{
	static const struct {
		const char *key;
		enum field_tag tag;
	} texts[] = { { "path", FIELD_PATH },
		      { "owner", FIELD_OWNER },
		      { "group", FIELD_GROUP },
		      { "real_path", FIELD_REAL_PATH } };
	struct json *row = entry_row(frame, err);
	autolist struct list given = { 0 };
	autolist struct list xattrs = { 0 };

	if (!row)
		return NULL;
	for (size_t i = 0; i < COUNT(texts); i++) {
		autofree char *text = field_string(frame, texts[i].tag);

		json_add_optional(row, texts[i].key, text);
	}
	json_add_time(row, "accessed_at", field_number(frame, FIELD_ACCESS_TIME) / 1000000);
	json_add_time(row, "changed_at", field_number(frame, FIELD_CHANGE_TIME) / 1000000);
	json_add_number(row, "st_mode", (mode_t)field_number(frame, FIELD_MODE));
	json_add_number(row, "real_st_mode", (mode_t)field_number(frame, FIELD_REAL_MODE));
	field_list(frame, FIELD_XATTR, &given);
	for (size_t i = 0; i < given.count; i++)
		if (strchr(given.items[i], '=') && utf8_valid(given.items[i]))
			pairs_set(&xattrs, given.items[i]);
	json_add_pairs(row, "xattrs", &xattrs);
	return row;
}

int print_description(const struct frame *frame, struct error *err)
{
	autojson struct json *row = description_of(frame, err);

	if (!row)
		return -1;
	cli_print_json(row);
	return fflush(stdout) == 0 ? 0 : fail_errno(err, "standard output");
}

struct json *event_row(const struct frame *frame, bool described)
{
	static const char *const names[CHANGES] = { "ready",	  "create",   "write", "remove",
						    "attributes", "overflow", "rename" };
	const uint64_t change = field_number(frame, FIELD_FLAGS);
	autofree char *path = field_string(frame, FIELD_NAME);
	struct json *row = json_new(JSON_OBJECT);
	struct frame field;

	json_add_optional(row, "path", path);
	json_add_optional(row, "event", change < CHANGES ? names[change] : NULL);
	if (!described || !path)
		return row;

	const char *name = path + strnlen(path, field_number(frame, FIELD_SIZE));
	struct json *entry = NULL;

	name += *name == '/';
	json_add_string(row, "name", *name ? name : ".");
	if (field_find(frame, FIELD_ENTRY, &field))
		entry = description_of(&(struct frame){ FRAME_ENTRY, field.data, field.size },
				       NULL);
	json_add(row, "entry", entry ? entry : json_new(JSON_NULL));
	return row;
}
