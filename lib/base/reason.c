#include "base/reason.h"

#include <string.h>

static const char *const names[REASON_COUNT] = {
	[REASON_SUSPENDED] = "suspended",
	[REASON_PROCESSES_LOST] = "processes_lost",
	[REASON_RESTORE_FAILED] = "restore_failed",
	[REASON_HOST_CHANGED] = "host_changed",
	[REASON_MEMORY_DAMAGED] = "memory_damaged",
	[REASON_DISK_FAILED] = "disk_failed",
	[REASON_DISK_REPAIRED] = "disk_repaired",
	[REASON_NOT_SYNCED] = "not_synced",
	[REASON_NOT_WOKEN] = "not_woken",
	[REASON_OUT_OF_DISK] = "out_of_disk",
	[REASON_IMAGE_SPARSE] = "image_sparse",
	[REASON_MEMORY_LOW] = "memory_low",
	[REASON_SHARE_USED] = "share_used",
	[REASON_ANOTHER_STOP] = "another_stop",
	[REASON_COMMAND_ENDED] = "command_ended",
	[REASON_NO_SUCH_USER] = "no_such_user",
	[REASON_MEMORY_DROPPED] = "memory_dropped",
	[REASON_BLOCKS_SKIPPED] = "blocks_skipped",
	[REASON_EMULATION_REFUSED] = "emulation_refused",
	[REASON_ADDRESS_BLOCKED] = "address_blocked",
	[REASON_TRAFFIC_BLOCKED] = "traffic_blocked",
	[REASON_HOST_ENVIRONMENT] = "host_environment",
	[REASON_HOST_FILE] = "host_file",
	[REASON_SETTING_IGNORED] = "setting_ignored",
	[REASON_TEMPLATE_UNUSABLE] = "template_unusable",
	[REASON_START_FAILED] = "start_failed",
	[REASON_VOLUME_IN_USE] = "volume_in_use",
	[REASON_VOLUME_CHANGED] = "volume_changed",
	[REASON_VOLUME_COPIED] = "volume_copied",
	[REASON_MOUNT_FAILED] = "mount_failed",
	[REASON_NEXT_BOOT] = "next_boot",
	[REASON_VMM_UNFIT] = "vmm_unfit",
	[REASON_RECORDS_DROPPED] = "records_dropped",
};

const char *reason_name(enum reason reason)
{
	return names[reason];
}

enum reason reason_from_name(const char *name)
{
	for (enum reason reason = REASON_NONE + 1; name && reason < REASON_COUNT; reason++)
		if (strcmp(names[reason], name) == 0)
			return reason;
	return REASON_NONE;
}
