#include "jail/filter.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/own.h"

static const int harmless[] = {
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

static int allow(scmp_filter_ctx filter, const struct allowed_call *calls, size_t count)
{
	int result = 0;

	for (size_t i = 0; i < count && !result; i++)
		result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, calls[i].number,
						calls[i].count, calls[i].tests);
	return result;
}

int filter_allow_only(const struct allowed_call *calls, size_t count, struct error *err)
{
	const struct allowed_call memory[] = {
		{ SCMP_SYS(mmap), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
		{ SCMP_SYS(mprotect), 1, { SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) } },
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = filter ? allow(filter, memory, COUNT(memory)) : -ENOMEM;

	for (size_t i = 0; i < COUNT(harmless) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, harmless[i], 0);
	result = result ? result : allow(filter, calls, count);
	result = result ? result : seccomp_load(filter);
	seccomp_release(filter);
	return result ? fail(err, STATUS_FAILED, "load a seccomp filter: %s", strerror(-result))
		      : 0;
}
