/*
 * The format of an export, as described in space-export(5): a header, and then frames that are
 * compressed with zstd. The last frame holds the SHA-256 of all the others.
 */
#pragma once

#include <openssl/types.h>
#include <zstd.h>

#include "base/frame.h"
#include "base/units.h"
#include "json/json.h"

#define EXPORT_FORMAT 1
#define EXPORT_BLOCK (4 * KIB)
#define EXPORT_CHUNK MIB
#define MAX_CHECKPOINTS 10000
#define MAX_EXPORTED_BASES 256
#define MAX_ASSETS 64 /* CAs, plus kernels whose modules are sent */

/* These numbers are part of the format, and must never change or be reused. */
enum export_frame_type {
	EXPORT_FRAME_DESCRIPTION = 1,	/* JSON */
	EXPORT_FRAME_SNAPSHOT = 2,	/* JSON */
	EXPORT_FRAME_FILE = 3,		/* JSON */
	EXPORT_FRAME_DATA = 4,		/* an offset, and the bytes there */
	EXPORT_FRAME_ZEROS = 5,		/* an offset and a length */
	EXPORT_FRAME_BASE_SNAPSHOT = 6, /* JSON */
	EXPORT_FRAME_END = 7,		/* the digest */
	/* The two kinds of clone are only in backups. Each has four numbers. */
	EXPORT_FRAME_CLONE = 8,
	EXPORT_FRAME_CLONE_EARLIER = 9,
};

struct writer {
	int fd;
	ZSTD_CCtx *zstd;
	EVP_MD_CTX *hash;
	struct buf out;
};

int writer_open(struct writer *writer, int fd, struct error *err);
/* For a large stream: compresses less, and in other threads. Call it before adding a frame. */
void writer_prefer_speed(struct writer *writer);
int writer_add(struct writer *writer, enum export_frame_type type, const struct buf *contents,
	       struct error *err);
/* Takes ownership of VALUE. */
int writer_add_json(struct writer *writer, enum export_frame_type type, struct json *value,
		    struct error *err);
int writer_end(struct writer *writer, struct error *err);
void writer_free(struct writer *writer);

/* The numbers in a frame have 8 bytes, in big-endian order. */
void export_add_number(struct buf *out, uint64_t number);
uint64_t export_number_at(const char *bytes);

struct reader {
	int fd;		    /* delivers the decompressed frames */
	pid_t decompressor; /* the child process, or 0 */
	EVP_MD_CTX *hash;
	struct buf in;
	struct frame frame; /* the next frame, which has not been consumed yet */
};

#define autoreader CLEANUP(reader_free)

/* FD is borrowed. The stream is untrusted, so an unprivileged child process decompresses it. */
int reader_open(struct reader *reader, int fd, struct error *err);
/* Opens a stream of bare frames, without the header or zstd. Takes ownership of FD. */
int reader_open_frames(struct reader *reader, int fd, struct error *err);
/* Consumes reader->frame, and reads the next frame into it. */
int reader_advance(struct reader *reader, struct error *err);
/* Consumes the next frame, which must have this TYPE and hold a JSON object. Returns the object. */
struct json *reader_take_json(struct reader *reader, enum export_frame_type type,
			      struct error *err);
/* Verifies the checksum. Nothing that was read may be relied on until this has succeeded. */
int reader_end(struct reader *reader, struct error *err);
void reader_free(struct reader *reader);

#define fail_stream_damaged(err, ...) \
	(error_set(err, STATUS_INVALID, __VA_ARGS__), fail_context(err, "the stream is damaged"))

/*
 * A stream starts with a zstd skippable frame: this magic, and then the format number in 4 bytes.
 */
#define EXPORT_MAGIC "\x50\x2a\x4d\x18\x0c\0\0\0spacexpt"
#define EXPORT_HEADER (sizeof EXPORT_MAGIC - 1 + 4)
#define EXPORT_WINDOW_LOG 23
