/* Charges a connection, the memory of its requests and its CPU time to the caller who uses it. */
#include "monitor.h"

#include <inttypes.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "jail/cpu_share.h"
#include "memory/host_memory.h"
#include "store/btrfs.h"
#include "store/events.h"
#include "store/tenant.h"

#define MEMORY_TIMEOUT_MS SECONDS(5)
#define MEMORY_RETRY_MS 50
#define MAX_RESERVATION (1024 * GIB)

static int charge(struct monitor *monitor, enum slot_class slot_class, const struct scope *scope,
		  const char *id, const char *kind, const char *name, struct error *err)
{
	struct connection *connection = monitor->connection;
	struct payer payer = { .scope = *scope, .tenant = tenant_find(monitor->store, scope) };

	COPY_INTO(payer.id, id);
	snprintf(payer.name, sizeof payer.name, "the %s %s", kind, name);
	if (slot_charge(connection->slot, slot_class, &payer, err) < 0)
		return -1;
	connection->payer = payer;
	return 0;
}

int charge_token(struct monitor *monitor, const struct token *token, struct error *err)
{
	return charge(monitor, SLOT_API, &token->scope, token->id, "token", token->name, err);
}

int charge_owner(struct monitor *monitor, const char *text, struct error *err)
{
	autofree char *id = copy_bytes(text, strnlen(text, DIGEST_SIZE - 1));
	struct token owner;

	return token_load(monitor->store, id, &owner, err) < 0 ? -1
							       : charge_token(monitor, &owner, err);
}

int charge_preview(struct monitor *monitor, const struct scope *scope, const char *sandbox,
		   struct error *err)
{
	return charge(monitor, SLOT_PREVIEW, scope, sandbox, "sandbox", sandbox, err);
}

int charge_peer(struct monitor *monitor, struct error *err)
{
	return charge(monitor, SLOT_PEER, &(struct scope){ 0 }, "fleet", "other", "nodes", err);
}

int charge_forwarded(struct monitor *monitor, struct error *err)
{
	return charge(monitor, SLOT_FORWARDED, &(struct scope){ 0 }, monitor->suffix,
		      "sandbox whose ID ends in", monitor->suffix, err);
}

/*
 * Moving a process to another cgroup can take some milliseconds. It is put off until the connection
 * has lasted SHARE_DELAY_MS or has reserved memory.
 */
void charge_cpu(struct monitor *monitor)
{
	struct connection *connection = monitor->connection;
	const struct scope *scope = &connection->payer.scope;
	const enum slot_class slot_class = slot_get_class(connection->slot);
	const char *group = monitor->store->cgroup;

	if ((slot_class != SLOT_API && slot_class != SLOT_PREVIEW) ||
	    deadline_left(connection->cpu_share_deadline) ||
	    (connection->in_cpu_share && same(connection->cpu_share_scope.path, scope->path)))
		return;
	cpu_share_join(group, scope->path, CPU_SHARE_TOOLS, 0, NULL);
	cpu_share_join(group, scope->path, CPU_SHARE_TOOLS, connection->frontend_pid, NULL);
	if (connection->in_cpu_share)
		cpu_share_prune(group, connection->cpu_share_scope.path);
	connection->in_cpu_share = true;
	connection->cpu_share_scope = *scope;
}

/*
 * Requests that use much memory are short, so a request that does not fit first waits for others to
 * finish.
 */
struct json *verb_reserve_memory(struct monitor *monitor, const struct json *args,
				 struct error *err)
{
	struct connection *connection = monitor->connection;
	const deadline_t deadline = deadline_in(MEMORY_TIMEOUT_MS);
	const uint64_t bytes = json_number(args, "bytes", 0);

	connection->cpu_share_deadline = deadline_in(0);
	while (slot_set_memory(connection->slot, bytes < MAX_RESERVATION ? bytes : MAX_RESERVATION,
			       &connection->payer, err) < 0) {
		if (!deadline_left(deadline))
			return NULL;
		poll(NULL, 0, MEMORY_RETRY_MS);
	}
	return json_new(JSON_OBJECT);
}

static void report_refusal(const struct monitor *monitor, const struct json *line, uint64_t status)
{
	const struct api_caller *caller = &monitor->connection->last_caller;
	struct event_origin origin = { .cause = status == 429 ? CAUSE_QUOTA : CAUSE_REQUEST };

	COPY_INTO(origin.actor, caller->actor);
	events_write(monitor->store, &caller->scope, "refused", &origin,
		     OBJECT({ "detail", json_of_format("%.16s %.200s: status %" PRIu64,
						       json_string(line, "method", ""),
						       json_string(line, "path", ""), status) }));
}

struct json *verb_log_reply(struct monitor *monitor, const struct json *args, struct error *err)
{
	struct connection *connection = monitor->connection;
	const struct json *line = json_get(args, "line");
	const uint64_t status = json_number(line, "status", 0);

	monitor->server->slots.counters->replies[status < 600 ? status / 100 : 0]++;
	access_log_write(monitor->server, line);
	if (connection->was_authenticated && (status == 403 || status == 429))
		report_refusal(monitor, line, status);
	slot_set_memory(connection->slot, 0, &connection->payer, err);
	connection->was_answered = true;
	/*
	 * A request without a valid credential makes the connection anonymous again. Otherwise a
	 * credential that was shown once could occupy its owner's slots long after it had expired.
	 */
	if (!connection->was_authenticated && slot_get_class(connection->slot) != SLOT_ANONYMOUS) {
		slot_make_anonymous(connection->slot);
		connection->head_deadline = deadline_in(monitor->server->timeout_ms);
	}
	if (slot_get_class(connection->slot) != SLOT_ANONYMOUS)
		return json_new(JSON_OBJECT);
	return OBJECT({ "anonymous_ms",
			json_of_number((uint64_t)deadline_left(connection->head_deadline)) },
		      { "crowded_out", json_of_bool(slot_should_evict(connection->slot, true)) });
}

/* The counters cover the requests of every scope, so only the top scope may see them. */
struct json *verb_get_counters(struct monitor *monitor, const struct json *args, struct error *err)
{
	const struct server_counters *counters = monitor->server->slots.counters;

	if (*monitor->caller.scope.path)
		return json_new(JSON_OBJECT);

	struct json *replies = json_new(JSON_ARRAY);

	for (size_t i = 1; i < COUNT(counters->replies); i++)
		json_add_number(replies, NULL, counters->replies[i]);
	return OBJECT({ "connections", json_of_number(counters->connections) },
		      { "refused", json_of_number(counters->refused) }, { "replies", replies },
		      { "free_bytes", json_of_number(free_bytes(monitor->store->path)) },
		      { "available_memory_bytes",
			json_of_number(host_memory_read(monitor->store).available) });
}
