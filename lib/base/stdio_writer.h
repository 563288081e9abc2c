/*
 * Writes to stdout or stderr without blocking, and without changing the file status flags that
 * other processes share.
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct stdio_writer {
	int fd;
	bool is_socket;
	bool is_reopened; /* `fd` is the writer's own descriptor */
	bool may_block;	  /* a pipe or a terminal that could not be reopened */
};

/* FD is borrowed. */
void stdio_writer_open(struct stdio_writer *writer, int fd);
void stdio_writer_close(struct stdio_writer *writer);
/* Behaves like buf_write(). */
ssize_t stdio_writer_write(const struct stdio_writer *writer, struct buf *buf);

/* Whether stdout and stderr are the same file, in which case the order of their output matters. */
bool stdio_outputs_are_same_file(void);
