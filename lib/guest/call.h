/* The host's side of a call to the guest agent. Nothing that the agent answers is trusted. */
#pragma once

#include "base/clock.h"
#include "guest/protocol.h"

/* How long past a command's timeout we believe that the agent will still be heard from. */
#define TIMEOUT_GRACE SECONDS(10)
/* For the rest of an answer that the agent had ready when it accepted. */
#define REST_TIME SECONDS(60)

#define ENTRY_COST 4096

struct call {
	int socket; /* made in the sandbox's network namespace; the call owns it */
	int cancel; /* becomes readable when the VM is lost; borrowed */
	struct buf in, out;
	/* If set, it is called ten times a second while call_begin() waits. */
	void (*meanwhile)(void *context);
	void *context;
	/* If not 0, the call fails as timed out so long after it began, in all that waits for it.
	 */
	uint64_t timeout_ms;
	deadline_t began;
	/* If not 0, stream_next() fails once a tree passes this many bytes, ENTRY_COST an entry. */
	uint64_t most_bytes;
	uint64_t bytes;
};

#define autocall CLEANUP(call_close)

void call_close(struct call *call);
/* DEADLINE, or the end of the call's own timeout if that comes first. */
deadline_t call_deadline(const struct call *call, deadline_t deadline);

/*
 * Connects, sends call->out and waits until the agent accepts, which yields its FLAGS. What it
 * sent after that stays in call->in. If the VM was lost, err->cause is ECANCELED.
 */
int call_begin(struct call *call, deadline_t deadline, uint64_t *flags, struct error *err);

struct identity {
	const char *id, *hostname;
	uint64_t flags;
	const char *authority; /* the certificate to trust, or null for a restored guest */
};

/* Gives a guest that has just booted or been restored the time, entropy and its identity. */
int call_greet(struct call *call, const struct identity *identity, deadline_t deadline,
	       uint64_t *flags, struct error *err);
/* Makes a request that has nothing but the time. */
int call_simply(struct call *call, enum frame_type type, deadline_t deadline, uint64_t *flags,
		struct error *err);
