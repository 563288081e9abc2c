/*
 * Snapshots. A snapshot is a directory with these files:
 *
 *   disk                        the disk image
 *   memory, checksums, vmstate  the saved VM, only if the snapshot was taken of a VM
 *   volumes                     the attached volumes, if there are any
 *   resolved                    the gateway's DNS history, if there is any
 *   snapshot.json               the metadata in struct snapshot
 *
 * Checkpoints are snapshots, and forks start from a snapshot. The saved memory in a directory is
 * valid only while `vmstate` exists, so that file is added last and removed first. For the sandbox
 * lock, see sandbox/lock.h.
 */
#pragma once

#include "record/record.h"

struct snapshot {
	char created_at[32];
	bool has_memory;
	bool automatic; /* kept as a fallback without being asked for; see checkpoint_preserve() */
	struct vm_assets vm_assets;
	/* Both are 0 in a snapshot from release 0.1.0, which has the sizes of its sandbox. */
	uint64_t cpus, memory_bytes;
};

int snapshot_load(int dir, struct snapshot *snapshot, struct error *err);
int snapshot_save(int dir, const struct snapshot *snapshot, enum durability durability,
		  struct error *err);
/* Returns the metadata of a new snapshot of SANDBOX, whose directory is FROM. TO has its files. */
struct snapshot snapshot_describe(int from, const struct sandbox *sandbox, int to);
/* Changes the record of a sandbox that is to start from SNAPSHOT. */
void snapshot_apply_to_record(const struct snapshot *snapshot, struct sandbox *sandbox);
/* Syncs the disk image and the volumes in DIR to disk. */
int snapshot_sync_disks(int dir, struct error *err);
/* Returns the bytes that the files in DIR hold, whether or not they share them with other files. */
uint64_t snapshot_size(int dir);
/*
 * Completes the snapshot in TO, whose disk and memory are already there: adds snapshot.json and the
 * DNS history of the sandbox in FROM.
 */
int snapshot_complete(int from, const struct sandbox *sandbox, int to, enum durability durability,
		      struct error *err);

/*
 * Replaces the disk image, the volumes, the DNS history and the saved VM in TO with those of FROM.
 * Without WITH_MEMORY, TO is left with no saved VM. The files are cloned or hard-linked, so no data
 * is copied.
 */
int snapshot_clone(int from, int to, bool with_memory, struct error *err);
/*
 * Like snapshot_clone() with memory, for a disk image that will not be written again. The image is
 * hard-linked instead of cloned.
 */
int snapshot_link(int from, int to, struct error *err);
/* Takes a snapshot of a sandbox that has no VM. The caller must hold the sandbox lock. */
int snapshot_take_offline(int dir, int to, enum durability durability, struct error *err);

/*
 * Moves the snapshot in the directory NEXT into the sandbox, durably. If NEXT has no disk image,
 * the sandbox keeps its own. The caller must hold the sandbox lock, and the sandbox's present VM
 * must never run again. If this is interrupted, the sandbox has the old state, the new state, or
 * the disk of either and no memory.
 */
int snapshot_install(int dir, int next, struct error *err);
/* Discards the saved memory durably, by removing `vmstate`. */
int snapshot_drop_memory(int dir, struct error *err);
/* Removes `memory` and its checksums, from a directory that has no `vmstate`. */
void snapshot_unlink_memory(int dir);
