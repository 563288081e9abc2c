#include "sandbox/previous.h"

#include "sandbox/checkpoint.h"

#define PREVIOUS_DIR "previous"

int previous_keep(int dir, struct error *err)
{
	if (tree_remove(dir, PREVIOUS_DIR, err) < 0 || dir_make(dir, PREVIOUS_DIR, 0700, err) < 0)
		return -1;

	autoclose int previous = dir_open(dir, PREVIOUS_DIR, err);

	return previous < 0 ? -1 : snapshot_link(dir, previous, err);
}

void previous_discard(int dir)
{
	tree_remove(dir, PREVIOUS_DIR, NULL);
}

bool previous_recover(const struct target *target)
{
	autoclose int previous = dir_open(target->dir, PREVIOUS_DIR, NULL);
	autoclose int disk = file_open(previous, "disk", O_RDONLY, NULL);
	bool kept = false;
	struct error err;

	if (disk >= 0 && file_exists(previous, "vmstate") && !file_exists(target->dir, "vmstate")) {
		if (file_is(target->dir, "disk", disk))
			file_link(previous, target->dir, "vmstate", &err);
		else
			kept = checkpoint_keep(target, previous, BEFORE_CRASH, &err) == 0;
	}
	previous_discard(target->dir);
	return kept;
}
