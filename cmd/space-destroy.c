/* space-destroy: removes every sandbox in a store, and then the store itself. */
#include <errno.h>

#include "cli/cli.h"
#include "jail/cgroup.h"
#include "layout/layout.h"
#include "pool/refill.h"
#include "sandbox/remove.h"
#include "store/caller.h"

static int remove_all_in(const struct store *store, const char *directory, struct error *err)
{
	autoclose int parent = dir_open(store->dir, directory, NULL);
	autolist struct list names = { 0 };

	dir_list(parent, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autoclose int dir = dir_open(parent, names.items[i], NULL);

		if (dir >= 0 && sandbox_remove(store, dir, names.items[i], err) < 0)
			return fail_context(err, "%s/%s/%s", store->path, directory,
					    names.items[i]);
	}
	return 0;
}

static int remove_staged(const struct store *store, struct error *err)
{
	return remove_all_in(store, TMP_DIR, err);
}

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space-destroy",
		.operands = "ROOT",
		.summary = "Stop every sandbox in the store at ROOT, then unmount and delete the "
			   "whole store.",
		.example = "space-destroy /var/lib/space",
		.min_operands = 1,
		.max_operands = 1,
	};
	const char *root = *cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	struct error err;

	if (caller_require_unconfined(&err) < 0)
		return cli_report_error(&err);
	if (store_open(&store, root, &err) < 0)
		return err.cause == ENOENT && store_destroy_unfinished(root, &err) == 0
			       ? 0
			       : cli_report_error(&err);
	if (!file_exists(store.dir, SANDBOXES_DIR)) {
		error_set(&err, STATUS_NOT_FOUND,
			  "%s: not a complete store; run space-init to complete it first", root);
		return cli_report_error(&err);
	}
	/*
	 * Remove the sandboxes in staging directories first, so that no new sandbox can be
	 * published under sandboxes/ while that directory is being emptied.
	 */
	if (pools_remove_all(&store, remove_staged, &err) < 0 || remove_staged(&store, &err) < 0 ||
	    remove_all_in(&store, SANDBOXES_DIR, &err) < 0 ||
	    cgroup_remove_group(store.cgroup, &err) < 0 || store_destroy(&store, &err) < 0)
		return cli_report_error(&err);
	return cli_finish(0);
}
