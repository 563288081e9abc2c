#include "dns/message.h"

#include <resolv.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "dns/rdata.h"

#define IS_RESPONSE 0x8000
#define IS_TRUNCATED 0x0200
#define RECURSION_DESIRED 0x0100
#define RECURSION_AVAILABLE 0x0080
#define POINTER_TO_QUESTION 0xc00c
/* A datagram of this size is not fragmented on any common path. */
#define MAX_UDP_SIZE 1232
#define OPT_RECORD_SIZE (1 + NS_RRFIXEDSZ)
/* What is left of the largest message after the header, the longest question and an OPT record. */
#define MAX_RECORD_BYTES (NS_MAXMSG - NS_HFIXEDSZ - NS_MAXCDNAME - NS_QFIXEDSZ - OPT_RECORD_SIZE)

static void add_16(struct buf *out, size_t value)
{
	buf_add(out, (const uint8_t[]){ (uint8_t)(value >> 8), (uint8_t)value }, 2);
}

static bool read_question(const struct buf *bytes, ns_msg *message, struct dns_query *query)
{
	ns_rr question;

	if (bytes->size < NS_HFIXEDSZ ||
	    ns_initparse((const uint8_t *)bytes->data, (int)bytes->size, message) < 0 ||
	    ns_msg_getflag(*message, ns_f_opcode) != ns_o_query ||
	    ns_msg_count(*message, ns_s_qd) != 1 ||
	    ns_parserr(message, ns_s_qd, 0, &question) < 0 || question.rr_class != ns_c_in)
		return false;
	query->id = ns_msg_id(*message);
	query->type = question.type;
	query->udp_size = 0;
	return COPY_INTO(query->name, question.name);
}

bool dns_read_query(const struct buf *message, struct dns_query *query)
{
	ns_msg parsed;
	ns_rr record;

	if (!read_question(message, &parsed, query) || ns_msg_getflag(parsed, ns_f_qr))
		return false;
	for (int i = 0; ns_parserr(&parsed, ns_s_ar, i, &record) == 0; i++)
		if (record.type == ns_t_opt)
			query->udp_size = record.rr_class < NS_PACKETSZ	   ? NS_PACKETSZ
					  : record.rr_class > MAX_UDP_SIZE ? MAX_UDP_SIZE
									   : record.rr_class;
	return true;
}

static void add_name(struct buf *out, const char *text)
{
	uint8_t name[NS_MAXCDNAME] = { 0 };
	const int size = dn_comp(text, name, sizeof name, NULL, NULL);

	buf_add(out, name, size > 0 ? (size_t)size : 1);
}

static void write_question(struct buf *out, const struct dns_query *query, size_t flags,
			   const struct dns_records *records, size_t additional)
{
	const size_t header[] = { query->id, flags, 1, records->answers, records->authorities,
				  additional };

	for (size_t i = 0; i < COUNT(header); i++)
		add_16(out, header[i]);
	add_name(out, query->name);
	add_16(out, query->type);
	add_16(out, ns_c_in);
}

void dns_write_query(struct buf *out, const struct dns_query *query)
{
	write_question(out, query, RECURSION_DESIRED, &(struct dns_records){ 0 }, 0);
}

/* A null OWNER means the queried name. */
static void add_record(struct buf *out, const char *owner, uint16_t type, uint32_t ttl,
		       const void *data, size_t size)
{
	const size_t fields[] = { type, ns_c_in, ttl >> 16, ttl, size };

	if (owner)
		add_name(out, owner);
	else
		add_16(out, POINTER_TO_QUESTION);
	for (size_t i = 0; i < COUNT(fields); i++)
		add_16(out, fields[i]);
	buf_add(out, data, size);
}

/*
 * Returns whether RECORD belongs to OWNER, and follows a CNAME by changing OWNER. This relies on
 * resolvers listing the chain in order.
 */
static bool follow_chain(const ns_msg *message, const ns_rr *record, char owner[NS_MAXDNAME])
{
	if (record->rr_class != ns_c_in || strcasecmp(record->name, owner) != 0)
		return false;
	if (record->type == ns_t_cname && dn_expand(ns_msg_base(*message), ns_msg_end(*message),
						    record->rdata, owner, NS_MAXDNAME) < 0)
		*owner = '\0';
	return true;
}

static void read_address(const ns_rr *record, uint16_t type, struct dns_answer *answer)
{
	if (record->ttl < answer->ttl)
		answer->ttl = record->ttl;
	if (record->type != type || answer->count == DNS_MAX_ADDRESSES)
		return;
	if (type == ns_t_a && record->rdlength == NS_INADDRSZ)
		answer->addresses[answer->count++] = address_from_v4(record->rdata);
	else if (type == ns_t_aaaa && record->rdlength == NS_IN6ADDRSZ)
		memcpy(answer->addresses[answer->count++].bytes, record->rdata, NS_IN6ADDRSZ);
}

static bool read_response(const struct buf *bytes, const struct dns_query *query, ns_msg *message,
			  struct dns_query *echoed)
{
	return read_question(bytes, message, echoed) && ns_msg_getflag(*message, ns_f_qr) &&
	       echoed->id == query->id && echoed->type == query->type &&
	       strcasecmp(echoed->name, query->name) == 0;
}

