/*
 * Calls one of the guest agent's services, which guest/service.h lists: file operations, watches
 * and port connections. The sandbox is woken if necessary.
 */
#pragma once

#include "guest/service.h"
#include "sandbox/guest_call.h"
#include "volume/attachment.h"

struct guest_service_request {
	enum service service;
	uint64_t flags;
	const char *user; /* null for the sandbox's default user */
	const char *operands[5];
	const char *workdir;	  /* as for a command; may be null */
	const struct buf *fields; /* additional encoded fields, or null */
	/*
	 * If set, paths start at the top of this volume and cannot lead out of it. The user is then
	 * root by default, and has root's capabilities in any case.
	 */
	const struct attachment *volume;
};

/* Writes the request to the audit log, sends it, and returns once the service has accepted it. */
int guest_service_begin(struct guest_call *guest, const struct sandbox_ref *target,
			const struct guest_service_request *request, struct error *err);
/*
 * Waits for FRAME_DONE, and adds the number of skipped entries to *SKIPPED unless SKIPPED is null.
 */
int guest_service_wait(struct guest_call *guest, deadline_t deadline, uint64_t *skipped,
		       struct error *err);
/*
 * As guest_service_wait() with no deadline, for a service that changes files. On success the
 * changes are synced to disk.
 */
int guest_service_wait_synced(struct guest_call *guest, const struct sandbox_ref *target,
			      uint64_t *skipped, struct error *err);
/*
 * Given the FRAME_DONE of a service that changes files, makes the guest sync its disk unless the
 * service has already done so.
 */
int guest_service_ensure_synced(struct guest_call *guest, const struct sandbox_ref *target,
				const struct frame *done, struct error *err);
