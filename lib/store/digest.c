#include "store/digest.h"

#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

static void free_context(EVP_MD_CTX **context)
{
	EVP_MD_CTX_free(*context);
}

static int add_file(EVP_MD_CTX *context, const char *path, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, path, O_RDONLY, err);
	autofree char *chunk = allocate(MIB);
	ssize_t got;

	if (fd < 0)
		return -1;
	while ((got = read(fd, chunk, MIB)) > 0)
		if (!EVP_DigestUpdate(context, chunk, (size_t)got))
			return fail(err, STATUS_FAILED, "SHA-256 failed");
	return got < 0 ? fail_errno(err, "read %s", path) : 0;
}

int digest_of(const char *text, const char *const *files, char digest[DIGEST_SIZE],
	      struct error *err)
{
	CLEANUP(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t bytes[DIGEST_SIZE / 2];

	if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL) ||
	    !EVP_DigestUpdate(context, text, strlen(text)))
		return fail(err, STATUS_FAILED, "SHA-256 is not available");
	for (; *files; files++)
		if (add_file(context, *files, err) < 0)
			return -1;
	if (!EVP_DigestFinal_ex(context, bytes, NULL))
		return fail(err, STATUS_FAILED, "SHA-256 failed");
	hex_encode(digest, bytes, sizeof bytes);
	return 0;
}
