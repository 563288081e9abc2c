/*
 * Fetches OCI images from a registry, by running skopeo(1) in a confined child. A failure
 * that may pass, such as the status 429, is retried.
 */
#pragma once

#include "rootfs/oci_document.h"
#include "store/staging.h"

/* Fetches the current linux/amd64 manifest of REFERENCE, and sets DIGEST to its digest. */
int registry_manifest(const struct staging *staging, const char *reference,
		      struct oci_document *manifest, char digest[DIGEST_SIZE], struct error *err);
/* Fetches the image with DIGEST, even if its tag has moved, as the OCI layout NAME in STAGING. */
int registry_fetch(const struct staging *staging, const char *reference, const char *digest,
		   const struct oci_document *manifest, const char *name, struct error *err);
/* For a client: fetches the image as an OCI layout in the directory PATH, with the user's
 * credentials. */
int registry_pull_as_user(const char *reference, const char *path, struct error *err);
