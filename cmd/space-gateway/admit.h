/*
 * From what the guest wants to an open connection. The guest chooses a name, and we alone choose
 * the address: the one that it dialled counts only for rules about addresses.
 */
#pragma once

#include "channel.h"

struct connection {
	struct flow *flow;
	struct channel guest;
	struct address address; /* as dialled */
	uint16_t port;
	char *server_name; /* once we have opened its TLS */
};

struct admission {
	struct question question; /* set protocol, name, method and target; the rest is filled in */
	struct verdict verdict;
	bool look_up; /* it is allowed so far, and where it leads is for our look-up to say */
};

/* Judges without sending anything. */
bool admit(const struct connection *connection, struct admission *admission);
/* Whether it may go to the address of an EARLIER question about its name. If so, completes it. */
bool admit_again(const struct connection *connection, const struct question *earlier,
		 struct admission *admission);
/* For bytes that name no host. NAME is set to one that we resolved to the address, for the caller
 * to free. */
bool admit_tcp(const struct connection *connection, struct admission *admission, char **name);

/*
 * Looks up and dials what was admitted, and holds GRANT for it. Logs the verdict or the failure. If
 * the addresses turn out to be forbidden, the error is STATUS_DENIED with the rule.
 */
int admission_open(struct connection *connection, struct admission *admission, bool tunnel,
		   struct grant *grant, struct channel *upstream, struct error *err);
