#include "rootfs/source_type.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "layout/layout.h"
#include "rootfs/oci_image.h"
#include "rootfs/registry.h"
#include "rootfs/scan.h"

static bool dir_contains(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int source_check_not_image(int tree, bool archived, struct error *err)
{
	if (dir_contains(tree, "manifest.json") && dir_contains(tree, "repositories"))
		return fail(err, STATUS_INVALID,
			    "a container image, not a root filesystem; use docker-archive:FILE");
	if (dir_contains(tree, "oci-layout"))
		return fail(err, STATUS_INVALID, "a container image, not a root filesystem; use %s",
			    archived ? "oci-archive:FILE" : "oci:DIR");
	return 0;
}

static int check_root_filesystem(const struct unpack_params *params, bool archived,
				 struct error *err)
{
	if (source_check_not_image(params->tree, archived, err) < 0)
		return -1;
	json_add(params->config, "env", json_new(JSON_OBJECT));
	return scan_check_architecture(params->tree, err);
}

static int unpack_tar(struct source *source, struct unpack_params *params, struct error *err)
{
	params->progress("unpacking %s", source->display_name);
	return source_extract_file(source, params->tree, err) < 0
		       ? -1
		       : check_root_filesystem(params, true, err);
}

static int identify_directory(struct source *source, struct error *err)
{
	return source_open_location(source, O_DIRECTORY, err) < 0
		       ? -1
		       : scan_fingerprint(source->fd, source->content_digest, err);
}

static int unpack_directory(struct source *source, struct unpack_params *params, struct error *err)
{
	params->tree = source->fd;
	return check_root_filesystem(params, false, err);
}

static int check_directory_unchanged(struct source *source, struct error *err)
{
	char fingerprint[DIGEST_SIZE];

	if (scan_fingerprint(source->fd, fingerprint, err) < 0)
		return -1;
	return same(fingerprint, source->content_digest) ? 0 : source_fail_changed(err);
}

static struct oci_dir image_dir(const struct source *source, int fd)
{
	return (struct oci_dir){ source->store, fd, source->tag };
}

static int identify_layout(struct source *source, struct error *err)
{
	autoociimage struct oci_image image = { 0 };

	if (source_open_location(source, O_DIRECTORY, err) < 0)
		return -1;

	const struct oci_dir dir = image_dir(source, source->fd);

	return oci_manifest_load(&dir, &source->manifest, source->content_digest, err) < 0
		       ? -1
		       : oci_image_from_layout(&dir, &source->manifest, &image, err);
}

static int unpack_manifest(const struct oci_dir *dir, const struct oci_document *manifest,
			   struct unpack_params *params, struct error *err)
{
	autoociimage struct oci_image image = { 0 };

	return oci_image_from_layout(dir, manifest, &image, err) < 0
		       ? -1
		       : oci_image_unpack(dir, &image, params, err);
}

static int unpack_layout(struct source *source, struct unpack_params *params, struct error *err)
{
	const struct oci_dir dir = image_dir(source, source->fd);

	return unpack_manifest(&dir, &source->manifest, params, err);
}

static int unpack_only_image(const struct source *source, int fd, struct unpack_params *params,
			     struct error *err)
{
	const struct oci_dir dir = image_dir(source, fd);
	autoocidocument struct oci_document manifest = { 0 };
	char digest[DIGEST_SIZE];

	return oci_manifest_load(&dir, &manifest, digest, err) < 0
		       ? -1
		       : unpack_manifest(&dir, &manifest, params, err);
}

static int unpack_oci_archive(struct source *source, struct unpack_params *params,
			      struct error *err)
{
	autoclose int dir = source_create_work_dir(source, IMPORT_IMAGE_DIR, err);

	if (dir < 0 || source_extract_file(source, dir, err) < 0)
		return -1;
	return unpack_only_image(source, dir, params, err);
}

static int unpack_docker_archive(struct source *source, struct unpack_params *params,
				 struct error *err)
{
	autoclose int fd = source_create_work_dir(source, IMPORT_IMAGE_DIR, err);
	const struct oci_dir dir = image_dir(source, fd);
	autoociimage struct oci_image image = { 0 };

	if (fd < 0 || source_extract_file(source, fd, err) < 0 ||
	    oci_image_from_docker_save(&dir, &image, err) < 0)
		return -1;
	return oci_image_unpack(&dir, &image, params, err);
}

static struct registry_image image_of(const struct source *source)
{
	return (struct registry_image){ &source->staging, source->location, source->access };
}

static int identify_remote(struct source *source, struct error *err)
{
	const struct registry_image image = image_of(source);

	if (source_open_staging(source, err) < 0)
		return -1;
	return registry_manifest(&image, &source->manifest, source->content_digest, err);
}

static int unpack_remote(struct source *source, struct unpack_params *params, struct error *err)
{
	autoclose int dir = source_create_work_dir(source, IMPORT_IMAGE_DIR, err);
	const struct registry_image image = image_of(source);

	params->progress("fetching %s", source->display_name);
	if (dir < 0 || registry_fetch(&image, source->content_digest, &source->manifest,
				      IMPORT_IMAGE_DIR, err) < 0)
		return -1;
	return unpack_only_image(source, dir, params, err);
}

static const struct source_type directory_type = {
	"directory", "", false, identify_directory, unpack_directory, check_directory_unchanged
};
static const struct source_type types[] = {
	{ "manifest", REGISTRY_PREFIX, false, identify_remote, unpack_remote, NULL },
	{ "manifest", OCI_LAYOUT_PREFIX, true, identify_layout, unpack_layout, NULL },
	{ "oci", OCI_ARCHIVE_PREFIX, true, source_identify_file, unpack_oci_archive, NULL },
	{ "docker", "docker-archive:", true, source_identify_file, unpack_docker_archive, NULL },
	{ "tar", "", false, source_identify_file, unpack_tar, NULL },
};

const struct source_type *source_archive_type(const char *prefix)
{
	items_each(type, types, COUNT(types))
		if (type->identify == source_identify_file && same(type->prefix, prefix))
			return type;
	return NULL;
}

void source_classify(struct source *source, const char *text)
{
	const struct source_type *type = types;
	struct stat info;

	while (!starts_with(text, type->prefix))
		type++;
	if (!*type->prefix && !same(text, "-") && stat(text, &info) == 0 && S_ISDIR(info.st_mode))
		type = &directory_type;

	const char *rest = text + strlen(type->prefix);
	const size_t length = type->accepts_tag && !file_exists(AT_FDCWD, rest) ? strcspn(rest, ":")
										: strlen(rest);

	source->type = type;
	source->location = copy_bytes(rest, length);
	source->tag = rest[length] ? copy_string(rest + length + 1) : NULL;
}
