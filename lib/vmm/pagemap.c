#include "vmm/pagemap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/driver.h"

#define BATCH 512 /* pages */
#define MAX_MAPS_SIZE (256 * MIB)
/* A guest with more memory than this has it split around the addresses of the devices. */
#define LARGEST_SINGLE_REGION (3 * GIB)

/* Bits of an entry in /proc/PID/pagemap. */
#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_BACKED (UINT64_C(1) << 61)

/* The private, writable mappings of a process. An anonymous mapping has the inode number 0. */
struct mappings {
	struct mapping {
		struct memory_region region;
		uint64_t inode;
	} * items;
	size_t count;
};

static void mappings_free(struct mappings *mappings)
{
	free_pointer(&mappings->items);
}

static int mappings_read(pid_t pid, struct mappings *mappings, struct error *err)
{
	autofree char *path = format_string("/proc/%d/maps", pid);
	autobuf struct buf maps = { 0 };
	autolist struct list lines = { 0 };

	if (file_read(AT_FDCWD, path, MAX_MAPS_SIZE, &maps, err) < 0)
		return -1;
	list_split(&lines, buf_string(&maps), "\n");
	mappings->items = allocate((lines.count + 1) * sizeof *mappings->items);
	for (size_t i = 0; i < lines.count; i++) {
		autolist struct list columns = { 0 }; /* range, mode, offset, device, inode, path */
		char *dash;

		list_split(&columns, lines.items[i], " ");
		if (columns.count < 5 || !same(columns.items[1], "rw-p"))
			continue;

		const uint64_t address = strtoull(columns.items[0], &dash, 16);

		mappings->items[mappings->count++] = (struct mapping){
			.region = { .address = address,
				    .offset = strtoull(columns.items[2], NULL, 16),
				    .size = strtoull(dash + 1, NULL, 16) - address },
			.inode = strtoull(columns.items[4], NULL, 10),
		};
	}
	return 0;
}

int pagemap_locate_file(struct vmm *vmm, struct error *err)
{
	CLEANUP(mappings_free) struct mappings mappings = { 0 };
	const uint64_t inode = file_inode(vmm->memory_file), size = vmm->config.memory_bytes;
	struct memory_layout layout = { 0 };
	uint64_t found = 0;

	if (mappings_read(vmm->process.pid, &mappings, err) < 0)
		return -1;
	items_each(mapping, mappings.items, mappings.count) {
		const struct memory_region *region = &mapping->region;

		/* A library on another file system may have the same inode number. */
		if (mapping->inode != inode || region->size < MIB || region->size > size ||
		    region->offset > size - region->size || layout.count == COUNT(layout.regions))
			continue;
		layout.regions[layout.count++] = *region;
		found += region->size;
	}
	if (found != size)
		return fail(err, STATUS_FAILED,
			    "the VMM has not mapped the guest's memory as expected");
	vmm->layout = layout;
	return 0;
}

void pagemap_locate_anonymous(struct vmm *vmm)
{
	CLEANUP(mappings_free) struct mappings mappings = { 0 };
	const uint64_t size = vmm->config.memory_bytes;
	struct memory_region found = { 0 };
	size_t candidates = 0;

	/* Two regions may have merged into one mapping of the right size, in either order. */
	if (size > LARGEST_SINGLE_REGION)
		return;
	mappings_read(vmm->process.pid, &mappings, NULL);
	items_each(mapping, mappings.items, mappings.count) {
		if (!mapping->inode && mapping->region.size >= size) {
			found = mapping->region;
			candidates++;
		}
	}
	if (candidates == 1 && found.size == size)
		vmm->layout = (struct memory_layout){ { { found.address, 0, size } }, 1 };
}

static int open_pagemap(const struct vmm *vmm, struct error *err)
{
	autofree char *path = format_string("/proc/%d/pagemap", vmm->process.pid);

	return file_open(AT_FDCWD, path, O_RDONLY, err);
}

