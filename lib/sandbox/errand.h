/* Having the services of lib/guest/service.h do something in a sandbox, which is woken for it. */
#pragma once

#include "guest/service.h"
#include "sandbox/session.h"

struct errand_request {
	enum service service;
	uint64_t flags;
	const char *user; /* null for the template's */
	const char *operands[5];
	const char *workdir;	  /* as for a command; may be null */
	const struct buf *fields; /* further ones, or null */
};

/* Puts it on record, and returns once the service has accepted. */
int errand_begin(struct session *session, const struct target *target,
		 const struct errand_request *request, struct error *err);
/* Waits for FRAME_DONE, and adds its count to *LEFT_OUT unless that is null. */
int errand_await(struct session *session, deadline_t deadline, uint64_t *left_out,
		 struct error *err);
/* The same with no deadline, for a service that changes files. They are then on the disk. */
int errand_await_synced(struct session *session, const struct target *target, uint64_t *left_out,
			struct error *err);
/* Given such a service's FRAME_DONE, has the guest sync its disk unless the service has. */
int errand_ensure_synced(struct session *session, const struct target *target,
			 const struct frame *done, struct error *err);
