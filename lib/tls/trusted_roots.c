/*
 * OpenSSL knows where the host keeps its CA certificates. It would open the files in a directory
 * only on demand, which the gateway cannot do once it has dropped its privileges, so they are all
 * read here in advance.
 */
#include "tls/trusted_roots.h"

#include <openssl/x509.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_FILE (16 * MIB)
#define HASH_DIGITS 8

static int add_file(struct buf *pem, int dir, const char *name, struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (file_read(dir, name, MAX_FILE, &contents, err) < 0)
		return -1;
	if (!strstr(buf_string(&contents), "-----BEGIN CERTIFICATE-----") &&
	    !strstr(buf_string(&contents), "-----BEGIN TRUSTED CERTIFICATE-----"))
		return fail(err, STATUS_INVALID, "%s contains no PEM certificate", name);
	buf_printf(pem, "%s\n", buf_string(&contents));
	return 0;
}

/* OpenSSL trusts only the files that openssl-rehash(1) has named, such as 5ad8a5d6.0. */
static bool is_hashed_name(const char *name)
{
	return strspn(name, HEX_DIGITS) == HASH_DIGITS && name[HASH_DIGITS] == '.' &&
	       consists_of(name + HASH_DIGITS + 1, DIGITS, 9);
}

static void add_directory(struct buf *pem, const char *path)
{
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);
	autolist struct list names = { 0 };

	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (is_hashed_name(names.items[i]))
			add_file(pem, dir, names.items[i], NULL);
}

int trusted_roots_read(const char *upstream_ca, struct buf *pem, struct error *err)
{
	/*
	 * A host that has both the file and the directory generates them from the same
	 * certificates.
	 */
	if (add_file(pem, AT_FDCWD, X509_get_default_cert_file(), NULL) < 0)
		add_directory(pem, X509_get_default_cert_dir());
	if (upstream_ca && add_file(pem, AT_FDCWD, upstream_ca, err) < 0)
		return fail_context(err, "upstream_ca");
	return 0;
}
