#include "ca_merge.h"

#include <errno.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/sha1.h"
#include "base/text.h"
#include "base/units.h"
#include "certificate.h"
#include "paths.h"

/* Only certificates are copied, because the copy is public and the file may also hold a key. */
static void copy_certificates(int file, struct buf *out)
{
	autobuf struct buf contents = { 0 };
	autobuf struct buf der = { 0 };
	struct stat info;

	if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode) ||
	    file_read(AT_FDCWD, fd_path(file).text, 4 * MIB, &contents, NULL) < 0)
		return;
	for (const char *text = buf_string(&contents); certificate_next(&text, &der);
	     buf_consume(&der, der.size))
		certificate_add_pem(out, &der);
}

/* The file is immutable, so that a write that is meant for the original is not silently lost. */
static bool create_file(const char *path, const struct buf *contents)
{
	dir_create(AT_FDCWD, MERGED_CA_DIR, 0755, NULL);

	autoclose int file = open(MERGED_CA_DIR, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0444);

	if (write_all(file, contents->data, contents->size) < 0)
		return false;
	if (linkat(AT_FDCWD, fd_path(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0)
		return errno == EEXIST;
	ioctl(file, FS_IOC_SETFLAGS, &(int){ FS_IMMUTABLE_FL });
	return true;
}

char *ca_merge(int root, const char *path)
{
	autoclose int original = *path == '/' ? file_open_o_path(root, path, RESOLVE_IN_ROOT) : -1;
	autoclose int gateway_file = file_open(AT_FDCWD, GATEWAY_CA_PATH, O_PATH, NULL);
	autobuf struct buf merged = { 0 };
	autobuf struct buf gateway_ca = { 0 };
	uint8_t digest[SHA1_SIZE];
	char name[2 * SHA1_SIZE + 1];

	copy_certificates(original, &merged);
	copy_certificates(gateway_file, &gateway_ca);
	if (!merged.size || strstr(buf_string(&merged), buf_string(&gateway_ca)))
		return NULL;
	buf_add(&merged, gateway_ca.data, gateway_ca.size);
	/* The name is a digest, so that commands and containers share the file. */
	sha1(merged.data, merged.size, digest);
	hex_encode(name, digest, sizeof digest);

	autofree char *copy = format_string(MERGED_CA_DIR "/%s", name);

	return file_exists(AT_FDCWD, copy) || create_file(copy, &merged) ? take(copy) : NULL;
}
