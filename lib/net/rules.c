/*
 * The fixed nftables rules of a sandbox's namespace. In nft(8)'s words:
 *
 *   table netdev space { chain guest { type filter hook ingress device egress; policy drop
 *     ip saddr GUEST tcp accept
 *     ip saddr GUEST udp dport 53 accept
 *     reject } }
 *   table ip space { chain trap { type filter hook prerouting; policy drop
 *     iifname egress tcp tproxy to HOST:7003 accept
 *     iifname egress udp tproxy to HOST:53 accept
 *     iifname control ip daddr CONTROL_HOST accept } }
 *
 * Rejecting at the device covers IPv6, which is off in the namespace, and has no rate limit.
 */
#include <errno.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <stddef.h>

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/text.h"
#include "net/netns.h"
#include "net/trap.h"

#define TABLE "space"

/* One transaction. Its size is fixed, and a fraction of this. */
struct batch {
	_Alignas(struct nlmsghdr) char bytes[16384];
	size_t size;
	uint16_t family;
	const char *chain;
	struct nlmsghdr *last;
};

static struct nlmsghdr *begin(struct batch *batch, uint16_t type)
{
	return nftnl_nlmsg_build_hdr(batch->bytes + batch->size, type, batch->family,
				     NLM_F_CREATE | NLM_F_APPEND, 0);
}

static void end(struct batch *batch)
{
	batch->last = (void *)(batch->bytes + batch->size);
	batch->size += batch->last->nlmsg_len;
}

static void add_chain(struct batch *batch, uint16_t family, const char *name, uint32_t hook,
		      const char *device)
{
	struct nftnl_table *table = or_abort(nftnl_table_alloc());
	struct nftnl_chain *chain = or_abort(nftnl_chain_alloc());

	batch->family = family;
	batch->chain = name;
	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(begin(batch, NFT_MSG_NEWTABLE), table);
	end(batch);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
	if (device)
		nftnl_chain_set_str(chain, NFTNL_CHAIN_DEV, device);
	nftnl_chain_nlmsg_build_payload(begin(batch, NFT_MSG_NEWCHAIN), chain);
	end(batch);
	nftnl_chain_free(chain);
	nftnl_table_free(table);
}

static struct nftnl_rule *new_rule(const struct batch *batch)
{
	struct nftnl_rule *rule = or_abort(nftnl_rule_alloc());

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, batch->chain);
	return rule;
}

static void add_rule(struct batch *batch, struct nftnl_rule *rule)
{
	nftnl_rule_nlmsg_build_payload(begin(batch, NFT_MSG_NEWRULE), rule);
	end(batch);
	nftnl_rule_free(rule);
}

static struct nftnl_expr *add_step(struct nftnl_rule *rule, const char *kind)
{
	struct nftnl_expr *step = or_abort(nftnl_expr_alloc(kind));

	nftnl_rule_add_expr(rule, step);
	return step;
}

static void compare(struct nftnl_rule *rule, const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(rule, "cmp");

	nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
	nftnl_expr_set(step, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(struct nftnl_rule *rule, uint32_t key, const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(rule, "meta");

	nftnl_expr_set_u32(step, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(step, NFTNL_EXPR_META_DREG, NFT_REG_1);
	compare(rule, value, size);
}

static void match_payload(struct nftnl_rule *rule, uint32_t header, uint32_t offset,
			  const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(rule, "payload");

	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_BASE, header);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_LEN, size);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	compare(rule, value, size);
}

static void match_address(struct nftnl_rule *rule, uint32_t offset, const char *address)
{
	const struct in_addr value = ipv4_address(address, 0).sin_addr;

	match_payload(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, &value, sizeof value);
}

static void match_device(struct nftnl_rule *rule, const char *device)
{
	char name[IFNAMSIZ] = "";

	COPY_INTO(name, device);
	match_meta(rule, NFT_META_IIFNAME, name, sizeof name);
}

static void load(struct nftnl_rule *rule, uint32_t target, const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(rule, "immediate");

	nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_DREG, target);
	nftnl_expr_set(step,
		       target == NFT_REG_VERDICT ? NFTNL_EXPR_IMM_VERDICT : NFTNL_EXPR_IMM_DATA,
		       value, size);
}

