#include "base/lock.h"

#include "base/file.h"

static int apply_flock(int fd, const char *name, int operation, struct error *err)
{
	autoclose int owned = fd;

	if (fd >= 0 && flock(fd, operation) < 0)
		return fail_errno(err, "cannot lock %s", name);
	return take_fd(&owned);
}

int file_lock(int dir, const char *name, int open_flags, int operation, struct error *err)
{
	return apply_flock(file_open(dir, name, open_flags, err), name, operation, err);
}

int dir_lock(int dir, const char *name, int operation, struct error *err)
{
	return apply_flock(dir_open(dir, name, err), name, operation, err);
}

static struct flock to_flock(struct lock_range range, short type)
{
	return (struct flock){ .l_type = type, .l_start = range.start, .l_len = range.length };
}

int range_lock(int fd, struct lock_range range, short type)
{
	const struct flock lock = to_flock(range, type);

	return fcntl(fd, F_OFD_SETLKW, &lock);
}

int range_try_lock(int fd, struct lock_range range, short type)
{
	const struct flock lock = to_flock(range, type);

	return fcntl(fd, F_OFD_SETLK, &lock);
}

int range_find_lock(int fd, struct lock_range range, short type, struct lock_range *found)
{
	struct flock lock = to_flock(range, type);

	if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
		return -1;
	*found = (struct lock_range){ lock.l_start, lock.l_len };
	return lock.l_type != F_UNLCK;
}

bool range_is_locked(int fd, struct lock_range range)
{
	return range_find_lock(fd, range, F_WRLCK, &range) > 0;
}
