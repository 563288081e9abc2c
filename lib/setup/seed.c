/* The default template. */
#include "base/process.h"
#include "base/units.h"
#include "setup/parts.h"
#include "store/template.h"

/* The archive, the tree, the image and the release are all in the store for a moment. */
#define ROOM (3 * GIB / 2)

static int build(const struct setup *setup, struct error *err)
{
	const char *configured = setup->settings->seed;
	autostage struct stage work = { 0 };
	autojson struct json *config = json_new(JSON_OBJECT);
	char digest[DIGEST_SIZE];

	if (setup_stage(setup, ROOM, &work, err) < 0)
		return -1;

	autofree char *archive =
		configured ? copy_string(configured) : format_string("%s/root.tar", work.path);
	autofree char *tree = format_string("%s/root", work.path);
	autofree char *disk = format_string("%s/disk", work.path);

	if (!configured) {
		setup->progress("building the template " DEFAULT_TEMPLATE
				" from Debian's packages (about a minute)");
		if (run_recipe(setup, "seed", archive, err) < 0)
			return -1;
	}
	setup->progress("making the template's disk");
	if (dir_make(AT_FDCWD, tree, 0755, err) < 0 ||
	    process_run(ARGV("tar", "-xp", "--numeric-owner", "--xattrs", "--xattrs-include=*",
			     "-f", archive, "-C", tree),
			NULL, err) < 0 ||
	    tree_remove(work.dir, "root.tar", err) < 0 || make_ext4(tree, disk, true, err) < 0 ||
	    tree_remove(work.dir, "root", err) < 0)
		return -1;
	json_add_string(json_add(config, "env", json_new(JSON_OBJECT)), "LANG", "C.UTF-8");
	return template_publish(setup->store, DEFAULT_TEMPLATE, work.dir, config, true, digest,
				err);
}

int setup_seed(const struct setup *setup, struct error *err)
{
	autorelease struct release release = { 0 };

	if (!setup->update && template_find(setup->store, DEFAULT_TEMPLATE, &release, NULL) == 0)
		return 0;
	return build(setup, err) < 0 ? fail_in(err, "the template " DEFAULT_TEMPLATE) : 0;
}
