#include "jail/privilege.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* This is just above the uid ranges that useradd(8) and systemd assign to containers. */
#define FIRST_UID 0x70000000
#define UID_MASK 0x00ffffff

int privilege_uid_for(int netns, uid_t *uid, struct error *err)
{
	struct stat st;

	if (fstat(netns, &st) < 0)
		return fail_errno(err, "cannot identify the network namespace");
	*uid = FIRST_UID + (uid_t)(st.st_ino & UID_MASK);
	return 0;
}

uid_t privilege_second_uid(uid_t first)
{
	return first + UID_MASK + 1;
}

int privilege_drop_capabilities(struct error *err)
{
	if (cap_set_mode(CAP_MODE_NOPRIV) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot drop capabilities");
	return 0;
}

int privilege_drop(uid_t uid, struct error *err)
{
	/*
	 * libcap keeps the capabilities that the last step needs. That step then empties every
	 * capability set and locks it.
	 */
	if (cap_setgroups(uid, 0, NULL) < 0 || cap_setuid(uid) < 0)
		return fail_errno(err, "cannot drop root privileges");
	return privilege_drop_capabilities(err);
}

int privilege_filter_vmm(int *io_uring_requests, struct error *err)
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
