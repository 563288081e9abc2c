/*
 * Disks are sparse, and together may promise more than the store has. While a guest writes, the
 * store is grown ahead of it. Where that is impossible, the guest is paused until there is room, so
 * that neither it nor a neighbour ever sees a write fail.
 */
#include "supervisor.h"

#include <sys/stat.h>

#define BUSY_CHECK_MS 100
#define PAUSED_CHECK_MS 1000

/* A directory notification costs nothing while the guest is idle, and has no per-user limit. */
void room_watch(struct supervisor *self)
{
	self->room_check =
		fcntl(self->dir, F_NOTIFY, DN_MODIFY) == 0 ? NEVER : deadline_in(BUSY_CHECK_MS);
}

void room_disk_written(struct supervisor *self)
{
	if (self->room_check == NEVER)
		self->room_check = deadline_in(BUSY_CHECK_MS);
}

void room_check(struct supervisor *self)
{
	const uint64_t reserve = self->limits.min_free;
	const bool was_paused = vm_paused(self), was_full = self->paused_for_room;
	struct error err;

	/* Before the look, so that no write goes unnoticed. */
	room_watch(self);
	self->paused_for_room =
		store_make_room(&self->store, was_full ? reserve * 3 / 4 : reserve / 2, reserve,
				NULL) < 0;
	self->unsynced |= self->paused_for_room && !was_paused;
	if (self->paused_for_room != was_full)
		vm_settle(self, was_paused, &err);
	if (self->paused_for_room)
		self->room_check = deadline_in(PAUSED_CHECK_MS);
}

/* Our own status and logs are in the directory too, and a guest that only reads needs no room. */
void room_check_if_written(struct supervisor *self)
{
	struct stat disk = { 0 };

	room_watch(self);
	fstatat(self->dir, "disk", &disk, 0);

	const struct timespec before = self->disk_written;

	self->disk_written = disk.st_mtim;
	if (self->paused_for_room || disk.st_mtim.tv_sec != before.tv_sec ||
	    disk.st_mtim.tv_nsec != before.tv_nsec)
		room_check(self);
}
