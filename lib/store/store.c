#include "store/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "store/btrfs.h"
#include "store/caller.h"
#include "store/loop_image.h"

const char *store_default_path(void)
{
	const char *path = getenv("SPACE_ROOT");

	return path && *path ? path : "/var/lib/space";
}

int require_root(struct error *err)
{
	if (geteuid() != 0)
		return fail(err, STATUS_DENIED, "this is administration, and needs root; try sudo");
	if (user_needs_server())
		return fail(
			err, STATUS_DENIED,
			"this is administration, and needs root on the host itself; unset SPACE_HOST to act on this machine");
	return 0;
}

static int no_store(const char *path, struct error *err)
{
	return fail_with_cause(err, ENOENT, STATUS_FAILED, "%s: no such store; run space-init",
			       path);
}

static int check_format(const char *path, const char *text, struct error *err)
{
	uint64_t format;

	if (parse_number(text, 1, UINT32_MAX, &format, NULL) < 0)
		return fail(err, STATUS_FAILED, "%s/format: invalid store format version", path);
	if (format > STORE_FORMAT)
		return fail(err, STATUS_FAILED,
			    "%s: the store has format %" PRIu64
			    ", but this release supports only up to %d; upgrade space",
			    path, format, STORE_FORMAT);
	return 0;
}

int store_open(struct store *store, const char *path, struct error *err)
{
	*store = (struct store){ .dir = -1 };
	path = path ? path : store_default_path();
	if (require_root(err) < 0 || caller_check(err) < 0)
		return -1;

	autofree char *root = realpath(path, NULL);

	if (!root)
		return errno == ENOENT ? no_store(path, err) : fail_errno(err, "%s", path);
	if (!path_is_on_btrfs(root) && loop_image_exists(root) && loop_image_mount(root, err) < 0)
		return -1;

	autoclose int dir = dir_open(AT_FDCWD, root, err);

	if (dir < 0)
		return -1;

	if (!file_exists(dir, FORMAT_FILE) || !path_is_on_btrfs(root))
		return no_store(path, err);

	autobuf struct buf format = { 0 };

	if (file_read(dir, FORMAT_FILE, KIB, &format, err) < 0)
		return fail_context(err, "%s", root);
	if (check_format(root, trim(buf_string(&format)), err) < 0)
		return -1;
	snprintf(store->cgroup, sizeof store->cgroup, "space-%016" PRIx64, text_hash(root));
	store->path = take(root);
	store->dir = take_fd(&dir);
	return 0;
}

void store_close(struct store *store)
{
	if (store->path)
		close_fd(&store->dir);
	free_pointer(&store->path);
}

int store_open_locks(const struct store *store, struct error *err)
{
	return file_open(store->dir, FORMAT_FILE, O_RDWR, err);
}

/* A named lock is an OFD lock on one byte of the file `format`, at a hash of the name. */
static struct lock_range byte_of(const char *name)
{
	return LOCK_BYTE(text_hash(name) >> 2);
}

int store_set_lock(int locks, const char *name, short type, struct error *err)
{
	if (range_lock(locks, byte_of(name), type) < 0)
		return fail_errno(err, "cannot lock '%s' in the store", name);
	return 0;
}

int store_lock(const struct store *store, const char *name, struct error *err)
{
	autoclose int lock = store_open_locks(store, err);

	return lock < 0 || store_set_lock(lock, name, F_WRLCK, err) < 0 ? -1 : take_fd(&lock);
}

int store_try_lock(const struct store *store, const char *name)
{
	autoclose int lock = store_open_locks(store, NULL);

	return lock < 0 || range_try_lock(lock, byte_of(name), F_WRLCK) < 0 ? -1 : take_fd(&lock);
}
