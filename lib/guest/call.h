/* The host's side of a call to the guest agent. Nothing that the agent answers is trusted. */
#pragma once

#include "base/clock.h"
#include "guest/protocol.h"

struct call {
	int socket; /* made in the sandbox's network namespace; the call owns it */
	int cancel; /* becomes readable when the VM is lost; borrowed */
	struct buf in, out;
	/* If set, it is called ten times a second while call_begin() waits. */
	void (*meanwhile)(void *context);
	void *context;
};

#define autocall CLEANUP(call_close)

void call_close(struct call *call);

/*
 * Connects, sends call->out and waits until the agent accepts, which yields its FLAGS. What it
 * sent after that stays in call->in. If the VM was lost, err->cause is ECANCELED.
 */
int call_begin(struct call *call, deadline_t deadline, uint64_t *flags, struct error *err);

struct identity {
	const char *id, *hostname;
	uint64_t flags;
	const char
		*authority; /* the certificate to trust; null for a restored guest, which has it */
};

/* Gives a guest that has just booted or been restored the time, entropy and its identity. */
int call_greet(struct call *call, const struct identity *identity, deadline_t deadline,
	       struct error *err);
/* Makes a request that has nothing but the time. */
int call_simply(struct call *call, enum frame_type type, deadline_t deadline, uint64_t *flags,
		struct error *err);
