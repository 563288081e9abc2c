/*
 * The monitor's verbs for a node of a fleet. space-fleet(8) tracks which node has what; this file
 * only runs it. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "api/fleet.h"
#include "api/operation.h"
#include "api/signer.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"
#include "net/link.h"
#include "sandbox/create.h"

#define CONNECT_TIMEOUT_MS SECONDS(5)

static int connect_to_node(const char *node, struct error *err)
{
	uint16_t port;
	autofree char *host = split_host_port(node, &port);
	union socket_address where;
	struct address address;
	int cause = 0;

	if (!host || !address_parse(host, &address))
		return fail(err, STATUS_FAILED, "space-fleet printed an invalid node address");

	const socklen_t size = address_to_socket(&address, port, &where);
	autoclose int fd =
		socket(where.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if ((connect(fd, &where.any, size) < 0 && errno != EINPROGRESS) ||
	    wait_fd(fd, POLLOUT, -1, deadline_in(CONNECT_TIMEOUT_MS)) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause }) < 0 || cause)
		return fail(err, STATUS_TIMED_OUT, "cannot connect to the sandbox's node");
	send_without_delay(fd);
	return take_fd(&fd);
}

/*
 * Whether this node can take one more sandbox with that much MEMORY. Queued creates have not
 * claimed any capacity yet, and are assumed to be of the same size.
 */
static bool has_capacity(const struct store *store, const struct scope *scope, uint64_t memory)
{
	autolist struct list pending = { 0 };
	autooperation struct operation operation = { 0 };
	struct supervisor_limits limits;
	struct error err;
	uint64_t count = 1;

	operations_pending(store, NULL, &pending);
	items_each(id, pending.items, pending.count)
		count += api_record_load(store, &operation_record, *id, NULL, &operation, &err) ==
				 0 &&
			 operation.placeholder && !operation.started_at;
	if (supervisor_limits_load(&limits, &err) < 0 ||
	    capacity_check(store, &limits.capacity, scope,
			   &(struct capacity){ count, count * memory }, &err) < 0)
		return false;
	/*
	 * If the scope is over its own disk quota, stay on this node and let the tool report that.
	 */
	return require_free_space_for(store, scope, 0, &err) == 0 ||
	       (err.cause == EDQUOT && err.reason != REASON_SHARE_USED);
}

/*
 * Finds the node for monitor->suffix. VERB is the subcommand of space-fleet that decides. If the
 * answer is `elsewhere`, monitor->fd is a connection to that node.
 */
static struct json *find_node(struct monitor *monitor, const char *verb, const struct json *args,
			      struct error *err)
{
	monitor->was_local = fleet_has_sandbox(monitor->store, monitor->suffix);
	if (monitor->was_local && !file_exists(monitor->store->dir, FLEET_DRAINING_FILE))
		return json_new(JSON_OBJECT);

	/* Use the cache only on the first hop, or two nodes could send a request back and forth. */
	autofree char *cached_node = monitor->was_local || json_number(args, "hops", 0)
					     ? NULL
					     : fleet_cached_route(monitor->store, monitor->suffix);

	if (cached_node && (monitor->fd = connect_to_node(cached_node, err)) >= 0)
		return OBJECT({ "elsewhere", json_of_bool(true) });

	const uint64_t requested = json_number(args, "memory_bytes", 0);
	const bool fits =
		has_capacity(monitor->store, &monitor->caller.scope,
			     requested && requested <= MAX_MEMORY ? requested : DEFAULT_MEMORY);
	autofree char *hops = format_string("%u", (uint8_t)json_number(args, "hops", 0));
	autofree char *node =
		fleet_run(ARGV(verb, monitor->suffix, fits ? "room" : "full", hops), err);

	if (!node || (*node && (monitor->fd = connect_to_node(node, err)) < 0))
		return NULL;
	if (*node)
		fleet_cache_route(monitor->store, monitor->suffix, node);
	monitor->was_local = fleet_has_sandbox(monitor->store, monitor->suffix);
	return OBJECT({ "elsewhere", json_of_bool(*node) });
}

