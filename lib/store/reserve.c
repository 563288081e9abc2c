#include "store/reserve.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "layout/layout.h"
#include "store/btrfs.h"

#define STATUS_RESERVE_BYTES (4 * MIB)
#define MAX_SHUTDOWN_RESERVE_BYTES (256 * MIB)
#define FULL_BELOW (16 * MIB)

static bool is_full(const struct store *store)
{
	return free_bytes(store->path) < FULL_BELOW;
}

/* Commits even if another process has just removed the file. */
static void release_part(const struct store *store, const char *path)
{
	unlinkat(store->dir, path, 0);
	btrfs_commit(store->dir);
}

void reserve_release_for_status(const struct store *store)
{
	if (is_full(store))
		release_part(store, STATUS_RESERVE_FILE);
}

static void release_all(const struct store *store)
{
	unlinkat(store->dir, SHUTDOWN_RESERVE_FILE, 0);
	release_part(store, STATUS_RESERVE_FILE);
}

void reserve_release_for_shutdown(const struct store *store, uint64_t missing_bytes)
{
	struct stat reserve = { 0 };

	fstatat(store->dir, SHUTDOWN_RESERVE_FILE, &reserve, 0);
	if (missing_bytes <= (uint64_t)reserve.st_size)
		release_all(store);
	else
		reserve_release_for_status(store);
}

void reserve_release_if_full(const struct store *store)
{
	if (is_full(store))
		release_all(store);
}

static int allocate_part(const struct store *store, const char *path, uint64_t size,
			 struct error *err)
{
	if (file_exists(store->dir, path))
		return 0;

	autoclose int file = file_open(store->dir, ".", O_WRONLY | O_TMPFILE, err);

	if (file < 0)
		return -1;
	if (fallocate(file, 0, 0, (off_t)size) < 0 ||
	    (linkat(AT_FDCWD, fd_path(file).text, store->dir, path, AT_SYMLINK_FOLLOW) < 0 &&
	     errno != EEXIST))
		return fail_errno(err, "cannot allocate %s/%s", store->path, path);
	return 0;
}

int reserve_restore(const struct store *store, uint64_t min_free, struct error *err)
{
	const uint64_t size = MIN(min_free / 4, MAX_SHUTDOWN_RESERVE_BYTES);

	if (!size ||
	    (file_exists(store->dir, STATUS_RESERVE_FILE) &&
	     file_exists(store->dir, SHUTDOWN_RESERVE_FILE)) ||
	    free_bytes(store->path) < min_free + 2 * size + STATUS_RESERVE_BYTES)
		return 0;
	if (dir_create(store->dir, RESERVE_DIR, 0700, err) < 0 ||
	    allocate_part(store, SHUTDOWN_RESERVE_FILE, size, err) < 0)
		return -1;
	return allocate_part(store, STATUS_RESERVE_FILE, STATUS_RESERVE_BYTES, err);
}
