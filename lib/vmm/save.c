/*
 * The part of a save that is the same for every VMM. It writes into scratch files of its own, and
 * what is published is a clone of those: a VMM that kept them open can change nothing that another
 * sandbox will map.
 */
#include "vmm/driver.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/io.h"
#include "base/units.h"

#define MAX_STATE (64 * MIB)

static void clear_scratch(int *save)
{
	if (*save >= 0) {
		unlinkat(*save, "memory", 0);
		unlinkat(*save, "vmstate", 0);
	}
	close_fd(save);
}

static int prepare_scratch(const struct vmm *vmm, enum save_kind kind, int save, struct error *err)
{
	unlinkat(save, "memory", 0);
	if (kind == SAVE_CHANGES && vmm->last_save >= 0 &&
	    extent_clone(AT_FDCWD, fd_path(vmm->last_save).text, save, "memory", err) < 0)
		return -1;
	if (extent_resize(save, "memory", vmm->config.memory_bytes, err) < 0 ||
	    extent_resize(save, "vmstate", 0, err) < 0 || vmm_give(vmm, save, "memory", err) < 0)
		return -1;
	return vmm_give(vmm, save, "vmstate", err);
}

static int check_size(int save, const char *name, uint64_t least, uint64_t most, struct error *err)
{
	struct stat about;

	if (fstatat(save, name, &about, 0) < 0)
		return fail_errno(err, "%s", name);
	if ((uint64_t)about.st_size < least || (uint64_t)about.st_size > most)
		return fail(err, STATUS_FAILED, "the VMM saved a %s of the wrong size", name);
	return 0;
}

/* Readable by all, as each VMM has another uid. The store's directories keep others out. */
static int seal(int dir, const char *name, struct error *err)
{
	if (fchmodat(dir, name, 0444, 0) < 0)
		return fail_errno(err, "%s", name);
	return file_sync(dir, name, err);
}

static int publish(const struct vmm *vmm, bool fresh, int save, int to, struct error *err)
{
	const uint64_t size = vmm->config.memory_bytes;

	if (check_size(save, "memory", size, size, err) < 0 ||
	    check_size(save, "vmstate", 1, MAX_STATE, err) < 0)
		return -1;
	if (file_sync(vmm->config.dir, "disk", err) < 0 ||
	    extent_clone(vmm->config.dir, "disk", to, "disk", err) < 0 ||
	    file_sync(to, "disk", err) < 0)
		return -1;
	if ((fresh ? extent_compact : extent_clone)(save, "memory", to, "memory", err) < 0 ||
	    seal(to, "memory", err) < 0)
		return -1;
	if (extent_clone(save, "vmstate", to, "vmstate.new", err) < 0 ||
	    seal(to, "vmstate.new", err) < 0)
		return -1;
	if (renameat(to, "vmstate.new", to, "vmstate") < 0)
		return fail_errno(err, "vmstate");
	return file_sync(to, ".", err);
}

int vmm_save(struct vmm *vmm, enum save_kind kind, int to, struct error *err)
{
	CLEANUP(clear_scratch) int save = dir_open(vmm->config.dir, "save", err);

	if (vmm->must_save_all)
		kind = SAVE_ALL;
	if (save < 0 || prepare_scratch(vmm, kind, save, err) < 0)
		return -1;
	/* Saving clears the record of dirty pages, whether or not we get to keep the result. */
	vmm->must_save_all = true;
	if (vmm->config.driver->save(vmm, kind, save, err) < 0 ||
	    publish(vmm, kind == SAVE_ALL || vmm->last_save < 0, save, to, err) < 0)
		return -1;
	close_fd(&vmm->last_save);
	vmm->last_save = file_open(to, "memory", O_RDONLY, NULL);
	vmm->must_save_all = vmm->last_save < 0;
	return 0;
}
