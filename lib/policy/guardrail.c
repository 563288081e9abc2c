#include "policy/guardrail.h"

#include "base/list.h"

#define V4(a, b, c, d, bits) \
	{ \
		{ { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits) \
	}
#define V6(bits, ...) \
	{ \
		{ { __VA_ARGS__ } }, bits \
	}

/* The first entry that matches an address applies. */
static const struct guarded_range {
	struct prefix range;
	bool private;
	const char *name;
} guarded_ranges[] = {
	{ V4(0, 0, 0, 0, 8), false, "this network" },
	{ V4(127, 0, 0, 0, 8), false, "loopback" },
	{ V4(169, 254, 0, 0, 16), false, "link-local" },
	{ V4(100, 100, 100, 200, 32), false, "cloud metadata" },
	{ V4(168, 63, 129, 16, 32), false, "cloud metadata" },
	{ V4(192, 0, 0, 0, 24), false, "reserved" },
	{ V4(224, 0, 0, 0, 4), false, "multicast" },
	{ V4(240, 0, 0, 0, 4), false, "reserved" },
	{ V6(128, [15] = 1), false, "loopback" },
	{ V6(96, 0), false, "reserved" },
	{ V6(10, 0xfe, 0x80), false, "link-local" },
	{ V6(8, 0xff), false, "multicast" },
	{ V6(32, 0xfd, 0x00, 0x0e, 0xc2), false, "cloud metadata" },
	{ V6(32, 0xfd, 0x20, 0x00, 0xce), false, "cloud metadata" },
	{ V6(32, 0x20, 0x01), false, "reserved" }, /* Teredo embeds an IPv4 address */
	{ V4(10, 0, 0, 0, 8), true, "private" },
	{ V4(172, 16, 0, 0, 12), true, "private" },
	{ V4(192, 168, 0, 0, 16), true, "private" },
	{ V4(100, 64, 0, 0, 10), true, "private" },
	{ V4(198, 18, 0, 0, 15), true, "private" },
	{ V6(7, 0xfc), true, "private" },
	{ V6(10, 0xfe, 0xc0), true, "private" },
	{ V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), true, "private" },
};

static const struct ipv4_embedding {
	struct prefix range;
	size_t offset;
} ipv4_embeddings[] = {
	{ V6(96, 0, 0x64, 0xff, 0x9b), 12 }, /* NAT64 */
	{ V6(96, [8] = 0xff, 0xff), 12 },    /* SIIT (stateless translation) */
	{ V6(16, 0x20, 0x02), 2 },	     /* 6to4 */
};

int open_ranges_parse(const char *text, struct open_ranges *open_ranges, struct error *err)
{
	autolist struct list ranges = { 0 };

	list_split(&ranges, text ? text : "", ", \t");
	if (ranges.count > MAX_OPEN_RANGES)
		return fail(err, STATUS_INVALID, "more than %d address ranges", MAX_OPEN_RANGES);
	for (open_ranges->count = 0; open_ranges->count < ranges.count; open_ranges->count++)
		if (prefix_parse(ranges.items[open_ranges->count],
				 &open_ranges->ranges[open_ranges->count], err) < 0)
			return -1;
	return 0;
}

struct address guardrail_unwrap_ipv4(const struct address *address)
{
	for (size_t i = 0; i < COUNT(ipv4_embeddings); i++)
		if (prefix_contains(&ipv4_embeddings[i].range, address))
			return address_from_v4(address->bytes + ipv4_embeddings[i].offset);
	return *address;
}

struct address_class guardrail_classify(const struct address *address, bool is_host_address,
					const struct open_ranges *open_ranges)
{
	struct address_class address_class = { 0 };

	for (size_t i = COUNT(guarded_ranges); i-- > 0;)
		if (prefix_contains(&guarded_ranges[i].range, address))
			address_class = (struct address_class){ guarded_ranges[i].name,
								guarded_ranges[i].private,
								guarded_ranges[i].range.bits };
	if (is_host_address && (!address_class.guardrail || address_class.openable))
		address_class = (struct address_class){ .guardrail = "the host's own address" };
	for (size_t i = 0;
	     i < open_ranges->count && address_class.guardrail && !address_class.openable; i++)
		if (prefix_contains(&open_ranges->ranges[i], address))
			address_class = (struct address_class){ address_class.guardrail, true,
								open_ranges->ranges[i].bits };
	return address_class;
}

