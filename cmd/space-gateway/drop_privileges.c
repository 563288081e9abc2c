#include "drop_privileges.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "jail/jail.h"
#include "jail/privilege.h"
#include "jail/seccomp_filter.h"

static int load_filter(struct error *err)
{
	const struct allowed_syscall calls[] = {
		{ .number = SCMP_SYS(accept4) },
		{ .number = SCMP_SYS(connect) },
		{ .number = SCMP_SYS(fcntl) },
		{ .number = SCMP_SYS(getsockname) },
		{ .number = SCMP_SYS(getsockopt) },
		{ .number = SCMP_SYS(pipe2) },
		{ .number = SCMP_SYS(pwrite64) },
		{ .number = SCMP_SYS(rseq) },
		{ .number = SCMP_SYS(sched_yield) },
		{ .number = SCMP_SYS(set_robust_list) },
		{ .number = SCMP_SYS(splice) },
		{ .number = SCMP_SYS(tgkill) },
		/* With options of the IP level, a raw socket could send packets other than ICMP. */
		{ SCMP_SYS(setsockopt), 1, { SCMP_A1(SCMP_CMP_EQ, SOL_SOCKET) } },
		{ SCMP_SYS(setsockopt), 1, { SCMP_A1(SCMP_CMP_EQ, IPPROTO_TCP) } },
		{ SCMP_SYS(setsockopt), 1, { SCMP_A1(SCMP_CMP_EQ, SOL_RAW) } },
		{ SCMP_SYS(clone), 1, { SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) } },
		{ SCMP_SYS(socket), 2, { SCMP_A0(SCMP_CMP_EQ, AF_INET), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket),
		  2,
		  { SCMP_A0(SCMP_CMP_EQ, AF_INET6), SCMP_A2(SCMP_CMP_EQ, 0) } },
		{ SCMP_SYS(socket),
		  2,
		  { SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE) } },
	};

	return seccomp_filter_allow_only(calls, COUNT(calls), err);
}

int drop_privileges(uid_t uid, struct error *err)
{
	/* The only file that the gateway can write is the DNS history. */
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 2 * MIB, 2 * MIB });
	if (jail_enter_empty_root(err) < 0 || privilege_drop(uid, err) < 0)
		return -1;
	/* If the supervisor has already died, the control socket reports EOF. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return load_filter(err);
}
