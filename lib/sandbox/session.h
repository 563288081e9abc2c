/* A call to the guest agent of a sandbox, by way of its supervisor. */
#pragma once

#include "guest/call.h"
#include "sandbox/lifecycle.h"

struct session {
	struct call call; /* its `cancel` is the connection to the supervisor */
};

#define SESSION_INIT \
	{ \
		.call = {.socket = -1, .cancel = -1 } \
	}
#define autosession CLEANUP(session_close)

/* Sends the request in session->call.out, as call_begin() does. */
int session_begin(struct session *session, int dir, uint64_t *flags, struct error *err);
/* The same, waking the sandbox if need be. If it may not, the cause is ENOTCONN. */
int session_use(struct session *session, const struct target *target, uint64_t *flags,
		struct error *err);
/* False if $SPACE_WAKE is "no". */
bool session_may_wake(void);
/*
 * Adds to a request the USER to run as and, if it NEEDS_DIRECTORY, the way to WORKDIR. For a null
 * USER or WORKDIR, the sandbox's own is taken.
 */
void session_add_user(struct buf *out, const struct sandbox *sandbox, const char *user,
		      bool needs_directory, const char *workdir);
/* If the error is that the VM was lost, says why it was, as a conflict. Returns -1. */
int session_explain(const struct session *session, struct error *err);
void session_close(struct session *session);
