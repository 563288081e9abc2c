#include "jail/vmm_seccomp.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

int vmm_seccomp_load(int *io_uring_requests, struct error *err)
{
	static const int refused[] = {
		SCMP_SYS(add_key),
		SCMP_SYS(bpf),
		SCMP_SYS(clone3),
		SCMP_SYS(keyctl),
		SCMP_SYS(modify_ldt),
		SCMP_SYS(perf_event_open),
		SCMP_SYS(process_vm_readv),
		SCMP_SYS(process_vm_writev),
		SCMP_SYS(ptrace),
		SCMP_SYS(request_key),
		SCMP_SYS(setns),
		SCMP_SYS(setrlimit),
		SCMP_SYS(syslog),
		SCMP_SYS(unshare),
		SCMP_SYS(userfaultfd),
		SCMP_SYS(vmsplice),
	};
	/* Fail with ENOSYS so that libraries fall back, as glibc does from clone3 to clone. */
	const uint32_t refuse = SCMP_ACT_ERRNO(ENOSYS);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = filter ? 0 : -ENOMEM;

	for (size_t i = 0; i < COUNT(refused) && !result; i++)
		result = seccomp_rule_add(filter, refuse, refused[i], 0);
	if (!result)
		result = seccomp_rule_add(filter, refuse, SCMP_SYS(clone), 1,
					  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0));
	if (!result)
		result = seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1,
					  SCMP_A0(SCMP_CMP_NE, AF_UNIX));
	if (!result)
		result = seccomp_rule_add(filter, refuse, SCMP_SYS(prlimit64), 1,
					  SCMP_A2(SCMP_CMP_NE, 0));
	if (!result)
		result = seccomp_rule_add(filter, io_uring_requests ? SCMP_ACT_NOTIFY : refuse,
					  SCMP_SYS(io_uring_setup), 0);
	if (!result)
		result = seccomp_load(filter);
	if (!result && io_uring_requests)
		*io_uring_requests = seccomp_notify_fd(filter);
	seccomp_release(filter);
	return result ? fail(err, STATUS_FAILED, "cannot load a seccomp filter: %s",
			     strerror(-result))
		      : 0;
}