static unsigned raise_min_bits(unsigned min_bits, const struct prefix *guarded,
			       const struct prefix *range, bool include_nested)
{
	const struct address unwrapped = guardrail_unwrap_ipv4(&range->address);
	const bool overlaps = guarded->bits > range->bits
				      ? include_nested && prefix_contains(range, &guarded->address)
				      : prefix_contains(guarded, &range->address) ||
						prefix_contains(guarded, &unwrapped);
	const unsigned bits = guarded->bits ? guarded->bits : 1;

	return overlaps && bits > min_bits ? bits : min_bits;
}

unsigned guardrail_min_bits(const struct prefix *range, bool pinned,
			    const struct open_ranges *open_ranges)
{
	unsigned min_bits = 0;

	for (size_t i = 0; i < COUNT(guarded_ranges); i++)
		min_bits = raise_min_bits(min_bits, &guarded_ranges[i].range, range,
					  pinned && guarded_ranges[i].private);
	/* Any open range may contain one of this host's own addresses. */
	for (size_t i = 0; i < open_ranges->count; i++)
		min_bits = raise_min_bits(min_bits, &open_ranges->ranges[i], range, pinned);
	return min_bits;
}

static bool lies_inside(const struct prefix *inner, const struct prefix *outer)
{
	return inner->bits > outer->bits && prefix_contains(outer, &inner->address);
}

/* Whether all addresses in RANGE have the same class, not counting the host's own addresses. */
static bool is_uniform(const struct prefix *range, const struct open_ranges *open_ranges)
{
	bool uniform = true;

	for (size_t i = 0; i < COUNT(guarded_ranges); i++)
		uniform &= !lies_inside(&guarded_ranges[i].range, range);
	for (size_t i = 0; i < open_ranges->count; i++)
		uniform &= !lies_inside(&open_ranges->ranges[i], range);
	return uniform;
}

/*
 * Splits PART in half until each piece is uniform. BITS is the prefix length of the rule's whole
 * range, which contains PART.
 */
static const char *blocking_guardrail(struct prefix part, unsigned bits, bool is_host_address,
				      const struct open_ranges *open_ranges)
{
	if (is_uniform(&part, open_ranges)) {
		const struct address_class address_class =
			guardrail_classify(&part.address, is_host_address, open_ranges);

		return address_class.openable && bits >= address_class.min_bits
			       ? NULL
			       : address_class.guardrail;
	}

	const unsigned split = part.bits++;
	const char *lower = blocking_guardrail(part, bits, is_host_address, open_ranges);

	part.address.bytes[split / 8] |= (uint8_t)(0x80U >> split % 8);
	return lower && blocking_guardrail(part, bits, is_host_address, open_ranges) ? lower : NULL;
}

const char *guardrail_blocking_range(const struct prefix *range, bool pinned, bool is_host_address,
				     const struct open_ranges *open_ranges)
{
	struct prefix effective = *range;

	/* The gateway checks the embedded IPv4 address, so convert the range to IPv4. */
	for (size_t i = 0; i < COUNT(ipv4_embeddings); i++) {
		const unsigned start = 8 * (unsigned)ipv4_embeddings[i].offset;

		if (range->bits >= start &&
		    prefix_contains(&ipv4_embeddings[i].range, &range->address))
			effective =
				(struct prefix){ guardrail_unwrap_ipv4(&range->address),
						 range->bits - start < 32 ? 96 + range->bits - start
									  : 128 };
	}
	return blocking_guardrail(effective, pinned ? 128 : range->bits, is_host_address,
				  open_ranges);
}
