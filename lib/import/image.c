/* From an image's layers and configuration to a tree and a release's. */
#include "import/layout.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "import/extract.h"

#define MAX_SETTINGS_SIZE (64 * KIB)

static int apply_layers(const struct store *store, int dir, const struct image *image, int tree,
			progress_function *progress, struct error *err)
{
	const size_t count = image->layers.count;
	autolist struct list digests = { 0 };

	json_list(json_get(image->config, "rootfs"), "diff_ids", &digests);
	if (count > MAX_LAYERS)
		return fail(err, STATUS_INVALID, "it has more than %d layers", MAX_LAYERS);
	if (count != digests.count)
		return fail(err, STATUS_INVALID, "it has %zu layers, and digests for %zu", count,
			    digests.count);
	for (size_t i = 0; i < count; i++) {
		const char *digest = digest_digits(digests.items[i], err);
		autoclose int layer = digest ? layout_open(dir, image->layers.items[i], err) : -1;

		progress("unpacking layer %zu of %zu", i + 1, count);
		if (layer < 0 ||
		    extract(store, &(struct extraction){ layer, tree, digest }, err) < 0)
			return fail_in(err, "layer %zu", i + 1);
	}
	return 0;
}

static void add_environment(const struct json *settings, struct json *config)
{
	autolist struct list given = { 0 }, pairs = { 0 };

	json_list(settings, "Env", &given);
	for (size_t i = 0; i < given.count; i++)
		if (*given.items[i] != '=' && strchr(given.items[i], '='))
			pairs_set(&pairs, given.items[i]);
	json_add_pairs(config, "env", &pairs);
}

/* Absolute, and with each ".." taken as a builder takes it: by the text alone. */
static char *clean_path(const char *path)
{
	autolist struct list parts = { 0 };
	autobuf struct buf clean = { 0 };

	list_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++) {
		const char *slash = strrchr(buf_string(&clean), '/');

		if (same(parts.items[i], ".."))
			clean.size = slash ? (size_t)(slash - clean.data) : 0;
		else if (!same(parts.items[i], "."))
			buf_printf(&clean, "/%s", parts.items[i]);
	}
	return copy_string(clean.size ? buf_string(&clean) : "/");
}

int image_unpack(const struct store *store, int dir, const struct image *image, int tree,
		 struct json *config, progress_function *progress, struct error *err)
{
	const struct json *settings = json_get(image->config, "config");
	const char *user = json_string(settings, "User", "");
	const char *given = json_string(settings, "WorkingDir", "");
	size_t size = strlen(user) + strlen(given);

	json_each(pair, json_get(settings, "Env"))
		size += pair->text ? strlen(pair->text) + 1 : 0;
	if (size > MAX_SETTINGS_SIZE)
		return fail(err, STATUS_INVALID, "its ENV, USER and WORKDIR are longer than %s",
			    format_size(MAX_SETTINGS_SIZE).text);
	if (apply_layers(store, dir, image, tree, progress, err) < 0)
		return -1;
	add_environment(settings, config);
	if (*user)
		json_add_string(config, "user", user);
	if (!*given)
		return 0;

	autofree char *workdir = clean_path(given);

	json_add_string(config, "workdir", workdir);
	return extract_directory(store, tree, workdir, err) < 0 ? fail_in(err, "its WORKDIR") : 0;
}
