#include "volume/drive_files.h"

#include <errno.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/extent.h"
#include "layout/layout.h"

/*
 * QEMU cannot resize a read-only drive. Such a drive is therefore as large as the largest volume
 * from the start, which is harmless because the guest cannot write to it.
 */
#define READ_ONLY_DRIVE_SIZE ((off_t)MAX_VOLUME_SIZE)

#define TIME_LINK_PATH ATTACHMENTS_DIR "/" ATTACHMENTS_TIME_LINK

static bool is_read_only(uint64_t drive)
{
	return drive >= WRITABLE_VOLUME_DRIVES;
}

static int open_drive(int dir, uint64_t drive, struct error *err)
{
	return file_open(dir, volume_drive_files[drive], O_WRONLY | O_CREAT, err);
}

int drive_files_prepare(int dir, struct error *err)
{
	if (dir_create(dir, ATTACHMENTS_DIR, 0700, err) < 0)
		return -1;
	unlinkat(dir, TIME_LINK_PATH, 0);
	for (uint64_t drive = 0; drive < VOLUME_DRIVES; drive++) {
		autoclose int file = open_drive(dir, drive, err);

		if (file < 0)
			return -1;
		if (is_read_only(drive) &&
		    (ftruncate(file, READ_ONLY_DRIVE_SIZE) < 0 || fchmod(file, 0444) < 0))
			return fail_errno(err, "cannot prepare %s", volume_drive_files[drive]);
	}
	return 0;
}

void drive_files_trim(int dir)
{
	struct attachments attachments;
	bool in_use[VOLUME_DRIVES] = { false };

	if (attachments_load(dir, &attachments, NULL) < 0)
		return;
	items_each(attachment, &attachments.items[0], attachments.count) {
		in_use[attachment->drive] = true;
		if (is_read_only(attachment->drive))
			extent_resize(dir, volume_drive_files[attachment->drive],
				      attachment->size_bytes, NULL);
	}
	for (uint64_t drive = 0; drive < VOLUME_DRIVES; drive++)
		if (!in_use[drive])
			unlinkat(dir, volume_drive_files[drive], 0);
	if (!attachments.count)
		tree_remove(dir, ATTACHMENTS_DIR, NULL);
}

static int discard_contents(int file, uint64_t drive)
{
	return is_read_only(drive) ? fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
					       READ_ONLY_DRIVE_SIZE)
				   : ftruncate(file, 0);
}

int drive_file_empty(int dir, uint64_t drive, struct error *err)
{
	const char *name = volume_drive_files[drive];
	struct stat info;

	if (fstatat(dir, name, &info, 0) < 0 || (!info.st_blocks && is_read_only(drive)) ||
	    !info.st_size)
		return 0;
	/* The file has become a volume's disk image, which happens only when there is no VM. */
	if (info.st_nlink > 1)
		return unlinkat(dir, name, 0) < 0 ? fail_errno(err, "cannot remove %s", name) : 0;

	autoclose int file = open_drive(dir, drive, err);

	return file < 0 || discard_contents(file, drive) < 0
		       ? fail_errno(err, "cannot empty %s", name)
		       : 0;
}

int drive_file_fill(int dir, const struct attachment *attachment, int image, struct error *err)
{
	if (dir_create(dir, ATTACHMENTS_DIR, 0700, err) < 0 ||
	    drive_file_empty(dir, attachment->drive, err) < 0)
		return -1;

	autoclose int file = open_drive(dir, attachment->drive, err);

	if (file < 0 || ioctl(file, FICLONE, image) < 0 ||
	    (!is_read_only(attachment->drive) &&
	     ftruncate(file, (off_t)attachment->size_bytes) < 0))
		return fail_errno(err, "cannot copy volume %s into the sandbox", attachment->name);
	return 0;
}

int drive_file_clone(const struct store *store, int dir, const struct attachment *attachment,
		     struct error *err)
{
	autoclose int drive = file_open(dir, volume_drive_files[attachment->drive], O_RDONLY, err);
	autoclose int clone =
		drive < 0 ? -1 : file_open(store->dir, TMP_DIR, O_TMPFILE | O_RDWR, err);

	if (clone >= 0 && (ioctl(clone, FICLONE, drive) < 0 ||
			   ftruncate(clone, (off_t)attachment->size_bytes) < 0))
		return fail_errno(err, "cannot copy volume %s", attachment->name);
	return take_fd(&clone);
}

static int clone_drive(int from, int to, const struct attachment *attachment, struct error *err)
{
	const char *name = volume_drive_files[attachment->drive];

	return extent_clone(from, name, to, name, err) < 0
		       ? -1
		       : extent_resize(to, name, attachment->size_bytes, err);
}

static int link_drive(int from, int to, const struct attachment *attachment, struct error *err)
{
	return file_link(from, to, volume_drive_files[attachment->drive], err);
}

static int copy_all(int (*copy)(int, int, const struct attachment *, struct error *), int from,
		    int to, struct error *err)
{
	struct attachments attachments;

	if (attachments_load(from, &attachments, err) < 0 ||
	    tree_remove(to, ATTACHMENTS_DIR, err) < 0)
		return -1;
	if (!attachments.count)
		return 0;
	if (dir_create(to, ATTACHMENTS_DIR, 0700, err) < 0)
		return -1;
	items_each(attachment, &attachments.items[0], attachments.count)
		if (copy(from, to, attachment, err) < 0)
			return -1;

	autofree char *captured_at = link_target(from, TIME_LINK_PATH);

	if (symlinkat(captured_at ? captured_at : timestamp_now().text, to, TIME_LINK_PATH) < 0)
		return fail_errno(err, "cannot create " TIME_LINK_PATH);
	return file_link(from, to, ATTACHMENTS_PATH, err);
}

uint64_t drive_files_captured_at(int dir)
{
	autofree char *text = link_target(dir, TIME_LINK_PATH);

	return text ? timestamp_parse(text) : 0;
}

int drive_files_clone(int from, int to, struct error *err)
{
	return copy_all(clone_drive, from, to, err);
}

int drive_files_link(int from, int to, struct error *err)
{
	return copy_all(link_drive, from, to, err);
}

int drive_files_move(int from, int to, struct error *err)
{
	const bool has_new = file_exists(from, ATTACHMENTS_DIR);
	const bool has_old = file_exists(to, ATTACHMENTS_DIR);

	if (!has_old || !has_new)
		return has_new	 ? file_move(from, to, ATTACHMENTS_DIR, err)
		       : has_old ? file_move(to, from, ATTACHMENTS_DIR, err)
				 : 0;
	return renameat2(from, ATTACHMENTS_DIR, to, ATTACHMENTS_DIR, RENAME_EXCHANGE) < 0
		       ? fail_errno(err, "cannot replace the sandbox's volumes")
		       : 0;
}

int drive_files_sync(int dir, struct error *err)
{
	struct attachments attachments;

	if (attachments_load(dir, &attachments, err) < 0)
		return -1;
	if (!attachments.count)
		return 0;
	items_each(attachment, &attachments.items[0], attachments.count)
		if (file_sync(dir, volume_drive_files[attachment->drive], err) < 0)
			return -1;
	return file_sync(dir, ATTACHMENTS_PATH, err) < 0 ? -1
							 : file_sync(dir, ATTACHMENTS_DIR, err);
}
