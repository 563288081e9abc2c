#include "sandbox/capacity.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define FILE_NAME "capacity"
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define SLOT_SIZE (1 << 20)

/* Returns the length of a lock in that range, or 0. A LENGTH of 0 is all the rest. */
static uint64_t find_lock(int file, off_t slot, off_t length)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = slot * SLOT_SIZE, .l_len = length };

	return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? (uint64_t)lock.l_len
									      : 0;
}

static struct capacity add_up(int file)
{
	struct capacity used = { 0 };

	for (off_t slot = 0;; slot++) {
		const uint64_t mebibytes = find_lock(file, slot, 1);

		if (!mebibytes && !find_lock(file, slot, 0))
			return used;
		used.sandboxes += mebibytes > 0;
		used.memory_bytes += mebibytes * MIB;
	}
}

struct capacity capacity_in_use(const struct store *store)
{
	autoclose int file = file_open(store->dir, FILE_NAME, O_RDONLY, NULL);

	return add_up(file);
}

static int check(const struct capacity *most, const struct capacity *used,
		 const struct capacity *wanted, struct error *err)
{
	const bool too_many =
		most->sandboxes && used->sandboxes + wanted->sandboxes > most->sandboxes;
	const bool too_large = most->memory_bytes &&
			       used->memory_bytes + wanted->memory_bytes > most->memory_bytes;
	const bool could_ever = (!too_many || wanted->sandboxes <= most->sandboxes) &&
				(!too_large || wanted->memory_bytes <= most->memory_bytes);

	if (too_many)
		return fail_because(err, could_ever ? EAGAIN : 0, STATUS_NO_CAPACITY,
				    "%" PRIu64 " sandboxes have VMs, and %" PRIu64
				    " more would pass max_sandboxes, %" PRIu64
				    "; suspend or remove some",
				    used->sandboxes, wanted->sandboxes, most->sandboxes);
	if (too_large)
		return fail_because(
			err, could_ever ? EAGAIN : 0, STATUS_NO_CAPACITY,
			"VMs have %s of memory, and %s more would pass max_memory, %s; suspend or remove some",
			format_size(used->memory_bytes).text,
			format_size(wanted->memory_bytes).text,
			format_size(most->memory_bytes).text);
	return 0;
}

static int take_slot(const struct store *store, uint64_t memory_bytes, off_t *next,
		     struct error *err)
{
	autoclose int file = file_open(store->dir, FILE_NAME, O_RDWR, err);
	struct flock lock = { .l_type = F_WRLCK, .l_len = (off_t)(memory_bytes / MIB) };

	while (file >= 0) {
		lock.l_start = (*next)++ * SLOT_SIZE;
		if (fcntl(file, F_OFD_SETLK, &lock) == 0)
			break;
		if (errno != EAGAIN)
			return fail_errno(err, "lock " FILE_NAME);
	}
	return take_fd(&file);
}

/* Held for microseconds, so that of two who want the last slot exactly one gets it. */
static int take_turn(const struct store *store, struct error *err)
{
	autoclose int file = file_open(store->dir, FILE_NAME, O_RDWR | O_CREAT, err);

	return file >= 0 && flock(file, LOCK_EX) < 0 ? fail_errno(err, "lock " FILE_NAME)
						     : take_fd(&file);
}

int capacity_close(const struct store *store, bool closed, struct error *err)
{
	autoclose int file = take_turn(store, err);
	autofree char *boot = closed ? file_value(AT_FDCWD, BOOT_ID) : NULL;

	if (file >= 0 &&
	    (ftruncate(file, 0) < 0 || (boot && write_all(file, boot, strlen(boot)) < 0)))
		return fail_errno(err, "write " FILE_NAME);
	return file < 0 ? -1 : 0;
}

static bool is_closed(const struct store *store)
{
	autofree char *closed_in = file_value(store->dir, FILE_NAME);
	autofree char *boot = closed_in && *closed_in ? file_value(AT_FDCWD, BOOT_ID) : NULL;

	return boot && same(boot, closed_in);
}

int capacity_check(const struct store *store, const struct capacity *most,
		   const struct capacity *wanted, struct error *err)
{
	if (is_closed(store))
		return fail_for_now(
			err, "the host is shutting down; if it is not, run space-wake --boot");

	const struct capacity used = capacity_in_use(store);

	return check(most, &used, wanted, err);
}

int capacity_claim(const struct store *store, const struct capacity *most, uint64_t memory_bytes,
		   int *slots, size_t count, struct error *err)
{
	autoclose int file = take_turn(store, err);
	off_t next = 0;

	if (file < 0 ||
	    capacity_check(store, most, &(struct capacity){ count, count * memory_bytes }, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		slots[i] = take_slot(store, memory_bytes, &next, err);
		if (slots[i] < 0) {
			while (i--)
				close_fd(&slots[i]);
			return -1;
		}
	}
	return 0;
}
