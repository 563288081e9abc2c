#include "dns/record_type.h"

#include "dns/rdata.h"

static const struct type_name {
	uint16_t type;
	const char *name;
} names[] = {
	{ ns_t_a, "A" },	   { ns_t_ns, "NS" },
	{ ns_t_cname, "CNAME" },   { ns_t_soa, "SOA" },
	{ ns_t_ptr, "PTR" },	   { ns_t_mx, "MX" },
	{ ns_t_txt, "TXT" },	   { ns_t_aaaa, "AAAA" },
	{ ns_t_srv, "SRV" },	   { ns_t_naptr, "NAPTR" },
	{ ns_t_ds, "DS" },	   { ns_t_sshfp, "SSHFP" },
	{ ns_t_dnskey, "DNSKEY" }, { ns_t_tlsa, "TLSA" },
	{ DNS_TYPE_SVCB, "SVCB" }, { DNS_TYPE_HTTPS, "HTTPS" },
	{ ns_t_axfr, "AXFR" },	   { ns_t_any, "ANY" },
	{ ns_t_caa, "CAA" },
};

char *dns_type_name(uint16_t type)
{
	items_each(known, names, COUNT(names))
		if (known->type == type)
			return copy_string(known->name);
	return format_string("TYPE%u", type);
}

bool dns_type_is_queryable(uint16_t type)
{
	/* RFC 6895 reserves 128 to 255 for types that are not data. The last of them is ANY. */
	return type != 0 && type != ns_t_opt && (type < 128 || type >= ns_t_any);
}
