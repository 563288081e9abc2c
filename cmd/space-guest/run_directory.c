#include "run_directory.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

#define MAX_DEPTH 64

static bool copy_contents(int from, int to, unsigned depth);

static bool copy_file(int from, int to, const char *name)
{
	autoclose int source = file_open(from, name, O_RDONLY, NULL);
	autoclose int target = file_open(to, name, O_WRONLY | O_CREAT, NULL);
	ssize_t copied;

	while ((copied = sendfile(target, source, NULL, GIB)) > 0)
		;
	/* A part of a file would be wrong, and would leave no room for anything else. */
	if (copied < 0)
		unlinkat(to, name, 0);
	return copied == 0;
}

static bool copy_directory(int from, int to, const char *name, unsigned depth)
{
	autoclose int source = dir_open(from, name, NULL);
	autoclose int target = mkdirat(to, name, 0700) < 0 ? -1 : dir_open(to, name, NULL);

	return target >= 0 && depth < MAX_DEPTH && copy_contents(source, target, depth + 1);
}

static bool copy_entry(int from, int to, const char *name, unsigned depth)
{
	autofree char *link = link_target(from, name);
	struct stat info;

	if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return false;

	const bool copied = link		    ? symlinkat(link, to, name) == 0
			    : S_ISDIR(info.st_mode) ? copy_directory(from, to, name, depth)
			    : S_ISREG(info.st_mode) ? copy_file(from, to, name)
						    : true;

	(void)!fchownat(to, name, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW);
	if (!link)
		(void)!fchmodat(to, name, info.st_mode & ALLPERMS, 0);
	utimensat(to, name, (const struct timespec[]){ info.st_atim, info.st_mtim },
		  AT_SYMLINK_NOFOLLOW);
	return copied;
}

/* Leaves out sockets, FIFOs and devices. Returns false if anything else could not be copied. */
static bool copy_contents(int from, int to, unsigned depth)
{
	autolist struct list names = { 0 };
	bool complete = dir_list(from, ".", &names, NULL) == 0;

	items_each(name, names.items, names.count)
		complete &= copy_entry(from, to, *name, depth);
	return complete;
}

int run_directory_mount(struct error *err)
{
	autoclose int on_disk =
		dir_create(AT_FDCWD, "/run", 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, "/run", err);

	if (on_disk < 0)
		return -1;
	if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=20%") < 0)
		return fail_errno(err, "cannot mount tmpfs on /run");

	autoclose int in_memory = dir_open(AT_FDCWD, "/run", err);

	if (!copy_contents(on_disk, in_memory, 0))
		fputs("space-guest: some files of the image's /run were left out; /run holds at most "
		      "a fifth of the guest's memory\n",
		      stderr);
	if (mkdir("/run/lock", 0) == 0)
		chmod("/run/lock", 01777);
	return 0;
}

int run_directory_unmount(struct error *err)
{
	return umount2("/run", MNT_DETACH) < 0 ? fail_errno(err, "cannot unmount /run") : 0;
}
