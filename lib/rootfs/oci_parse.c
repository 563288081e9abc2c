#include "rootfs/oci_parse.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static int check_platform(const struct json *object, struct error *err)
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
		    (platform && check_platform(platform, err) < 0))
			continue;
		if (!chosen || strcmp(json_string(platform, "variant", ""),
				      json_string(json_get(chosen, "platform"), "variant", "")) < 0)
			chosen = entry;
	}
	return chosen;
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

static int parse_index(const struct json *index, struct oci_document *document, struct error *err)
{
	const struct json *entry = choose_index_entry(index, err);

	if (!entry)
		return -1;
	list_add(&document->fields[OCI_NEXT], json_string(entry, "digest", ""));
	return 0;
}

static int parse_layout_index(const struct json *index, const char *tag,
			      struct oci_document *document, struct error *err)
{
	autojson struct json *narrowed = filter_index_by_tag(index, tag, err);

	return narrowed ? parse_index(narrowed, document, err) : -1;
}

static int check_layer_count(const struct list *layers, struct error *err)
{
	return layers->count > MAX_LAYERS
		       ? fail(err, STATUS_INVALID, "the image has more than %d layers", MAX_LAYERS)
		       : 0;
}

static int parse_manifest(const struct json *manifest, struct oci_document *document,
			  struct error *err)
{
	const struct json *config = json_get(manifest, "config");

	if (json_get(manifest, "manifests"))
		return parse_index(manifest, document, err);
	if (config)
		list_add(&document->fields[OCI_CONFIG], json_string(config, "digest", ""));
	json_each(layer, json_get(manifest, "layers")) {
		list_add(&document->fields[OCI_LAYERS], json_string(layer, "digest", ""));
		list_adopt(&document->fields[OCI_LAYER_SIZES],
			   format_string("%" PRIu64, json_number(layer, "size", UINT64_MAX)));
	}
	return check_layer_count(&document->fields[OCI_LAYERS], err);
}

static bool has_tag(const struct json *entry, const char *tag)
{
	json_each(name, json_get(entry, "RepoTags"))
		if (name->type == JSON_STRING && name_matches(name->text, tag))
			return true;
	return false;
}

static int parse_docker_manifest(const struct json *entries, const char *tag,
				 struct oci_document *document, struct error *err)
{
	const struct json *chosen = NULL;

	json_each(entry, entries) {
		if (tag && !has_tag(entry, tag))
			continue;
		if (chosen)
			return no_such_image(NULL, err);
		chosen = entry;
	}
	if (!chosen)
		return no_such_image(tag, err);
	list_add(&document->fields[OCI_CONFIG], json_string(chosen, "Config", ""));
	json_list(chosen, "Layers", &document->fields[OCI_LAYERS]);
	return check_layer_count(&document->fields[OCI_LAYERS], err);
}

static int parse_configuration(const struct json *configuration, struct oci_document *document,
			       struct error *err)
{
	json_list(json_get(configuration, "rootfs"), "diff_ids", &document->fields[OCI_DIFF_IDS]);
	return check_platform(configuration, err) < 0
		       ? -1
		       : oci_parse_settings(json_get(configuration, "config"), document, err);
}

int oci_parse(const struct oci_input *input, struct oci_document *document, struct error *err)
{
	autojson struct json *value = json_parse(input->bytes->data, input->bytes->size, err);

	if (!value)
		return fail_context(err, "%.200s", input->name);
	switch (input->type) {
	case OCI_LAYOUT_INDEX:
		return parse_layout_index(value, input->tag, document, err);
	case OCI_MANIFEST:
		return parse_manifest(value, document, err);
	case OCI_DOCKER_MANIFEST:
		return parse_docker_manifest(value, input->tag, document, err);
	default:
		return parse_configuration(value, document, err);
	}
}
