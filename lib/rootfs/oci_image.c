#include "rootfs/oci_image.h"

#include <errno.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

#define BLOBS "blobs/sha256/"

void oci_image_free(struct oci_image *image)
{
	oci_document_free(&image->config);
	list_free(&image->layers);
}

int oci_open_file(int dir, const char *path, struct error *err)
{
	/* Use O_PATH until the type is known, because merely opening a device can have effects. */
	autoclose int fd = file_open_o_path(dir, path, RESOLVE_BENEATH);
	struct stat info;

	if (fd < 0)
		return fail(err, STATUS_INVALID, "%.200s: %s", path,
			    errno == EXDEV ? "the path leads outside the image" : strerror(errno));
	if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
		return fail(err, STATUS_INVALID, "%.200s: not a regular file", path);
	return file_open(AT_FDCWD, fd_path(fd).text, O_RDONLY, err);
}

/* EXPECTED is the digest that the file must have, or null. */
static int load_document(const struct oci_dir *dir, enum oci_document_type type, const char *path,
			 const char *expected, struct oci_document *document, struct error *err)
{
	autoclose int fd = oci_open_file(dir->fd, path, err);
	autobuf struct buf bytes = { 0 };
	const struct oci_input input = { type, path, &bytes, expected, dir->tag };
	char digest[DIGEST_SIZE];

	if (fd < 0)
		return -1;
	if (fd_read(fd, JSON_MAX_SIZE, &bytes, err) < 0)
		return fail_context(err, "%.200s", path);
	return oci_document_read(dir->store, &input, document, digest, err);
}

static int load_blob(const struct oci_dir *dir, enum oci_document_type type, const char *digest,
		     struct oci_document *document, struct error *err)
{
	autofree char *path = format_string(BLOBS "%s", digest);

	return load_document(dir, type, path, digest, document, err);
}

static int load_manifest(const void *dir, const char *digest, struct oci_document *document,
			 struct error *err)
{
	return load_blob(dir, OCI_MANIFEST, digest, document, err);
}

int oci_manifest_load(const struct oci_dir *dir, struct oci_document *manifest,
		      char digest[DIGEST_SIZE], struct error *err)
{
	if (load_document(dir, OCI_LAYOUT_INDEX, "index.json", NULL, manifest, err) < 0)
		return -1;
	/* The digest is a cache key, so only the digest of a file that was verified may be used. */
	list_free(&manifest->fields[OCI_CONFIG]);
	return oci_index_resolve(manifest, digest, load_manifest, dir, err);
}

static int add_layer(int dir, const char *digest, uint64_t size, struct oci_image *image,
		     struct error *err)
{
	const char *expected = oci_digest_hex(digest, err);
	autofree char *path = expected ? format_string(BLOBS "%s", expected) : NULL;
	autoclose int fd = path ? oci_open_file(dir, path, err) : -1;
	const struct fd_path opened = fd_path(fd);
	char found[DIGEST_SIZE];

	if (fd < 0)
		return -1;
	if ((uint64_t)lseek(fd, 0, SEEK_END) != size)
		return fail(err, STATUS_INVALID,
			    "%s: the layer is truncated, or its size does not match the manifest",
			    path);
	if (digest_of("", (const char *[]){ opened.text, NULL }, found, err) < 0)
		return -1;
	if (!same(found, expected))
		return fail(err, STATUS_INVALID, "%s: the layer does not match its digest", path);
	list_add(&image->layers, path);
	return 0;
}

int oci_image_from_layout(const struct oci_dir *dir, const struct oci_document *manifest,
			  struct oci_image *image, struct error *err)
{
	const char *digest = oci_digest_hex(oci_document_get(manifest, OCI_CONFIG), err);
	const struct list *layers = &manifest->fields[OCI_LAYERS];

	if (!digest || load_blob(dir, OCI_CONFIGURATION, digest, &image->config, err) < 0)
		return -1;
	for (size_t i = 0; i < layers->count; i++)
		if (add_layer(dir->fd, layers->items[i], oci_layer_size(manifest, i), image, err) <
		    0)
			return -1;
	return 0;
}

int oci_image_from_docker_save(const struct oci_dir *dir, struct oci_image *image,
			       struct error *err)
{
	autoocidocument struct oci_document manifest = { 0 };

	if (load_document(dir, OCI_DOCKER_MANIFEST, "manifest.json", NULL, &manifest, err) < 0)
		return -1;

	/* The configuration's file name contains its digest, in one of several formats. */
	const char *path = oci_document_get(&manifest, OCI_CONFIG) ?: "";
	const char *name = strchr(path, ':') ? strrchr(path, ':') + 1 : basename(path);
	autofree char *digest = copy_bytes(name, strspn(name, HEX_DIGITS));

	list_append(&image->layers, &manifest.fields[OCI_LAYERS]);
	return load_document(dir, OCI_CONFIGURATION, path,
			     strlen(digest) == DIGEST_SIZE - 1 ? digest : NULL, &image->config,
			     err);
}
