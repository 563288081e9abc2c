#include "transfer/sparse_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/text.h"
#include "rootfs/confine.h"
#include "json/build.h"

/*
 * The granularity for a file that has no reference. Shorter runs of zeros are sent as data, because
 * so many small holes would fragment the imported file.
 */
#define UNCOMPARED_BLOCK (64 * KIB)
#define RESERVATION_STEP (64 * MIB)

struct file_sender {
	struct writer *writer;
	const char *name;
	int file, reference;
	uint64_t size;
	char *chunk, *reference_chunk;			/* EXPORT_CHUNK bytes of each file */
	struct skipped_ranges *skipped;			/* null if no block may be skipped */
	const struct skipped_ranges *reference_skipped; /* may be null */
	size_t next_range; /* the first range of reference_skipped that is still ahead */
};

void skipped_ranges_free(struct skipped_ranges *skipped)
{
	free_pointer(&skipped->ranges);
	skipped->count = 0;
}

static void skipped_add(struct skipped_ranges *skipped, uint64_t start, uint64_t end)
{
	if (skipped->count && skipped->ranges[skipped->count - 1].end == start) {
		skipped->ranges[skipped->count - 1].end = end;
		return;
	}
	skipped->ranges = reallocate(skipped->ranges, skipped->count + 1, sizeof *skipped->ranges);
	skipped->ranges[skipped->count++] = (struct block_range){ start, end };
}

/* Reads zeros past the end of the file, and if FD is -1. Fails with errno set. */
static int read_chunk(int fd, char *chunk, uint64_t offset)
{
	size_t done = 0;

	for (ssize_t got = 1; fd >= 0 && got && done < EXPORT_CHUNK; done += (size_t)got)
		if ((got = pread(fd, chunk + done, EXPORT_CHUNK - done, (off_t)(offset + done))) <
		    0)
			return -1;
	memset(chunk + done, 0, EXPORT_CHUNK - done);
	return 0;
}

/*
 * Rereads a chunk after a read error, one block at a time. It bypasses the page cache, where one
 * bad block can make its neighbours unreadable too. If SKIPPED is null, the first bad block is an
 * error.
 */
static int read_blocks(int fd, char *chunk, uint64_t offset, struct skipped_ranges *skipped,
		       struct error *err)
{
	autoclose int direct = file_open(AT_FDCWD, fd_path(fd).text, O_RDONLY | O_DIRECT, NULL);
	_Alignas(EXPORT_BLOCK) char block[EXPORT_BLOCK];

	if (direct < 0)
		return fail_errno(err, "cannot reopen the file after a read error");
	memset(chunk, 0, EXPORT_CHUNK);
	for (uint64_t at = offset; at < offset + EXPORT_CHUNK; at += EXPORT_BLOCK) {
		const ssize_t got = pread(direct, block, sizeof block, (off_t)at);

		if (got >= 0)
			memcpy(chunk + (at - offset), block, (size_t)got);
		else if (errno == EIO && skipped)
			skipped_add(skipped, at, at + EXPORT_BLOCK);
		else
			return fail_errno(err, "cannot read the block at offset %" PRIu64, at);
	}
	return 0;
}

static int read_file_chunk(const struct file_sender *sender, uint64_t offset, struct error *err)
{
	if (read_chunk(sender->file, sender->chunk, offset) == 0)
		return 0;
	if (read_blocks(sender->file, sender->chunk, offset, sender->skipped, err) == 0)
		return 0;
	error_set_reason(err, REASON_DISK_FAILED);
	return fail_context(err, "%s", sender->name);
}

/*
 * Makes the blocks in RANGE compare as different, so that they are sent. This is for where we do
 * not know what the importer's reference holds.
 */
static void force_difference(const struct file_sender *sender, uint64_t offset,
			     const struct block_range *range)
{
	const uint64_t end =
		range->end < offset + EXPORT_CHUNK ? range->end : offset + EXPORT_CHUNK;

	for (uint64_t at = range->start > offset ? range->start : offset; at < end;
	     at += EXPORT_BLOCK)
		sender->reference_chunk[at - offset] = (char)~sender->chunk[at - offset];
}

