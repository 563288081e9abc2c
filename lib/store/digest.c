#include "store/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

static void free_context(EVP_MD_CTX **context)
{
	EVP_MD_CTX_free(*context);
}

static int add_file(EVP_MD_CTX *context, int dir, const char *path, struct error *err)
{
	autoclose int fd = file_open(dir, path, O_RDONLY, err);
	autofree char *chunk = allocate(MIB);
	ssize_t got;

	if (fd < 0)
		return -1;
	while ((got = read(fd, chunk, MIB)) > 0)
		if (!EVP_DigestUpdate(context, chunk, (size_t)got))
			return fail(err, STATUS_FAILED, "SHA-256 failed");
	return got < 0 ? fail_errno(err, "cannot read %s", path) : 0;
}

/* Hashes the offset and contents of each 1 MiB chunk that is not all zeros, then the file size. */
static int add_sparse_file(EVP_MD_CTX *context, int dir, const char *path, struct error *err)
{
	autoclose int fd = file_open(dir, path, O_RDONLY, err);
	autofree char *chunk = allocate(MIB);
	bool hashed = true;
	off_t at = 0;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	for (; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += (off_t)MIB) {
		at -= at % (off_t)MIB;

		const ssize_t got = pread(fd, chunk, MIB, at);

		if (got < 0)
			break;
		if (!all_zero(chunk, (size_t)got))
			hashed &= EVP_DigestUpdate(context, &at, sizeof at) &&
				  EVP_DigestUpdate(context, chunk, (size_t)got);
	}
	if (errno != ENXIO || at >= 0)
		return fail_errno(err, "cannot read %s", path);
	at = lseek(fd, 0, SEEK_END);
	return hashed && EVP_DigestUpdate(context, &at, sizeof at)
		       ? 0
		       : fail(err, STATUS_FAILED, "SHA-256 failed");
}

static int compute(const char *text, int dir, const char *const *files,
		   int (*add)(EVP_MD_CTX *, int, const char *, struct error *),
		   char digest[DIGEST_SIZE], struct error *err)
{
	CLEANUP(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t bytes[DIGEST_SIZE / 2];

	if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL) ||
	    !EVP_DigestUpdate(context, text, strlen(text)))
		return fail(err, STATUS_FAILED, "SHA-256 is not available");
	for (; *files; files++)
		if (add(context, dir, *files, err) < 0)
			return -1;
	if (!EVP_DigestFinal_ex(context, bytes, NULL))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	hex_encode(digest, bytes, sizeof bytes);
	return 0;
}

int digest_of(const char *text, const char *const *files, char digest[DIGEST_SIZE],
	      struct error *err)
{
	return compute(text, AT_FDCWD, files, add_file, digest, err);
}

int digest_of_text(const char *text, char digest[DIGEST_SIZE], struct error *err)
{
	return digest_of(text, (const char *const[]){ NULL }, digest, err);
}

int digest_of_sparse_files(const char *text, int dir, const char *const *files,
			   char digest[DIGEST_SIZE], struct error *err)
{
	return compute(text, dir, files, add_sparse_file, digest, err);
}
