/* The host's resources that a sandbox uses. They are measured on the host, mostly in /proc. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* All but `stored_bytes` count from the start of the VM, and are 0 without one. */
struct usage {
	uint64_t cpu_us, stored_bytes, sent_bytes, received_bytes;
};

/* DIR is the sandbox's directory. VMM may be 0. */
struct usage usage_read(int dir, pid_t vmm);
/* Counts the refusals in the sandbox's egress log, which takes reading up to 4 MiB. */
uint64_t usage_count_denials(int dir);
/* Returns the number that comes SKIP words after KEY in /proc/PID/FILE, or 0 if there is none. */
uint64_t usage_read_number(pid_t pid, const char *file, const char *key, size_t skip);
