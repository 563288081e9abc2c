/*
 * Controls one jailed VMM (virtual machine monitor, Firecracker or QEMU): boot, restore, pause,
 * resume, save and stop. Code above this interface does not depend on which VMM it is.
 *
 * A VM's directory holds its `disk`. A saved VM also has `memory`, which is never written again,
 * `checksums`, and `vmstate`. The presence of `vmstate` means that the four files belong together.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/logfile.h"
#include "jail/jail.h"
#include "vmm/memory_checksums.h"

#define DAMAGED_FILE_SYSTEM "the guest found its file system damaged"

struct vmm_driver;

/* A disk image that the guest sees as a block device. */
struct vm_drive {
	const char *id; /* its name in the VMM and in the jail, which saved VMs remember */
	int dir;	/* used only while the VMM starts */
	const char *file;
	bool writable;
	bool for_volume; /* it is a spare drive, whose contents and size change while the VM runs */
	bool limited;	 /* vmm_limit_disk() applies to it */
};

#define MAX_DRIVES 10
/* The first drive, which has the guest's root filesystem. A save includes only this drive. */
#define ROOT_DRIVE "disk"

/* The descriptors and strings are borrowed for the life of the VMM. */
struct vmm_config {
	const struct vmm_driver *driver;
	bool kvm;
	uint64_t cpus, memory_bytes;
	uint64_t max_drive_bytes; /* the size of the largest writable drive */
	int dir;
	int runtime_dir;		    /* the VMM's program and libraries */
	struct vm_drive drives[MAX_DRIVES]; /* in the order of /dev/vda, /dev/vdb, ... */
	size_t drive_count;
	int kernel_dir, initrd_dir;
	const char *initrd; /* the name of a file in initrd_dir */
	int netns;	    /* has the tap devices, which belong to `uid` */
	uid_t uid;
	struct cgroup_location cgroup;
	/* NAME=VALUE, an environment variable for a booting guest's init; or null */
	const char *init_env;
	bool background; /* run at background priority until vmm_set_foreground() */
};

/* Where the guest's memory is in the VMM's address space. `count` is 0 if that is unknown. */
struct memory_layout {
	struct memory_region {
		uint64_t address;
		uint64_t offset; /* in a saved `memory` */
		uint64_t size;
	} regions[4];
	size_t count;
};

struct vmm {
	struct vmm_config config;
	struct cgroup cgroup;
	struct jailed_process process;
	int output; /* the console and the VMM's messages; call vmm_read_output() when readable */
	struct logfile console;
	struct buf last_output;
	int api;
	struct buf replies;
	int memory_file; /* the file behind the guest's memory, if there is one */
	struct previous_save
		last_save; /* the save that dirty pages are relative to; none after a boot */
	bool must_save_all, killed;
	bool has_run; /* this VMM process has run the guest */
	/* the VMM has stopped the guest for lack of disk space, until vmm_resume() */
	bool write_failed;
	const char *disk_error; /* the disk error that the guest's kernel has reported, or null */
	bool guest_ran_out_of_memory; /* its kernel has reported that; the user of the VMM resets
					 this */
	uint64_t mtime_sum; /* of the writable drives, as of the last vmm_disk_is_busy() */
	/*
	 * Once this callback is set, requests have no timeout, because the VMM answers a pause only
	 * when the host's disk has completed its writes. The callback is called ten times a second
	 * with the time at which the wait started, and returns false to abort the wait.
	 */
	bool (*keep_waiting)(void *context, deadline_t started_at);
	void *context;
	deadline_t request_sent;
	uint64_t *page_hashes; /* for a driver that must find the changed pages itself */
	struct memory_layout layout;
	/* The VMM's anonymous memory, in bytes, and its count of page faults, at the last save. */
	uint64_t anonymous_at_save, faults_at_save;
};

/* A rate limit on the reads and writes of the limited drives together. A rate of 0 is no limit. */
struct disk_rate {
	uint64_t bytes_per_second, operations_per_second;
	/* Firecracker lets requests that are larger than a burst pass at up to twice the rate. */
	uint64_t min_burst_bytes;
};

enum save_kind {
	SAVE_CHANGES, /* write only the dirty pages, if there is a previous save to apply them to */
	SAVE_ALL,
};

