/* The decision: a pure function, which the gateway and `space-net check` both call. */
#pragma once

#include "policy/guard.h"
#include "policy/policy.h"

enum protocol {
	PROTOCOL_DNS,
	PROTOCOL_HTTP,	/* a plain request */
	PROTOCOL_HTTPS, /* a request inside TLS that we have opened */
	PROTOCOL_TLS,	/* relayed unopened */
	PROTOCOL_TCP,	/* anything else */
	PROTOCOLS,
};

extern const char *const protocol_names[PROTOCOLS];

/* Where an address came from. A rule for a name vouches only for one that we looked up. */
enum provenance {
	NO_ADDRESS, /* the name is asked about by itself, before any look-up */
	GUEST_CHOSE,
	WE_RESOLVED,
	SOMEWHERE_PUBLIC, /* no look-up of ours: the name is taken to lead to some public address */
};

struct question {
	enum protocol protocol;
	const char *name; /* normalised, or null */
	enum provenance provenance;
	struct address address;
	bool own; /* see question_set_address() */
	uint16_t port;
	const char *method, *target; /* for HTTP and HTTPS */
};

struct verdict {
	bool allowed;
	bool by_name;	 /* a rule for the name allowed it */
	bool by_default; /* no rule or guardrail had anything to say */
	bool narrow;	 /* the method or the path could have mattered */
	char rule[400];
};

bool question_has_address(const struct question *question);
/* The one step that is not pure: it asks the kernel whether the address is this host's. */
void question_set_address(struct question *question, enum provenance provenance,
			  const struct address *address);

struct verdict policy_decide(const struct policy *policy, const struct openings *openings,
			     const struct question *question);

/* Whether TLS with this name, address and port is to be opened, so that its requests are judged. */
bool policy_inspects(const struct policy *policy, const struct question *question);
/* Whether it may be, for the sake of a secret. */
bool policy_may_inspect(const struct policy *policy, const struct question *question);
