/*
 * Reason codes, which callers branch on when the status and the errno value are not specific
 * enough. Their names are part of the tools' JSON output, and space(7) lists them. Their numeric
 * values are not stable, so only the names may cross a process boundary.
 */
#pragma once

enum reason {
	REASON_NONE,
	/* VM lifecycle */
	REASON_SUSPENDED,
	REASON_PROCESSES_LOST,
	REASON_RESTORE_FAILED,
	REASON_HOST_CHANGED,
	REASON_MEMORY_DAMAGED,
	REASON_DISK_FAILED,
	REASON_DISK_REPAIRED,
	REASON_NOT_SYNCED,
	REASON_NOT_WOKEN,
	REASON_EMULATION_REFUSED,
	/* Resources */
	REASON_OUT_OF_DISK,
	REASON_IMAGE_SPARSE,
	REASON_MEMORY_LOW,
	REASON_SHARE_USED,
	REASON_ANOTHER_STOP,
	/* Commands and files */
	REASON_COMMAND_ENDED,
	REASON_NO_SUCH_USER,
	REASON_HOST_FILE,
	/* Templates */
	REASON_SETTING_IGNORED,
	REASON_TEMPLATE_UNUSABLE,
	REASON_START_FAILED,
	/* Volumes and sizes */
	REASON_VOLUME_IN_USE,
	REASON_VOLUME_CHANGED,
	REASON_VOLUME_COPIED,
	REASON_MOUNT_FAILED,
	REASON_NEXT_BOOT,
	/* Exports */
	REASON_MEMORY_DROPPED,
	REASON_BLOCKS_SKIPPED,
	/* Set-up */
	REASON_VMM_UNFIT,
	/* Policies and options */
	REASON_ADDRESS_BLOCKED,
	REASON_TRAFFIC_BLOCKED,
	REASON_HOST_ENVIRONMENT,
	/* The audit log */
	REASON_RECORDS_DROPPED,
	REASON_COUNT,
};

/* Returns a name such as "processes_lost", or NULL for REASON_NONE. */
const char *reason_name(enum reason reason);
/* Returns REASON_NONE for a name that is null or unknown. */
enum reason reason_from_name(const char *name);