static void add_accepting(struct batch *batch, struct nftnl_rule *rule)
{
	load(rule, NFT_REG_VERDICT, &(uint32_t){ NF_ACCEPT }, sizeof(uint32_t));
	add_rule(batch, rule);
}

static void admit(struct batch *batch, uint8_t protocol, uint16_t port)
{
	struct nftnl_rule *rule = new_rule(batch);

	match_meta(rule, NFT_META_PROTOCOL, &(uint16_t){ htons(ETH_P_IP) }, 2);
	match_address(rule, offsetof(struct iphdr, saddr), egress_link.guest_address);
	match_meta(rule, NFT_META_L4PROTO, &protocol, 1);
	if (port)
		match_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, 2, &(uint16_t){ htons(port) }, 2);
	add_accepting(batch, rule);
}

static void reject_the_rest(struct batch *batch)
{
	struct nftnl_rule *rule = new_rule(batch);
	struct nftnl_expr *step = add_step(rule, "reject");

	nftnl_expr_set_u32(step, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
	nftnl_expr_set_u8(step, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_PORT_UNREACH);
	add_rule(batch, rule);
}

static void divert(struct batch *batch, uint8_t protocol, uint16_t port)
{
	const struct sockaddr_in target = ipv4_address(egress_link.host_address, port);
	struct nftnl_rule *rule = new_rule(batch);

	match_device(rule, egress_link.tap);
	match_meta(rule, NFT_META_L4PROTO, &protocol, 1);
	load(rule, NFT_REG_1, &target.sin_addr, sizeof target.sin_addr);
	load(rule, NFT_REG_2, &target.sin_port, sizeof target.sin_port);

	struct nftnl_expr *step = add_step(rule, "tproxy");

	nftnl_expr_set_u32(step, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
	nftnl_expr_set_u32(step, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
	nftnl_expr_set_u32(step, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
	add_accepting(batch, rule);
}

static void admit_control(struct batch *batch)
{
	struct nftnl_rule *rule = new_rule(batch);

	match_device(rule, control_link.tap);
	match_address(rule, offsetof(struct iphdr, daddr), control_link.host_address);
	add_accepting(batch, rule);
}

static void compose(struct batch *batch)
{
	nftnl_batch_begin(batch->bytes, 0);
	end(batch);
	add_chain(batch, NFPROTO_NETDEV, "guest", NF_NETDEV_INGRESS, egress_link.tap);
	admit(batch, IPPROTO_TCP, 0);
	admit(batch, IPPROTO_UDP, TRAP_UDP_PORT);
	reject_the_rest(batch);
	add_chain(batch, NFPROTO_IPV4, "trap", NF_INET_PRE_ROUTING, NULL);
	divert(batch, IPPROTO_TCP, TRAP_TCP_PORT);
	divert(batch, IPPROTO_UDP, TRAP_UDP_PORT);
	admit_control(batch);
	batch->last->nlmsg_flags |= NLM_F_ACK;
	nftnl_batch_end(batch->bytes + batch->size, 0);
	end(batch);
}

int trap_load_rules(int netns, struct error *err)
{
	autoclose int kernel = netns_socket(netns, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER, err);
	autofree struct batch *batch = allocate(sizeof *batch);

	if (kernel < 0)
		return -1;
	compose(batch);
	if (send(kernel, batch->bytes, batch->size, 0) < 0)
		return fail_errno(err, "load the nftables rules");

	/* The kernel has answered by now: any errors, and the last rule's acknowledgement. */
	ssize_t size;
	bool acknowledged = false;

	while ((size = recv(kernel, batch->bytes, sizeof batch->bytes, 0)) > 0) {
		if (mnl_cb_run(batch->bytes, (size_t)size, 0, 0, NULL, NULL) < 0)
			break;
		acknowledged = true;
	}
	if (size > 0 || !acknowledged)
		return fail_errno(
			err,
			"load the nftables rules, which need nft_tproxy and nft_reject_netdev");
	return 0;
}
