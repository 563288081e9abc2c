/*
 * The last 4096 pairs of name and address that the gateway has given the guest in DNS answers. It
 * lets raw TCP, UDP and pings be matched to a rule for a name. Only the gateway's own look-ups add
 * to it. It is kept in a file, because the guest may cache an answer for longer than one gateway
 * process lives.
 */
#pragma once

#include "base/list.h"
#include "net/address.h"

int dns_history_load(struct error *err);
void dns_history_add(const char *name, const struct address *address);
/* Appends to NAMES the names that have resolved to ADDRESS, most recent first. */
void dns_history_names(const struct address *address, struct list *names);

/*
 * Returns a fake address in 198.19.0.0/16 that is recorded for NAME alone. It is for a name with no
 * address that the guest can use: one that has only IPv6, that only the upstream proxy can
 * resolve, or that the user has yet to approve.
 */
struct address dns_history_fake_address(const char *name);
bool dns_history_is_fake_address(const struct address *address);
