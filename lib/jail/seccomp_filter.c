#include "jail/seccomp_filter.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"

static const int always_allowed[] = {
	SCMP_SYS(brk),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(close),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
	SCMP_SYS(futex),
	SCMP_SYS(getpid),
	SCMP_SYS(getrandom),
	SCMP_SYS(gettid),
	SCMP_SYS(gettimeofday),
	SCMP_SYS(madvise),
	SCMP_SYS(mremap),
	SCMP_SYS(munmap),
	SCMP_SYS(poll),
	SCMP_SYS(ppoll),
	SCMP_SYS(read),
	SCMP_SYS(recvfrom),
	SCMP_SYS(recvmsg),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(sendmsg),
	SCMP_SYS(sendto),
	SCMP_SYS(shutdown),
	SCMP_SYS(time),
	SCMP_SYS(write),
};

struct seccomp_filter seccomp_filter_begin(uint32_t default_action)
{
	struct seccomp_filter filter = { .context = seccomp_init(default_action) };

	/*
	 * By default a 32-bit system call would kill only its thread, and leave the others hanging.
	 */
	filter.result = filter.context ? seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH,
							  SCMP_ACT_KILL_PROCESS)
				       : -ENOMEM;
	seccomp_filter_add(&filter, SCMP_ACT_ALLOW, always_allowed, COUNT(always_allowed));
	return filter;
}

void seccomp_filter_add(struct seccomp_filter *filter, uint32_t action, const int *calls,
			size_t count)
{
	for (size_t i = 0; i < count && !filter->result; i++)
		filter->result = seccomp_rule_add(filter->context, action, calls[i], 0);
}

void seccomp_filter_allow(struct seccomp_filter *filter, const struct allowed_syscall *calls,
			  size_t count)
{
	for (size_t i = 0; i < count && !filter->result; i++)
		filter->result =
			seccomp_rule_add_array(filter->context, SCMP_ACT_ALLOW, calls[i].number,
					       calls[i].count, calls[i].tests);
}

int seccomp_filter_load(struct seccomp_filter *filter, struct error *err)
{
	const int result = filter->result ? filter->result : seccomp_load(filter->context);

	seccomp_release(take(filter->context));
	return result ? fail(err, STATUS_FAILED, "cannot load a seccomp filter: %s",
			     strerror(-result))
		      : 0;
}

int seccomp_filter_allow_only(const struct allowed_syscall *calls, size_t count, struct error *err)
{
	const struct allowed_syscall memory[] = {
		{ SCMP_SYS(mmap), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
		{ SCMP_SYS(mprotect), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
	};
	struct seccomp_filter filter = seccomp_filter_begin(SCMP_ACT_ERRNO(ENOSYS));

	seccomp_filter_allow(&filter, memory, COUNT(memory));
	seccomp_filter_allow(&filter, calls, count);
	return seccomp_filter_load(&filter, err);
}