bool dns_read_answer(const struct buf *message, const struct dns_query *query,
		     struct dns_answer *answer)
{
	struct dns_query echoed;
	ns_msg parsed;
	ns_rr record;

	if (!read_response(message, query, &parsed, &echoed))
		return false;
	answer->code = (ns_rcode)ns_msg_getflag(parsed, ns_f_rcode);
	answer->truncated = ns_msg_getflag(parsed, ns_f_tc);
	for (int i = 0; ns_parserr(&parsed, ns_s_an, i, &record) == 0; i++)
		if (follow_chain(&parsed, &record, echoed.name))
			read_address(&record, query->type, answer);
	return true;
}

void dns_write_answer(struct buf *out, const struct dns_query *query,
		      const struct dns_answer *answer)
{
	autorecords struct dns_records records = { .code = answer->code };

	/* 12 records fit in a 512-byte datagram even after the longest name. */
	for (size_t i = 0; i < answer->count && query->type == ns_t_a && records.answers < 12;
	     i++) {
		if (!address_is_v4(&answer->addresses[i]))
			continue;
		add_record(&records.bytes, NULL, ns_t_a, answer->ttl,
			   answer->addresses[i].bytes + NS_IN6ADDRSZ - NS_INADDRSZ, NS_INADDRSZ);
		records.answers++;
	}
	dns_write_records(out, query, &records, false);
}

static bool is_wanted(const ns_rr *record, uint16_t type)
{
	return record->type != ns_t_a && record->type != ns_t_aaaa && record->type != ns_t_opt &&
	       (record->type == type || record->type == ns_t_cname || type == ns_t_any);
}

static bool copy_record(const ns_msg *message, const ns_rr *record, const struct dns_query *query,
			uint32_t max_ttl, struct buf *out)
{
	autobuf struct buf data = { 0 };

	if (!dns_copy_rdata(message, record, &data))
		return false;
	add_record(out, strcasecmp(record->name, query->name) ? record->name : NULL, record->type,
		   record->ttl < max_ttl ? record->ttl : max_ttl, data.data, data.size);
	return out->size <= MAX_RECORD_BYTES;
}

bool dns_read_records(const struct buf *message, const struct dns_query *query, uint32_t max_ttl,
		      struct dns_records *records)
{
	autorecords struct dns_records read = { 0 };
	struct dns_query echoed;
	ns_msg parsed;
	ns_rr record;

	if (!read_response(message, query, &parsed, &echoed))
		return false;
	read.code = (ns_rcode)ns_msg_getflag(parsed, ns_f_rcode);
	for (int i = 0; i < ns_msg_count(parsed, ns_s_an); i++) {
		if (ns_parserr(&parsed, ns_s_an, i, &record) < 0)
			return false;
		if (!follow_chain(&parsed, &record, echoed.name) ||
		    !is_wanted(&record, query->type))
			continue;
		if (!copy_record(&parsed, &record, query, max_ttl, &read.bytes))
			return false;
		read.answers++;
	}
	for (int i = 0; !read.authorities && ns_parserr(&parsed, ns_s_ns, i, &record) == 0; i++) {
		if (record.type != ns_t_soa)
			continue;
		if (!copy_record(&parsed, &record, query, max_ttl, &read.bytes))
			return false;
		read.authorities++;
	}
	*records = read;
	read.bytes = (struct buf){ 0 };
	return true;
}

void dns_records_add_ptr(struct dns_records *records, const char *name, uint32_t ttl)
{
	autobuf struct buf data = { 0 };

	add_name(&data, name);
	add_record(&records->bytes, NULL, ns_t_ptr, ttl, data.data, data.size);
	records->answers++;
}

static void write_response(struct buf *out, const struct dns_query *query, size_t flags,
			   const struct dns_records *records)
{
	static const uint8_t opt_record[OPT_RECORD_SIZE] = { 0, 0, ns_t_opt, MAX_UDP_SIZE >> 8,
							     MAX_UDP_SIZE & 0xff };

	write_question(out, query, IS_RESPONSE | RECURSION_DESIRED | RECURSION_AVAILABLE | flags,
		       records, query->udp_size != 0);
	buf_add(out, records->bytes.data, records->bytes.size);
	buf_add(out, opt_record, query->udp_size ? sizeof opt_record : 0);
}

void dns_write_records(struct buf *out, const struct dns_query *query,
		       const struct dns_records *records, bool over_tcp)
{
	autobuf struct buf whole = { 0 };

	write_response(&whole, query, records->code, records);
	if (over_tcp || whole.size <= NS_PACKETSZ || whole.size <= query->udp_size)
		buf_move(out, &whole, whole.size);
	else
		write_response(out, query, IS_TRUNCATED | records->code,
			       &(struct dns_records){ 0 });
}

void dns_records_free(struct dns_records *records)
{
	buf_free(&records->bytes);
}

void dns_frame(struct buf *out, struct buf *message)
{
	add_16(out, message->size);
	buf_move(out, message, message->size);
}

bool dns_unframe(struct buf *in, struct buf *message)
{
	const size_t size =
		in->size < 2 ? 0 : (size_t)((uint8_t)in->data[0] << 8 | (uint8_t)in->data[1]);

	if (in->size < 2 + size)
		return false;
	buf_consume(in, 2);
	buf_move(message, in, size);
	return true;
}
