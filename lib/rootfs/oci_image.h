/*
 * Reads container images from a directory: an OCI layout, or what `docker save` writes. All of the
 * contents are untrusted.
 */
#pragma once

#include "rootfs/oci_document.h"
#include "rootfs/source_type.h"

struct oci_image {
	struct oci_document config;
	struct list layers; /* the paths of the layers in the directory, lowest first */
};

#define autoociimage CLEANUP(oci_image_free)

void oci_image_free(struct oci_image *image);

struct oci_dir {
	const struct store *store;
	int fd;
	const char *tag; /* chooses an image; null if there must be exactly one */
};

/* Opens PATH for reading. It must be a regular file, and must not resolve to outside DIR. */
int oci_open_file(int dir, const char *path, struct error *err);

/* Loads the manifest of the image in an OCI layout, and sets DIGEST to its digest. */
int oci_manifest_load(const struct oci_dir *dir, struct oci_document *manifest,
		      char digest[DIGEST_SIZE], struct error *err);
/* Fills in IMAGE from MANIFEST, and checks every blob against its digest. */
int oci_image_from_layout(const struct oci_dir *dir, const struct oci_document *manifest,
			  struct oci_image *image, struct error *err);
int oci_image_from_docker_save(const struct oci_dir *dir, struct oci_image *image,
			       struct error *err);

/* Applies the layers to the tree, and adds the image's settings to the configuration. */
int oci_image_unpack(const struct oci_dir *dir, const struct oci_image *image,
		     struct unpack_params *params, struct error *err);
