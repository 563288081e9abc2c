/*
 * The nftables rules of a sandbox's namespace. In nft(8)'s words:
 *
 *   table ip space { chain trap { type filter hook prerouting; policy drop
 *     iifname egress ip saddr GUEST tcp tproxy to HOST:7003 accept
 *     iifname egress ip saddr GUEST udp tproxy to HOST:53 accept
 *     iifname egress ip saddr GUEST icmp type echo-request accept
 *     iifname control ip daddr CONTROL_HOST accept
 *     iifname egress reject } }
 *
 * A rate limit adds two chains to that table:
 *
 *   chain from-guest { type filter hook prerouting priority -1
 *     iifname egress limit rate over RATE bytes/second drop }
 *   chain to-guest { type filter hook postrouting
 *     oifname egress limit rate over RATE bytes/second drop }
 *
 * IPv6 needs no rule: it is off in the namespace, and the guest has no address or route for it.
 */
#include <errno.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <stddef.h>

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/text.h"
#include "net/netns.h"
#include "net/tproxy.h"

#define TABLE "space"
/* Added to one second's worth of bytes, so that the largest packet always fits. */
#define BURST_BYTES (64 << 10)

struct chain {
	const char *name;
	uint32_t hook;
	int32_t priority;
	uint32_t policy;
};

static const struct chain tproxy_chain = { "trap", NF_INET_PRE_ROUTING, 0, NF_DROP };
static const struct chain from_guest_chain = { "from-guest", NF_INET_PRE_ROUTING, -1, NF_ACCEPT };
static const struct chain to_guest_chain = { "to-guest", NF_INET_POST_ROUTING, 0, NF_ACCEPT };

/* One nftables transaction. The rules are fixed, and fill only a fraction of the buffer. */
struct batch {
	_Alignas(struct nlmsghdr) char bytes[16384];
	size_t size;
	struct nlmsghdr *last;
};

static struct nlmsghdr *begin(struct batch *batch, uint16_t type)
{
	return nftnl_nlmsg_build_hdr(batch->bytes + batch->size, type, NFPROTO_IPV4,
				     NLM_F_CREATE | NLM_F_APPEND, 0);
}

static void end(struct batch *batch)
{
	batch->last = (void *)(batch->bytes + batch->size);
	batch->size += batch->last->nlmsg_len;
}

static void add_chain(struct batch *batch, const struct chain *wanted)
{
	struct nftnl_table *table = or_abort(nftnl_table_alloc());
	struct nftnl_chain *chain = or_abort(nftnl_chain_alloc());

	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(begin(batch, NFT_MSG_NEWTABLE), table);
	end(batch);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, wanted->name);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, wanted->hook);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, wanted->priority);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, wanted->policy);
	nftnl_chain_nlmsg_build_payload(begin(batch, NFT_MSG_NEWCHAIN), chain);
	end(batch);
	nftnl_chain_free(chain);
	nftnl_table_free(table);
}

static struct nftnl_rule *new_rule(const struct chain *chain)
{
	struct nftnl_rule *rule = or_abort(nftnl_rule_alloc());

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain->name);
	return rule;
}

static void add_rule(struct batch *batch, struct nftnl_rule *rule)
{
	nftnl_rule_nlmsg_build_payload(begin(batch, NFT_MSG_NEWRULE), rule);
	end(batch);
	nftnl_rule_free(rule);
}

static struct nftnl_expr *add_expr(struct nftnl_rule *rule, const char *kind)
{
	struct nftnl_expr *expr = or_abort(nftnl_expr_alloc(kind));

	nftnl_rule_add_expr(rule, expr);
	return expr;
}

static void compare(struct nftnl_rule *rule, const void *value, uint32_t size)
{
	struct nftnl_expr *expr = add_expr(rule, "cmp");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
	nftnl_expr_set(expr, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(struct nftnl_rule *rule, uint32_t key, const void *value, uint32_t size)
{
	struct nftnl_expr *expr = add_expr(rule, "meta");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_DREG, NFT_REG_1);
	compare(rule, value, size);
}

static void match_payload(struct nftnl_rule *rule, uint32_t header, uint32_t offset,
			  const void *value, uint32_t size)
{
	struct nftnl_expr *expr = add_expr(rule, "payload");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_BASE, header);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_LEN, size);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	compare(rule, value, size);
}

static void match_address(struct nftnl_rule *rule, uint32_t offset, const char *address)
{
	const struct in_addr value = ipv4_address(address, 0).sin_addr;

	match_payload(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, &value, sizeof value);
}

static void match_device(struct nftnl_rule *rule, uint32_t key, const char *device)
{
	char name[IFNAMSIZ] = "";

	COPY_INTO(name, device);
	match_meta(rule, key, name, sizeof name);
}

static void load(struct nftnl_rule *rule, uint32_t target, const void *value, uint32_t size)
{
	struct nftnl_expr *expr = add_expr(rule, "immediate");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, target);
	nftnl_expr_set(expr,
		       target == NFT_REG_VERDICT ? NFTNL_EXPR_IMM_VERDICT : NFTNL_EXPR_IMM_DATA,
		       value, size);
}

static void add_accept_rule(struct batch *batch, struct nftnl_rule *rule)
{
	load(rule, NFT_REG_VERDICT, &(uint32_t){ NF_ACCEPT }, sizeof(uint32_t));
	add_rule(batch, rule);
}

