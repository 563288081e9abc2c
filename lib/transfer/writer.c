#include "transfer/format.h"

#include <endian.h>
#include <openssl/evp.h>

#include "base/io.h"

static int compress(struct writer *writer, const void *bytes, size_t size, ZSTD_EndDirective mode,
		    struct error *err)
{
	ZSTD_inBuffer in = { bytes, size, 0 };
	size_t left;

	do {
		ZSTD_outBuffer out = { buf_reserve(&writer->out, EXPORT_CHUNK), EXPORT_CHUNK, 0 };

		left = ZSTD_compressStream2(writer->zstd, &out, &in, mode);
		if (ZSTD_isError(left))
			return fail(err, STATUS_FAILED, "zstd: %s", ZSTD_getErrorName(left));
		if (write_all(writer->fd, out.dst, out.pos) < 0)
			return fail_errno(err, "cannot write the stream");
	} while (mode == ZSTD_e_end ? left > 0 : in.pos < in.size);
	return 0;
}

int writer_open(struct writer *writer, int fd, struct error *err)
{
	char header[EXPORT_HEADER] = EXPORT_MAGIC;

	*writer = (struct writer){
		fd, or_abort(ZSTD_createCCtx()), or_abort(EVP_MD_CTX_new()), { 0 }
	};
	header[EXPORT_HEADER - 1] = EXPORT_FORMAT;
	if (!EVP_DigestInit_ex(writer->hash, EVP_sha256(), NULL))
		return fail(err, STATUS_FAILED, "SHA-256 is not available");
	return write_all(fd, header, sizeof header) < 0 ? fail_errno(err, "cannot write the stream")
							: 0;
}

void writer_prefer_speed(struct writer *writer)
{
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, -1);
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_nbWorkers, 2);
}

void export_add_number(struct buf *out, uint64_t number)
{
	const uint64_t big = htobe64(number);

	buf_add(out, &big, sizeof big);
}

int writer_add(struct writer *writer, enum export_frame_type type, const struct buf *contents,
	       struct error *err)
{
	char header[FRAME_HEADER_SIZE];

	frame_put_header(header, (uint8_t)type, contents->size);
	if (type != EXPORT_FRAME_END &&
	    (!EVP_DigestUpdate(writer->hash, header, sizeof header) ||
	     !EVP_DigestUpdate(writer->hash, contents->data, contents->size)))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	if (compress(writer, header, sizeof header, ZSTD_e_continue, err) < 0)
		return -1;
	return compress(writer, contents->data, contents->size,
			type == EXPORT_FRAME_END ? ZSTD_e_end : ZSTD_e_continue, err);
}

int writer_add_json(struct writer *writer, enum export_frame_type type, struct json *value,
		    struct error *err)
{
	autobuf struct buf text = { 0 };

	json_write(&text, value);
	json_free(&value);
	if (text.size > JSON_MAX_SIZE)
		return fail(err, STATUS_FAILED, "the metadata is too large to export");
	return writer_add(writer, type, &text, err);
}

int writer_end(struct writer *writer, struct error *err)
{
	char digest[EVP_MAX_MD_SIZE];
	unsigned size;

	if (!EVP_DigestFinal_ex(writer->hash, (uint8_t *)digest, &size))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	return writer_add(writer, EXPORT_FRAME_END, &(struct buf){ .data = digest, .size = size },
			  err);
}

void writer_free(struct writer *writer)
{
	ZSTD_freeCCtx(writer->zstd);
	EVP_MD_CTX_free(writer->hash);
	buf_free(&writer->out);
	*writer = (struct writer){ 0 };
}
