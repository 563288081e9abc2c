#include "dns/rdata.h"

/* The parameters of SVCB and HTTPS records (RFC 9460). */
enum {
	KEY_MANDATORY = 0,
	KEY_IPV4_HINT = 4,
	KEY_ECH = 5,
	KEY_IPV6_HINT = 6,
};

/*
 * The types whose data may contain compressed names (RFC 3597, section 4). Such data starts with
 * fixed bytes, then strings, and then names. All other data has no reference to its message.
 */
static const struct layout {
	uint16_t type;
	uint8_t fixed_bytes, strings, names;
} layouts[] = {
	{ ns_t_ns, 0, 0, 1 },	    { ns_t_md, 0, 0, 1 },	 { ns_t_mf, 0, 0, 1 },
	{ ns_t_cname, 0, 0, 1 },    { ns_t_soa, 0, 0, 2 },	 { ns_t_mb, 0, 0, 1 },
	{ ns_t_mg, 0, 0, 1 },	    { ns_t_mr, 0, 0, 1 },	 { ns_t_ptr, 0, 0, 1 },
	{ ns_t_minfo, 0, 0, 2 },    { ns_t_mx, 2, 0, 1 },	 { ns_t_rp, 0, 0, 2 },
	{ ns_t_afsdb, 2, 0, 1 },    { ns_t_rt, 2, 0, 1 },	 { ns_t_sig, 18, 0, 1 },
	{ ns_t_px, 2, 0, 2 },	    { ns_t_nxt, 0, 0, 1 },	 { ns_t_srv, 6, 0, 1 },
	{ ns_t_naptr, 4, 3, 1 },    { ns_t_kx, 2, 0, 1 },	 { ns_t_dname, 0, 0, 1 },
	{ DNS_TYPE_SVCB, 2, 0, 1 }, { DNS_TYPE_HTTPS, 2, 0, 1 },
};

/* The part of a record's data that has not been copied yet. */
struct rest {
	const uint8_t *at;
	size_t size;
};

static bool copy_some(struct rest *rest, size_t size, struct buf *out)
{
	if (size > rest->size)
		return false;
	buf_add(out, rest->at, size);
	*rest = (struct rest){ rest->at + size, rest->size - size };
	return true;
}

static bool copy_name(const ns_msg *message, struct rest *rest, struct buf *out)
{
	uint8_t name[NS_MAXCDNAME];
	const int used = ns_name_unpack(ns_msg_base(*message), ns_msg_end(*message), rest->at, name,
					sizeof name);
	size_t size = 0;

	if (used < 0 || (size_t)used > rest->size)
		return false;
	while (name[size])
		size += 1U + name[size];
	buf_add(out, name, size + 1);
	*rest = (struct rest){ rest->at + used, rest->size - (size_t)used };
	return true;
}

static bool copy_start(const ns_msg *message, const struct layout *layout, struct rest *rest,
		       struct buf *out)
{
	bool valid = copy_some(rest, layout->fixed_bytes, out);

	for (size_t i = 0; valid && i < layout->strings; i++)
		valid = rest->size && copy_some(rest, 1U + *rest->at, out);
	for (size_t i = 0; valid && i < layout->names; i++)
		valid = copy_name(message, rest, out);
	return valid;
}

static bool is_removed(unsigned key)
{
	return key == KEY_IPV4_HINT || key == KEY_ECH || key == KEY_IPV6_HINT;
}

/* A client ignores a record that lacks a parameter which the record lists as mandatory. */
static void copy_mandatory_keys(const struct buf *value, struct buf *out)
{
	autobuf struct buf kept = { 0 };
	uint8_t head[2 * NS_INT16SZ] = { 0 };

	for (size_t at = 0; at + NS_INT16SZ <= value->size; at += NS_INT16SZ)
		if (!is_removed(ns_get16((const uint8_t *)value->data + at)))
			buf_add(&kept, value->data + at, NS_INT16SZ);
	if (!kept.size)
		return;
	ns_put16((unsigned)kept.size, head + NS_INT16SZ);
	buf_add(out, head, sizeof head);
	buf_move(out, &kept, kept.size);
}

static bool copy_parameters(struct rest *rest, struct buf *out)
{
	const size_t head_size = (size_t)2 * NS_INT16SZ;

	while (rest->size >= head_size) {
		const unsigned key = ns_get16(rest->at);
		autobuf struct buf parameter = { 0 };

		if (!copy_some(rest, head_size + ns_get16(rest->at + NS_INT16SZ), &parameter))
			return false;
		if (key == KEY_MANDATORY) {
			buf_consume(&parameter, head_size);
			copy_mandatory_keys(&parameter, out);
		} else if (!is_removed(key)) {
			buf_move(out, &parameter, parameter.size);
		}
	}
	return !rest->size;
}

bool dns_copy_rdata(const ns_msg *message, const ns_rr *record, struct buf *out)
{
	struct rest rest = { record->rdata, record->rdlength };

	items_each(layout, layouts, COUNT(layouts))
		if (layout->type == record->type && !copy_start(message, layout, &rest, out))
			return false;
	return record->type == DNS_TYPE_SVCB || record->type == DNS_TYPE_HTTPS
		       ? copy_parameters(&rest, out)
		       : copy_some(&rest, rest.size, out);
}
