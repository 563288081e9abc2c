#include "vmm/pagemap.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "vmm/driver.h"

#define BATCH 512 /* pages */

#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_BACKED (UINT64_C(1) << 61)

static int find_mapping(int process, int mapped, uint64_t size, uint64_t *start, struct error *err)
{
	autobuf struct buf maps = { 0 };
	autolist struct list lines = { 0 };
	struct stat about;

	if (fstat(mapped, &about) < 0)
		return fail_errno(err, "guest memory");
	if (file_read(process, "maps", 16 * MIB, &maps, err) < 0)
		return -1;
	list_split(&lines, buf_string(&maps), "\n");
	for (size_t i = 0; i < lines.count; i++) {
		autolist struct list columns = { 0 }; /* range, mode, offset, device, inode, path */

		list_split(&columns, lines.items[i], " ");
		if (columns.count < 6 || strtoull(columns.items[4], NULL, 10) != about.st_ino)
			continue;

		char *dash;

		*start = strtoull(columns.items[0], &dash, 16);
		if (strtoull(dash + 1, NULL, 16) - *start == size)
			return 0;
	}
	return fail(err, STATUS_FAILED, "the VMM has not mapped the guest's memory as expected");
}

/* A private page that was written is no longer the file's. */
static bool changed(uint64_t entry)
{
	return (entry & (PRESENT | SWAPPED)) && !(entry & FILE_BACKED);
}

/* The kernel cannot tell us what has changed since the last save, only since the restore. */
static bool is_news(const char *page, uint64_t *sum)
{
	const uint64_t before = *sum;

	*sum = XXH3_64bits(page, PAGE);
	return !before || *sum != before;
}

static int copy_run(pid_t pid, uint64_t start, uint64_t offset, size_t size, char *bytes,
		    uint64_t *sums, int target)
{
	const struct iovec here = { bytes, size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
	const struct iovec there = { (void *)(uintptr_t)(start + offset), size };

	errno = EIO;
	if (process_vm_readv(pid, &here, 1, &there, 1, 0) != (ssize_t)size)
		return -1;
	for (size_t at = 0, end = 0; at < size; at = end += PAGE) {
		while (end < size && is_news(bytes + end, &sums[(offset + end) / PAGE]))
			end += PAGE;
		if (end > at && pwrite_all(target, bytes + at, end - at, offset + at) < 0)
			return -1;
	}
	return 0;
}

int pagemap_copy_changes(pid_t pid, int mapped, uint64_t size, uint64_t *sums, int target,
			 struct error *err)
{
	autofree char *path = format_string("/proc/%d", pid);
	autofree char *bytes = allocate((size_t)BATCH * PAGE);
	autoclose int process = dir_open(AT_FDCWD, path, err);
	autoclose int pagemap = process < 0 ? -1 : file_open(process, "pagemap", O_RDONLY, err);
	uint64_t entries[BATCH], start;

	if (pagemap < 0 || find_mapping(process, mapped, size, &start, err) < 0)
		return -1;
	for (uint64_t first = 0; first < size / PAGE; first += BATCH) {
		const size_t count = size / PAGE - first < BATCH ? size / PAGE - first : BATCH;
		const off_t place = (off_t)((start / PAGE + first) * sizeof *entries);

		if (pread(pagemap, entries, count * sizeof *entries, place) !=
		    (ssize_t)(count * sizeof *entries))
			return fail_errno(err, "read the VMM's page map");
		for (size_t at = 0, end = 0; at < count; at = ++end) {
			while (end < count && changed(entries[end]))
				end++;
			if (end > at && copy_run(pid, start, (first + at) * PAGE, (end - at) * PAGE,
						 bytes, sums, target) < 0)
				return fail_errno(err, "save the guest's memory");
		}
	}
	return 0;
}
