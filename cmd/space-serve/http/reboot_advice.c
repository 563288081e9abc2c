/*
 * A request that expects a sandbox to resume never boots it. The request is refused, with advice on
 * how to ask for a boot.
 */
#include "request.h"

bool needs_reboot(enum reason reason)
{
	return reason == REASON_PROCESSES_LOST || reason == REASON_RESTORE_FAILED ||
	       reason == REASON_MEMORY_DAMAGED;
}

/* The tools' own messages name commands and files on the host, which a client cannot use. */
char *reboot_advice(const struct dialect *dialect, enum reason reason, const char *cause)
{
	const char *problem =
		reason == REASON_PROCESSES_LOST ? "the sandbox's processes were lost"
		: reason == REASON_MEMORY_DAMAGED
			? "the sandbox's saved memory is damaged, but has been kept"
			: "the sandbox's saved memory cannot be restored, but has been kept";
	const bool has_cause = cause && *cause;

	return format_string("%s%s%s; to boot the sandbox from its disk, without its processes, %s",
			     problem, has_cause ? ": " : "", has_cause ? cause : "",
			     dialect->how_to_reboot);
}

int refuse_reboot(struct request *request, enum reason reason, const char *cause)
{
	autofree char *advice = reboot_advice(request->dialect, reason, cause);

	set_refusal(request, FAULT_CONFLICT, "%s", advice);
	request->error.reason = reason;
	request->sandbox_absent = true;
	return -1;
}
