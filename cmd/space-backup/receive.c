/* Reads a backup, and builds its tree in a staging directory. Nothing outside that directory
 * changes. */
#include "backup.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/openat2.h>

#include "base/io.h"

#define NUMBER_SIZE sizeof(uint64_t)
#define RESERVATION_STEP (64 * MIB)

struct receiver {
	struct reader reader;
	const struct store *store; /* null if the stream is only verified */
	const struct received_backup *earlier;
	struct received_backup *backup;
	uint64_t reserved_bytes;
};

void received_backup_free(struct received_backup *backup)
{
	json_free(&backup->description);
	staging_close(&backup->tree);
	list_free(&backup->files);
	*backup = (struct received_backup){ 0 };
}

static int open_beneath(const struct received_backup *backup, const char *path)
{
	return file_open_o_path(backup->tree.dir, path, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static int write_data(struct receiver *receiver, int file, uint64_t offset, struct error *err)
{
	const struct frame *frame = &receiver->reader.frame;
	const size_t length = frame->size - NUMBER_SIZE;

	if (receiver->reserved_bytes < length &&
	    require_free_space(receiver->store, receiver->reserved_bytes = RESERVATION_STEP, err) <
		    0)
		return -1;
	receiver->reserved_bytes -= length;
	return pwrite_all(file, frame->data + NUMBER_SIZE, length, offset) < 0
		       ? fail_errno(err, "cannot write to %s", receiver->store->path)
		       : 0;
}

static int apply_clone(const struct receiver *receiver, int file, off_t offset, size_t length,
		       struct error *err)
{
	const struct frame *frame = &receiver->reader.frame;
	const struct received_backup *holder =
		frame->type == EXPORT_FRAME_CLONE ? receiver->backup : receiver->earlier;
	const uint64_t number = export_number_at(frame->data + 2 * NUMBER_SIZE);
	off_t source_offset = (off_t)export_number_at(frame->data + 3 * NUMBER_SIZE);

	/* An incremental backup can be verified without the earlier one. */
	if (!holder->description && !receiver->store)
		return 0;
	if (number >= holder->files.count)
		return fail_stream_damaged(err, "a clone frame names no file");
	if (!receiver->store)
		return 0;

	autoclose int source =
		file_open(holder->tree.dir, holder->files.items[number], O_RDONLY, err);

	while (source >= 0 && length) {
		const ssize_t copied =
			copy_file_range(source, &source_offset, file, &offset, length, 0);

		if (copied == 0 || (copied < 0 && errno == EINVAL))
			return fail_stream_damaged(err, "a clone frame has an invalid source");
		if (copied < 0)
			return fail_errno(err, "cannot write to %s", receiver->store->path);
		length -= (size_t)copied;
	}
	return source < 0 ? -1 : 0;
}

/* The ranges must ascend within the file, so that no stream causes more writing than its files
 * hold. */
static int receive_contents(struct receiver *receiver, int file, uint64_t size, struct error *err)
{
	const struct frame *frame = &receiver->reader.frame;

	for (uint64_t done = 0; frame->type == EXPORT_FRAME_DATA ||
				frame->type == EXPORT_FRAME_CLONE ||
				frame->type == EXPORT_FRAME_CLONE_EARLIER;) {
		const bool is_data = frame->type == EXPORT_FRAME_DATA;

		if (is_data ? frame->size <= NUMBER_SIZE : frame->size != 4 * NUMBER_SIZE)
			return fail_stream_damaged(err,
						   "a data or clone frame has an invalid size");

		const uint64_t offset = export_number_at(frame->data);
		const uint64_t length = is_data ? frame->size - NUMBER_SIZE
						: export_number_at(frame->data + NUMBER_SIZE);

		if (offset < done || offset > size || length > size - offset)
			return fail_stream_damaged(err,
						   "a data or clone frame has an invalid range");
		if (is_data ? file >= 0 && write_data(receiver, file, offset, err) < 0
			    : apply_clone(receiver, file, (off_t)offset, length, err) < 0)
			return -1;
		done = offset + length;
		if (reader_advance(&receiver->reader, err) < 0)
			return -1;
	}
	return 0;
}

/* Sets *FILE to the descriptor of a regular file. Returns -1 with errno set on failure. */
static int create_entry(const struct received_backup *backup, const struct json *entry, int *file)
{
	const char *path = json_string(entry, "name", ""),
		   *target = json_string(entry, "target", NULL);
	autofree char *copy = copy_string(path);
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	autoclose int parent = open_beneath(backup, dirname(copy));
	const mode_t mode = (mode_t)(json_number(entry, "mode", 0) & ACCESSPERMS);

	if (parent < 0)
		return -1;
	if (target)
		return symlinkat(target, parent, name);
	if (!json_get(entry, "size"))
		return mkdirat(parent, name, 0700) < 0 ? -1 : fchmodat(parent, name, mode, 0);
	*file = file_open(parent, name, O_RDWR | O_CREAT | O_EXCL, NULL);
	return *file < 0 || fchmod(*file, mode) < 0
		       ? -1
		       : ftruncate(*file, (off_t)json_number(entry, "size", 0));
}

static int receive_entry(struct receiver *receiver, struct error *err)
{
	autojson struct json *entry = reader_take_json(&receiver->reader, EXPORT_FRAME_FILE, err);
	const char *path = json_string(entry, "name", "");
	const struct timespec modified = { (time_t)json_number(entry, "modified", 0), 0 };
	autoclose int file = -1;

	if (!entry)
		return -1;
	if (receiver->store && create_entry(receiver->backup, entry, &file) < 0)
		return fail_errno(err, "cannot restore '%.300s'", path);
	if (json_get(entry, "target") || !json_get(entry, "size"))
		return 0;
	list_add(&receiver->backup->files, path);
	if (receive_contents(receiver, file, json_number(entry, "size", 0), err) < 0)
		return -1;
	if (file >= 0)
		futimens(file, (struct timespec[]){ modified, modified });
	return 0;
}

static int check_description(const struct receiver *receiver, struct error *err)
{
	const struct json *description = receiver->backup->description;
	const char *since = json_string(description, "since", NULL);
	const char *earlier = json_string(receiver->earlier->description, "id", NULL);

	if (!same(json_string(description, "kind", ""), "backup"))
		return fail(err, STATUS_INVALID,
			    "the stream is an export, not a backup; use space-import");
	if (!id_valid(json_string(description, "id", ""), "") || (since && !id_valid(since, "")))
		return fail_stream_damaged(err, "the backup has no valid ID");
	if (json_number(description, "store_format", 0) != STORE_FORMAT)
		return fail(err, STATUS_INVALID,
			    "the backup is from a later release; upgrade space");
	if (earlier && !since)
		return fail(err, STATUS_INVALID,
			    "this is a full backup, so it must be the first file");
	if (since && (earlier ? !same(earlier, since) : receiver->store != NULL))
		return fail(
			err, STATUS_INVALID,
			"this backup is incremental, and must come straight after the backup %s",
			since);
	return 0;
}

static int receive_frames(struct receiver *receiver, int fd, struct error *err)
{
	struct received_backup *backup = receiver->backup;
	struct reader *reader = &receiver->reader;

	if (reader_open(reader, fd, err) < 0 ||
	    !(backup->description = reader_take_json(reader, EXPORT_FRAME_DESCRIPTION, err)) ||
	    check_description(receiver, err) < 0 ||
	    (receiver->store && staging_open(&backup->tree, receiver->store, NULL, err) < 0))
		return -1;
	while (reader->frame.type != EXPORT_FRAME_END)
		if (receive_entry(receiver, err) < 0)
			return -1;
	return reader_end(reader, err);
}

int receive_backup(const struct store *store, int fd, const struct received_backup *earlier,
		   struct received_backup *backup, struct error *err)
{
	struct receiver receiver = { .store = store, .earlier = earlier, .backup = backup };
	const int result = receive_frames(&receiver, fd, err);

	reader_free(&receiver.reader);
	return result;
}
