#include "sandbox/resize.h"

#include "memory/host_memory.h"
#include "sandbox/create.h"

bool resize_is_requested(const struct json *changes)
{
	return json_get(changes, "cpus") || json_get(changes, "memory_bytes") ||
	       json_get(changes, "disk_bytes");
}

int resize_apply_changes(struct sandbox *sandbox, const struct json *changes, struct error *err)
{
	const struct resources now = sandbox->resources, next = sandbox_sizes_at_boot(sandbox);
	const struct resources wanted = {
		json_number(changes, "cpus", next.cpus),
		round_up(json_number(changes, "memory_bytes", next.memory_bytes), 2 * MIB),
		round_up(json_number(changes, "disk_bytes", now.disk_bytes), MIB),
	};

	if (!resize_is_requested(changes))
		return 0;
	if (resources_check(&wanted, err) < 0)
		return -1;
	if (wanted.disk_bytes < now.disk_bytes)
		return fail(err, STATUS_INVALID, "a disk cannot shrink, and this one has %s",
			    format_size(now.disk_bytes).text);
	if (wanted.memory_bytes > next.memory_bytes && wanted.memory_bytes > host_memory())
		return fail(err, STATUS_NO_CAPACITY, "%s of memory is more than this host has",
			    format_size(wanted.memory_bytes).text);
	sandbox->resources.disk_bytes = wanted.disk_bytes;
	sandbox_set_sizes(sandbox, &now, &wanted);
	return 0;
}
