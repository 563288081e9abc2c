#include "setup/firecracker_probe.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "jail/jail_root.h"
#include "layout/layout.h"

#define RESPONSE_TIMEOUT SECONDS(30)
#define RECHECK_MS 5

/* Returns the highest number of seccomp filters that any thread of PID has. */
static uint64_t count_filters(pid_t pid)
{
	autofree char *dir_path = format_string("/proc/%d/task", pid);
	autolist struct list threads = { 0 };
	uint64_t most = 0;

	dir_list(AT_FDCWD, dir_path, &threads, NULL);
	for (size_t i = 0; i < threads.count; i++) {
		autofree char *path = format_string("%s/%s/status", dir_path, threads.items[i]);
		const uint64_t filters = file_read_number(AT_FDCWD, path, "\nSeccomp_filters:");

		most = filters > most ? filters : most;
	}
	return most;
}

/* Firecracker's API thread loads its filter before it reads a request, so wait for a response. */
static int wait_for_response(int dir, int pidfd, struct error *err)
{
	const deadline_t deadline = deadline_in(RESPONSE_TIMEOUT);
	autobuf struct buf text = { 0 };
	autoclose int api = -1;

	while ((api = unix_connect(dir, FIRECRACKER_PROBE_SOCKET, SOCK_STREAM)) < 0)
		if (!deadline_left(deadline) ||
		    wait_fd(pidfd, POLLIN, -1, deadline_in(RECHECK_MS)) == 0)
			return fail(err, STATUS_FAILED, "did not open its API socket");
	buf_add_string(&text, "GET / HTTP/1.1\r\n\r\n");
	if (send_all(api, &text, pidfd, deadline) < 0 ||
	    receive_more(api, &text, pidfd, deadline) < 0)
		return fail_errno(err, "did not answer on its API socket");
	return 0;
}

int firecracker_has_filter(const char *program, struct error *err)
{
	autoclose int dir = jail_small_tmpfs(err);
	autoclose int dev_null = dir < 0 ? -1 : file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	autofree char *path = realpath(program, NULL);
	autoclose int pidfd = -1;

	if (dev_null < 0)
		return -1;

	const pid_t child = path ? process_clone(0, -1, &pidfd) : -1;

	if (child < 0)
		return fail_errno(err, "cannot be started");
	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fchdir(dir) == 0 &&
		    process_arrange_fds((const int[]){ dev_null, dev_null, dev_null }, 3) == 0)
			execl(path, path, "--api-sock", FIRECRACKER_PROBE_SOCKET, NULL);
		_exit(STATUS_CANNOT_RUN);
	}

	const int result = wait_for_response(dir, pidfd, err) < 0
				   ? -1
				   : count_filters(child) > count_filters(getpid());

	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return result;
}
