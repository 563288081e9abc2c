#include "snapshot/wake_backup.h"

#include <stdio.h>
#include <unistd.h>

#include "layout/layout.h"
#include "snapshot/checkpoint.h"
#include "volume/drive_files.h"

int wake_backup_create(int dir, struct error *err)
{
	if (tree_remove(dir, WAKE_BACKUP_DIR, err) < 0 ||
	    dir_create(dir, WAKE_BACKUP_DIR, 0700, err) < 0)
		return -1;

	autoclose int backup = dir_open(dir, WAKE_BACKUP_DIR, err);

	return backup < 0 ? -1 : snapshot_link(dir, backup, err);
}

void wake_backup_discard(int dir)
{
	tree_remove(dir, WAKE_BACKUP_DIR, NULL);
}

static bool restore_volumes(int dir)
{
	static const char copy_path[] = WAKE_BACKUP_DIR "/restored";
	autoclose int backup = dir_open(dir, WAKE_BACKUP_DIR, NULL);

	if (!file_exists(backup, ATTACHMENTS_DIR))
		return true;

	autoclose int copy =
		dir_create(dir, copy_path, 0700, NULL) < 0 ? -1 : dir_open(dir, copy_path, NULL);

	return drive_files_link(backup, copy, NULL) == 0 && drive_files_move(copy, dir, NULL) == 0;
}

/* The disk image comes last, because it tells wake_backup_recover() that nothing has changed. */
void wake_backup_restore_disk(int dir)
{
	static const char link_name[] = WAKE_BACKUP_DIR "/" DISK_FILE ".restored";

	if (restore_volumes(dir) &&
	    linkat(dir, WAKE_BACKUP_DIR "/" DISK_FILE, dir, link_name, 0) == 0 &&
	    renameat(dir, link_name, dir, DISK_FILE) == 0)
		file_sync(dir, ".", NULL);
}

bool wake_backup_recover(const struct sandbox_ref *target)
{
	autoclose int backup = dir_open(target->dir, WAKE_BACKUP_DIR, NULL);
	autoclose int disk = file_open(backup, DISK_FILE, O_RDONLY, NULL);
	bool kept = false;
	struct error err;

	if (disk >= 0 && file_exists(backup, VMSTATE_FILE) &&
	    !file_exists(target->dir, VMSTATE_FILE)) {
		if (!file_matches_fd(target->dir, DISK_FILE, disk))
			kept = checkpoint_preserve(target, backup, BEFORE_CRASH, &err) == 0;
		else if (file_link(backup, target->dir, VMSTATE_FILE, &err) < 0 ||
			 file_sync(target->dir, ".", &err) < 0)
			return false;
	}
	wake_backup_discard(target->dir);
	return kept;
}
