/*
 * Parses and builds DNS messages. No message is ever forwarded as it is: each is parsed into these
 * structs, and a new message is built from them.
 */
#pragma once

#include <arpa/nameser.h>

#include "base/buf.h"
#include "net/address.h"

#define DNS_MAX_ADDRESSES 16

struct dns_query {
	uint16_t id, type;
	char name[NS_MAXDNAME]; /* in its original case, with unusual bytes escaped */
	uint16_t udp_size;	/* the largest datagram that the client accepts; 0 without EDNS */
};

struct dns_answer {
	ns_rcode code;
	bool truncated;
	uint32_t ttl;
	struct address addresses[DNS_MAX_ADDRESSES];
	size_t count;
};

/* The answer to a query for anything but addresses. A zeroed struct is an empty answer. */
struct dns_records {
	ns_rcode code;
	uint16_t answers, authorities;
	struct buf bytes; /* both sections as on the wire; a name can point only to the question */
};

#define autorecords CLEANUP(dns_records_free)

/* Accepts only a standard query with one question, of class IN. */
bool dns_read_query(const struct buf *message, struct dns_query *query);
/* Writes only the ID, the name and the type. */
void dns_write_query(struct buf *out, const struct dns_query *query);

/*
 * Accepts only a response to QUERY. Adds to ANSWER the addresses that the queried name resolves to,
 * following CNAMEs.
 */
bool dns_read_answer(const struct buf *message, const struct dns_query *query,
		     struct dns_answer *answer);
/* Writes only the IPv4 addresses of ANSWER, and only if QUERY is of type A. */
void dns_write_answer(struct buf *out, const struct dns_query *query,
		      const struct dns_answer *answer);

/*
 * Accepts only a well-formed response to QUERY. Fills in the empty RECORDS with the CNAME chain and
 * the records at its end, or with the SOA record of a negative answer. Addresses and all additional
 * records are left out, the data is filtered by dns_copy_rdata(), and no TTL exceeds MAX_TTL.
 */
bool dns_read_records(const struct buf *message, const struct dns_query *query, uint32_t max_ttl,
		      struct dns_records *records);
/* Adds the answer that the queried name is the reverse name of the host NAME. */
void dns_records_add_ptr(struct dns_records *records, const char *name, uint32_t ttl);
/* If the records do not fit in the client's datagram, the response says so and has no records. */
void dns_write_records(struct buf *out, const struct dns_query *query,
		       const struct dns_records *records, bool over_tcp);
void dns_records_free(struct dns_records *records);

/*
 * Over TCP, each message is preceded by its length. dns_frame() empties MESSAGE. dns_unframe()
 * returns false if IN has no complete message.
 */
void dns_frame(struct buf *out, struct buf *message);
bool dns_unframe(struct buf *in, struct buf *message);
