#include "jail/jail.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "jail/jail_root.h"
#include "jail/privilege.h"
#include "jail/vmm_seccomp.h"

#define MAX_OPEN_FILES 1024

static int load_filter(const struct jail *jail, int report, struct error *err)
{
	autobuf struct buf message = { 0 };
	autoclose int requests = -1;

	if (jail->load_filter)
		return jail->load_filter(jail, err);
	/*
	 * Fall back to a filter without a notification descriptor. A process can have only one such
	 * descriptor, and a container runtime may already hold it.
	 */
	if (vmm_seccomp_load(&requests, err) < 0 && vmm_seccomp_load(NULL, err) < 0)
		return -1;
	buf_add(&message, "", 1);
	return message_send(report, &message, requests) < 0
		       ? fail_errno(err, "cannot pass the seccomp descriptor to the supervisor")
		       : 0;
}

/*
 * Only the soft limit is set, because raising a hard limit needs CAP_SYS_RESOURCE, which root may
 * lack. The seccomp filters keep a VMM from changing its own limits.
 */
static int limit_file_size(pid_t pid, uint64_t bytes)
{
	struct rlimit limit;

	if (prlimit(pid, RLIMIT_FSIZE, NULL, &limit) < 0)
		return -1;
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	return prlimit(pid, RLIMIT_FSIZE, &limit, NULL);
}

/*
 * Without CAP_SYS_RESOURCE, prlimit(2) needs the real IDs of the other process. The raw system
 * calls change them for this thread only, and its effective IDs remain root's.
 */
int jail_set_max_file_size(const struct jailed_process *process, uid_t uid, uint64_t bytes,
			   struct error *err)
{
	const uid_t own_uid = getuid();
	const gid_t own_gid = getgid();
	const bool failed = syscall(SYS_setresgid, uid, -1, -1) < 0 ||
			    syscall(SYS_setresuid, uid, -1, -1) < 0 ||
			    limit_file_size(process->pid, bytes) < 0;

	if (syscall(SYS_setresuid, own_uid, -1, -1) < 0 ||
	    syscall(SYS_setresgid, own_gid, -1, -1) < 0 || failed)
		return fail_errno(err, "cannot raise the VMM's limit on the size of files");
	return 0;
}

/* Runs in the child, and returns only on failure. REPORT is the socket to the parent. */
static int enter_jail_and_exec(const struct jail *jail, const struct jail_root *root,
			       char *const *argv, int report, struct error *err)
{
	struct pollfd parent = { .fd = report };

	process_reset_signals();
	if (cgroup_join(jail->cgroup, err) < 0)
		return -1;
	/*
	 * If the host runs out of memory despite the limits, the kernel should kill the largest
	 * VMM.
	 */
	if (file_write_value(AT_FDCWD, "/proc/self/oom_score_adj", "1000", err) < 0)
		return -1;
	if (setsid() < 0 || unshare(CLONE_NEWCGROUP) < 0 || setns(jail->netns, CLONE_NEWNET) < 0 ||
	    sethostname("vm", 2) < 0)
		return fail_errno(err, "cannot enter the jail's namespaces");
	if (jail_root_enter(root, jail, err) < 0)
		return -1;
	if (process_arrange_fds(jail->fds, jail->fd_count) < 0)
		return fail_errno(err, "cannot set up the jail's file descriptors");
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ MAX_OPEN_FILES, MAX_OPEN_FILES });
	limit_file_size(0, jail->max_file_size);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (privilege_drop(jail->uid, err) < 0)
		return -1;
	/*
	 * A change of uid clears the parent-death signal, so set it afterwards. The poll detects a
	 * parent that has died in the meantime.
	 */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&parent, 1, 0) != 0)
		return fail(err, STATUS_FAILED, "the supervisor has exited");
	if (load_filter(jail, report, err) < 0)
		return -1;
	execve(argv[0], argv, (char *const *)jail->environment);
	return fail_errno(err, "cannot run %s in the jail", argv[0]);
}

int jail_start(const struct jail *jail, char *const *argv, struct jailed_process *process,
	       struct error *err)
{
	CLEANUP(jail_root_close) struct jail_root root;
	int ends[2];

	if (jail_root_prepare(&root, jail, err) < 0)
		return -1;
	if (message_socketpair(&ends[0], &ends[1]) < 0)
		return fail_errno(err, "cannot create a socket pair");

	autoclose int reports = ends[0];
	autoclose int pidfd = -1;
	/* Keep this above the descriptor numbers that the jailed process gets. */
	autoclose int report = fcntl(ends[1], F_DUPFD_CLOEXEC, JAIL_MAX_FDS);

	close(ends[1]);

	const pid_t pid = process_clone(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
					jail->cgroup->unified, &pidfd);

	if (pid < 0)
		return fail_errno(err, "cannot start the VMM's jail");
	if (pid == 0) {
		close_fd(&reports);
		enter_jail_and_exec(jail, &root, argv, report, err);
		write_all(report, err, sizeof *err);
		_exit(STATUS_FAILED);
	}
	close_fd(&report);

	autobuf struct buf message = { 0 };
	autoclose int requests = -1;

	/*
	 * The first message comes from load_filter(), unless the child failed earlier. A child that
	 * fails sends its struct error, and a successful exec closes the socket.
	 */
	if (!jail->load_filter &&
	    message_receive(reports, &message, sizeof *err, &requests) == sizeof *err)
		memcpy(err, message.data, sizeof *err);
	if (message.size == sizeof *err || read(reports, err, sizeof *err) == sizeof *err) {
		waitpid(pid, NULL, 0);
		return -1;
	}
	*process = (struct jailed_process){ pid, take_fd(&pidfd), take_fd(&root.run),
					    take_fd(&requests) };
	return 0;
}
