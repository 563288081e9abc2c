/*
 * Copies a file or a directory tree as a stream of frames, in the same format to and from a guest.
 *
 * Each entry is a FRAME_ENTRY, then its data or its children, then a FRAME_ENTRY_END. An entry has
 * a name but no path: it belongs to the innermost directory that has not ended yet. A receiver
 * therefore resolves no path that it is sent, and follows no symlink, except in the guest of a
 * build. The top entry has no name.
 */
#pragma once

#include <sys/stat.h>

#include "filestream/temp_file.h"
#include "guest/stream.h"

#define MAX_TREE_DEPTH 256

struct tree_entry {
	char *name, *symlink_target, *hard_link;
	mode_t mode; /* without permissions, and with a time of 0, if the sender has none */
	uint64_t time_ns, size, links;
	uid_t uid;
	gid_t gid;
	dev_t device;
	struct list xattrs; /* each NAME=VALUE, with the value in hexadecimal */
};

#define autotreeentry CLEANUP(tree_entry_free)

/* entry.c */

void tree_entry_free(struct tree_entry *entry);
/* Parses FRAME. Unless TOP is set, fails if the name is not exactly one path component. */
int tree_entry_read(const struct frame *frame, bool top, struct tree_entry *entry,
		    struct error *err);
void tree_entry_add(struct buf *out, const struct tree_entry *entry);
/* Appends an entry called NAME for the file PATH in DIR, whose status is INFO. */
void tree_add_file_entry(struct buf *out, int dir, const char *path, const char *name,
			 const struct stat *info);
/* Like tree_add_file_entry(), with extended attributes. */
void tree_add_entry_with_xattrs(struct buf *out, int dir, const char *path, const char *name,
				const struct stat *info, const struct list *xattrs);
/*
 * Fails with errno's message for PATH, and with the status that fits errno. The reason code is
 * REASON_HOST_FILE. An error from a guest can never have that reason code, so callers can tell the
 * host's failures from the guest's.
 */
int tree_failure(const char *path, struct error *err);
/*
 * Like tree_failure(), for a PATH that cannot be created. Names its directory if that is at fault.
 */
int tree_failure_to_create(const char *path, struct error *err);
/* Fails with the message that the tree at TOP is deeper than MAX_TREE_DEPTH. */
int tree_too_deep(const char *top, struct error *err);
/* Appends NAME to PATH as one more component. */
void tree_path_add(struct buf *path, const char *name);
/*
 * Returns a new string: the name that PATH gets in a directory that it is copied into. The name is
 * empty if only the contents of PATH are copied, as for "dir/.".
 */
char *tree_source_name(const char *path);

/* xattrs.c: on failure, these return -1 with errno set, which xattrs_failure() reports. */

/*
 * Returns whether an attribute is copied: user attributes, file capabilities and ACLs. The others
 * only concern the host that a file comes from, or would have an effect on this host.
 */
bool xattr_is_portable(const char *name);
/* xattrs_add() and xattrs_read() skip attributes that are not portable. */
int xattrs_add(struct list *xattrs, const char *name, const void *value, size_t size);
int xattrs_read(int fd, struct list *xattrs);
int xattrs_write(int fd, const struct list *xattrs);
int xattrs_failure(const char *path, struct error *err);

/* send.c: a file that grows while it is sent is cut at the size that it had at the start. */

struct tree_filter {
	/* PATH is relative to the top entry, and starts with '/'. Null includes everything. */
	bool (*includes)(const void *context, const char *path);
	const void *context;
	bool with_xattrs, with_hard_links;
};

/* Sends the buffered frames once there are enough of them. Fails if the receiver has failed. */
int tree_flush(struct agent_call *call, struct error *err);
/*
 * Sends the file or tree at PATH. FILTER may be null. This and the next three functions end the
 * stream with FRAME_DONE.
 */
int tree_send(struct agent_call *call, const char *path, bool follow,
	      const struct tree_filter *filter, struct error *err);
/* Sends a single entry, whose contents are the entry->size bytes at BYTES. */
int tree_send_bytes(struct agent_call *call, const struct tree_entry *entry, const char *bytes,
		    struct error *err);
/* Forwards the tree that a guest or a client sends. */
int tree_forward(struct agent_call *from, struct agent_call *to, struct error *err);
/* Sends what can be read from FD, up to MAX_SIZE bytes, as one file. PATH is for messages. */
int tree_send_stream(struct agent_call *call, int fd, uint64_t max_size, const char *path,
		     struct error *err);

/* receive.c */

/*
 * The owner and the permissions that a build gives to the files that it copies. Only a build also
 * receives extended attributes, devices and FIFOs.
 */
struct build_attributes {
	bool has_owner; /* if false, each entry keeps its own */
	uid_t uid;
	gid_t gid;
	const char *mode; /* for chmod_apply(), or null */
};

struct tree_destination {
	const char *path;
	const char *source_name; /* null if PATH is the file itself, never its directory */
	/* A trusted sender may send hard links and set-ID bits, and PATH may then be a symlink. */
	bool trusted;
	/* Null except in a build. If it is null, all files belong to the receiving user. */
	const struct build_attributes *build_attributes;
	uint64_t skipped_count; /* output: how many devices, sockets and the like were skipped */
};

/*
 * Receives a tree by the rules of space-cp(1). An incomplete file leaves the previous file intact.
 * The copy is synced to disk when this returns, except in a build, which syncs its disk as a whole.
 */
int tree_receive(struct agent_call *call, struct tree_destination *destination, struct error *err);

/* tar.c: converts between the stream and a tar archive on a descriptor. */

/* Reads from the start of FD, which must be a regular file. */
bool tree_is_tar(int fd);
/* FILTER may be null. Hard links are always sent. */
int tree_send_tar(struct agent_call *call, int fd, const struct tree_filter *filter,
		  struct error *err);
int tree_receive_tar(struct agent_call *call, int fd, const char *source_name,
		     uint64_t *skipped_count, struct error *err);
