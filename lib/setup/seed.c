/* Creates the seed, which is the default template. */
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/source.h"
#include "setup/bundled.h"
#include "setup/common.h"
#include "store/template.h"

/* For a moment, the store holds the archive, the extracted tree, the disk image and the release. */
#define DISK_SPACE_TO_BUILD (3 * GIB / 2)

static const struct template_target seed = { .reference = DEFAULT_TEMPLATE };

/* The root filesystem that came with the release archive. */
struct bundled_seed {
	const char *path; /* null if there is none to use */
	char digest[DIGEST_SIZE];
};

static int build(const struct setup *setup, const struct bundled_seed *bundled,
		 char digest[DIGEST_SIZE], struct error *err)
{
	const char *configured = bundled->path ? bundled->path : setup->settings->seed;
	autostaging struct staging work = { 0 };
	autojson struct json *config = json_new(JSON_OBJECT);
	autosource struct source source = { 0 };
	autolist struct list env = { 0 }, given = { 0 };

	if (setup_open_staging(setup, DISK_SPACE_TO_BUILD, &work, err) < 0)
		return -1;

	autofree char *archive = configured ? copy_string(configured)
					    : format_string("%s/" SEED_ARCHIVE_FILE, work.path);

	if (!configured) {
		setup->progress("building the template " DEFAULT_TEMPLATE
				" from Debian's packages (about a minute)");
		if (setup_run_recipe(setup, "seed", archive, err) < 0)
			return -1;
	}
	if (source_open(&source, setup->store, archive, NULL, err) < 0 ||
	    source_unpack(&source, work.dir, config, setup->progress, err) < 0 ||
	    tree_remove(work.dir, SEED_ARCHIVE_FILE, err) < 0)
		return -1;
	json_pairs(config, "env", &given);
	list_add(&env, "LANG=C.UTF-8");
	pairs_merge(&env, &given);
	json_remove(config, "env");
	json_add_pairs(config, "env", &env);
	if (bundled->path)
		json_add_string(config, "bundled", bundled->digest);
	return template_release_create(setup->store, work.dir, config, true, digest, err);
}

int setup_seed(const struct setup *setup, char digest[DIGEST_SIZE], struct error *err)
{
	autorelease struct template_release old = { 0 };
	const bool has_old = template_find(setup->store, DEFAULT_TEMPLATE, &old, NULL) == 0;
	const char *old_bundled = has_old ? json_string(old.config, "bundled", NULL) : NULL;
	autofree char *path = bundled_file(setup->settings, BUNDLED_SEED);
	struct bundled_seed bundled = { .path = path };

	if (path && digest_of("", ARGV(path), bundled.digest, err) < 0)
		return fail_context(err, "cannot build the template " DEFAULT_TEMPLATE);

	/*
	 * A seed from one release archive is replaced by the seed of the next. Other seeds are
	 * kept.
	 */
	const bool is_outdated = path && old_bundled && !same(old_bundled, bundled.digest);

	if (has_old && !setup->update && !is_outdated) {
		copy_into(digest, DIGEST_SIZE, old.digest);
		return 0;
	}
	if (build(setup, &bundled, digest, err) < 0 ||
	    (has_old ? template_add_release : template_set_tag)(setup->store, &seed, digest, err) <
		    0)
		return fail_context(err, "cannot build the template " DEFAULT_TEMPLATE);
	return 0;
}

int setup_adopt_seed(const struct setup *setup, const char *digest, struct error *err)
{
	autorelease struct template_release current = { 0 };

	/* Without an update, a tag that the administrator has moved meanwhile stays where it is. */
	if (!setup->update &&
	    (template_find(setup->store, DEFAULT_TEMPLATE, &current, NULL) < 0 ||
	     !json_get(current.config, "bundled") || same(current.digest, digest)))
		return 0;
	return template_set_tag(setup->store, &seed, digest, err);
}
