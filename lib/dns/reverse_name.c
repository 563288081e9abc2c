#include "dns/reverse_name.h"

#include "base/text.h"

#define IPV6_DIGITS 32

bool dns_reverse_name_parse(const char *name, struct address *address)
{
	autolist struct list labels = { 0 };
	autobuf struct buf text = { 0 };

	list_split(&labels, name, ".");
	if (ends_with(name, ".in-addr.arpa") && labels.count == 4 + 2) {
		buf_printf(&text, "%s.%s.%s.%s", labels.items[3], labels.items[2], labels.items[1],
			   labels.items[0]);
		return address_parse(buf_string(&text), address);
	}
	if (!ends_with(name, ".ip6.arpa") || labels.count != IPV6_DIGITS + 2)
		return false;
	for (size_t i = IPV6_DIGITS; i-- > 0;)
		buf_add_string(&text, labels.items[i]);
	return hex_decode(address->bytes, sizeof address->bytes, buf_string(&text));
}
