/* The default template. */
#include "base/units.h"
#include "import/import.h"
#include "setup/parts.h"
#include "store/template.h"

/* The archive, the tree, the image and the release are all in the store for a moment. */
#define ROOM (3 * GIB / 2)

static int build(const struct setup *setup, struct error *err)
{
	const char *configured = setup->settings->seed;
	autostage struct stage work = { 0 };
	autojson struct json *config = json_new(JSON_OBJECT);
	autosource struct source source = { 0 };
	autolist struct list env = { 0 }, given = { 0 };
	char digest[DIGEST_SIZE];

	if (setup_stage(setup, ROOM, &work, err) < 0)
		return -1;

	autofree char *archive =
		configured ? copy_string(configured) : format_string("%s/root.tar", work.path);

	if (!configured) {
		setup->progress("building the template " DEFAULT_TEMPLATE
				" from Debian's packages (about a minute)");
		if (run_recipe(setup, "seed", archive, err) < 0)
			return -1;
	}
	if (source_open(&source, setup->store, archive, err) < 0 ||
	    source_unpack(&source, work.dir, config, setup->progress, err) < 0 ||
	    tree_remove(work.dir, "root.tar", err) < 0)
		return -1;
	json_pairs(config, "env", &given);
	list_add(&env, "LANG=C.UTF-8");
	pairs_merge(&env, &given);
	json_remove(config, "env");
	json_add_pairs(config, "env", &env);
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