/* Returns the driver of that name, or NULL. */
const struct vmm_driver *vmm_driver_find(const char *name);

/* Call this first. Afterwards vmm_stop() must be called, even if another call fails. */
void vmm_init(struct vmm *vmm, const struct vmm_config *config);

/*
 * vmm_boot() leaves the VM running. vmm_restore() leaves it paused, and `vmstate` is no longer
 * needed once it returns.
 */
int vmm_boot(struct vmm *vmm, struct error *err);
int vmm_restore(struct vmm *vmm, struct error *err);

/* Returns once no write to the disk is in flight. */
int vmm_pause(struct vmm *vmm, struct error *err);
int vmm_resume(struct vmm *vmm, struct error *err);
/*
 * Notifies the guest that the file of the writable drive ID now has that size. For a VM that has
 * been restored and not yet resumed, it may leave the guest running.
 */
int vmm_resize_drive(struct vmm *vmm, const char *id, uint64_t bytes, struct error *err);
/* Whether vmm_resize_drive() works for ROOT_DRIVE now. It always does after vmm_restore(). */
bool vmm_can_resize_root(const struct vmm *vmm);
/*
 * Replaces the VMM of a VM that has just been saved into its own directory with a new process,
 * which restores it. The cgroup and the taps stay.
 */
int vmm_restart(struct vmm *vmm, struct error *err);

/*
 * A save has three steps: prepare, capture and publish. The VM needs to be paused only for the
 * capture. Together the steps write `memory`, `checksums` and, last, `vmstate` into target_dir.
 * With `with_disk` they also clone `disk`, which is not needed for a VM that is about to end.
 */
struct vmm_save {
	int target_dir;
	enum save_kind kind;
	bool with_disk;
	enum durability durability;
	int scratch_dir; /* initialize to -1 */
	bool *unused;	 /* for each page, whether the guest has freed it; initialize to null */
};

int vmm_save_prepare(struct vmm *vmm, struct vmm_save *save, struct error *err);
int vmm_save_capture(struct vmm *vmm, struct vmm_save *save, struct error *err);
/*
 * Returns the disk space needed to compact the captured memory, which means copying it into few
 * extents. Returns 0 if the memory needs no compaction.
 */
uint64_t vmm_save_compaction_bytes(const struct vmm *vmm, const struct vmm_save *save);
int vmm_save_publish(struct vmm *vmm, const struct vmm_save *save, bool compact, struct error *err);
/* Frees what SAVE holds. Call it whether or not the save succeeded. */
void vmm_save_end(struct vmm_save *save);
/* Returns an approximate upper bound on the bytes that the next save will write. */
uint64_t vmm_save_estimate(const struct vmm *vmm);

/* PERCENT is relative to one host CPU. With 0, the guest can use all of its vCPUs. */
int vmm_limit_cpu(struct vmm *vmm, uint64_t percent, struct error *err);
int vmm_set_foreground(struct vmm *vmm, struct error *err);
/* A VM that has just booted or been restored has no limit. Each call allows a new burst. */
int vmm_limit_disk(struct vmm *vmm, const struct disk_rate *limit, struct error *err);
/*
 * Moves a VMM that was started outside any scope into the CPU share of SCOPE, which is borrowed.
 * CPU_PERCENT is as for vmm_limit_cpu(). The kernel can take some milliseconds for the move.
 */
int vmm_move_to_share(struct vmm *vmm, const char *scope, uint64_t cpu_percent, struct error *err);

void vmm_read_output(struct vmm *vmm);
/* Call when vmm->api is readable between two requests. */
void vmm_read_events(struct vmm *vmm);
/* Whether the guest's kernel has reported on the console that it halted. No VMM detects this. */
bool vmm_guest_halted(const struct vmm *vmm);

/* Whether the VMM waits for the host's disk, or has written to it since the last call. */
bool vmm_disk_is_busy(struct vmm *vmm);

/* Sends SIGKILL to the VMM, and does not wait for it to exit. */
void vmm_kill(struct vmm *vmm);
/*
 * Kills the VMM if it is still running, and releases everything. If the VMM had exited by itself,
 * returns the reason, which the caller frees. Otherwise returns NULL.
 */
char *vmm_stop(struct vmm *vmm);
