/* The certificate authority that guests trust, and only they. Its files are named in
 * store/machine.h. */
#pragma once

#include <openssl/types.h>

#include "base/buf.h"

struct authority {
	X509 *certificate;
	EVP_PKEY *key;
	EVP_PKEY *leaf_key; /* made at load, and shared by every certificate that is issued */
};

/* Appends a new one's certificate and key, as PEM. */
int authority_generate(struct buf *certificate, struct buf *key, struct error *err);
int authority_load(struct authority *authority, const struct buf *certificate,
		   const struct buf *key, struct error *err);
void authority_free(struct authority *authority);

/* Returns a server certificate for one host name, or NULL. */
X509 *authority_issue(const struct authority *authority, const char *name);
