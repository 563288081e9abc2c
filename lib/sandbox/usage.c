#include "sandbox/usage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "ipc/gateway.h"
#include "layout/layout.h"

static char *read_proc_file(pid_t pid, const char *file)
{
	autofree char *path = format_string("/proc/%d/%s", pid, file);

	return pid ? file_read_value(AT_FDCWD, path) : NULL;
}

static uint64_t number_after(const char *text, const char *key, size_t skip)
{
	const char *found = text ? strstr(text, key) : NULL;
	autolist struct list words = { 0 };

	list_split(&words, found ? found + strlen(key) : "", " \n");
	return skip < words.count ? strtoull(words.items[skip], NULL, 10) : 0;
}

uint64_t usage_read_number(pid_t pid, const char *file, const char *key, size_t skip)
{
	autofree char *text = read_proc_file(pid, file);

	return number_after(text, key, skip);
}

struct usage usage_read(int dir, pid_t vmm)
{
	autofree char *status = read_proc_file(vmm, "stat");
	autofree char *devices = read_proc_file(vmm, "net/dev");
	/* These are utime and stime; see proc(5). */
	const uint64_t ticks = number_after(status, ") ", 11) + number_after(status, ") ", 12);
	struct stat disk = { 0 };

	fstatat(dir, DISK_FILE, &disk, 0);
	/* Bytes that the guest sends count as received on its tap device, and the reverse. */
	return (struct usage){ .cpu_us = ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK),
			       .stored_bytes = (uint64_t)disk.st_blocks * 512,
			       .sent_bytes = number_after(devices, "egress:", 0),
			       .received_bytes = number_after(devices, "egress:", 8) };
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

uint64_t usage_count_denials(int dir)
{
	return count_denials(dir, EGRESS_LOG_FILE OLDER_LOG_SUFFIX) +
	       count_denials(dir, EGRESS_LOG_FILE);
}
