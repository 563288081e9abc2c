/*
 * The JSON documents of a container image. They are untrusted, so a child process with no
 * privileges parses them, and hands back only lists of strings.
 */
#pragma once

#include "base/buf.h"
#include "store/digest.h"
#include "store/store.h"

#define MAX_LAYERS 512

enum oci_document_type {
	OCI_LAYOUT_INDEX,    /* index.json; gives OCI_NEXT */
	OCI_MANIFEST,	     /* gives OCI_NEXT if it is an index, and else the image's blobs */
	OCI_DOCKER_MANIFEST, /* manifest.json; gives OCI_CONFIG and OCI_LAYERS as paths */
	OCI_CONFIGURATION,   /* gives OCI_DIFF_IDS and the settings that follow it */
};

enum oci_field {
	OCI_NEXT, /* the digest of the index entry for linux/amd64 */
	OCI_CONFIG,
	OCI_LAYERS, /* lowest first */
	OCI_LAYER_SIZES,
	OCI_DIFF_IDS, /* the digests of the decompressed layers */
	OCI_ENV,
	OCI_USER,
	OCI_WORKDIR,
	OCI_SHELL,
	OCI_ONBUILD,
	OCI_ENTRYPOINT,
	OCI_CMD,
	OCI_IGNORED, /* the names of the settings that have no effect on a sandbox */
	OCI_FIELDS,
};

/* Every string is valid UTF-8, and is otherwise as untrusted as the document. */
struct oci_document {
	struct list fields[OCI_FIELDS];
};

#define autoocidocument CLEANUP(oci_document_free)

struct oci_input {
	enum oci_document_type type;
	const char *name; /* for messages */
	struct buf *bytes;
	const char *expected; /* the digest that the bytes must have, or null */
	const char *tag; /* chooses from an index.json or manifest.json; null for the only image */
};

/* Replaces the contents of DOCUMENT, and sets DIGEST to the digest of the bytes. */
int oci_document_read(const struct store *store, const struct oci_input *input,
		      struct oci_document *document, char digest[DIGEST_SIZE], struct error *err);
void oci_document_free(struct oci_document *document);
/* Returns the first string of the field, or NULL. */
const char *oci_document_get(const struct oci_document *document, enum oci_field field);
/* Returns UINT64_MAX if the manifest gives no valid size for that layer. */
uint64_t oci_layer_size(const struct oci_document *manifest, size_t layer);

/*
 * Returns a pointer to the digits in TEXT, "sha256:DIGITS". Fails with NULL for any other TEXT, or
 * for a null TEXT.
 */
const char *oci_digest_hex(const char *text, struct error *err);

/* Replaces DOCUMENT with the OCI_MANIFEST that has this DIGEST. */
typedef int oci_fetch_function(const void *context, const char *digest,
			       struct oci_document *document, struct error *err);

/*
 * If DOCUMENT is an index, replaces it with the manifest for linux/amd64, and sets DIGEST to that
 * manifest's digest.
 */
int oci_index_resolve(struct oci_document *document, char digest[DIGEST_SIZE],
		      oci_fetch_function *fetch, const void *context, struct error *err);
