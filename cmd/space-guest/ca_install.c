#include "ca_install.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "ca_environment.h"
#include "ca_python.h"
#include "certificate.h"
#include "etc.h"
#include "java_keystore.h"
#include "paths.h"
#include "runc_wrapper.h"

#define MAX_SAME_HASH 10

/* The tables have the paths of Debian, Alpine, Fedora, SUSE and Arch Linux. */
static const char *const bundles[] = {
	CA_BUNDLE_PATH,
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/openssl/ca-bundle.trust.crt",
	"/etc/ca-certificates/extracted/ca-bundle.trust.crt",
};

/* OpenSSL finds a certificate in these directories by the hash of its subject. */
static const char *const hashed_directories[] = {
	"/etc/ssl/certs",
	"/etc/pki/tls/certs",
	"/etc/pki/ca-trust/extracted/pem/directory-hash",
	"/var/lib/ca-certificates/openssl",
	"/etc/ca-certificates/extracted/cadir",
};

static const char *const java_keystores[] = {
	"/etc/ssl/certs/java/cacerts",
	"/etc/pki/ca-trust/extracted/java/cacerts",
	"/var/lib/ca-certificates/java-cacerts",
};

/*
 * The distributions' tools rebuild all of the above from these places, so a copy here survives a
 * rebuild. GnuTLS and NSS read some of them directly. Each row has a directory that must exist, and
 * the file to write.
 */
static const char *const anchor_paths[][2] = {
	{ "/", GATEWAY_CA_PATH },
	{ "/etc/pki/ca-trust", "/etc/pki/ca-trust/source/anchors/space-gateway.crt" },
	{ "/etc/pki/trust", "/etc/pki/trust/anchors/space-gateway.crt" },
	{ "/etc/ca-certificates/trust-source",
	  "/etc/ca-certificates/trust-source/anchors/space-gateway.crt" },
};

static const char *const browser_policies[] = {
	"/etc/chromium/policies/managed/space-gateway.json",
	"/etc/opt/chrome/policies/managed/space-gateway.json",
	"/etc/opt/chrome_for_testing/policies/managed/space-gateway.json",
};

/* Sets ALL to the image's main bundle, which then includes the certificate. */
static void add_to_bundles(const char *certificate, struct buf *all)
{
	items_each(bundle, bundles, COUNT(bundles))
		if (etc_append(*bundle, certificate) && !all->size)
			file_read(AT_FDCWD, *bundle, 32 * MIB, all, NULL);
	if (!all->size)
		buf_add_string(all, certificate);
	if (!file_exists(AT_FDCWD, CA_BUNDLE_PATH))
		etc_write(CA_BUNDLE_PATH, all->data, all->size);
}

/* The links have the names that Debian's update-ca-certificates would give them. */
static void add_to_hashed_directory(const char *path, uint32_t hash)
{
	static const char name[] = "space-gateway.pem";
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);

	if (dir < 0 || (symlinkat(GATEWAY_CA_PATH, dir, name) < 0 && errno != EEXIST))
		return;
	for (unsigned i = 0; i < MAX_SAME_HASH; i++) {
		autofree char *link = format_string("%08x.%u", hash, i);
		autofree char *target = link_target(dir, link);

		if (same_or_null(target, name) || symlinkat(name, dir, link) == 0)
			return;
	}
}

static void write_browser_policies(const struct buf *der)
{
	autobuf struct buf policy = { 0 };

	buf_add_string(&policy, "{ \"CACertificates\": [\"");
	base64_encode(&policy, der->data, der->size);
	buf_add_string(&policy, "\"] }\n");
	items_each(path, browser_policies, COUNT(browser_policies))
		etc_write(*path, policy.data, policy.size);
}

/*
 * These have the whole BUNDLE, for the hosts whose TLS the gateway does not intercept. While the
 * bundle stays the same, the key store keeps any CA that the user has imported into it.
 */
static void write_own_stores(const char *certificate, struct buf *bundle)
{
	if (!etc_has_contents(CA_DIR "/" CA_BUNDLE_FILE, bundle->data, bundle->size) ||
	    !file_exists(AT_FDCWD, CA_DIR "/" JAVA_KEYSTORE_FILE))
		java_keystore_write(CA_DIR "/" JAVA_KEYSTORE_FILE, buf_string(bundle));
	etc_write(CA_DIR "/" CA_BUNDLE_FILE, bundle->data, bundle->size);
	etc_write_text(CA_DIR "/" GATEWAY_CA_FILE, certificate);
}

void ca_install_refresh(void)
{
	autobuf struct buf certificate = { 0 };
	autobuf struct buf bundle = { 0 };

	if (file_read(AT_FDCWD, GATEWAY_CA_PATH, MIB, &certificate, NULL) == 0 &&
	    file_read(AT_FDCWD, CA_BUNDLE_PATH, 32 * MIB, &bundle, NULL) == 0 &&
	    strstr(buf_string(&bundle), buf_string(&certificate)))
		write_own_stores(buf_string(&certificate), &bundle);
}

void ca_install(const char *certificate)
{
	const char *text = certificate;
	autobuf struct buf der = { 0 };
	autobuf struct buf all = { 0 };

	if (!certificate_next(&text, &der))
		return;
	for (size_t i = 0; i < COUNT(anchor_paths); i++)
		if (file_exists(AT_FDCWD, anchor_paths[i][0]))
			etc_write_text(anchor_paths[i][1], certificate);
	add_to_bundles(certificate, &all);
	items_each(path, hashed_directories, COUNT(hashed_directories))
		add_to_hashed_directory(*path, certificate_subject_hash(&der));
	items_each(path, java_keystores, COUNT(java_keystores))
		java_keystore_add(*path, &der);
	write_browser_policies(&der);

	write_own_stores(certificate, &all);

	ca_environment_install();
	ca_python_install();
	runc_wrapper_install();
}
