/* space-stats: shows what sandboxes use. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/each.h"
#include "cli/listing.h"

/* Returns the number that comes SKIP words after KEY in a file of the process's, or 0. */
static uint64_t read_figure(pid_t pid, const char *file, const char *key, size_t skip)
{
	autofree char *path = format_string("/proc/%d/%s", pid, file);
	autofree char *text = pid ? file_value(AT_FDCWD, path) : NULL;
	const char *found = text ? strstr(text, key) : NULL;
	autolist struct list words = { 0 };

	list_split(&words, found ? found + strlen(key) : "", " \n");
	return skip < words.count ? strtoull(words.items[skip], NULL, 10) : 0;
}

static int add_row(const struct target *target, void *listing, struct error *err)
{
	autojson struct json *about = sandbox_describe(target->dir, target->id);
	autojson struct json *row = json_new(JSON_OBJECT);
	const pid_t vmm = (pid_t)json_number(about, "vmm_pid", 0);
	const uint64_t ticks =
		read_figure(vmm, "stat", ") ", 11) + read_figure(vmm, "stat", ") ", 12);
	struct stat disk = { 0 };

	fstatat(target->dir, "disk", &disk, 0);
	json_add_string(row, "id", target->id);
	json_add_optional(row, "name", json_string(about, "name", NULL));
	json_add_string(row, "state", json_string(about, "state", ""));
	json_add_seconds(row, "cpu_seconds", ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	json_add_number(row, "resident_bytes", read_figure(vmm, "smaps_rollup", "\nPss:", 0) * KIB);
	json_add_number(row, "memory_bytes", json_number(about, "memory_bytes", 0));
	json_add_number(row, "stored_bytes", (uint64_t)disk.st_blocks * 512);
	json_add_number(row, "disk_bytes", json_number(about, "disk_bytes", 0));
	/* What the guest sends, its tap receives. */
	json_add_number(row, "sent_bytes", read_figure(vmm, "net/dev", "egress:", 0));
	json_add_number(row, "received_bytes", read_figure(vmm, "net/dev", "egress:", 8));
	listing_add(listing, row);
	return 0;
}

int main(int argc, char **argv)
{
	static struct listing listing = {
		.known =
			"id,name,state,cpu_seconds,resident_bytes,memory_bytes,stored_bytes,disk_bytes,sent_bytes,received_bytes",
		.usual =
			"id,name,state,cpu_seconds,resident_bytes,stored_bytes,sent_bytes,received_bytes",
	};
	const struct tool tool = {
		.name = "space-stats",
		.operands = "[SANDBOX]...",
		.summary = "Show what sandboxes use of the host; with no operand, all of them.",
		.example = "space-stats -o name,cpu_seconds,resident_bytes",
		.groups = { { listing_options, &listing } },
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);

	listing_begin(&listing);

	const int status = *operands ? each_sandbox(operands, false, add_row, &listing)
				     : every_sandbox(add_row, &listing);

	listing_end(&listing);
	return tool_finish(status);
}
