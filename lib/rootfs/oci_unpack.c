/*
 * Turns an OCI image's layers into a directory tree and a disk image, and its configuration into a
 * release's settings.
 */
#include "rootfs/oci_image.h"

#include "rootfs/extract.h"
#include "rootfs/layer_disks.h"

static void add_settings(const struct oci_document *image, struct json *config)
{
	const struct list *fields = image->fields;

	json_add_pairs(config, "env", &fields[OCI_ENV]);
	if (fields[OCI_USER].count)
		json_add_string(config, "user", oci_document_get(image, OCI_USER));
	if (fields[OCI_WORKDIR].count)
		json_add_string(config, "workdir", oci_document_get(image, OCI_WORKDIR));
	if (fields[OCI_SHELL].count)
		json_add_list(config, "shell", &fields[OCI_SHELL]);
	if (fields[OCI_ONBUILD].count)
		json_add_list(config, "onbuild", &fields[OCI_ONBUILD]);
	if (fields[OCI_ENTRYPOINT].count)
		json_add_list(config, "entrypoint", &fields[OCI_ENTRYPOINT]);
	if (fields[OCI_CMD].count)
		json_add_list(config, "cmd", &fields[OCI_CMD]);
	if (fields[OCI_IGNORED].count)
		json_add_list(config, "ignored", &fields[OCI_IGNORED]);
}

static int apply_layer(const struct oci_dir *dir, const struct oci_image *image, size_t index,
		       int tree, struct error *err)
{
	const char *digest = oci_digest_hex(image->config.fields[OCI_DIFF_IDS].items[index], err);
	autoclose int layer = digest ? oci_open_file(dir->fd, image->layers.items[index], err) : -1;

	return layer < 0 ? -1
			 : extract_archive(dir->store,
					   &(struct extract_params){ layer, tree, digest }, err);
}

int oci_image_unpack(const struct oci_dir *dir, const struct oci_image *image,
		     struct unpack_params *params, struct error *err)
{
	const struct list *digests = &image->config.fields[OCI_DIFF_IDS];
	const char *workdir = oci_document_get(&image->config, OCI_WORKDIR);
	const size_t count = image->layers.count;
	autolayerdisks struct layer_disks disks = { 0 };

	if (count != digests->count)
		return fail(err, STATUS_INVALID, "the image has %zu layers but %zu layer digests",
			    count, digests->count);
	if (layer_disks_open(&disks, dir->store, params->tree, digests, params->progress, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		params->progress("unpacking layer %zu of %zu", i + 1, count);
		if (apply_layer(dir, image, i, params->tree, err) < 0 ||
		    layer_disks_advance(&disks, i, err) < 0)
			return fail_context(err, "layer %zu", i + 1);
	}
	if (workdir && extract_directory(dir->store, params->tree, workdir, err) < 0)
		return fail_context(err, "the image's WORKDIR");
	add_settings(&image->config, params->config);

	const int result = layer_disks_finish(&disks, params->to, err);

	params->has_disk = result == 0;
	return result < 0 ? -1 : 0;
}