/* An unreadable reference is not an error. It only makes the stream longer. */
static void read_reference_chunk(struct file_sender *sender, uint64_t offset)
{
	const struct skipped_ranges *skipped = sender->reference_skipped;

	if (read_chunk(sender->reference, sender->reference_chunk, offset) < 0)
		force_difference(sender, offset,
				 &(struct block_range){ offset, offset + EXPORT_CHUNK });
	if (!skipped)
		return;
	while (sender->next_range < skipped->count &&
	       skipped->ranges[sender->next_range].end <= offset)
		sender->next_range++;
	for (size_t i = sender->next_range;
	     i < skipped->count && skipped->ranges[i].start < offset + EXPORT_CHUNK; i++)
		force_difference(sender, offset, &skipped->ranges[i]);
}

/* Returns 0 for a block that need not be sent. */
static enum export_frame_type frame_type_for(const struct file_sender *sender, size_t at,
					     size_t size)
{
	if (memcmp(sender->chunk + at, sender->reference_chunk + at, size) == 0)
		return 0;
	return all_zero(sender->chunk + at, size) ? EXPORT_FRAME_ZEROS : EXPORT_FRAME_DATA;
}

static int send_run(const struct file_sender *sender, enum export_frame_type type, uint64_t offset,
		    size_t from, size_t to, struct error *err)
{
	autobuf struct buf contents = { 0 };

	export_add_number(&contents, offset + from);
	if (type == EXPORT_FRAME_DATA)
		buf_add(&contents, sender->chunk + from, to - from);
	else
		export_add_number(&contents, to - from);
	return writer_add(sender->writer, type, &contents, err);
}

static int send_chunk(struct file_sender *sender, uint64_t offset, struct error *err)
{
	const size_t size =
		sender->size - offset < EXPORT_CHUNK ? sender->size - offset : EXPORT_CHUNK;
	const size_t block = sender->reference < 0 ? UNCOMPARED_BLOCK : EXPORT_BLOCK;
	enum export_frame_type run_type = 0;
	size_t start = 0;

	if (read_file_chunk(sender, offset, err) < 0)
		return -1;
	read_reference_chunk(sender, offset);
	for (size_t at = 0; at < size; at += block) {
		const enum export_frame_type type =
			frame_type_for(sender, at, size - at < block ? size - at : block);

		if (type == run_type)
			continue;
		if (run_type && send_run(sender, run_type, offset, start, at, err) < 0)
			return -1;
		run_type = type;
		start = at;
	}
	return run_type ? send_run(sender, run_type, offset, start, size, err) : 0;
}

/*
 * Returns the offset of the next chunk that has data, or UINT64_MAX if there is none. After any
 * other error it returns OFFSET, so that the read finds and handles the problem.
 */
static uint64_t next_data(int fd, uint64_t offset)
{
	const off_t found = fd < 0 ? -1 : lseek(fd, (off_t)offset, SEEK_DATA);

	if (found < 0)
		return fd < 0 || errno == ENXIO ? UINT64_MAX : offset;
	return (uint64_t)found - (uint64_t)found % EXPORT_CHUNK;
}

static int send_file(struct writer *writer, int dir, const char *name,
		     const struct delta_reference *reference,
		     const struct skipped_ranges *reference_skipped, struct skipped_ranges *skipped,
		     struct error *err)
{
	autoclose int file = file_open(dir, name, O_RDONLY, err);
	autofree char *chunk = allocate(EXPORT_CHUNK);
	autofree char *reference_chunk = allocate(EXPORT_CHUNK);
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return fail_errno(err, "%s", name);

	struct file_sender sender = { .writer = writer,
				      .name = name,
				      .file = file,
				      .reference = reference->name ? reference->fd : -1,
				      .size = (uint64_t)info.st_size,
				      .chunk = chunk,
				      .reference_chunk = reference_chunk,
				      .skipped = skipped,
				      .reference_skipped = reference_skipped };

	if (writer_add_json(writer, EXPORT_FRAME_FILE,
			    OBJECT({ "name", json_of_string(name) },
				   { "size", json_of_number(sender.size) },
				   { "like", json_of_string(reference->name) }),
			    err) < 0)
		return -1;
	if (reference->name && file_matches_fd(dir, name, reference->fd))
		return 0;
	for (uint64_t offset = 0;; offset += EXPORT_CHUNK) {
		const uint64_t own = next_data(file, offset),
			       other = next_data(sender.reference, offset);

		offset = own < other ? own : other;
		if (offset >= sender.size)
			return 0;
		if (send_chunk(&sender, offset, err) < 0)
			return -1;
	}
}

