/*
 * space-net log and suggest, which read the gateway's log. The gateway is exposed to the guest, so
 * the log's contents are not trusted.
 */
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ipc/gateway.h"
#include "ipc/supervisor.h"
#include "jail/privilege.h"
#include "layout/layout.h"
#include "policy/decide.h"
#include "sandbox/network_policy.h"
#include "verbs.h"

#define FOLLOW_MS 200
#define MAX_SUGGESTIONS 4096

typedef void record_function(const struct json *record, void *context);

struct reader {
	int dir, file;
	struct buf pending;
	record_function *handle;
	void *context;
};

static void read_to_end(struct reader *reader)
{
	struct buf *pending = &reader->pending;

	while (reader->file >= 0 && buf_read(pending, reader->file, 64 << 10) > 0)
		for (struct json *record; (record = json_next_line(pending)); json_free(&record))
			reader->handle(record, reader->context);
}

/* Reads the new records, following a rotation of the log. */
static void read_new_records(struct reader *reader)
{
	const bool current = file_matches_fd(reader->dir, EGRESS_LOG_FILE, reader->file);
	autoclose int latest =
		current ? -1 : file_open(reader->dir, EGRESS_LOG_FILE, O_RDONLY, NULL);

	read_to_end(reader);
	if (latest < 0)
		return;
	close_fd(&reader->file);
	reader->file = take_fd(&latest);
	read_to_end(reader);
}

static int read_log(const struct job *job, record_function *handle, void *context,
		    struct error *err)
{
	autojson struct json *request = supervisor_new_request("flush");
	struct reader reader = { .dir = job->dir, .handle = handle, .context = context };

	/* If there is no supervisor, there is nothing to flush. */
	supervisor_ask(job->dir, request, -1, err);
	if (privilege_drop_capabilities(err) < 0)
		return -1;
	reader.file = file_open(job->dir, EGRESS_LOG_FILE OLDER_LOG_SUFFIX, O_RDONLY, NULL);
	read_new_records(&reader);
	while (job->follow && fflush(stdout) == 0 && file_exists(job->dir, SANDBOX_RECORD_FILE)) {
		/* Polling stdout detects that its reader has exited. */
		if (poll(&(struct pollfd){ .fd = 1 }, 1, FOLLOW_MS) > 0)
			break;
		read_new_records(&reader);
	}
	close_fd(&reader.file);
	buf_free(&reader.pending);
	return 0;
}

static void print_record(const struct json *record, void *listing)
{
	listing_add(listing, record);
}

int net_log(struct job *job, struct error *err)
{
	job->listing.streaming = job->follow;
	listing_begin(&job->listing);
	if (read_log(job, print_record, &job->listing, err) < 0)
		return -1;
	listing_end(&job->listing);
	return 0;
}

struct suggestions {
	struct policy policy;
	struct list hosts;
};

/*
 * Rebuilds the query from a log record. Returns false unless the query was refused only because no
 * rule allowed it.
 */
static bool query_from_record(const struct json *record, struct policy_query *query)
{
	const char *rule = json_string(record, "rule", "");
	struct address address;

	if (!same(rule, "default deny") && !same(rule, "guardrail: private"))
		return false;
	for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (same(json_string(record, "protocol", ""), protocol_names[protocol]))
			query->protocol = protocol;
	/* Clients fall back from QUIC to TCP, and a rule for UDP would not admit QUIC anyway. */
	if (query->protocol == PROTOCOL_QUIC)
		return false;
	query->port = (uint16_t)json_number(record, "port", 0);
	query->method = json_string(record, "method", NULL);
	query->target = json_string(record, "path", "/");
	if (address_parse(json_string(record, "address", ""), &address) &&
	    (!query->name || *rule == 'g'))
		policy_query_set_address(query, query->name ? ADDRESS_RESOLVED : ADDRESS_FROM_GUEST,
					 &address);
	return query->name || query->address_source != ADDRESS_NONE;
}

static char *format_suggestion(const struct policy_query *query)
{
	const uint16_t default_port = query->protocol == PROTOCOL_HTTP ? 80 : 443;
	struct rule rule = {
		.kind = query->name ? RULE_NAME : RULE_RANGE,
		.name = (char *)query->name,
		.range = { query->address, 128 },
		.pinned = query->address_source == ADDRESS_RESOLVED,
		.udp = query->protocol == PROTOCOL_UDP,
		.ports = { query->port },
		.port_count = query->port &&
			      (!query->name || query->protocol == PROTOCOL_TCP ||
			       query->protocol == PROTOCOL_UDP || query->port != default_port),
	};

	return rule_format(&rule);
}

static void add_suggestion(const struct json *record, void *context)
{
	struct suggestions *suggestions = context;
	autofree char *name = host_name_normalize(json_string(record, "host", ""));
	struct policy_query query = { .name = name };
	autorule struct rule valid = { 0 };

	if (!query_from_record(record, &query) ||
	    policy_decide(&suggestions->policy, &(struct open_ranges){ .count = 0 }, &query)
		    .allowed)
		return;

	autofree char *host = format_suggestion(&query);

	/* The guest chose this text, and the user is likely to paste it into a command line. */
	if (*host != '-' && rule_parse(host, &valid, NULL) == 0 &&
	    suggestions->hosts.count < MAX_SUGGESTIONS && !list_has(&suggestions->hosts, host))
		list_add(&suggestions->hosts, host);
}

int net_suggest(struct job *job, struct error *err)
{
	static struct suggestions suggestions;

	if (network_policy_load(job->dir, &suggestions.policy, err) < 0 ||
	    read_log(job, add_suggestion, &suggestions, err) < 0)
		return -1;
	list_sort(&suggestions.hosts);
	for (size_t i = 0; i < suggestions.hosts.count; i++) {
		autojson struct json *object = json_new(JSON_OBJECT);

		json_add_string(object, "host", suggestions.hosts.items[i]);
		if (cli_wants_json())
			cli_print_json(object);
		else
			puts(suggestions.hosts.items[i]);
	}
	return 0;
}
