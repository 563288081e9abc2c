/*
 * space-stats: shows the CPU time, memory, disk space and network traffic that sandboxes use. The
 * numbers are read on the host, mostly from the VMM's files in /proc.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/listing.h"
#include "jail/cgroup.h"
#include "net/link.h"
#include "sandbox/usage.h"
#include "tool/for_each.h"

/* The columns of the socket tables in /proc/PID/net. */
enum {
	PEER = 2,
	STATE = 3,
	UID = 7,
	INODE = 9
};

typedef bool socket_test(char *const *columns, const char *wanted);

static uint64_t count_sockets(pid_t pid, const char *file, socket_test *test, const char *wanted)
{
	autofree char *path = format_string("/proc/%d/net/%s", pid, file);
	FILE *table = pid ? fopen(path, "re") : NULL;
	uint64_t count = 0;

	if (!table)
		return 0;
	for (char line[256]; fgets(line, sizeof line, table);) {
		autolist struct list words = { 0 };

		list_split(&words, line, " ");
		count += words.count > INODE && test(words.items, wanted);
	}
	fclose(table);
	return count;
}

/* The gateway holds the socket (it has an inode), or has yet to accept it (state 01, established).
 */
static bool is_connection_from(char *const *columns, const char *peer)
{
	return starts_with(columns[PEER], peer) &&
	       (same(columns[STATE], "01") || !same(columns[INODE], "0"));
}

/* Counts the guest's connections in the VMM's network namespace. */
static uint64_t count_connections(pid_t vmm)
{
	autofree char *guest =
		format_string("%08X:", ipv4_address(egress_link.guest_address, 0).sin_addr.s_addr);

	return count_sockets(vmm, "tcp", is_connection_from, guest);
}

/* A socket to port 53 belongs to one of the gateway's own DNS look-ups. */
static bool is_udp_flow_of(char *const *columns, const char *uid)
{
	return same(columns[UID], uid) && !ends_with(columns[PEER], ":0035");
}

/* Counts the UDP sockets that the gateway, which has a uid of its own, holds on the host. */
static uint64_t count_udp_flows(pid_t gateway)
{
	const uint64_t number = usage_read_number(gateway, "status", "\nUid:\t", 0);
	autofree char *uid = format_string("%" PRIu64, number);

	return number ? count_sockets(gateway, "udp", is_udp_flow_of, uid) +
				count_sockets(gateway, "udp6", is_udp_flow_of, uid)
		      : 0;
}

static uint64_t read_pids_number(const struct sandbox_ref *target, const struct json *description,
				 const char *name)
{
	const struct cgroup_location location = { target->store->cgroup,
						  json_string(description, "scope", "/"),
						  json_string(description, "cgroup", NULL) };

	return location.name ? cgroup_read_pids_number(&location, name) : 0;
}

static int add_row(const struct sandbox_ref *target, void *listing, struct error *err)
{
	autojson struct json *description = sandbox_describe(target->dir, target->id);
	autojson struct json *row = json_new(JSON_OBJECT);
	const pid_t vmm = (pid_t)json_number(description, "vmm_pid", 0);
	const struct usage usage = usage_read(target->dir, vmm);

	json_add_string(row, "id", target->id);
	json_add_optional(row, "name", json_string(description, "name", NULL));
	json_add_string(row, "scope", json_string(description, "scope", "/"));
	json_add_string(row, "state", json_string(description, "state", ""));
	json_add_seconds(row, "cpu_seconds", usage.cpu_us);
	json_add_number(row, "cpu_percent", json_number(description, "cpu_percent", 0));
	json_add_number(row, "pids", read_pids_number(target, description, "pids.current"));
	json_add_number(row, "pids_limit", read_pids_number(target, description, "pids.max"));
	json_add_number(row, "resident_bytes",
			usage_read_number(vmm, "smaps_rollup", "\nPss:", 0) * KIB);
	json_add_number(row, "memory_bytes", json_number(description, "memory_bytes", 0));
	json_add_number(row, "stored_bytes", usage.stored_bytes);
	json_add_number(row, "disk_bytes", json_number(description, "disk_bytes", 0));
	json_add_number(row, "sent_bytes", usage.sent_bytes);
	json_add_number(row, "received_bytes", usage.received_bytes);
	json_add_number(row, "connections", count_connections(vmm));
	/* This is PassiveOpens. Only the gateway's socket listens in that network namespace. */
	json_add_number(row, "connections_total",
			usage_read_number(vmm, "net/snmp", "\nTcp: 1 ", 4));
	json_add_number(row, "udp_flows",
			count_udp_flows((pid_t)json_number(description, "gateway_pid", 0)));
	json_add_number(row, "denied", usage_count_denials(target->dir));
	listing_add(listing, row);
	return 0;
}

int main(int argc, char **argv)
{
	static struct listing listing = {
		.all_fields =
			"id,name,scope,state,cpu_seconds,cpu_percent,pids,pids_limit,resident_bytes,memory_bytes,"
			"stored_bytes,disk_bytes,sent_bytes,received_bytes,connections,connections_total,udp_flows,"
			"denied",
		.default_fields =
			"id,name,state,cpu_seconds,resident_bytes,stored_bytes,sent_bytes,received_bytes",
	};
	const struct cli_tool tool = {
		.name = "space-stats",
		.operands = "[SANDBOX]...",
		.summary =
			"Show the CPU, memory, disk and network usage of the given sandboxes, or "
			"of all sandboxes.",
		.example = "space-stats -o name,cpu_seconds,resident_bytes",
		.groups = { { listing_options, &listing } },
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);

	listing_begin(&listing);

	const int status = *operands ? for_each_sandbox(operands, false, add_row, &listing)
				     : for_all_sandboxes(add_row, &listing);

	listing_end(&listing);
	return cli_finish(status);
}
