#include "tool/blocked_traffic.h"

#include "base/process.h"
#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"

/* These keep each sentence within the size of a warning. */
#define MAX_LISTED_HOSTS 10
#define MAX_LISTED_BYTES 400

struct group {
	struct buf hosts, options;
	size_t listed, unlisted;
};

static void group_free(struct group *group)
{
	buf_free(&group->hosts);
	buf_free(&group->options);
}

static void group_add(struct group *group, const struct json *row)
{
	const char *host = json_string(row, "host", "");
	const char *option = json_string(row, "option", NULL);

	if (group->listed == MAX_LISTED_HOSTS ||
	    group->hosts.size + group->options.size > MAX_LISTED_BYTES) {
		group->unlisted++;
		return;
	}
	buf_printf(&group->hosts, "%s%s", group->listed++ ? ", " : "", host);
	if (option)
		buf_printf(&group->options, " %s", option);
	else
		buf_printf(&group->hosts, " (%.200s)", json_string(row, "rule", ""));
}

static void group_describe(struct group *group, const char *event, const char *remedy,
			   struct list *messages)
{
	if (group->unlisted)
		buf_printf(&group->hosts, " and %zu more", group->unlisted);
	if (group->listed)
		list_adopt(messages, format_string("%s %s%s%s", event, buf_string(&group->hosts),
						   remedy, buf_string(&group->options)));
}

void blocked_traffic_summarize(struct buf *rows, struct list *messages)
{
	CLEANUP(group_free) struct group not_allowed = { 0 };
	CLEANUP(group_free) struct group forbidden = { 0 };
	CLEANUP(group_free) struct group distrusted = { 0 };

	for (struct json *row; (row = json_next_line(rows)); json_free(&row)) {
		const char *option = json_string(row, "option", NULL);

		group_add(!option			   ? &forbidden
			  : starts_with(option, "--allow") ? &not_allowed
							   : &distrusted,
			  row);
	}
	group_describe(&not_allowed, "the network policy does not allow", "; to allow that, use",
		       messages);
	group_describe(&forbidden, "the gateway refused", "", messages);
	group_describe(&distrusted, "a program may have rejected the gateway's certificate for",
		       "; to let it see the server's own, use", messages);
}

void blocked_traffic_describe(const struct sandbox_ref *target, const char *command_id,
			      struct list *messages)
{
	autofree char *program = installed_path("bin/space-net");
	autobuf struct buf rows = { 0 };

	/*
	 * The file exists once a gateway has run. A gateway's log is not trusted, and space-net
	 * drops its privileges before it reads the log.
	 */
	if (file_exists(target->dir, RESOLVED_NAMES_FILE) &&
	    process_run(ARGV(program, "blocked", "--json", target->id, command_id), &rows, NULL) ==
		    0)
		blocked_traffic_summarize(&rows, messages);
}

void blocked_traffic_warn(const struct sandbox_ref *target)
{
	autolist struct list messages = { 0 };

	blocked_traffic_describe(target, NULL, &messages);
	items_each(message, messages.items, messages.count)
		warning_report(REASON_TRAFFIC_BLOCKED, "%s", *message);
}
