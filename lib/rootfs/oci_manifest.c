/*
 * Digests, indexes and manifests of OCI images, whether they come from a directory or a registry.
 */
#include "rootfs/oci_image.h"

#include <string.h>

#include "base/text.h"

#define MAX_NESTING 4

const char *oci_digest_hex(const char *text, struct error *err)
{
	const char *digits =
		text && starts_with(text, DIGEST_PREFIX) ? text + strlen(DIGEST_PREFIX) : "";

	if (is_hex(digits, DIGEST_SIZE - 1))
		return digits;
	error_set(err, STATUS_INVALID, "'%.80s' is not a SHA-256 digest", text ? text : "");
	return NULL;
}

struct json *oci_document_parse(struct buf *bytes, const char *expected, char digest[DIGEST_SIZE],
				struct error *err)
{
	/*
	 * The digest stops at a NUL, but valid JSON has none, so it covers all of a valid document.
	 */
	if (digest_of_text(buf_string(bytes), digest, err) < 0)
		return NULL;
	if (!expected || same(expected, digest))
		return json_parse(bytes->data, bytes->size, err);
	error_set(err, STATUS_INVALID, "the contents do not match the digest sha256:%s", expected);
	return NULL;
}

int oci_platform_check(const struct json *object, struct error *err)
{
	const char *system = json_string(object, "os", "unknown");
	const char *architecture = json_string(object, "architecture", "unknown");

	if (same(system, "linux") && same(architecture, "amd64"))
		return 0;
	return fail(err, STATUS_INVALID,
		    "the image is for the platform %.32s/%.32s, but only linux/amd64 is supported",
		    system, architecture);
}

/* Prefers the baseline variant, because other variants need CPU features that a guest may lack. */
static const struct json *choose_index_entry(const struct json *index, struct error *err)
{
	const struct json *chosen = NULL;

	error_set(err, STATUS_INVALID, "the image index lists no images");
	json_each(entry, json_get(index, "manifests")) {
		const struct json *platform = json_get(entry, "platform");

		/*
		 * The OS "unknown" marks an attestation, which would give a confusing error
		 * message.
		 */
		if (same(json_string(platform, "os", ""), "unknown") ||
		    (platform && oci_platform_check(platform, err) < 0))
			continue;
		if (!chosen || strcmp(json_string(platform, "variant", ""),
				      json_string(json_get(chosen, "platform"), "variant", "")) < 0)
			chosen = entry;
	}
	return chosen;
}

int oci_index_resolve(struct json **document, char digest[DIGEST_SIZE],
		      struct json *(*fetch)(const void *, const char *digest, struct error *),
		      const void *context, struct error *err)
{
	for (int depth = 0; depth < MAX_NESTING && json_get(*document, "manifests"); depth++) {
		const struct json *entry = choose_index_entry(*document, err);
		const char *digits =
			entry ? oci_digest_hex(json_string(entry, "digest", NULL), err) : NULL;

		if (!digits)
			return -1;
		copy_into(digest, DIGEST_SIZE, digits);
		json_free(document);
		*document = fetch(context, digest, err);
		if (!*document)
			return -1;
	}
	return json_get(*document, "config")
		       ? 0
		       : fail(err, STATUS_INVALID,
			      "the image's manifest is not in the OCI or Docker version 2 format");
}
