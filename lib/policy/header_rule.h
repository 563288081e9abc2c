/*
 * A policy's header rules. Each rule makes the gateway set one header in the HTTPS requests for a
 * host, to a fixed text or to a text that contains an unbound secret.
 */
#pragma once

#include "json/json.h"

#define HEADER_RULES "header_rules"
#define HEADER_RULE_PORT 443
#define MAX_HEADER_RULES 256
#define MAX_HEADER_RULE_SECRETS 32 /* the rules that have a secret */

struct header_rule {
	char *host; /* NAME or *.NAME */
	char *name;
	char *value;  /* with a secret, {} marks the secret's place */
	char *secret; /* may be null */
};

struct header_rules {
	struct header_rule *items;
	size_t count;
};

/* LIST is the value of a policy's HEADER_RULES field. Free RULES even if this fails. */
int header_rules_from_json(const struct json *list, struct header_rules *rules, struct error *err);
struct json *header_rules_to_json(const struct header_rules *rules);
void header_rules_free(struct header_rules *rules);

size_t header_rules_count_secrets(const struct header_rules *rules);
/* HOST may be null, for a request to an IP address. */
bool header_rule_matches_host(const struct header_rule *rule, const char *host);
/* Whether RULE, which is one of RULES, is the last rule for its header that matches HOST. */
bool header_rule_applies(const struct header_rules *rules, const struct header_rule *rule,
			 const char *host);
