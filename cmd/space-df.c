/* space-df: shows what takes the room in the store. */
#include "base/extent.h"
#include "base/text.h"
#include "cli/each.h"
#include "cli/listing.h"
#include "sandbox/checkpoint.h"
#include "store/audit.h"
#include "store/btrfs.h"
#include "store/cache.h"
#include "store/caller.h"

static void add_row(struct listing *listing, const char *kind, const char *name,
		    const struct extent_usage *usage)
{
	autojson struct json *row = json_new(JSON_OBJECT);

	json_add_string(row, "name", name);
	json_add_string(row, "kind", kind);
	json_add_number(row, "size_bytes", usage->bytes);
	json_add_number(row, "own_bytes", usage->own_bytes);
	listing_add(listing, row);
}

static void measure(int parent, const char *path, struct extent_usage *usage)
{
	autoclose int dir = file_open(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);
	autolist struct list names = { 0 };

	if (dir < 0)
		extent_measure(parent, path, usage);
	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (!same(names.items[i], CHECKPOINTS))
			measure(dir, names.items[i], usage);
}

static void add_tree(struct listing *listing, const char *kind, const char *name, int dir,
		     const char *path)
{
	struct extent_usage usage = { 0 };

	measure(dir, path, &usage);
	add_row(listing, kind, name, &usage);
}

static int add_sandbox(const struct target *target, void *listing, struct error *err)
{
	autosandbox struct sandbox sandbox;
	autolist struct list names = { 0 };

	sandbox_load(target->dir, &sandbox, NULL);

	autofree char *title =
		!*sandbox.name ? copy_string(target->id)
			       : format_string("%s%s%s", sandbox.scope.path,
					       *sandbox.scope.path ? "/" : "", sandbox.name);

	add_tree(listing, "sandbox", title, target->dir, ".");
	if (checkpoint_list(target->dir, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *name = format_string("%s@%s", title, names.items[i]);
		autofree char *path = format_string(CHECKPOINTS "/%s", names.items[i]);

		add_tree(listing, "checkpoint", name, target->dir, path);
	}
	return 0;
}

static void add_folder(struct listing *listing, const struct store *store, const char *kind,
		       const char *folder)
{
	autoclose int dir = dir_open(store->dir, folder, NULL);
	autolist struct list names = { 0 };

	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		add_tree(listing, kind, names.items[i], dir, names.items[i]);
}

static void add_rest(struct listing *listing, const struct store *store)
{
	const uint64_t left = free_bytes(store->path);

	add_folder(listing, store, "release", RELEASES);
	add_folder(listing, store, "step", STEPS);
	add_folder(listing, store, "base", "bases");
	add_folder(listing, store, "origin", "origins");
	add_tree(listing, "pool", "spares", store->dir, "spares");
	add_folder(listing, store, "asset", "assets");
	add_tree(listing, "audit", AUDIT_DIR, store->dir, AUDIT_DIR);
	add_tree(listing, "work", "tmp", store->dir, "tmp");
	add_row(listing, "free", store->path, &(struct extent_usage){ left, left });
}

int main(int argc, char **argv)
{
	static struct listing listing = { .known = "name,kind,size_bytes,own_bytes",
					  .usual = "kind,name,size_bytes,own_bytes" };
	const struct tool tool = {
		.name = "space-df",
		.operands = "",
		.summary =
			"Show what takes the room in the store: how much each thing holds, and how much\n"
			"of that it shares with nothing else.",
		.example = "space-df | sort -k 4 -n",
		.groups = { { listing_options, &listing } },
		.most = 0,
	};
	autostore struct store store = { 0 };
	struct error err;

	tool_start(&tool, argc, argv);
	listing_begin(&listing);
	if (store_open(&store, NULL, &err) < 0)
		return tool_report(&err);

	const int status = every_sandbox(add_sandbox, &listing);

	if (!caller_is_confined())
		add_rest(&listing, &store);
	listing_end(&listing);
	return tool_finish(status);
}
