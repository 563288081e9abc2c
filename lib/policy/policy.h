/*
 * A sandbox's network policy, as space-policy(5) describes it. A zeroed policy denies everything.
 */
#pragma once

#include "net/address.h"
#include "policy/credential_rule.h"
#include "policy/header_rule.h"
#include "json/json.h"

#define MAX_RULES 4096 /* in each list */
#define MAX_RULE_PORTS 64
#define MAX_HOST_NAME 253
#define MAX_ASK_SECONDS 3600

enum rule_kind {
	RULE_NAME,
	RULE_WILDCARD, /* every subdomain of `name` */
	RULE_RANGE,
	RULE_PUBLIC,
};

struct rule {
	enum rule_kind kind;
	char *name;
	struct prefix range; /* for RULE_RANGE; or, if `pinned`, where the name may resolve to */
	bool pinned;
	bool udp; /* the rule is for UDP alone */
	uint16_t ports[MAX_RULE_PORTS];
	size_t port_count;
	struct list methods;
	char *path_prefix;
};

struct rules {
	struct rule *items;
	size_t count;
};

enum interception {
	INTERCEPT_BY_NAME, /* the default, when tls_interception is not set */
	INTERCEPT_ON,
	INTERCEPT_OFF,
};

struct policy {
	bool default_allow;
	uint64_t ask_seconds; /* how long a connection waits before the default denies it */
	struct rules allow, deny, exempt;
	enum interception interception;
	struct credential_rules credentials;
	struct header_rules headers;
};

#define autopolicy CLEANUP(policy_free)
#define autorule CLEANUP(rule_free)

/* rule.c */

/*
 * Returns the host name in lower case with no final dot, for the caller to free, or NULL if TEXT is
 * not a host name.
 */
char *host_name_normalize(const char *text);

int rule_set_name(struct rule *rule, const char *text, struct error *err); /* NAME or *.NAME */
/* Validates METHOD and adds it in upper case. */
int methods_add(struct list *methods, const char *method, struct error *err);
/* Parses a HOST argument of space-net(1). Free RULE even if this fails. */
int rule_parse(const char *text, struct rule *rule, struct error *err);
/* Fails for a UDP rule that could have no effect. */
int rule_check_udp(const struct rule *rule, struct error *err);
/* Returns the rule as a HOST, followed by any methods and path, for the caller to free. */
char *rule_format(const struct rule *rule);
/* Whether the rule has methods or a path prefix, and so needs to see each HTTP request. */
bool rule_filters_http(const struct rule *rule);
void rule_free(struct rule *rule);

/* Moves RULE into RULES, leaving RULE empty. */
int rules_add(struct rules *rules, struct rule *rule, struct error *err);
int rules_add_copy(struct rules *rules, const struct rule *rule, struct error *err);
/* Whether RULES has a rule that is identical to RULE. */
bool rules_contain(const struct rules *rules, const struct rule *rule);
/* Adds a copy of each rule in OTHERS that RULES does not already contain. */
int rules_merge(struct rules *rules, const struct rules *others, struct error *err);
/* Parses HOST and adds its rule, unless RULES already contains it. */
int rules_add_host(struct rules *rules, const char *host, struct error *err);
/* Like rules_add_host() for the allow list. */
int policy_allow_host(struct policy *policy, const char *host, struct error *err);
/* Like rules_add_host() for the deny list, where NAME=RANGE is not valid. */
int policy_deny_host(struct policy *policy, const char *host, struct error *err);
/* The same for the exemptions from TLS interception, where udp:// is not valid either. */
int policy_exempt_host(struct policy *policy, const char *host, struct error *err);
/*
 * Removes the rules for exactly that HOST, whatever their methods and path. A rule with several
 * ports loses only HOST's port. Returns the number of rules that were changed or removed.
 */
size_t rules_remove(struct rules *rules, const struct rule *host);
/* Removes every allow rule, and sets the default action to deny. */
void policy_allow_nothing(struct policy *policy);
void policy_free(struct policy *policy);

/* policy_json.c */

int policy_parse(const struct buf *text, struct policy *policy, struct error *err);
int policy_from_json(const struct json *top, struct policy *policy, struct error *err);
int policy_load(int dir, const char *path, struct policy *policy, struct error *err);
/* Loads a file that the user has named. A PATH of "-" means stdin. */
int policy_load_argument(const char *path, struct policy *policy, struct error *err);
struct json *policy_to_json(const struct policy *policy);
/* Copies by way of JSON. If POLICY would not be valid in a file, the copy denies everything. */
struct policy policy_copy(const struct policy *policy);
