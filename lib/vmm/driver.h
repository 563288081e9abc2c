/* The interface of a VMM driver, and the helpers that drivers share. Private to lib/vmm. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "vmm/paths.h"
#include "vmm/vmm.h"

#define VMM_REPLY_TIMEOUT SECONDS(60) /* applies only while the VM starts; see vmm.keep_waiting */
#define MAX_REPLY (64 << 10)
#define MAX_STATE (64 << 20) /* the maximum size of `vmstate` */
#define PAGE 4096

struct vmm_driver {
	const char *name;
	uint64_t overhead_bytes; /* memory that the VMM may use in addition to the guest's */
	/* Whether a save writes freed pages, as zeros, if they were written since the last save. */
	bool saves_freed_pages;
	bool resizes_running_root; /* see vmm_can_resize_root() */
	/*
	 * Both receive a jail that already has the common files. They complete it and start the
	 * VMM.
	 */
	int (*boot)(struct vmm *vmm, struct jail *jail, struct error *err);
	int (*restore)(struct vmm *vmm, struct jail *jail, struct error *err);
	int (*set_running)(struct vmm *vmm, bool running, struct error *err);
	int (*limit_disk)(struct vmm *vmm, const struct disk_rate *limit, struct error *err);
	int (*resize_drive)(struct vmm *vmm, const char *id, uint64_t bytes, struct error *err);
	/*
	 * Fills in `memory` and `vmstate` in the directory SAVE, which the VMM sees as JAILED_SAVE.
	 * `memory` already has the right size. It holds the previous save for SAVE_CHANGES, and
	 * zeros otherwise.
	 */
	int (*save)(struct vmm *vmm, enum save_kind kind, int save, struct error *err);
	/* Consumes the VMM's unsolicited messages from vmm->replies. Null if the VMM sends none. */
	void (*read_events)(struct vmm *vmm);
};

extern const struct vmm_driver firecracker_driver, qemu_driver;

/* Makes the file SOURCE in DIR visible in the jail as /vm/NAME. */
void vmm_jail_add(struct jail *jail, const char *name, int dir, const char *source, bool writable);
/* Makes the VMM's uid the owner of the file NAME in DIR. */
int vmm_chown(const struct vmm *vmm, int dir, const char *name, struct error *err);
/* Makes the saved VM in DIR the one that the next incremental save is relative to. */
void vmm_set_last_save(struct vmm *vmm, int dir);
/*
 * Returns the guest kernel's command line, which the caller frees. VMM_SPECIFIC has the arguments
 * that differ by VMM, such as the reboot method that makes the VMM exit.
 */
char *vmm_kernel_arguments(const struct vmm_config *config, const char *vmm_specific);

/* vmm_send() sends all of REQUEST on vmm->api. vmm_receive() appends to vmm->replies. */
int vmm_send(struct vmm *vmm, struct buf *request, struct error *err);
int vmm_receive(struct vmm *vmm, deadline_t deadline, struct error *err);
