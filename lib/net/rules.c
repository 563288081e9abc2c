/*
 * The fixed nftables rules of a sandbox's namespace. In nft(8)'s words:
 *
 *   table ip space { chain trap { type filter hook prerouting; policy drop
 *     iifname egress ip saddr GUEST tcp tproxy to HOST:7003 accept
 *     iifname egress ip saddr GUEST udp dport 53 tproxy to HOST:53 accept
 *     iifname control ip daddr CONTROL_HOST accept
 *     iifname egress reject } }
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
#include "net/trap.h"

#define TABLE "space"
#define CHAIN "trap"

/* One transaction. Its size is fixed, and a fraction of this. */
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

static void add_chain(struct batch *batch)
{
	struct nftnl_table *table = or_abort(nftnl_table_alloc());
	struct nftnl_chain *chain = or_abort(nftnl_chain_alloc());

	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(begin(batch, NFT_MSG_NEWTABLE), table);
	end(batch);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, CHAIN);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
	nftnl_chain_nlmsg_build_payload(begin(batch, NFT_MSG_NEWCHAIN), chain);
	end(batch);
	nftnl_chain_free(chain);
	nftnl_table_free(table);
}

static struct nftnl_rule *new_rule(void)
{
	struct nftnl_rule *rule = or_abort(nftnl_rule_alloc());

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, CHAIN);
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

static void reject_the_rest(struct batch *batch)
{
	struct nftnl_rule *rule = new_rule();

	match_device(rule, egress_link.tap);

	struct nftnl_expr *step = add_step(rule, "reject");

	nftnl_expr_set_u32(step, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMP_UNREACH);
	nftnl_expr_set_u8(step, NFTNL_EXPR_REJECT_CODE, ICMP_PORT_UNREACH);
	add_rule(batch, rule);
}

static void divert(struct batch *batch, uint8_t protocol, uint16_t port)
{
	const struct sockaddr_in target = ipv4_address(egress_link.host_address, port);
	struct nftnl_rule *rule = new_rule();

	match_device(rule, egress_link.tap);
	match_address(rule, offsetof(struct iphdr, saddr), egress_link.guest_address);
	match_meta(rule, NFT_META_L4PROTO, &protocol, 1);
	if (protocol == IPPROTO_UDP)
		match_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, 2, &target.sin_port, 2);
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
	struct nftnl_rule *rule = new_rule();

	match_device(rule, control_link.tap);
	match_address(rule, offsetof(struct iphdr, daddr), control_link.host_address);
	add_accepting(batch, rule);
}

static void compose(struct batch *batch)
{
	nftnl_batch_begin(batch->bytes, 0);
	end(batch);
	add_chain(batch);
	divert(batch, IPPROTO_TCP, TRAP_TCP_PORT);
	divert(batch, IPPROTO_UDP, TRAP_UDP_PORT);
	admit_control(batch);
	reject_the_rest(batch);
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
			err, "load the nftables rules, which need nft_tproxy and nft_reject_ipv4");
	return 0;
}