static void add_reject_rule(struct batch *batch)
{
	struct nftnl_rule *rule = new_rule(&tproxy_chain);

	match_device(rule, NFT_META_IIFNAME, egress_link.tap);

	struct nftnl_expr *expr = add_expr(rule, "reject");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMP_UNREACH);
	nftnl_expr_set_u8(expr, NFTNL_EXPR_REJECT_CODE, ICMP_PORT_UNREACH);
	add_rule(batch, rule);
}

static struct nftnl_rule *new_guest_rule(uint8_t protocol)
{
	struct nftnl_rule *rule = new_rule(&tproxy_chain);

	match_device(rule, NFT_META_IIFNAME, egress_link.tap);
	match_address(rule, offsetof(struct iphdr, saddr), egress_link.guest_address);
	match_meta(rule, NFT_META_L4PROTO, &protocol, 1);
	return rule;
}

/* Every address is local, so an accepted ping is delivered to the raw socket. */
static void add_ping_rule(struct batch *batch)
{
	struct nftnl_rule *rule = new_guest_rule(IPPROTO_ICMP);

	match_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct icmphdr, type),
		      &(uint8_t){ ICMP_ECHO }, 1);
	add_accept_rule(batch, rule);
}

static void add_tproxy_rule(struct batch *batch, uint8_t protocol, uint16_t port)
{
	const struct sockaddr_in target = ipv4_address(egress_link.host_address, port);
	struct nftnl_rule *rule = new_guest_rule(protocol);

	load(rule, NFT_REG_1, &target.sin_addr, sizeof target.sin_addr);
	load(rule, NFT_REG_2, &target.sin_port, sizeof target.sin_port);

	struct nftnl_expr *expr = add_expr(rule, "tproxy");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
	add_accept_rule(batch, rule);
}

static void add_control_rule(struct batch *batch)
{
	struct nftnl_rule *rule = new_rule(&tproxy_chain);

	match_device(rule, NFT_META_IIFNAME, control_link.tap);
	match_address(rule, offsetof(struct iphdr, daddr), control_link.host_address);
	add_accept_rule(batch, rule);
}

static void limit_rate(struct batch *batch, const struct chain *chain, uint32_t device_key,
		       uint64_t bytes_per_second)
{
	struct nftnl_rule *rule = new_rule(chain);

	add_chain(batch, chain);
	/* Deleting a rule that has no handle empties its chain. */
	nftnl_rule_nlmsg_build_payload(nftnl_nlmsg_build_hdr(batch->bytes + batch->size,
							     NFT_MSG_DELRULE, NFPROTO_IPV4, 0, 0),
				       rule);
	end(batch);
	if (!bytes_per_second) {
		nftnl_rule_free(rule);
		return;
	}
	match_device(rule, device_key, egress_link.tap);

	struct nftnl_expr *expr = add_expr(rule, "limit");

	nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKT_BYTES);
	nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_RATE, bytes_per_second);
	nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_UNIT, 1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_BURST, BURST_BYTES);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV);
	load(rule, NFT_REG_VERDICT, &(uint32_t){ NF_DROP }, sizeof(uint32_t));
	add_rule(batch, rule);
}

static struct batch *new_batch(void)
{
	struct batch *batch = allocate(sizeof *batch);

	nftnl_batch_begin(batch->bytes, 0);
	end(batch);
	return batch;
}

/* MODULES names the kernel modules that the rules need, for the error message. */
static int commit(struct batch *batch, int netns, const char *modules, struct error *err)
{
	autoclose int netlink = netns_socket(netns, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER, err);

	if (netlink < 0)
		return -1;
	batch->last->nlmsg_flags |= NLM_F_ACK;
	nftnl_batch_end(batch->bytes + batch->size, 0);
	end(batch);
	if (send(netlink, batch->bytes, batch->size, 0) < 0)
		return fail_errno(err, "cannot load the nftables rules");

	/* The kernel has already queued its replies: any errors, and the last rule's ACK. */
	ssize_t size;
	bool acknowledged = false;

	while ((size = recv(netlink, batch->bytes, sizeof batch->bytes, 0)) > 0) {
		if (mnl_cb_run(batch->bytes, (size_t)size, 0, 0, NULL, NULL) < 0)
			break;
		acknowledged = true;
	}
	if (size > 0 || !acknowledged)
		return fail_errno(
			err, "cannot load the nftables rules, which need kernel support for %s",
			modules);
	return 0;
}

int tproxy_load_rules(int netns, struct error *err)
{
	autofree struct batch *batch = new_batch();

	add_chain(batch, &tproxy_chain);
	add_tproxy_rule(batch, IPPROTO_TCP, TPROXY_TCP_PORT);
	add_tproxy_rule(batch, IPPROTO_UDP, TPROXY_UDP_PORT);
	add_ping_rule(batch);
	add_control_rule(batch);
	add_reject_rule(batch);
	return commit(batch, netns, "nft_tproxy and nft_reject_ipv4", err);
}

int tproxy_limit_rate(int netns, uint64_t bytes_per_second, struct error *err)
{
	autofree struct batch *batch = new_batch();

	limit_rate(batch, &from_guest_chain, NFT_META_IIFNAME, bytes_per_second);
	limit_rate(batch, &to_guest_chain, NFT_META_OIFNAME, bytes_per_second);
	return commit(batch, netns, "nft_limit", err);
}
