/*
 * Turns an OCI image's layers into a directory tree, and its configuration into a release's
 * settings.
 */
#include "rootfs/oci_image.h"

#include "rootfs/extract.h"
#include "rootfs/oci_settings.h"

static int apply_layers(const struct store *store, int dir, const struct oci_image *image, int tree,
			progress_function *progress, struct error *err)
{
	const size_t count = image->layers.count;
	autolist struct list digests = { 0 };

	json_list(json_get(image->config, "rootfs"), "diff_ids", &digests);
	if (count > MAX_LAYERS)
		return fail(err, STATUS_INVALID, "the image has more than %d layers", MAX_LAYERS);
	if (count != digests.count)
		return fail(err, STATUS_INVALID, "the image has %zu layers but %zu layer digests",
			    count, digests.count);
	for (size_t i = 0; i < count; i++) {
		const char *digest = oci_digest_hex(digests.items[i], err);
		autoclose int layer = digest ? oci_open_file(dir, image->layers.items[i], err) : -1;

		progress("unpacking layer %zu of %zu", i + 1, count);
		if (layer < 0 ||
		    extract_archive(store, &(struct extract_params){ layer, tree, digest }, err) <
			    0)
			return fail_context(err, "layer %zu", i + 1);
	}
	return 0;
}

int oci_image_unpack(const struct store *store, int dir, const struct oci_image *image, int tree,
		     struct json *config, progress_function *progress, struct error *err)
{
	if (oci_settings_convert(json_get(image->config, "config"), config, err) < 0 ||
	    apply_layers(store, dir, image, tree, progress, err) < 0)
		return -1;

	const char *workdir = json_string(config, "workdir", NULL);

	return workdir && extract_directory(store, tree, workdir, err) < 0
		       ? fail_context(err, "the image's WORKDIR")
		       : 0;
}
