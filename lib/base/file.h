/* Operations on files and directories. Names are relative to a directory descriptor or AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/list.h"

enum durability {
	UNSYNCED,
	DURABLE, /* the data and the name are synced to disk when the call returns */
};

/* Both functions add O_CLOEXEC and return a descriptor. New files get mode 0600. */
int file_open(int dir, const char *name, int flags, struct error *err);
int dir_open(int dir, const char *name, struct error *err);

/*
 * Opens PATH with O_PATH, using the RESOLVE_ flags of openat2(2) in RESOLVE. Returns the
 * descriptor, or -1 with errno set.
 */
int file_open_o_path(int dir, const char *path, uint64_t resolve);

bool file_exists(int dir, const char *name);
/* Returns true if NAME currently refers to the file that FD has open. */
bool file_matches_fd(int dir, const char *name, int fd);
/* Returns the inode number of an open file, or 0 on failure. */
uint64_t file_inode(int fd);
int file_sync(int dir, const char *name, struct error *err);

/* Both functions append all of the input to CONTENTS. More than LIMIT bytes is an error. */
int fd_read(int fd, size_t limit, struct buf *contents, struct error *err);
int file_read(int dir, const char *name, size_t limit, struct buf *contents, struct error *err);
/* Reads a user's text file of at most 4 MiB, and splits it into LINES as text_lines() does. */
int file_read_lines(const char *path, struct list *lines, struct error *err);
/*
 * Returns the trimmed contents of a small file, such as a file under /proc, or NULL on failure. The
 * caller frees the result.
 */
char *file_read_value(int dir, const char *name);
/* Returns the decimal number that follows the first occurrence of KEY in a small file, or 0. */
uint64_t file_read_number(int dir, const char *name, const char *key);

/* Writes VALUE to an existing file, such as a file under /proc or /sys. */
int file_write_value(int dir, const char *name, const char *value, struct error *err);

/* Returns a memfd that holds CONTENTS, for passing to another process. */
int memfd_from_buf(const struct buf *contents, struct error *err);

/*
 * file_replace() and link_replace() replace the entry NAME of DIR atomically, by renaming a
 * temporary file or symbolic link over it. A process that is killed can leave the temporary file
 * behind, and its name starts with this prefix.
 */
#define TEMP_FILE_PREFIX ".new-"
int file_replace(int dir, const char *name, const struct buf *contents, enum durability durability,
		 struct error *err);
int link_replace(int dir, const char *name, const char *target, struct error *err);
/* These hard-link or rename NAME from the directory FROM to the same name in the directory TO. */
int file_link(int from, int to, const char *name, struct error *err);
int file_move(int from, int to, const char *name, struct error *err);
/*
 * Like realpath(3), but PATH need not exist: the part that exists is resolved, and the rest is
 * appended as written. The caller frees the result.
 */
char *path_resolve(const char *path);
/* Returns the target of a symbolic link, or NULL. The caller frees the result. */
char *link_target(int dir, const char *name);

/* Creates a directory and any missing parents, like `mkdir -p`. */
int dir_create(int dir, const char *path, mode_t mode, struct error *err);
/* Adds the entries of a directory, except "." and "..", to NAMES, and sorts NAMES. */
int dir_list(int dir, const char *name, struct list *names, struct error *err);
/*
 * Removes a file or a directory tree, without following symbolic links or entering mounts. A
 * missing NAME is not an error.
 */
int tree_remove(int dir, const char *name, struct error *err);
