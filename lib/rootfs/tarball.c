#include "rootfs/tarball.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "store/digest.h"

#define TAR_BLOCK_SIZE 512
#define CHUNK (256 * KIB)
#define MAX_SIZE (1024 * GIB)
#define DAMAGED "not a tar archive, or truncated or damaged"

static int fail_damaged(struct tarball *tarball, struct archive *reader, struct error *err)
{
	const char *reason = archive_error_string(reader);

	if (!tarball->failure.status)
		return fail(err, STATUS_INVALID, DAMAGED "%s%s", reason ? ": " : "",
			    reason ? reason : "");
	*err = tarball->failure;
	return -1;
}

/* gzip is decompressed with zlib, because libarchive does not verify the gzip checksum. */
static ssize_t decompress(struct tarball *tarball, struct error *err)
{
	int code = Z_OK;

	if (!tarball->gzip) {
		const ssize_t got = archive_read_data(tarball->filter, tarball->chunk, CHUNK);

		return got < 0 ? fail_damaged(tarball, tarball->filter, err) : got;
	}

	const int got = gzread(tarball->gzip, tarball->chunk, CHUNK);
	const char *reason = strrchr(gzerror(tarball->gzip, &code), ':');

	return code == Z_OK ? got : fail(err, STATUS_INVALID, DAMAGED "%s", reason ? reason : "");
}

static la_ssize_t read_callback(struct archive *tar, void *context, const void **bytes)
{
	struct tarball *tarball = context;
	const ssize_t got = tarball->padded ? 0 : decompress(tarball, &tarball->failure);

	*bytes = tarball->chunk;
	if (got < 0)
		return -1;
	tarball->size += (uint64_t)got;
	if (tarball->size > MAX_SIZE)
		return fail(&tarball->failure, STATUS_INVALID,
			    "the decompressed archive is larger than the limit of %s",
			    format_size(MAX_SIZE).text);
	if (!tarball->digest || tarball->padded)
		return got;
	if (got)
		return EVP_DigestUpdate(tarball->hash, tarball->chunk, (size_t)got) ? got : -1;

	/*
	 * Some builders end a layer at its last byte of data, so add the missing padding. The
	 * digest still proves that the layer is complete.
	 */
	const size_t padding = round_up(tarball->size, TAR_BLOCK_SIZE) - tarball->size;

	tarball->padded = true;
	memset(tarball->chunk, 0, padding);
	return (la_ssize_t)padding;
}

static int open_decompressor(struct tarball *tarball, int fd, struct error *err)
{
	struct archive *filter = tarball->filter = or_abort(archive_read_new());
	struct archive_entry *entry;
	char magic[2] = "";

	if (pread(fd, magic, 2, 0) == 2 && memcmp(magic, "\x1f\x8b", 2) == 0) {
		tarball->gzip = or_abort(gzdopen(dup(fd), "r"));
		gzbuffer(tarball->gzip, CHUNK / 2);
		return 0;
	}
	archive_read_support_filter_bzip2(filter);
	archive_read_support_filter_xz(filter);
	archive_read_support_filter_zstd(filter);
	archive_read_support_format_raw(filter);
	if (archive_read_open_fd(filter, fd, CHUNK) != ARCHIVE_OK ||
	    archive_read_next_header(filter, &entry) != ARCHIVE_OK)
		return fail_damaged(tarball, filter, err);
	return 0;
}

int tarball_open(struct tarball *tarball, int fd, const char *digest, struct error *err)
{
	*tarball = (struct tarball){ .tar = or_abort(archive_read_new()),
				     .chunk = allocate(CHUNK),
				     .digest = digest,
				     .hash = or_abort(EVP_MD_CTX_new()) };
	if (!EVP_DigestInit_ex(tarball->hash, EVP_sha256(), NULL))
		return fail(err, STATUS_FAILED, "SHA-256 is not available");
	if (open_decompressor(tarball, fd, err) < 0)
		return -1;
	archive_read_support_format_tar(tarball->tar);
	archive_read_support_format_empty(tarball->tar);
	if (archive_read_open(tarball->tar, tarball, NULL, read_callback, NULL) != ARCHIVE_OK)
		return fail_damaged(tarball, tarball->tar, err);
	return 0;
}

static int verify_end(struct tarball *tarball, struct error *err)
{
	/* libarchive treats a file that is truncated between two entries as a complete archive. */
	const bool has_end_marker = archive_filter_bytes(tarball->tar, 0) >=
				    archive_read_header_position(tarball->tar) + TAR_BLOCK_SIZE;
	uint8_t sum[DIGEST_SIZE / 2];
	char found[DIGEST_SIZE];
	const void *rest;

	for (la_ssize_t got; (got = read_callback(tarball->tar, tarball, &rest));)
		if (got < 0)
			return fail_damaged(tarball, tarball->tar, err);
	if (!tarball->digest)
		return has_end_marker ? 0
				      : fail(err, STATUS_INVALID,
					     DAMAGED ": the end-of-archive marker is missing");
	if (!EVP_DigestFinal_ex(tarball->hash, sum, NULL))
		return fail(err, STATUS_FAILED, "cannot compute the SHA-256 digest");
	hex_encode(found, sum, sizeof sum);
	return same(found, tarball->digest)
		       ? 0
		       : fail(err, STATUS_INVALID, "the contents do not match the digest sha256:%s",
			      tarball->digest);
}

int tarball_next(struct tarball *tarball, struct archive_entry **entry, struct error *err)
{
	const int result = archive_read_next_header(tarball->tar, entry);
	const char *reason = archive_error_string(tarball->tar);

	if (result == ARCHIVE_EOF)
		return verify_end(tarball, err);
	/*
	 * libarchive warns about a name that it cannot convert to our locale, but keeps its bytes.
	 */
	if (result == ARCHIVE_OK || (result == ARCHIVE_WARN && reason && strstr(reason, "convert")))
		return 1;
	return fail_damaged(tarball, tarball->tar, err);
}

int tarball_read(struct tarball *tarball, const void **bytes, size_t *size, la_int64_t *offset,
		 struct error *err)
{
	const int result = archive_read_data_block(tarball->tar, bytes, size, offset);

	if (result == ARCHIVE_EOF)
		return 0;
	if (result != ARCHIVE_OK || (tarball->padded && *size))
		return fail_damaged(tarball, tarball->tar, err);
	return 1;
}

void tarball_close(struct tarball *tarball)
{
	archive_read_free(take(tarball->tar));
	archive_read_free(take(tarball->filter));
	if (tarball->gzip)
		gzclose(take(tarball->gzip));
	EVP_MD_CTX_free(take(tarball->hash));
	free_pointer(&tarball->chunk);
}
