#include "export/image.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/text.h"
#include "import/confine.h"
#include "json/make.h"

/* With nothing to differ from, shorter runs of zeros are sent, or the file would be in splinters.
 */
#define WHOLE_BLOCK (64 * KIB)
#define ROOM_STEP (64 * MIB)

struct sending {
	struct writer *writer;
	int file, like;
	uint64_t size;
	char *ours, *theirs; /* a chunk of each */
};

static void add_number(struct buf *out, uint64_t number)
{
	const uint64_t big = htobe64(number);

	buf_add(out, &big, sizeof big);
}

/* Past the end of a file, and in one that is not there, are zeros. */
static int read_chunk(int fd, char *chunk, uint64_t offset, struct error *err)
{
	size_t done = 0;

	for (ssize_t got = 1; fd >= 0 && got && done < EXPORT_CHUNK; done += (size_t)got)
		if ((got = pread(fd, chunk + done, EXPORT_CHUNK - done, (off_t)(offset + done))) <
		    0)
			return fail_errno(err, "read");
	memset(chunk + done, 0, EXPORT_CHUNK - done);
	return 0;
}

/* Returns 0 for a block that need not be sent. */
static enum piece piece_for(const struct sending *self, size_t at, size_t size)
{
	if (memcmp(self->ours + at, self->theirs + at, size) == 0)
		return 0;
	return all_zero(self->ours + at, size) ? PIECE_ZEROS : PIECE_DATA;
}

static int send_run(const struct sending *self, enum piece piece, uint64_t offset, size_t from,
		    size_t to, struct error *err)
{
	autobuf struct buf contents = { 0 };

	add_number(&contents, offset + from);
	if (piece == PIECE_DATA)
		buf_add(&contents, self->ours + from, to - from);
	else
		add_number(&contents, to - from);
	return writer_add(self->writer, piece, &contents, err);
}

static int send_chunk(const struct sending *self, uint64_t offset, struct error *err)
{
	const size_t size = self->size - offset < EXPORT_CHUNK ? self->size - offset : EXPORT_CHUNK;
	const size_t block = self->like < 0 ? WHOLE_BLOCK : EXPORT_BLOCK;
	enum piece running = 0;
	size_t start = 0;

	if (read_chunk(self->file, self->ours, offset, err) < 0 ||
	    read_chunk(self->like, self->theirs, offset, err) < 0)
		return -1;
	for (size_t at = 0; at < size; at += block) {
		const enum piece piece = piece_for(self, at, size - at < block ? size - at : block);

		if (piece == running)
			continue;
		if (running && send_run(self, running, offset, start, at, err) < 0)
			return -1;
		running = piece;
		start = at;
	}
	return running ? send_run(self, running, offset, start, size, err) : 0;
}

/* Any failure but that there is none leaves it to the reading to find out. */
static uint64_t next_data(int fd, uint64_t offset)
{
	const off_t found = fd < 0 ? -1 : lseek(fd, (off_t)offset, SEEK_DATA);

	if (found < 0)
		return fd < 0 || errno == ENXIO ? UINT64_MAX : offset;
	return (uint64_t)found - (uint64_t)found % EXPORT_CHUNK;
}

int image_send(struct writer *writer, int dir, const char *name, const struct likeness *like,
	       struct error *err)
{
	autoclose int file = file_open(dir, name, O_RDONLY, err);
	autofree char *ours = allocate(EXPORT_CHUNK);
	autofree char *theirs = allocate(EXPORT_CHUNK);
	struct stat about;

	if (file < 0 || fstat(file, &about) < 0)
		return fail_errno(err, "%s", name);

	const struct sending self = {
		writer, file, like->name ? like->fd : -1, (uint64_t)about.st_size, ours, theirs
	};

	if (writer_add_json(writer, PIECE_IMAGE,
			    OBJECT({ "name", json_of_text(name) },
				   { "size", json_of_count(self.size) },
				   { "like", json_of_text(like->name) }),
			    err) < 0)
		return -1;
	if (like->name && file_is(dir, name, like->fd))
		return 0;
	for (uint64_t offset = 0;; offset += EXPORT_CHUNK) {
		const uint64_t own = next_data(file, offset), other = next_data(self.like, offset);

		offset = own < other ? own : other;
		if (offset >= self.size)
			return 0;
		if (send_chunk(&self, offset, err) < 0)
			return fail_in(err, "%s", name);
	}
}

static uint64_t number_at(const char *bytes)
{
	uint64_t big;

	memcpy(&big, bytes, sizeof big);
	return be64toh(big);
}

/* Runs only go forward, and inside the file, so no stream can ask for more than its size. */
static int apply_runs(struct reader *reader, const struct store *store, int file, uint64_t size,
		      struct error *err)
{
	const struct frame *frame = &reader->frame;
	const size_t number = sizeof(uint64_t);

	for (uint64_t done = 0, room = 0;
	     frame->type == PIECE_DATA || frame->type == PIECE_ZEROS;) {
		const bool data = frame->type == PIECE_DATA;

		if (data ? frame->size <= number : frame->size != 2 * number)
			return damaged(err, "a run is malformed");

		const uint64_t offset = number_at(frame->data);
		const uint64_t length =
			data ? frame->size - number : number_at(frame->data + number);
		const uint64_t cost = (data ? length : 0) + EXPORT_BLOCK;

		if (offset < done || offset % EXPORT_BLOCK || offset >= size || !length ||
		    length > size - offset)
			return damaged(err, "a run is out of place");
		if (room < cost && require_room(store, room = ROOM_STEP, err) < 0)
			return -1;
		if ((data ? pwrite_all(file, frame->data + number, length, offset)
			  : fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				      (off_t)offset, (off_t)length)) < 0)
			return fail_errno(err, "write to %s", store->path);
		room -= cost;
		done = offset + length;
		if (reader_advance(reader, err) < 0)
			return -1;
	}
	return 0;
}

int image_receive(struct reader *reader, const struct store *store, int dir,
		  const struct image_wish *wish, struct error *err)
{
	autojson struct json *about = reader_take_json(reader, PIECE_IMAGE, err);
	const uint64_t size = json_number(about, "size", UINT64_MAX);
	const char *like = json_string(about, "like", NULL);

	if (!about)
		return -1;
	if (!same(json_string(about, "name", ""), wish->name) || size < wish->least ||
	    size > wish->most || (like && !same_or_null(wish->like.name, like)))
		return damaged(err, "its %s is missing, or not as was said", wish->name);
	if ((like &&
	     extent_clone(AT_FDCWD, fd_path(wish->like.fd).text, dir, wish->name, err) < 0) ||
	    extent_resize(dir, wish->name, size, err) < 0)
		return -1;

	autoclose int file = file_open(dir, wish->name, O_WRONLY, err);

	return file < 0 ? -1 : apply_runs(reader, store, file, size, err);
}
