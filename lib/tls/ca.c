#include "tls/ca.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdbool.h>
#include <string.h>

#include "base/id.h"

#define DAY 86400L
#define CA_DAYS 10950
#define LEAF_DAYS 365
#define BACKDATED_DAYS 2 /* for a guest whose clock is slow */
#define MAX_COMMON_NAME 64

struct extension {
	int id;
	const char *value;
};

static EVP_PKEY *new_key(void)
{
	return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extension)
{
	X509V3_CTX context = { 0 };
	bool added = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; extension->id && added; extension++) {
		X509_EXTENSION *created =
			X509V3_EXT_conf_nid(NULL, &context, extension->id, extension->value);

		added = created && X509_add_ext(certificate, created, -1);
		X509_EXTENSION_free(created);
	}
	return added;
}

/* The certificate is self-signed if SIGNER has no certificate yet. */
static X509 *create_certificate(const char *common_name, EVP_PKEY *key, long days,
				const struct extension *extensions, const struct ca *signer)
{
	X509 *certificate = or_abort(X509_new());
	X509 *issuer = signer->certificate ? signer->certificate : certificate;
	uint64_t serial;

	random_bytes(&serial, sizeof serial);
	if (X509_set_version(certificate, X509_VERSION_3) &&
	    ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
	    X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATED_DAYS * DAY) &&
	    X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY) &&
	    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
				       (const unsigned char *)common_name, -1, -1, 0) &&
	    X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
	    X509_set_pubkey(certificate, key) && add_extensions(certificate, issuer, extensions) &&
	    X509_sign(certificate, signer->key, EVP_sha256()))
		return certificate;
	X509_free(certificate);
	return NULL;
}

static void free_bio(BIO **bio)
{
	BIO_free(*bio);
}

static void drain(BIO *memory, struct buf *out)
{
	const int size = (int)BIO_pending(memory);

	if (BIO_read(memory, buf_reserve(out, (size_t)size), size) == size)
		out->size += (size_t)size;
}

int ca_generate(struct buf *certificate, struct buf *key, struct error *err)
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	CLEANUP(ca_free) struct ca created = { .key = new_key() };
	CLEANUP(free_bio) BIO *memory = or_abort(BIO_new(BIO_s_mem()));
	char name[ID_SIZE];

	id_generate(name, "space ");
	created.certificate =
		created.key ? create_certificate(name, created.key, CA_DAYS, extensions, &created)
			    : NULL;
	if (!created.certificate || !PEM_write_bio_X509(memory, created.certificate))
		return fail(err, STATUS_FAILED, "OpenSSL cannot create the CA certificate");
	drain(memory, certificate);
	if (!PEM_write_bio_PrivateKey(memory, created.key, NULL, NULL, 0, NULL, NULL))
		return fail(err, STATUS_FAILED, "OpenSSL cannot encode the CA's private key");
	drain(memory, key);
	return 0;
}

int ca_load(struct ca *ca, const struct buf *certificate, const struct buf *key, struct error *err)
{
	CLEANUP(free_bio)
	BIO *certificate_text = BIO_new_mem_buf(certificate->data, (int)certificate->size);
	CLEANUP(free_bio) BIO *key_text = BIO_new_mem_buf(key->data, (int)key->size);

	*ca = (struct ca){
		certificate_text ? PEM_read_bio_X509(certificate_text, NULL, NULL, NULL) : NULL,
		key_text ? PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL) : NULL,
		new_key(),
	};
	if (!ca->certificate || !ca->key || !ca->leaf_key ||
	    !X509_check_private_key(ca->certificate, ca->key))
		return fail(err, STATUS_FAILED, "the CA's certificate or private key is damaged");
	return 0;
}

void ca_free(struct ca *ca)
{
	X509_free(ca->certificate);
	EVP_PKEY_free(ca->key);
	EVP_PKEY_free(ca->leaf_key);
	*ca = (struct ca){ 0 };
}

X509 *ca_issue(const struct ca *ca, const char *name)
{
	autofree char *alt_name = format_string("DNS:%s", name);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, alt_name },
		{ 0 },
	};

	return create_certificate(strlen(name) <= MAX_COMMON_NAME ? name : "a long name",
				  ca->leaf_key, LEAF_DAYS, extensions, ca);
}
