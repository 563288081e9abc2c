/* Guardrails: the addresses that are not simply public. */
#pragma once

#include "net/address.h"

#define MAX_OPENED 32

/* The ranges for which space.conf lifts the guardrails, leaving them as closed as private ones. */
struct openings {
	struct prefix ranges[MAX_OPENED];
	size_t count;
};

struct standing {
	const char *guardrail; /* null for a public address */
	bool private;	       /* a rule can open it, */
	unsigned bits;	       /* if the rule's range is no wider than this */
};

/* TEXT is ranges separated by commas or spaces, or null. */
int openings_parse(const char *text, struct openings *openings, struct error *err);

/* OWN says that the address is one of this host's. */
struct standing guard_classify(const struct address *address, bool own,
			       const struct openings *openings);

/*
 * How narrow a rule's range must be to open all the guarded addresses that RANGE does, or 0 if it
 * opens none. One that a name is PINNED to also opens the private ranges inside it.
 */
unsigned guard_depth(const struct prefix *range, bool pinned, const struct openings *openings);

/*
 * Returns the guardrail that keeps an allow for RANGE from ever opening any address in it, or NULL.
 * PINNED is as above. OWN says that RANGE is a single address, and this host's.
 */
const char *guard_blocks_all(const struct prefix *range, bool pinned, bool own,
			     const struct openings *openings);

/* The IPv4 address that a translator or a tunnel would take ADDRESS for, or else ADDRESS. */
struct address guard_unwrap(const struct address *address);
