/*
 * Keeps a guest from filling the disk that other sandboxes need with audit records of secret use.
 */
#include <errno.h>

#include "base/units.h"
#include "keeper.h"
#include "store/audit_retention.h"
#include "store/btrfs.h"
#include "store/tenant.h"

/* While the store is low, one tenant's audit records may grow by 1/16 of the free disk space. */
#define FREE_SPACE_DIVISOR 16

/* Only growth counts: a tenant with a long history is not what has just made the store low. */
int keeper_check_disk_space(const struct keeper *keeper, struct error *err)
{
	static uint64_t baseline_bytes = UINT64_MAX; /* smallest size since the store became low */
	const uint64_t left = free_bytes(keeper->store.path);
	uint64_t bytes;

	if (left >= keeper->min_free) {
		baseline_bytes = UINT64_MAX;
		return 0;
	}

	const struct scope tenant = tenant_find(&keeper->store, &keeper->sandbox.scope);

	if (audit_measure(&keeper->store, &tenant, AUDIT_USES, &bytes, err) < 0)
		return -1;
	baseline_bytes = bytes < baseline_bytes ? bytes : baseline_bytes;
	if (bytes - baseline_bytes <= left / FREE_SPACE_DIVISOR)
		return 0;
	return fail_with_cause(
		err, EDQUOT, STATUS_NO_CAPACITY,
		"the store is low on disk space, and the records of secret use in %s have "
		"reached their growth limit of %s",
		scope_text(&tenant), format_size(left / FREE_SPACE_DIVISOR).text);
}
