#include "import/import.h"

#include "base/text.h"
#include "import/ext4.h"
#include "import/kind.h"

/* Part of every key. It goes up whenever the same source would make another release. */
#define RECIPE "import 2"

int source_open(struct source *source, const struct store *store, const char *text,
		struct error *err)
{
	*source = (struct source){ .store = store,
				   .text = copy_string(same(text, "-") ? "standard input" : text),
				   .fd = -1 };
	source_classify(source, text);
	if (source->kind->pin(source, err) < 0)
		return fail_in(err, "%s", source->text);

	/* A tag has done its work once it has led to a manifest. */
	autofree char *identity =
		format_string(RECIPE " %s %s %s", source->kind->name, source->contents,
			      source->tag && !source->manifest ? source->tag : "");

	return digest_of_text(identity, source->key, err);
}

static int unpack(struct source *source, int to, struct order *order, struct error *err)
{
	if (source->kind->unpack(source, order, err) < 0 ||
	    tree_remove(source->work.dir, "image", err) < 0)
		return -1;
	order->progress("making the template's disk");
	if (make_ext4(source->store, order->tree, to, "disk", true, err) < 0)
		return -1;
	return source->kind->confirm ? source->kind->confirm(source, err) : 0;
}

int source_unpack(struct source *source, int to, struct json *config, progress_function *progress,
		  struct error *err)
{
	autoclose int tree = source_make_folder(source, "root", err);
	struct stat disk;

	if (tree < 0 || unpack(source, to, &(struct order){ tree, config, progress }, err) < 0)
		return fail_in(err, "%s", source->text);
	if (tree_remove(source->work.dir, "root", err) < 0)
		return -1;
	/* For the copy that a release is made by. */
	return fstatat(to, "disk", &disk, 0) < 0
		       ? fail_errno(err, "disk")
		       : require_room(source->store, (uint64_t)disk.st_blocks * 512, err);
}

void source_close(struct source *source)
{
	if (!source->store)
		return;
	close_fd(&source->fd);
	stage_close(&source->work);
	json_release(&source->manifest);
	free_pointer(&source->text);
	free_pointer(&source->place);
	free_pointer(&source->tag);
}

int empty_disk(const struct store *store, int to, struct error *err)
{
	autostage struct stage nothing = { 0 };

	if (stage_open(&nothing, store, NULL, err) < 0)
		return -1;
	return make_ext4(store, nothing.dir, to, "disk", true, err);
}
