/*
 * The part of saving a VM that is the same for every VMM. The VMM writes into scratch files, and
 * only reflinked clones of those files are published. A compromised VMM that keeps the scratch
 * files open therefore cannot change memory that another sandbox will map.
 */
#include "vmm/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "layout/layout.h"
#include "vmm/pagemap.h"
#include "vmm/sparse.h"

/* A file with more short extents than this takes too long to clone, and is copied. */
#define MAX_FRAGMENTS 16384

static uint64_t anonymous_bytes(const struct vmm *vmm)
{
	autofree char *path = format_string("/proc/%d/status", vmm->process.pid);

	return file_read_number(AT_FDCWD, path, "\nRssAnon:") * KIB;
}

static uint64_t page_faults(const struct vmm *vmm)
{
	enum {
		MINOR_FAULTS = 8,
		MAJOR_FAULTS = 10
	}; /* columns of /proc/PID/stat, counted from the end of the process name */
	autofree char *path = format_string("/proc/%d/stat", vmm->process.pid);
	autofree char *line = file_read_value(AT_FDCWD, path);
	const char *after_name = line ? strrchr(line, ')') : NULL;
	autolist struct list columns = { 0 };

	list_split(&columns, after_name ? after_name : "", " ");
	if (columns.count <= MAJOR_FAULTS)
		return 0;
	return strtoull(columns.items[MINOR_FAULTS], NULL, 10) +
	       strtoull(columns.items[MAJOR_FAULTS], NULL, 10);
}

uint64_t vmm_save_estimate(const struct vmm *vmm)
{
	const uint64_t resident = anonymous_bytes(vmm), all = vmm->config.memory_bytes;

	if (!resident || vmm->must_save_all)
		return all;
	if (!vmm->config.driver->saves_freed_pages)
		return resident;

	/*
	 * A page that was written since the last save was either resident then, or has caused a
	 * page fault since.
	 */
	const uint64_t touched =
		vmm->anonymous_at_save + (page_faults(vmm) - vmm->faults_at_save) * PAGE;

	return MIN(MAX(resident, touched), all);
}

void vmm_save_end(struct vmm_save *save)
{
	if (save->scratch_dir >= 0) {
		unlinkat(save->scratch_dir, MEMORY_FILE, 0);
		unlinkat(save->scratch_dir, VMSTATE_FILE, 0);
	}
	close_fd(&save->scratch_dir);
	free_pointer(&save->unused);
}

int vmm_save_prepare(struct vmm *vmm, struct vmm_save *save, struct error *err)
{
	autoclose int disk = file_open(vmm->config.dir, DISK_FILE, O_RDONLY, err);
	const int scratch = save->scratch_dir = dir_open(vmm->config.dir, SAVE_DIR, err);

	if (disk < 0 || scratch < 0)
		return -1;
	if (vmm->must_save_all)
		save->kind = SAVE_ALL;
	/* Write back the disk now, or cloning it would do so while the guest is paused. */
	if (sync_file_range(disk, 0, 0,
			    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				    SYNC_FILE_RANGE_WAIT_AFTER) < 0)
		return fail_errno(err, "cannot flush the guest's disk");
	unlinkat(scratch, MEMORY_FILE, 0);
	if (save->kind == SAVE_CHANGES && vmm->last_save.memory >= 0 &&
	    extent_clone(AT_FDCWD, fd_path(vmm->last_save.memory).text, scratch, MEMORY_FILE, err) <
		    0)
		return -1;
	if (extent_resize(scratch, MEMORY_FILE, vmm->config.memory_bytes, err) < 0 ||
	    extent_resize(scratch, VMSTATE_FILE, 0, err) < 0 ||
	    vmm_chown(vmm, scratch, MEMORY_FILE, err) < 0)
		return -1;
	return vmm_chown(vmm, scratch, VMSTATE_FILE, err);
}

/* Call this after the VMM's own save, during which a device may still write to an unused page. */
static int find_unused(struct vmm *vmm, struct vmm_save *save, struct error *err)
{
	const uint64_t pages = vmm->config.memory_bytes / PAGE;

	save->unused = allocate(pages * sizeof *save->unused);
	if (pagemap_find_unused(vmm, save->unused, err) < 0)
		return -1;
	/*
	 * The save may drop these pages, so they must be written next time even if their contents
	 * are the same.
	 */
	for (uint64_t page = 0; page < pages && vmm->page_hashes; page++)
		if (save->unused[page] && vmm->page_hashes[page])
			vmm->page_hashes[page] = 0;
	vmm->anonymous_at_save = anonymous_bytes(vmm);
	vmm->faults_at_save = page_faults(vmm);
	return 0;
}

