#include "confine.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/own.h"
#include "base/units.h"
#include "jail/jail.h"
#include "jail/privilege.h"

static const int unconditional[] = {
	SCMP_SYS(accept4),
	SCMP_SYS(brk),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(close),
	SCMP_SYS(connect),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
	SCMP_SYS(fcntl),
	SCMP_SYS(futex),
	SCMP_SYS(getpid),
	SCMP_SYS(getrandom),
	SCMP_SYS(getsockname),
	SCMP_SYS(getsockopt),
	SCMP_SYS(gettid),
	SCMP_SYS(gettimeofday),
	SCMP_SYS(madvise),
	SCMP_SYS(mremap),
	SCMP_SYS(munmap),
	SCMP_SYS(pipe2),
	SCMP_SYS(poll),
	SCMP_SYS(ppoll),
	SCMP_SYS(pwrite64),
	SCMP_SYS(read),
	SCMP_SYS(recvfrom),
	SCMP_SYS(recvmsg),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(rseq),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(sched_yield),
	SCMP_SYS(sendmsg),
	SCMP_SYS(sendto),
	SCMP_SYS(set_robust_list),
	SCMP_SYS(setsockopt),
	SCMP_SYS(shutdown),
	SCMP_SYS(splice),
	SCMP_SYS(tgkill),
	SCMP_SYS(time),
	SCMP_SYS(write),
};

static int load_filter(struct error *err)
{
	const struct {
		int call;
		unsigned count;
		struct scmp_arg_cmp tests[2];
	} conditional[] = {
		{ SCMP_SYS(clone), 1, { SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) } },
		{ SCMP_SYS(mmap), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
		{ SCMP_SYS(mprotect), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
		{ SCMP_SYS(socket), 2, { SCMP_A0(SCMP_CMP_EQ, AF_INET), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket),
		  2,
		  { SCMP_A0(SCMP_CMP_EQ, AF_INET6), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket),
		  2,
		  { SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE) } },
	};
	/* Not fatal: the C library tries for files, and for clone3, that it can do without. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = filter ? 0 : -ENOMEM;

	for (size_t i = 0; i < COUNT(unconditional) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0);
	for (size_t i = 0; i < COUNT(conditional) && !result; i++)
		result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call,
						conditional[i].count, conditional[i].tests);
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	return result ? fail(err, STATUS_FAILED, "load a seccomp filter: %s", strerror(-result))
		      : 0;
}

int confine(uid_t uid, struct error *err)
{
	/* The one file that it can write is the table of names. */
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 2 * MIB, 2 * MIB });
	if (jail_enter_void(err) < 0 || privilege_drop(uid, err) < 0)
		return -1;
	/* If the supervisor has died already, the control socket says so. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return load_filter(err);
}
