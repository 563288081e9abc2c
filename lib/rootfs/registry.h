/*
 * Fetches OCI images from a registry, by running skopeo(1) in a confined child. A failure
 * that may pass, such as the status 429, is retried.
 */
#pragma once

#include "policy/policy.h"
#include "rootfs/oci_document.h"
#include "store/staging.h"

/*
 * Limits a pull that an API client has asked for. Such a pull reaches only what the policy allows,
 * and uses none of the host's credentials.
 */
struct registry_access {
	const struct policy *policy;
	const char *user, *password; /* both null for an anonymous pull */
};

struct registry_image {
	const struct staging *staging;
	const char *reference;
	const struct registry_access *access; /* null for the host's network and credentials */
};

/* Fetches the current linux/amd64 manifest of IMAGE, and sets DIGEST to its digest. */
int registry_manifest(const struct registry_image *image, struct oci_document *manifest,
		      char digest[DIGEST_SIZE], struct error *err);
/* Fetches the image with DIGEST, even if its tag has moved, as the OCI layout NAME in its staging
 * directory. */
int registry_fetch(const struct registry_image *image, const char *digest,
		   const struct oci_document *manifest, const char *name, struct error *err);
/* For a client: fetches the image as an OCI layout in the directory PATH, with the user's
 * credentials. */
int registry_pull_as_user(const char *reference, const char *path, struct error *err);
