/*
 * The gateway's own caching DNS client. A look-up sends the name out of the sandbox, so a name from
 * the guest must first have been allowed by the policy.
 */
#pragma once

#include "dns/message.h"
#include "flow.h"

/*
 * Always returns an answer, with the code ns_r_servfail if no resolver replied, or ns_r_refused if
 * the rate limit prevented the look-up. IPv4 addresses come first.
 */
struct dns_answer dns_resolve(struct flow *flow, const char *name);
/*
 * Looks up the records of any TYPE but A and AAAA, with no cache. The result has a code as above,
 * and the caller frees it.
 */
struct dns_records dns_resolve_records(struct flow *flow, const char *name, uint16_t type);
/* Returns a message that explains why an answer with this CODE is empty. */
const char *dns_resolve_error(ns_rcode code);