int sparse_file_send(struct writer *writer, int dir, const char *name,
		     const struct delta_reference *reference, struct error *err)
{
	return send_file(writer, dir, name, reference, NULL, NULL, err);
}

int sparse_file_send_readable(struct writer *writer, int dir, const char *name,
			      const struct delta_reference *reference,
			      struct skipped_ranges *skipped, struct error *err)
{
	CLEANUP(skipped_ranges_free) struct skipped_ranges reference_skipped = *skipped;

	*skipped = (struct skipped_ranges){ 0 };
	return send_file(writer, dir, name, reference, &reference_skipped, skipped, err);
}

int sparse_file_check_readable(int dir, const char *name, struct error *err)
{
	autoclose int file = file_open(dir, name, O_RDONLY, err);
	autofree char *chunk = allocate(EXPORT_CHUNK);
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return fail_errno(err, "%s", name);
	for (uint64_t offset = 0; offset < (uint64_t)info.st_size; offset += EXPORT_CHUNK)
		if (read_chunk(file, chunk, offset) < 0 &&
		    read_blocks(file, chunk, offset, NULL, err) < 0)
			return fail_context(err, "%s", name);
	return 0;
}

/*
 * Writes the runs of data and zeros. They must be in ascending order and inside the file, so no
 * stream can cause more writing than the file's size.
 */
static int apply_runs(struct reader *reader, const struct store *store, int file, uint64_t size,
		      struct error *err)
{
	const struct frame *frame = &reader->frame;
	const size_t number = sizeof(uint64_t);

	for (uint64_t done = 0, reserved = 0;
	     frame->type == EXPORT_FRAME_DATA || frame->type == EXPORT_FRAME_ZEROS;) {
		const bool data = frame->type == EXPORT_FRAME_DATA;

		if (data ? frame->size <= number : frame->size != 2 * number)
			return fail_stream_damaged(err,
						   "a data or zeros frame has an invalid size");

		const uint64_t offset = export_number_at(frame->data);
		const uint64_t length =
			data ? frame->size - number : export_number_at(frame->data + number);
		const uint64_t cost = (data ? length : 0) + EXPORT_BLOCK;

		if (offset < done || offset % EXPORT_BLOCK || offset >= size || !length ||
		    length > size - offset)
			return fail_stream_damaged(err,
						   "a data or zeros frame has an invalid range");
		if (reserved < cost &&
		    require_free_space(store, reserved = RESERVATION_STEP, err) < 0)
			return -1;
		if ((data ? pwrite_all(file, frame->data + number, length, offset)
			  : fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				      (off_t)offset, (off_t)length)) < 0)
			return fail_errno(err, "cannot write to %s", store->path);
		reserved -= cost;
		done = offset + length;
		if (reader_advance(reader, err) < 0)
			return -1;
	}
	return 0;
}

int sparse_file_receive(struct reader *reader, const struct store *store, int dir,
			const struct expected_file *expected, struct error *err)
{
	autojson struct json *description = reader_take_json(reader, EXPORT_FRAME_FILE, err);
	const uint64_t size = json_number(description, "size", UINT64_MAX);
	const char *reference = json_string(description, "like", NULL);

	if (!description)
		return -1;
	if (!same(json_string(description, "name", ""), expected->name) ||
	    size < expected->min_size || size > expected->max_size ||
	    (reference && !same_or_null(expected->reference.name, reference)))
		return fail_stream_damaged(
			err, "the file '%s' is missing or has the wrong size or reference",
			expected->name);
	if ((reference && extent_clone(AT_FDCWD, fd_path(expected->reference.fd).text, dir,
				       expected->name, err) < 0) ||
	    extent_resize(dir, expected->name, size, err) < 0)
		return -1;

	autoclose int file = file_open(dir, expected->name, O_WRONLY, err);

	return file < 0 ? -1 : apply_runs(reader, store, file, size, err);
}
