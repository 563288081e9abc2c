#include "base/sync.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"

static int start_writing(int fd)
{
	return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int finish_writing(int fd)
{
	return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE);
}

int sync_together(const struct sync_target *targets, size_t count, struct error *err)
{
	static int (*const steps[])(int) = { start_writing, finish_writing, fsync };

	for (size_t step = 0; step < COUNT(steps); step++) {
		items_each(target, targets, count) {
			if (!target->name)
				continue;

			autoclose int fd = file_open(target->dir, target->name, O_RDONLY, NULL);

			if (fd < 0 ? errno != ENOENT : steps[step](fd) < 0)
				return fail_errno(err, "cannot sync %s", target->name);
		}
	}
	return 0;
}
