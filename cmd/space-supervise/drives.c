/* Gives the VM its drives, and grows the root disk to the size in the sandbox record. */
#include "supervisor.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/extent.h"
#include "layout/layout.h"
#include "volume/drive_files.h"

#define GROW_TIMEOUT SECONDS(180)

int drives_configure(struct supervisor *self, struct error *err)
{
	struct vmm_config *config = &self->vmm.config;

	config->drives[0] = (struct vm_drive){ ROOT_DRIVE, config->dir, DISK_FILE, .writable = true,
					       .limited = true };
	config->drives[1] =
		(struct vm_drive){ "modules", config->kernel_dir, .file = KERNEL_MODULES_FILE };
	config->drive_count = 2;
	for (size_t i = 0; i < VOLUME_DRIVES && self->sandbox.vm_assets.volume_drives; i++)
		config->drives[config->drive_count++] =
			(struct vm_drive){ basename(volume_drive_files[i]), config->dir,
					   volume_drive_files[i], i < WRITABLE_VOLUME_DRIVES,
					   .for_volume = true };
	if (volumes_reload(self, err) < 0)
		return -1;
	config->max_drive_bytes = self->sandbox.resources.disk_bytes;
	items_each(volume, &self->volumes.items[0], self->volumes.count)
		config->max_drive_bytes = MAX(config->max_drive_bytes, volume->size_bytes);
	return self->sandbox.vm_assets.volume_drives ? drive_files_prepare(config->dir, err) : 0;
}

static bool root_is_too_small(const struct supervisor *self)
{
	struct stat disk;

	return fstatat(self->vmm.config.dir, DISK_FILE, &disk, 0) == 0 &&
	       (uint64_t)disk.st_size < self->sandbox.resources.disk_bytes;
}

int drives_extend_root(struct supervisor *self, struct error *err)
{
	const uint64_t size = self->sandbox.resources.disk_bytes;

	if (!root_is_too_small(self))
		return 0;
	if (extent_resize(self->vmm.config.dir, DISK_FILE, size, err) < 0 ||
	    (self->vmm.process.pid && vmm_resize_drive(&self->vmm, ROOT_DRIVE, size, err) < 0))
		return -1;
	return 1;
}

int drives_grow_root(struct supervisor *self, struct error *err)
{
	self->root_needs_growing = vm_paused(self);
	if (vm_paused(self))
		return 0;
	if (root_is_too_small(self) &&
	    (vmm_can_resize_root(&self->vmm) ? drives_extend_root : vm_restart_vmm)(self, err) < 0)
		return -1;
	/* The rescue system has the disk mounted read-only, and the next boot grows it. */
	return self->mode == START_RESCUE ? 0
					  : agent_grow_disk(self, deadline_in(GROW_TIMEOUT), err);
}

void drives_run(struct supervisor *self)
{
	struct error err;

	if (self->root_needs_growing && drives_grow_root(self, &err) < 0)
		log_message(self, GROWS_AT_NEXT_BOOT_FORMAT, err.text);
}
