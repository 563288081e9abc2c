#include "vmm/memory_checksums.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/extent.h"
#include "base/io.h"
#include "layout/layout.h"
#include "vmm/driver.h"

#define BATCH_PAGES 256

/* A run of pages, with buffers for their contents and their checksums. */
struct batch {
	uint64_t first_page;
	size_t page_count;
	uint64_t sums[BATCH_PAGES];
	char bytes[BATCH_PAGES * PAGE];
};

/* Unlike pread(2), this treats the end of the file as an error. */
static int read_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got =
			pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (got == 0)
			errno = ENODATA;
		if (got <= 0)
			return -1;
		done += (size_t)got;
	}
	return 0;
}

static uint64_t page_count(int memory)
{
	struct stat st;

	return fstat(memory, &st) < 0 ? 0 : (uint64_t)st.st_size / PAGE;
}

/* Computes the checksums of the pages from FIRST_PAGE, up to END_PAGE or as many as fit. */
static int compute_batch(int memory, uint64_t first_page, uint64_t end_page, struct batch *batch)
{
	const size_t count =
		end_page - first_page < BATCH_PAGES ? end_page - first_page : BATCH_PAGES;
	const off_t data = lseek(memory, (off_t)(first_page * PAGE), SEEK_DATA);

	batch->first_page = first_page;
	batch->page_count = count;
	memset(batch->sums, 0, sizeof batch->sums);
	if (data < 0 ? errno == ENXIO : (uint64_t)data >= (first_page + count) * PAGE)
		return 0;
	if (read_exactly(memory, batch->bytes, count * PAGE, first_page * PAGE) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		const char *page = batch->bytes + i * PAGE;

		batch->sums[i] = all_zero(page, PAGE) ? 0 : XXH3_64bits(page, PAGE);
	}
	return 0;
}

static int compute_state_sum(int state, uint64_t *sum, struct error *err)
{
	autobuf struct buf bytes = { 0 };

	if (fd_read(state, MAX_STATE, &bytes, err) < 0)
		return fail_context(err, "vmstate");
	*sum = XXH3_64bits(buf_string(&bytes), bytes.size);
	return 0;
}

struct update {
	int memory, checksums;
	bool starts_empty; /* the file is new, so the checksums of zero pages need not be written */
	struct batch *batch;
};

static int update_range(uint64_t start, uint64_t end, void *context)
{
	const struct update *update = context;
	struct batch *batch = update->batch;

	for (uint64_t page = start / PAGE; page < end / PAGE; page += batch->page_count) {
		if (compute_batch(update->memory, page, end / PAGE, batch) < 0)
			return -1;

		const size_t size = batch->page_count * sizeof *batch->sums;

		if (!(update->starts_empty && all_zero((const char *)batch->sums, size)) &&
		    pwrite_all(update->checksums, batch->sums, size, page * sizeof *batch->sums) <
			    0)
			return -1;
	}
	return 0;
}

int checksums_update(int memory, int state, const struct previous_save *previous, int to,
		     struct error *err)
{
	const bool incremental = previous->memory >= 0 && previous->checksums >= 0;
	const uint64_t pages = page_count(memory);
	autofree struct batch *batch = allocate(sizeof *batch);
	uint64_t state_sum;

	if (incremental &&
	    extent_clone(AT_FDCWD, fd_path(previous->checksums).text, to, CHECKSUMS_FILE, err) < 0)
		return -1;

	autoclose int checksums = file_open(to, CHECKSUMS_FILE, O_WRONLY | O_CREAT, err);
	struct update update = { memory, checksums, !incremental, batch };

	if (checksums < 0 || compute_state_sum(state, &state_sum, err) < 0)
		return -1;
	if ((incremental ? extent_each_difference(previous->memory, memory, 0, pages * PAGE,
						  update_range, &update)
			 : update_range(0, pages * PAGE, &update)) < 0 ||
	    pwrite_all(checksums, &state_sum, sizeof state_sum, pages * sizeof state_sum) < 0)
		return fail_errno(err, "cannot write the checksums of the saved memory");
	return 0;
}

int checksums_create(int dir, struct error *err)
{
	autoclose int memory = file_open(dir, MEMORY_FILE, O_RDONLY, err);
	autoclose int state = memory < 0 ? -1 : file_open(dir, VMSTATE_FILE, O_RDONLY, err);

	return state < 0 ? -1
			 : checksums_update(memory, state, &(struct previous_save){ -1, -1 }, dir,
					    err);
}

/* CHECKSUMS may be -1. */
static int verify_memory(int memory, int checksums, struct error *err)
{
	const uint64_t pages = page_count(memory);
	autofree struct batch *batch = allocate(sizeof *batch);
	uint64_t expected[BATCH_PAGES];

	for (uint64_t page = 0; page < pages; page += batch->page_count) {
		if (compute_batch(memory, page, pages, batch) < 0)
			return fail_errno(err, "cannot read the memory file after offset %" PRIu64,
					  page * PAGE);
		if (checksums < 0)
			continue;
		if (read_exactly(checksums, expected, batch->page_count * sizeof *expected,
				 page * sizeof *expected) < 0)
			return fail_errno(err, CHECKSUMS_FILE);
		for (size_t i = 0; i < batch->page_count; i++)
			if (batch->sums[i] != expected[i])
				return fail(err, STATUS_FAILED,
					    "the page of memory at offset %" PRIu64
					    " does not match its checksum",
					    (page + i) * PAGE);
	}
	return 0;
}

static int verify(int dir, struct error *err)
{
	const bool has_checksums = file_exists(dir, CHECKSUMS_FILE);
	autoclose int checksums =
		has_checksums ? file_open(dir, CHECKSUMS_FILE, O_RDONLY, err) : -1;
	autoclose int memory = file_open(dir, MEMORY_FILE, O_RDONLY, err);
	autoclose int state = memory < 0 ? -1 : file_open(dir, VMSTATE_FILE, O_RDONLY, err);
	const uint64_t state_sum_offset = page_count(memory) * sizeof(uint64_t);
	uint64_t state_sum, expected;

	if (state < 0 || (has_checksums && checksums < 0) ||
	    compute_state_sum(state, &state_sum, err) < 0)
		return -1;
	if (!has_checksums)
		return verify_memory(memory, -1, err);
	if (lseek(checksums, 0, SEEK_END) != (off_t)(state_sum_offset + sizeof expected))
		return fail(err, STATUS_FAILED,
			    "the sizes of the memory file and its checksum file do not match");
	if (read_exactly(checksums, &expected, sizeof expected, state_sum_offset) < 0)
		return fail_errno(err, CHECKSUMS_FILE);
	if (state_sum != expected)
		return fail(err, STATUS_FAILED, "vmstate does not match its checksum");
	return verify_memory(memory, checksums, err);
}

int checksums_verify(int dir, struct error *err)
{
	if (verify(dir, err) == 0)
		return 0;
	/* Running out of descriptors or memory does not mean that the files are damaged. */
	if (err->cause == EMFILE || err->cause == ENFILE || err->cause == ENOMEM)
		return -1;
	return fail_with_reason(err, REASON_MEMORY_DAMAGED, STATUS_FAILED,
				"the saved memory is damaged (%s)", err->text);
}
