#include "base/logfile.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"

struct logfile logfile_init(int dir, const char *name, uint64_t limit)
{
	return (struct logfile){ .dir = dir, .name = name, .limit = limit, .fd = -1 };
}

int logfile_write(struct logfile *log, const void *bytes, uint64_t size, struct error *err)
{
	if (log->fd >= 0 && log->size + size > log->limit) {
		autofree char *older = format_string("%s.1", log->name);

		if (renameat(log->dir, log->name, log->dir, older) < 0)
			return fail_errno(err, "cannot rotate %s", log->name);
		logfile_close(log);
	}
	if (log->fd < 0) {
		log->fd = file_open(log->dir, log->name, O_WRONLY | O_CREAT | O_APPEND, err);
		if (log->fd < 0)
			return -1;
		log->size = (uint64_t)lseek(log->fd, 0, SEEK_END);
	}
	log->size += size;
	return write_all(log->fd, bytes, size) < 0 ? fail_errno(err, "cannot write %s", log->name)
						   : 0;
}

void logfile_close(struct logfile *log)
{
	close_fd(&log->fd);
}
