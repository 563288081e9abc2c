#include "tar_reader.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "jail/privilege.h"
#include "jail/seccomp_filter.h"

static int confine(pid_t parent, struct error *err)
{
	static const struct allowed_syscall calls[] = {
		{ .number = SCMP_SYS(fstat) },
		{ .number = SCMP_SYS(newfstatat) },
		{ .number = SCMP_SYS(lseek) },
	};

	if (privilege_drop(UNPACKER_UID, err) < 0)
		return -1;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(STATUS_FAILED);
	return seccomp_filter_allow_only(calls, COUNT(calls), err);
}

/* The stream of a file that is not an archive is a lone FRAME_DONE. */
static _Noreturn void read_archive(int archive, int socket, pid_t parent,
				   const struct tree_filter *filter)
{
	struct agent_call call = { .socket = STDOUT_FILENO, .cancel_fd = -1 };
	struct error err;

	if (process_arrange_fds((const int[]){ archive, socket }, 2) < 0 ||
	    close_range(2, ~0U, 0) < 0)
		_exit(STATUS_FAILED);

	const bool is_confined = confine(parent, &err) == 0;

	if (is_confined && !tree_is_tar(STDIN_FILENO))
		stream_add_done(&call.out, 0);
	else if (!is_confined || tree_send_tar(&call, STDIN_FILENO, filter, &err) < 0)
		protocol_add_refusal(&call.out, &err);
	_exit(stream_send(&call, true, &err) < 0);
}

int tar_reader_open(struct tar_reader *reader, const char *path, const struct tree_filter *filter,
		    struct error *err)
{
	autoclose int archive = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, err);
	const pid_t parent = getpid();
	struct frame first = { 0 };
	int ends[2];

	if (archive < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot create a socket to read the archive");
	reader->call.socket = ends[0];
	reader->process = fork();
	if (reader->process == 0)
		read_archive(archive, ends[1], parent, filter);
	close_fd(&ends[1]);
	if (reader->process < 0)
		return fail_errno(err, "cannot start a process to read the archive");
	return stream_next(&reader->call, &first, NEVER, err) < 0 ? -1 : first.type == FRAME_DONE;
}

void tar_reader_close(struct tar_reader *reader)
{
	agent_call_close(&reader->call);
	if (reader->process > 0 && kill(reader->process, SIGKILL) == 0)
		waitpid(reader->process, NULL, 0);
	reader->process = 0;
}
