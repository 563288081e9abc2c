#include "transfer/format.h"

#include <endian.h>
#include <errno.h>
#include <openssl/evp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "jail/privilege.h"
#include "jail/seccomp_filter.h"

/* The exit statuses of the decompressor process. */
enum {
	UNPACKED,
	CUT_OFF,
	NOT_ZSTD,
	UNREADABLE,
	NOT_CONFINED,
};

static int decompress_stream(void)
{
	static char compressed[128 * KIB], plain[128 * KIB];
	ZSTD_DCtx *zstd = or_abort(ZSTD_createDCtx());
	size_t left = 1;
	ssize_t got;

	ZSTD_DCtx_setParameter(zstd, ZSTD_d_windowLogMax, EXPORT_WINDOW_LOG);
	while ((got = read(STDIN_FILENO, compressed, sizeof compressed)) > 0) {
		ZSTD_inBuffer in = { compressed, (size_t)got, 0 };

		for (bool full = false; in.pos < in.size || (full && left);) {
			ZSTD_outBuffer out = { plain, sizeof plain, 0 };

			if (!left || ZSTD_isError(left = ZSTD_decompressStream(zstd, &out, &in)))
				return NOT_ZSTD;
			if (write_all(STDOUT_FILENO, plain, out.pos) < 0)
				return UNREADABLE;
			full = out.pos == out.size;
		}
	}
	return got < 0 ? UNREADABLE : left ? CUT_OFF : UNPACKED;
}

static _Noreturn void run_decompressor(int input, int output, pid_t parent)
{
	struct error err;

	if (process_arrange_fds((const int[]){ input, output }, 2) < 0 ||
	    close_range(2, ~0U, 0) < 0 || privilege_drop(UNPACKER_UID, &err) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    seccomp_filter_allow_only(NULL, 0, &err) < 0)
		_exit(NOT_CONFINED);
	_exit(decompress_stream());
}

static int read_header(int fd, struct error *err)
{
	autobuf struct buf header = { 0 };
	ssize_t got = 1;
	uint32_t format;

	while (header.size < EXPORT_HEADER && got > 0)
		got = buf_read(&header, fd, EXPORT_HEADER - header.size);
	if (got < 0)
		return fail_errno(err, "cannot read the stream");
	if (!header.size)
		return fail(err, STATUS_INVALID, "the stream is empty");
	if (header.size < EXPORT_HEADER ||
	    memcmp(header.data, EXPORT_MAGIC, EXPORT_HEADER - 4) != 0)
		return fail(
			err, STATUS_INVALID,
			"the input is not a space-export stream; for a container image, use space-template import");
	memcpy(&format, header.data + EXPORT_HEADER - 4, sizeof format);
	if (be32toh(format) != EXPORT_FORMAT)
		return fail(
			err, STATUS_INVALID,
			"the stream has format version %u, but only version %d is supported; upgrade space",
			be32toh(format), EXPORT_FORMAT);
	return 0;
}

/* Call this only after the decompressor has closed its output. */
static int wait_for_decompressor(struct reader *reader, struct error *err)
{
	int status = 0;

	if (reader->decompressor)
		waitpid(reader->decompressor, &status, 0);
	reader->decompressor = 0;
	switch (WIFEXITED(status) ? WEXITSTATUS(status) : NOT_ZSTD) {
	case UNPACKED:
		return 0;
	case CUT_OFF:
		return fail(err, STATUS_INVALID, "the stream is truncated");
	case NOT_ZSTD:
		return fail_stream_damaged(err, "decompression failed");
	case UNREADABLE:
		return fail(err, STATUS_FAILED, "cannot read the stream");
	default:
		return fail(err, STATUS_FAILED,
			    "cannot confine the process that decompresses the stream");
	}
}

static int peek_next_frame(struct reader *reader, struct error *err)
{
	struct buf *in = &reader->in;
	int complete;

	while ((complete = frame_peek(in->data, in->size, JSON_MAX_SIZE, &reader->frame)) == 0) {
		const ssize_t got = buf_read(in, reader->fd, EXPORT_CHUNK);

		if (got < 0 && errno != EINTR)
			return fail_errno(err, "cannot read the stream");
		if (got == 0)
			return wait_for_decompressor(reader, err) < 0
				       ? -1
				       : fail(err, STATUS_INVALID, "the stream is truncated");
	}
	return complete < 0 ? fail_stream_damaged(err, "a frame is too large") : 0;
}

uint64_t export_number_at(const char *bytes)
{
	uint64_t big;

	memcpy(&big, bytes, sizeof big);
	return be64toh(big);
}

int reader_open_frames(struct reader *reader, int fd, struct error *err)
{
	reader->fd = fd;
	reader->hash = or_abort(EVP_MD_CTX_new());
	if (!EVP_DigestInit_ex(reader->hash, EVP_sha256(), NULL))
		return fail(err, STATUS_FAILED, "SHA-256 is not available");
	return peek_next_frame(reader, err);
}

int reader_open(struct reader *reader, int fd, struct error *err)
{
	const pid_t self = getpid();
	int ends[2];

	*reader = (struct reader){ .fd = -1 };
	if (read_header(fd, err) < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot create a pipe");

	autoclose int frames = ends[0];
	const pid_t child = fork();

	if (child == 0)
		run_decompressor(fd, ends[1], self);
	close_fd(&ends[1]);
	if (child < 0)
		return fail_errno(err, "cannot start a process to decompress the stream");
	reader->decompressor = child;
	return reader_open_frames(reader, take_fd(&frames), err);
}

int reader_advance(struct reader *reader, struct error *err)
{
	const size_t span = frame_total_size(&reader->frame);

	if (!EVP_DigestUpdate(reader->hash, reader->in.data, span))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	buf_consume(&reader->in, span);
	return peek_next_frame(reader, err);
}

struct json *reader_take_json(struct reader *reader, enum export_frame_type type, struct error *err)
{
	autojson struct json *value =
		reader->frame.type == type
			? json_parse(reader->frame.data, reader->frame.size, NULL)
			: NULL;

	if (!value || value->type != JSON_OBJECT) {
		(void)fail_stream_damaged(err, "missing or invalid JSON frame");
		return NULL;
	}
	return reader_advance(reader, err) < 0 ? NULL : take(value);
}

int reader_end(struct reader *reader, struct error *err)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	unsigned size;

	if (!EVP_DigestFinal_ex(reader->hash, digest, &size))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	if (reader->frame.type != EXPORT_FRAME_END || reader->frame.size != size ||
	    memcmp(reader->frame.data, digest, size) != 0)
		return fail_stream_damaged(err, "checksum mismatch");
	if (reader->in.size > frame_total_size(&reader->frame) ||
	    buf_read(&reader->in, reader->fd, 1) != 0)
		return fail_stream_damaged(err, "extra data after the end frame");
	return wait_for_decompressor(reader, err);
}

void reader_free(struct reader *reader)
{
	if (reader->decompressor) {
		kill(reader->decompressor, SIGKILL);
		waitpid(reader->decompressor, NULL, 0);
	}
	if (reader->hash)
		close_fd(&reader->fd);
	EVP_MD_CTX_free(reader->hash);
	buf_free(&reader->in);
	*reader = (struct reader){ 0 };
}
