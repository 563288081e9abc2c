/* The verbs that list and show volumes. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "layout/layout.h"
#include "record/names.h"
#include "store/caller.h"
#include "verbs.h"
#include "volume/writer.h"
#include "json/build.h"

static void add_attachments(const struct store *store, const char *id, struct json *all)
{
	autoclose int dir = sandbox_open_dir(store, id, NULL);
	autosandbox struct sandbox sandbox = { 0 };
	struct attachments attachments;
	struct error err;

	if (dir < 0 || attachments_load(dir, &attachments, &err) < 0 || !attachments.count ||
	    sandbox_load(dir, &sandbox, &err) < 0)
		return;
	items_each(attachment, &attachments.items[0], attachments.count) {
		struct json *entry = json_add(all, NULL, json_new(JSON_OBJECT));

		json_add_string(entry, "volume_id", attachment->volume_id);
		if (caller_can_see(scope_text(&sandbox.scope))) {
			json_add_string(entry, "sandbox", id);
			json_add_optional(entry, "name", sandbox.name);
			json_add_string(entry, "path", attachment->path);
		}
		json_add_string(entry, "mode", volume_mode_names[attachment->mode]);
	}
}

struct json *find_attachments(const struct store *store)
{
	struct json *all = json_new(JSON_ARRAY);
	autolist struct list ids = { 0 };

	dir_list(store->dir, SANDBOXES_DIR, &ids, NULL);
	items_each(id, ids.items, ids.count)
		add_attachments(store, *id, all);
	return all;
}

/* This is only for display, so it does without volumes_lock(). */
static uint64_t used_bytes(const struct store *store, const struct volume *volume)
{
	autovolumewriter struct volume_writer writer = VOLUME_WRITER_INIT;
	autofree char *path = volume_path(volume->name, &volume->scope, DISK_FILE);
	struct stat info = { 0 };
	struct error err;

	if (volume_writer_find(store, volume, &writer, &err) == 0 && writer.dir >= 0)
		fstatat(writer.dir, volume_drive_files[writer.attachment.drive], &info, 0);
	else
		fstatat(store->dir, path, &info, 0);
	return (uint64_t)info.st_blocks * 512;
}

static char *reference_of(const struct volume *volume)
{
	const struct scope own = caller_scope();

	return same(own.path, volume->scope.path)
		       ? copy_string(volume->name)
		       : format_string("%s/%s", volume->scope.path, volume->name);
}

static struct json *describe(const struct store *store, const struct volume *volume,
			     const struct json *all_attachments)
{
	autofree char *reference = reference_of(volume);
	struct json *row =
		volume_to_json(volume, OBJECT({ "reference", json_of_string(reference) }));
	struct json *attachments = json_new(JSON_ARRAY);
	const char *writer = NULL;
	uint64_t count = 0;

	json_each(attachment, all_attachments) {
		if (!same(json_string(attachment, "volume_id", ""), volume->id))
			continue;
		count++;
		json_remove(json_add(attachments, NULL, json_copy(attachment)), "volume_id");
		if (same(json_string(attachment, "mode", ""), volume_mode_names[VOLUME_RW]))
			writer = json_string(attachment, "name",
					     json_string(attachment, "sandbox", NULL));
	}
	json_add_number(row, "used_bytes", used_bytes(store, volume));
	json_add_optional(row, "writer", writer);
	json_add_number(row, "attached", count);
	json_add(row, "attachments", attachments);
	return row;
}

static struct json *describe_one(const struct store *store, const struct volume *volume)
{
	autojson struct json *attachments = find_attachments(store);

	return describe(store, volume, attachments);
}

void print_result(const struct store *store, const struct volume *volume, bool is_new)
{
	autojson struct json *row = cli_wants_json() ? describe_one(store, volume) : NULL;
	autofree char *reference = reference_of(volume);

	if (row)
		cli_print_json(row);
	else if (is_new)
		puts(reference);
}

int verb_show(struct job *job, struct error *err)
{
	struct volume volume;

	if (volume_find(&job->store, job->operands[0], &job->scope, &volume, err) < 0)
		return -1;

	autojson struct json *row = describe_one(&job->store, &volume);
	autobuf struct buf text = { 0 };

	(cli_wants_json() ? json_write : json_write_indented)(&text, row);
	puts(buf_string(&text));
	return 0;
}

/* A damaged record is reported, and does not hide the other volumes. */
int verb_list(struct job *job, struct error *err)
{
	autojson struct json *attachments = find_attachments(&job->store);
	autolist struct list names = { 0 };
	struct volume volume;
	struct scope scope;

	listing_begin(&job->listing);
	volume_list(&job->store, &job->scope, &names);
	items_each(name, names.items, names.count) {
		scoped_name_split(*name, &scope);
		if (volume_load(&job->store, *name, &scope, &volume, err) < 0) {
			if (err->status != STATUS_NOT_FOUND)
				cli_warn("%s", err->text);
			continue;
		}

		autojson struct json *row = describe(&job->store, &volume, attachments);

		listing_add(&job->listing, row);
	}
	listing_end(&job->listing);
	return 0;
}
