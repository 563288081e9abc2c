/*
 * space-stats: shows the CPU time, memory, disk space and network traffic that sandboxes use. The
 * numbers are read on the host, mostly from the VMM's files in /proc.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/listing.h"
#include "ipc/gateway.h"
#include "jail/cgroup.h"
#include "layout/layout.h"
#include "net/link.h"
#include "tool/for_each.h"

/* Returns the number that comes SKIP words after KEY in /proc/PID/FILE, or 0 if there is none. */
static uint64_t read_proc_number(pid_t pid, const char *file, const char *key, size_t skip)
{
	autofree char *path = format_string("/proc/%d/%s", pid, file);
	autofree char *text = pid ? file_read_value(AT_FDCWD, path) : NULL;
	const char *found = text ? strstr(text, key) : NULL;
	autolist struct list words = { 0 };

	list_split(&words, found ? found + strlen(key) : "", " \n");
	return skip < words.count ? strtoull(words.items[skip], NULL, 10) : 0;
}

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
	const uint64_t number = read_proc_number(gateway, "status", "\nUid:\t", 0);
	autofree char *uid = format_string("%" PRIu64, number);

	return number ? count_sockets(gateway, "udp", is_udp_flow_of, uid) +
				count_sockets(gateway, "udp6", is_udp_flow_of, uid)
		      : 0;
}

/*
 * The gateway is exposed to the guest, so its log is untrusted, and root searches it without
 * parsing it. The marker cannot occur inside a JSON string, where its quotes would be escaped.
 */
static uint64_t count_denials(int dir, const char *log)
{
	static const char mark[] = "\"verdict\":\"deny\"";
	autobuf struct buf text = { 0 };
	uint64_t count = 0;

	file_read(dir, log, 2 * EGRESS_LOG_SIZE, &text, NULL);
	for (const char *at = buf_string(&text), *end = at + text.size;
	     (at = memmem(at, (size_t)(end - at), mark, strlen(mark))); at++)
		count++;
	return count;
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
	/* These are utime and stime; see proc(5). */
	const uint64_t ticks =
		read_proc_number(vmm, "stat", ") ", 11) + read_proc_number(vmm, "stat", ") ", 12);
	struct stat disk = { 0 };

	fstatat(target->dir, DISK_FILE, &disk, 0);
	json_add_string(row, "id", target->id);
	json_add_optional(row, "name", json_string(description, "name", NULL));
	json_add_string(row, "state", json_string(description, "state", ""));
	json_add_seconds(row, "cpu_seconds", ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	json_add_number(row, "cpu_percent", json_number(description, "cpu_percent", 0));
	json_add_number(row, "pids", read_pids_number(target, description, "pids.current"));
	json_add_number(row, "pids_limit", read_pids_number(target, description, "pids.max"));
	json_add_number(row, "resident_bytes",
			read_proc_number(vmm, "smaps_rollup", "\nPss:", 0) * KIB);
	json_add_number(row, "memory_bytes", json_number(description, "memory_bytes", 0));
	json_add_number(row, "stored_bytes", (uint64_t)disk.st_blocks * 512);
	json_add_number(row, "disk_bytes", json_number(description, "disk_bytes", 0));
	/* Bytes that the guest sends count as received on its tap device, and the reverse. */
	json_add_number(row, "sent_bytes", read_proc_number(vmm, "net/dev", "egress:", 0));
	json_add_number(row, "received_bytes", read_proc_number(vmm, "net/dev", "egress:", 8));
	json_add_number(row, "connections", count_connections(vmm));
	/* This is PassiveOpens. Only the gateway's socket listens in that network namespace. */
	json_add_number(row, "connections_total",
			read_proc_number(vmm, "net/snmp", "\nTcp: 1 ", 4));
	json_add_number(row, "udp_flows",
			count_udp_flows((pid_t)json_number(description, "gateway_pid", 0)));
	json_add_number(row, "denied",
			count_denials(target->dir, EGRESS_LOG_FILE OLDER_LOG_SUFFIX) +
				count_denials(target->dir, EGRESS_LOG_FILE));
	listing_add(listing, row);
	return 0;
}

int main(int argc, char **argv)
{
	static struct listing listing = {
		.all_fields =
			"id,name,state,cpu_seconds,cpu_percent,pids,pids_limit,resident_bytes,memory_bytes,"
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
