/* The services for files. */
#include "service.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/tree.h"

int send_tree(struct errand *errand, struct error *err)
{
	const char *path = errand->operands.items[0];

	if (errand_accept(errand, err) < 0)
		return -1;
	if (!(errand->flags & SERVICE_FILE_ONLY))
		return tree_send(&errand->call, path, errand->flags & SERVICE_FOLLOW, NULL, err);

	autoclose int fd = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, NULL);

	return fd < 0 ? tree_failure(path, err) : tree_send_stream(&errand->call, fd, path, err);
}

int receive_tree(struct errand *errand, struct error *err)
{
	struct destination destination = {
		.path = errand->operands.items[0],
		.source_name = errand->flags & SERVICE_FILE_ONLY ? NULL : errand->operands.items[1],
		.trusted = true,
	};

	if (errand_accept(errand, err) < 0 || tree_receive(&errand->call, &destination, err) < 0)
		return -1;
	return errand_finish(errand, destination.left_out, err);
}

static int add_entry(struct errand *errand, int dir, const char *path, bool follow,
		     struct error *err)
{
	struct stat about;

	if (fstatat(dir, path, &about, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return tree_failure(path, err);
	tree_add_file_entry(&errand->call.out, dir, path, path, &about);
	return stream_send(&errand->call, false, err);
}

int stat_path(struct errand *errand, struct error *err)
{
	if (errand_accept(errand, err) < 0 || add_entry(errand, AT_FDCWD, errand->operands.items[0],
							errand->flags & SERVICE_FOLLOW, err) < 0)
		return -1;
	return errand_finish(errand, 0, err);
}

int list_path(struct errand *errand, struct error *err)
{
	const char *path = errand->operands.items[0];
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);
	autolist struct list names = { 0 };

	if (dir < 0)
		return errno == ENOTDIR ? stat_path(errand, err) : tree_failure(path, err);
	if (dir_list(dir, ".", &names, err) < 0 || errand_accept(errand, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (add_entry(errand, dir, names.items[i], false, err) < 0 && err->cause != ENOENT)
			return -1;
	return errand_finish(errand, 0, err);
}

static int conclude(struct errand *errand, int result, struct error *err)
{
	if (result < 0)
		return tree_failure(errand->operands.items[0], err);
	return errand_accept(errand, err) < 0 ? -1 : errand_finish(errand, 0, err);
}

int make_path(struct errand *errand, struct error *err)
{
	const char *path = errand->operands.items[0];

	if (!(errand->flags & SERVICE_RECURSIVE))
		return conclude(errand, mkdir(path, 0777), err);

	autoclose int made =
		dir_make(AT_FDCWD, path, 0777, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);

	return conclude(errand, made, err);
}

int move_path(struct errand *errand, struct error *err)
{
	return conclude(errand, rename(errand->operands.items[0], errand->operands.items[1]), err);
}

int remove_path(struct errand *errand, struct error *err)
{
	const char *path = errand->operands.items[0];
	autofree char *name = tree_source_name(path);
	const int result = remove(path);

	if (result == 0 || !(errand->flags & SERVICE_RECURSIVE) || errno != ENOTEMPTY)
		return conclude(errand, result, err);
	if (!*name)
		return fail(err, STATUS_INVALID, "%s: name the directory itself", path);
	return tree_remove(AT_FDCWD, path, err) < 0 ? -1 : conclude(errand, 0, err);
}
