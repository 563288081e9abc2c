/*
 * The options --save and --remember, which write the user's host sets. They run with the user's own
 * rights, and so get what they need from other tools and not from the store.
 */
#include <stdio.h>

#include "base/process.h"
#include "base/text.h"
#include "cli/host_set.h"
#include "policy/policy.h"
#include "tool/sibling.h"
#include "verbs.h"

int save_suggestions(const char *sandbox, const char *set, struct error *err)
{
	autobuf struct buf output = { 0 };
	autolist struct list hosts = { 0 };

	if (host_set_check_name(set, err) < 0 ||
	    sibling_run(ARGV("space-net", "suggest", "--", sandbox), NULL, &output, err) < 0)
		return -1;
	for (struct json *row; (row = json_next_line(&output)); json_free(&row)) {
		autorule struct rule rule;

		if (rule_parse(json_string(row, "host", ""), &rule, NULL) < 0)
			continue;
		list_adopt(&hosts, rule_format(&rule));
		if (cli_wants_json())
			cli_print_json(row);
		else
			puts(hosts.items[hosts.count - 1]);
	}
	return host_set_update(set, &hosts, &(struct list){ 0 }, err);
}

char *remembered_set_of(const char *sandbox, struct error *err)
{
	autojson struct json *row = sibling_query(ARGV("space-inspect", "--", sandbox), err);
	const char *set = json_string(json_get(row, "labels"), REMEMBER_LABEL, "");

	if (starts_with(set, REMEMBER_PREFIX) && host_set_check_name(set, NULL) == 0)
		return copy_string(set);
	if (row)
		error_set(err, STATUS_INVALID,
			  "%s: --remember needs a sandbox that space-agent has created", sandbox);
	return NULL;
}

int remember_hosts(const char *set, enum answer answer, const struct list *hosts, struct error *err)
{
	static const struct list none = { 0 };
	autofree char *denied_set = format_string("%s" DENIED_SUFFIX, set);

	if (host_set_update(set, answer == ANSWER_ALLOW ? hosts : &none,
			    answer == ANSWER_ALLOW ? &none : hosts, err) < 0)
		return -1;
	return host_set_update(denied_set, answer == ANSWER_DENY ? hosts : &none,
			       answer == ANSWER_DENY ? &none : hosts, err);
}