int vmm_save_capture(struct vmm *vmm, struct vmm_save *save, struct error *err)
{
	/* Saving clears the record of dirty pages, even if the save later fails. */
	vmm->must_save_all = true;
	if (vmm->config.driver->save(vmm, save->kind, save->scratch_dir, err) < 0 ||
	    find_unused(vmm, save, err) < 0)
		return -1;
	return save->with_disk
		       ? extent_clone(vmm->config.dir, DISK_FILE, save->target_dir, DISK_FILE, err)
		       : 0;
}

static int check_size(int save, const char *name, uint64_t min, uint64_t max, struct error *err)
{
	struct stat st;

	if (fstatat(save, name, &st, 0) < 0)
		return fail_errno(err, "%s", name);
	if ((uint64_t)st.st_size < min || (uint64_t)st.st_size > max)
		return fail(err, STATUS_FAILED, "the VMM saved a %s file of the wrong size", name);
	return 0;
}

/*
 * The file is world-readable because each VMM has a different uid. The permissions of the store's
 * directories keep other users out.
 */
static int make_read_only(const struct vmm_save *save, const char *name, struct error *err)
{
	if (fchmodat(save->target_dir, name, 0444, 0) < 0)
		return fail_errno(err, "%s", name);
	return save->durability == DURABLE ? file_sync(save->target_dir, name, err) : 0;
}

uint64_t vmm_save_compaction_bytes(const struct vmm *vmm, const struct vmm_save *save)
{
	autoclose int memory = file_open(save->scratch_dir, MEMORY_FILE, O_RDONLY, NULL);
	struct stat st;

	if (fstat(memory, &st) < 0 || (save->kind == SAVE_CHANGES && vmm->last_save.memory >= 0 &&
				       !extent_is_fragmented(memory, MAX_FRAGMENTS)))
		return 0;

	/* Compaction fills in small holes, so allow twice the allocated size. */
	const uint64_t upper_bound = 2 * (uint64_t)st.st_blocks * 512;

	return upper_bound < vmm->config.memory_bytes ? upper_bound : vmm->config.memory_bytes;
}

/* The scratch file is read, because the pages that were just written are in its page cache. */
static int write_checksums(const struct vmm *vmm, const struct vmm_save *save, struct error *err)
{
	autoclose int memory = file_open(save->scratch_dir, MEMORY_FILE, O_RDONLY, err);
	autoclose int state =
		memory < 0 ? -1 : file_open(save->target_dir, NEW_VMSTATE_FILE, O_RDONLY, err);

	if (state < 0 ||
	    checksums_update(memory, state, &vmm->last_save, save->target_dir, err) < 0)
		return -1;
	return make_read_only(save, CHECKSUMS_FILE, err);
}

void vmm_set_last_save(struct vmm *vmm, int dir)
{
	close_fd(&vmm->last_save.memory);
	close_fd(&vmm->last_save.checksums);
	vmm->last_save = (struct previous_save){ file_open(dir, MEMORY_FILE, O_RDONLY, NULL),
						 file_open(dir, CHECKSUMS_FILE, O_RDONLY, NULL) };
}

static int drop_unused(const struct vmm *vmm, const struct vmm_save *save, struct error *err)
{
	autoclose int memory = file_open(save->scratch_dir, MEMORY_FILE, O_RDWR, err);

	return memory < 0 ? -1
			  : sparse_drop_unused(memory, vmm->config.memory_bytes, save->unused, err);
}

int vmm_save_publish(struct vmm *vmm, const struct vmm_save *save, bool compact, struct error *err)
{
	const uint64_t size = vmm->config.memory_bytes;
	const int scratch = save->scratch_dir, to = save->target_dir;

	if (check_size(scratch, MEMORY_FILE, size, size, err) < 0 ||
	    check_size(scratch, VMSTATE_FILE, 1, MAX_STATE, err) < 0 ||
	    drop_unused(vmm, save, err) < 0)
		return -1;
	if ((compact ? extent_compact : extent_clone)(scratch, MEMORY_FILE, to, MEMORY_FILE, err) <
		    0 ||
	    make_read_only(save, MEMORY_FILE, err) < 0)
		return -1;
	if (save->durability == DURABLE &&
	    file_sync(save->with_disk ? to : vmm->config.dir, DISK_FILE, err) < 0)
		return -1;
	if (extent_clone(scratch, VMSTATE_FILE, to, NEW_VMSTATE_FILE, err) < 0 ||
	    make_read_only(save, NEW_VMSTATE_FILE, err) < 0 || write_checksums(vmm, save, err) < 0)
		return -1;
	if (renameat(to, NEW_VMSTATE_FILE, to, VMSTATE_FILE) < 0)
		return fail_errno(err, "vmstate");
	vmm_set_last_save(vmm, to);
	vmm->must_save_all = vmm->last_save.memory < 0;
	return 0;
}
