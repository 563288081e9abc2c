#include "base/stdio_writer.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"

void stdio_writer_open(struct stdio_writer *writer, int fd)
{
	struct stat st = { 0 };
	unsigned number;

	fstat(fd, &st);
	*writer = (struct stdio_writer){ .fd = fd, .is_socket = S_ISSOCK(st.st_mode) };
	/*
	 * O_NONBLOCK on an inherited descriptor would affect every process that shares it, so pipes
	 * and terminals are reopened. A pty master is not, because reopening it would create
	 * another pty.
	 */
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ||
	    !(S_ISFIFO(st.st_mode) || (isatty(fd) && ioctl(fd, TIOCGPTN, &number) < 0)))
		return;

	const int reopened = file_open(AT_FDCWD, fd_path(fd).text, O_WRONLY | O_NONBLOCK, NULL);

	/* After su(1), the file belongs to another user and cannot be reopened. */
	writer->is_reopened = reopened >= 0;
	writer->may_block = reopened < 0;
	writer->fd = reopened < 0 ? fd : reopened;
}

void stdio_writer_close(struct stdio_writer *writer)
{
	if (writer->is_reopened)
		close(writer->fd);
	*writer = (struct stdio_writer){ .fd = -1 };
}

/* A pipe that is ready for writing takes PIPE_BUF bytes without blocking. */
static ssize_t write_while_ready(int fd, struct buf *buf)
{
	ssize_t total = 0;

	errno = EAGAIN;
	while (buf->size && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) > 0) {
		const ssize_t written =
			write(fd, buf->data, buf->size < PIPE_BUF ? buf->size : PIPE_BUF);

		if (written < 0)
			break;
		buf_consume(buf, (size_t)written);
		total += written;
	}
	return total ? total : -1;
}

ssize_t stdio_writer_write(const struct stdio_writer *writer, struct buf *buf)
{
	if (writer->may_block)
		return write_while_ready(writer->fd, buf);
	return writer->is_socket ? buf_send(buf, writer->fd) : buf_write(buf, writer->fd);
}

bool stdio_outputs_are_same_file(void)
{
	struct stat out, err;

	return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
	       out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}