static bool is_joined(const struct monitor *monitor, struct error *err)
{
	error_set(err, STATUS_NOT_FOUND, "this server is not part of a fleet");
	return fleet_is_joined(monitor->store);
}

struct json *verb_fleet_locate(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *suffix = id_suffix(json_string(args, "id", ""));

	if (!is_joined(monitor, err) || !suffix)
		return NULL;
	COPY_INTO(monitor->suffix, suffix);
	monitor->suffix_is_new = false;

	autojson struct json *result = find_node(monitor, "locate", args, err);

	/*
	 * Only the other node can check this token. The stream must not be evicted as anonymous
	 * meanwhile.
	 */
	if (json_true(result, "elsewhere") && monitor->role == ROLE_ANONYMOUS &&
	    charge_forwarded(monitor, err) < 0)
		return NULL;
	return take(result);
}

struct json *verb_fleet_has_moved(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	return OBJECT(
		{ "left", json_of_bool(monitor->was_local &&
				       !fleet_has_sandbox(monitor->store, monitor->suffix)) });
}

/*
 * The ID suffix is derived from the idempotency key with the store's secret key. A retry therefore
 * finds the node of the first attempt, and no client can choose the suffix.
 */
struct json *verb_fleet_place(struct monitor *monitor, const struct json *args, struct error *err)
{
	autofree char *key = format_string("%s %s", scope_text(&monitor->caller.scope),
					   json_string(args, "key", ""));
	struct signer signer;

	if (!is_joined(monitor, err) || signer_load_or_create(monitor->store, &signer, err) < 0)
		return NULL;

	const struct signature signature = signer_sign(&signer, "create", key);

	COPY_INTO(monitor->suffix, id_suffix(signature.text));
	monitor->suffix_is_new = true;
	return find_node(monitor, "place", args, err);
}

static struct json *run_fleet_command(const char *const *words, struct error *err)
{
	autofree char *output = fleet_run(words, err);

	return output ? OBJECT({ "full", json_of_bool(same(output, "full")) }) : NULL;
}

struct json *verb_fleet_fetch_template(struct monitor *monitor, const struct json *args,
				       struct error *err)
{
	const char *reference = json_string(args, "template", "");
	autorelease struct template_release release = { 0 };

	if (!is_joined(monitor, err))
		return NULL;
	/* Only a missing template is fetched. The tool reports any other problem with it. */
	if (template_find(monitor->store, reference, &release, err) == 0 ||
	    err->status != STATUS_NOT_FOUND)
		return json_new(JSON_OBJECT);
	return run_fleet_command(ARGV("fetch", reference), err);
}

struct json *verb_fleet_sync(struct monitor *monitor, const struct json *args, struct error *err)
{
	return is_joined(monitor, err)
		       ? run_fleet_command(ARGV(json_true(args, "templates") ? "sync" : "exchange"),
					   err)
		       : NULL;
}

struct json *verb_auth_peer(struct monitor *monitor, const struct json *args, struct error *err)
{
	autofree char *key = file_read_value(monitor->store->dir, FLEET_PEER_KEY_FILE);

	if (!key || !*key || !constant_time_equal(key, json_string(args, "token", ""))) {
		error_set(err, STATUS_NOT_FOUND, "there is no such route");
		return NULL;
	}
	if (charge_peer(monitor, err) < 0)
		return NULL;
	monitor->role = ROLE_PEER;
	monitor->caller = (struct api_caller){ .actor = "space-fleet" };
	monitor->grant = (struct grant){ .forms = "ls" };
	return OBJECT({ "actor", json_of_string(monitor->caller.actor) });
}

/*
 * A failure of space-fleet is ignored, so that work on a local sandbox does not depend on reaching
 * the cluster.
 */
int reserve_key_in_fleet(const struct monitor *monitor, struct error *err)
{
	autofree char *result =
		*monitor->suffix && monitor->key_lock >= 0
			? fleet_run(ARGV("reserve", monitor->key, monitor->suffix), NULL)
			: NULL;

	if (same_or_null(result, "taken"))
		return fail_with_cause(err, EALREADY, STATUS_CONFLICT,
				       "the Idempotency-Key was used for another request");
	return 0;
}
