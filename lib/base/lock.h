/*
 * Locks between processes. The kernel releases a lock when its last descriptor is closed, so a
 * killed process leaves none behind. space-store(5) lists every lock, and the order in which they
 * must be taken. store/store.h has the named locks.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/file.h>

#include "base/error.h"

/* These open a file or a directory, apply the flock(2) OPERATION, and return the descriptor. */
int file_lock(int dir, const char *name, int open_flags, int operation, struct error *err);
int dir_lock(int dir, const char *name, int operation, struct error *err);

/*
 * Byte-range locks are the open file description (OFD) locks of fcntl(2). They are independent of
 * flock(2), and can be tested without being taken. TYPE is F_RDLCK, F_WRLCK or F_UNLCK.
 */
struct lock_range {
	off_t start;
	off_t length; /* 0 for all bytes from `start` */
};

#define LOCK_BYTE(offset) ((struct lock_range){ (off_t)(offset), 1 })
#define LOCK_WHOLE_FILE ((struct lock_range){ 0, 0 })

/* These return 0, or -1 with errno set. The second does not wait, and fails with EAGAIN. */
int range_lock(int fd, struct lock_range range, short type);
int range_try_lock(int fd, struct lock_range range, short type);
/*
 * Looks for a lock of another descriptor that would block a lock of TYPE on RANGE. Returns 1 and
 * sets FOUND to its range if there is one, and otherwise 0, or -1 with errno set.
 */
int range_find_lock(int fd, struct lock_range range, short type, struct lock_range *found);
/* Whether another descriptor holds any lock in RANGE. */
bool range_is_locked(int fd, struct lock_range range);
