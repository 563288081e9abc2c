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
	json_free(&image->config);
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

static struct json *load_document(int dir, const char *path, const char *expected,
				  struct error *err)
{
	autoclose int fd = oci_open_file(dir, path, err);
	autobuf struct buf bytes = { 0 };
	char digest[DIGEST_SIZE];

	if (fd < 0)
		return NULL;

	struct json *document = fd_read(fd, JSON_MAX_SIZE, &bytes, err) < 0
					? NULL
					: oci_document_parse(&bytes, expected, digest, err);

	if (!document)
		error_prefix(err, "%.200s", path);
	return document;
}

static struct json *load_blob(const void *dir, const char *digest, struct error *err)
{
	autofree char *path = format_string(BLOBS "%s", digest);

	return load_document(*(const int *)dir, path, digest, err);
}

/* Returns whether NAME, a tag or a full reference, is WANTED or ends in WANTED after ':' or '/'. */
static bool name_matches(const char *name, const char *wanted)
{
	const size_t before = name && ends_with(name, wanted) ? strlen(name) - strlen(wanted) : 0;

	return same_or_null(name, wanted) || (before && strchr(":/", name[before - 1]));
}

static int no_such_image(const char *tag, struct error *err)
{
	return tag ? fail(err, STATUS_NOT_FOUND, "no image has the tag %s", tag)
		   : fail(err, STATUS_INVALID,
			  "expected exactly one image; add :TAG to choose among several");
}

/* Returns an index with only the entries of one image, which may exist for several platforms. */
static struct json *filter_index_by_tag(const struct json *index, const char *tag,
					struct error *err)
{
	autojson struct json *narrowed = json_new(JSON_OBJECT);
	struct json *kept = json_add(narrowed, "manifests", json_new(JSON_ARRAY));
	autolist struct list digests = { 0 }, names = { 0 };

	json_each(entry, json_get(index, "manifests")) {
		const struct json *annotations = json_get(entry, "annotations");
		const char *name =
			json_string(annotations, "org.opencontainers.image.ref.name", "");
		const char *digest = json_string(entry, "digest", "");
		autolist struct list platform = { 0 };

		if ((tag && !name_matches(name, tag) &&
		     !name_matches(json_string(annotations, "io.containerd.image.name", NULL),
				   tag)) ||
		    list_has(&digests, digest) || digests.count == MAX_LAYERS)
			continue;

		struct json *copy = json_add(kept, NULL, json_new(JSON_OBJECT));

		list_add(&digests, digest);
		json_add_string(copy, "digest", digest);
		json_pairs(entry, "platform", &platform);
		if (platform.count)
			json_add_pairs(copy, "platform", &platform);
		if (!platform.count || !list_has(&names, name))
			list_add(&names, name);
	}
	if (names.count == 1)
		return take(narrowed);
	no_such_image(names.count ? NULL : tag, err);
	return NULL;
}

struct json *oci_manifest_load(int dir, const char *tag, char digest[DIGEST_SIZE],
			       struct error *err)
{
	autojson struct json *index = load_document(dir, "index.json", NULL, err);
	autojson struct json *document = index ? filter_index_by_tag(index, tag, err) : NULL;

	if (!document || oci_index_resolve(&document, digest, load_blob, &dir, err) < 0)
		return NULL;
	return take(document);
}

static int add_layer(int dir, const struct json *layer, struct oci_image *image, struct error *err)
{
	const char *expected = oci_digest_hex(json_string(layer, "digest", NULL), err);
	autofree char *path = expected ? format_string(BLOBS "%s", expected) : NULL;
	autoclose int fd = path ? oci_open_file(dir, path, err) : -1;
	const struct fd_path opened = fd_path(fd);
	char found[DIGEST_SIZE];

	if (fd < 0)
		return -1;
	if ((uint64_t)lseek(fd, 0, SEEK_END) != json_number(layer, "size", 0))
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

int oci_image_from_layout(int dir, const struct json *manifest, struct oci_image *image,
			  struct error *err)
{
	const char *digest =
		oci_digest_hex(json_string(json_get(manifest, "config"), "digest", NULL), err);

	image->config = digest ? load_blob(&dir, digest, err) : NULL;
	if (!image->config || oci_platform_check(image->config, err) < 0)
		return -1;
	json_each(layer, json_get(manifest, "layers"))
		if (image->layers.count <= MAX_LAYERS && add_layer(dir, layer, image, err) < 0)
			return -1;
	return 0;
}

static bool has_tag(const struct json *entry, const char *tag)
{
	json_each(name, json_get(entry, "RepoTags"))
		if (name->type == JSON_STRING && name_matches(name->text, tag))
			return true;
	return false;
}

int oci_image_from_docker_save(int dir, const char *tag, struct oci_image *image, struct error *err)
{
	autojson struct json *entries = load_document(dir, "manifest.json", NULL, err);
	const struct json *chosen = NULL;

	if (!entries)
		return -1;
	json_each(entry, entries) {
		if (tag && !has_tag(entry, tag))
			continue;
		if (chosen)
			return no_such_image(NULL, err);
		chosen = entry;
	}
	if (!chosen)
		return no_such_image(tag, err);

	/* The configuration's file name contains its digest, in one of several formats. */
	const char *path = json_string(chosen, "Config", "");
	const char *name = strchr(path, ':') ? strrchr(path, ':') + 1 : basename(path);
	autofree char *digest = copy_bytes(name, strspn(name, HEX_DIGITS));

	json_list(chosen, "Layers", &image->layers);
	image->config =
		load_document(dir, path, strlen(digest) == DIGEST_SIZE - 1 ? digest : NULL, err);
	return image->config ? oci_platform_check(image->config, err) : -1;
}
