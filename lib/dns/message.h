/* DNS messages. None is passed on: each is read into these, and a new one is built. */
#pragma once

#include <arpa/nameser.h>

#include "base/buf.h"
#include "net/address.h"

#define DNS_MAX_ADDRESSES 16

struct dns_query {
	uint16_t id, type;
	char name[NS_MAXDNAME]; /* in the case it came in, with odd bytes escaped */
};

struct dns_answer {
	ns_rcode code;
	bool truncated;
	uint32_t ttl;
	struct address addresses[DNS_MAX_ADDRESSES];
	size_t count;
};

/* Accepts only a standard query with one question of the Internet class. */
bool dns_read_query(const struct buf *message, struct dns_query *query);
void dns_write_query(struct buf *out, const struct dns_query *query);

/* Accepts only a response to QUERY, and adds the addresses that its name leads to. */
bool dns_read_answer(const struct buf *message, const struct dns_query *query,
		     struct dns_answer *answer);
/* Of the addresses, it gives those of IPv4, and those only to a query for them. */
void dns_write_answer(struct buf *out, const struct dns_query *query,
		      const struct dns_answer *answer);

/* Over TCP, each follows its length. The first empties MESSAGE; the second returns false if IN has
 * no whole one. */
void dns_frame(struct buf *out, struct buf *message);
bool dns_unframe(struct buf *in, struct buf *message);
