/*
 * Fuzzes DNS messages as they arrive over TCP: a guest's queries, and a resolver's answers to them.
 */
#include "fuzz.h"

#include "dns/message.h"
#include "dns/reverse_name.h"

#define MAX_OVER_UDP 512

static void check_query_round_trip(const struct dns_query *query)
{
	autobuf struct buf message = { 0 };
	struct dns_query read;

	dns_write_query(&message, query);
	holds(dns_read_query(&message, &read));
	holds(read.id == query->id && read.type == query->type && same(read.name, query->name));
}

static void check_answer_round_trip(const struct dns_query *query, const struct dns_answer *answer)
{
	autobuf struct buf message = { 0 };
	struct dns_answer read = { .ttl = UINT32_MAX };

	holds(answer->count <= DNS_MAX_ADDRESSES);
	dns_write_answer(&message, query, answer);
	holds(message.size <= MAX_OVER_UDP && dns_read_answer(&message, query, &read));
	holds(read.code == answer->code && read.count <= answer->count);
	for (size_t i = 0; i < read.count; i++)
		holds(address_same(&read.addresses[i], &answer->addresses[i]));
}

/* The records that the guest is sent must be well-formed, and have nothing left to remove. */
static bool check_records(const struct buf *response, const struct dns_query *query)
{
	autorecords struct dns_records records = { 0 };
	autorecords struct dns_records again = { 0 };
	autobuf struct buf stream = { 0 };
	autobuf struct buf datagram = { 0 };

	if (!dns_read_records(response, query, 60, &records))
		return false;
	dns_write_records(&datagram, query, &records, false);
	holds(datagram.size <= (query->udp_size ? query->udp_size : MAX_OVER_UDP));
	dns_write_records(&stream, query, &records, true);
	holds(stream.size <= NS_MAXMSG && dns_read_records(&stream, query, 60, &again));
	holds(again.code == records.code && same_bytes(&again.bytes, &records.bytes));
	return true;
}

static bool read_messages(struct feed *feed, struct buf *transcript)
{
	autobuf struct buf in = { 0 };
	struct dns_query query = { 0 }, next;
	bool valid = true;

	for (bool more = true; more && valid;) {
		autobuf struct buf message = { 0 };
		struct dns_answer answer = { .ttl = UINT32_MAX };

		if (!dns_unframe(&in, &message)) {
			more = feed_more(feed, &in);
		} else if (dns_read_query(&message, &next)) {
			query = next;
			check_query_round_trip(&query);
			buf_printf(transcript, "%s %d\n", query.name,
				   dns_reverse_name_parse(query.name, &(struct address){ 0 }));
		} else if ((valid = dns_read_answer(&message, &query, &answer))) {
			check_answer_round_trip(&query, &answer);
			valid = check_records(&message, &query);
			buf_printf(transcript, "%zu\n", answer.count);
		}
	}
	return valid && !in.size;
}

bool fuzz(const struct buf *input)
{
	autobuf struct buf transcript = { 0 };

	return read_whole_and_in_pieces(input, read_messages, &transcript);
}