/* Calls VISIT for each run of at most BATCH pages in REGION whose entries satisfy IS_WANTED. */
static int for_each_run(int pagemap, const struct memory_region *region,
			bool (*is_wanted)(uint64_t),
			int (*visit)(const struct memory_region *run, void *context), void *context)
{
	const uint64_t pages = region->size / PAGE;
	uint64_t entries[BATCH];

	for (uint64_t first = 0; first < pages; first += BATCH) {
		const size_t count = pages - first < BATCH ? pages - first : BATCH;
		const off_t entry_offset =
			(off_t)((region->address / PAGE + first) * sizeof *entries);

		errno = EIO;
		if (pread(pagemap, entries, count * sizeof *entries, entry_offset) !=
		    (ssize_t)(count * sizeof *entries))
			return -1;
		for (size_t at = 0, end = 0; at < count; at = ++end) {
			while (end < count && is_wanted(entries[end]))
				end++;

			const uint64_t skipped = (first + at) * PAGE;
			const struct memory_region run = { region->address + skipped,
							   region->offset + skipped,
							   (end - at) * PAGE };

			if (run.size && visit(&run, context) < 0)
				return -1;
		}
	}
	return 0;
}

static bool is_absent(uint64_t entry)
{
	return !(entry & (PRESENT | SWAPPED));
}

/* A page of a private file mapping becomes anonymous when it is written. */
static bool is_modified(uint64_t entry)
{
	return !is_absent(entry) && !(entry & FILE_BACKED);
}

/*
 * Stores the page's hash, and returns whether the page may have changed since the last save. The
 * kernel can report only what has changed since the restore.
 */
static bool update_page_hash(const char *page, uint64_t *hash)
{
	const uint64_t before = *hash;

	*hash = XXH3_64bits(page, PAGE);
	return !before || *hash != before;
}

struct copy {
	const struct vmm *vmm;
	char *bytes; /* a buffer for BATCH pages */
	int target;
};

static int copy_run(const struct memory_region *run, void *context)
{
	const struct copy *copy = context;
	uint64_t *hashes = copy->vmm->page_hashes + run->offset / PAGE;
	const struct iovec local = { copy->bytes, run->size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
	const struct iovec remote = { (void *)(uintptr_t)run->address, run->size };

	errno = EIO;
	if (process_vm_readv(copy->vmm->process.pid, &local, 1, &remote, 1, 0) !=
	    (ssize_t)run->size)
		return -1;
	for (size_t at = 0, end = 0; at < run->size; at = end += PAGE) {
		while (end < run->size && update_page_hash(copy->bytes + end, &hashes[end / PAGE]))
			end += PAGE;
		if (end > at &&
		    pwrite_all(copy->target, copy->bytes + at, end - at, run->offset + at) < 0)
			return -1;
	}
	return 0;
}

int pagemap_copy_changes(const struct vmm *vmm, int target, struct error *err)
{
	autofree char *bytes = allocate((size_t)BATCH * PAGE);
	autoclose int pagemap = open_pagemap(vmm, err);
	struct copy copy = { vmm, bytes, target };

	if (pagemap < 0)
		return -1;
	for (size_t i = 0; i < vmm->layout.count; i++)
		if (for_each_run(pagemap, &vmm->layout.regions[i], is_modified, copy_run, &copy) <
		    0)
			return fail_errno(err, "cannot save the guest's memory");
	return 0;
}

static int mark_run(const struct memory_region *run, void *flags)
{
	memset((bool *)flags + run->offset / PAGE, true, run->size / PAGE);
	return 0;
}

/* Returns the part of REGION that is at the addresses of OTHER, which may have the size 0. */
static struct memory_region overlap(const struct memory_region *region,
				    const struct memory_region *other)
{
	const uint64_t start = MAX(region->address, other->address);
	const uint64_t end = MIN(region->address + region->size, other->address + other->size);

	return (struct memory_region){ start, region->offset + (start - region->address),
				       end > start ? end - start : 0 };
}

int pagemap_find_unused(const struct vmm *vmm, bool *unused, struct error *err)
{
	CLEANUP(mappings_free) struct mappings mappings = { 0 };
	autoclose int pagemap = open_pagemap(vmm, err);

	if (pagemap < 0 || mappings_read(vmm->process.pid, &mappings, err) < 0)
		return -1;
	items_each(mapping, mappings.items, mappings.count) {
		/* An absent page of a file's mapping is not unused: it has the file's contents. */
		for (size_t i = 0; i < vmm->layout.count && !mapping->inode; i++) {
			const struct memory_region part =
				overlap(&vmm->layout.regions[i], &mapping->region);

			if (for_each_run(pagemap, &part, is_absent, mark_run, unused) < 0)
				return fail_errno(err, "cannot read the VMM's page map");
		}
	}
	return 0;
}
