/* Writes a received tree to the filesystem. On the host the sender is an untrusted guest. */
#include "filestream/tree.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "dockerfile/chmod.h"

struct receiver {
	struct agent_call *call;
	struct tree_destination *destination;
	struct frame frame;
	int top;	 /* the directory that hard links are relative to, or -1 */
	struct buf path; /* the path of the current entry, for messages */
};

static int failure(struct receiver *receiver, struct error *err)
{
	return tree_failure(buf_string(&receiver->path), err);
}

static bool should_sync(const struct receiver *receiver)
{
	return !receiver->destination->build_attributes;
}

static int next_frame(struct receiver *receiver, struct error *err)
{
	return stream_next(receiver->call, &receiver->frame, NEVER, err);
}

static int expect_frame(struct receiver *receiver, enum frame_type type, struct error *err)
{
	return receiver->frame.type == type
		       ? 0
		       : fail(err, STATUS_FAILED, "invalid data in the file transfer");
}

static mode_t permissions(const struct receiver *receiver, const struct tree_entry *entry)
{
	const struct build_attributes *attributes = receiver->destination->build_attributes;
	mode_t mode = entry->mode;

	if (attributes && attributes->mode)
		chmod_apply(attributes->mode, &mode);
	return mode & (receiver->destination->trusted ? 07777 : 0777);
}

/* An empty NAME means DIR itself. Only a build sets owners. */
static int set_owner(const struct receiver *receiver, int dir, const char *name,
		     const struct tree_entry *entry)
{
	const struct build_attributes *attributes = receiver->destination->build_attributes;

	if (!attributes)
		return 0;
	return fchownat(dir, name, attributes->has_owner ? attributes->uid : entry->uid,
			attributes->has_owner ? attributes->gid : entry->gid,
			AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

static int set_attributes(const struct receiver *receiver, int fd, const struct tree_entry *entry,
			  bool has_mode)
{
	const struct timespec time = { (time_t)(entry->time_ns / 1000000000),
				       (long)(entry->time_ns % 1000000000) };

	if (set_owner(receiver, fd, "", entry) < 0)
		return -1;
	if (!entry->time_ns)
		return 0;

	/*
	 * Extended attributes are set after the owner, because chown clears file capabilities. The
	 * mode is set after them, because an ACL changes the mode.
	 */
	const bool has_xattrs = receiver->destination->build_attributes && entry->xattrs.count;

	if (has_xattrs && xattrs_write(fd, &entry->xattrs) < 0)
		return -1;
	if ((!has_mode || has_xattrs) && fchmod(fd, permissions(receiver, entry)) < 0)
		return -1;
	return futimens(fd, (const struct timespec[]){ { .tv_nsec = UTIME_OMIT }, time });
}

static int receive_contents(struct receiver *receiver, int fd, struct error *err)
{
	const struct frame *frame = &receiver->frame;

	while (next_frame(receiver, err) == 0) {
		if (frame->type != FRAME_DATA)
			return expect_frame(receiver, FRAME_ENTRY_END, err);
		if (write_all(fd, frame->data, frame->size) < 0)
			return failure(receiver, err);
	}
	return -1;
}

/* A file that is sent without attributes takes the owner and mode of the file that it replaces. */
static void inherit_owner_and_mode(const struct stat *old, int fd)
{
	if (S_ISREG(old->st_mode)) {
		(void)!fchown(fd, old->st_uid, old->st_gid);
		fchmod(fd, old->st_mode & 07777);
	}
}

/* Takes ownership of FD, the newly created file NAME. Removes the file if it is not completed. */
static int fill_new_file(struct receiver *receiver, int fd, int dir, const char *name,
			 const struct tree_entry *entry, bool has_mode, struct error *err)
{
	autoclose int file = fd;

	if (receive_contents(receiver, file, err) == 0) {
		if (set_attributes(receiver, file, entry, has_mode) == 0)
			return 0;
		failure(receiver, err);
	}
	unlinkat(dir, name, 0);
	return -1;
}

/* Only a top-level file is synced here. A file within a tree is synced with the whole tree. */
static int receive_file(struct receiver *receiver, int dir, const char *name,
			const struct tree_entry *entry, size_t depth, struct error *err)
{
	const bool trusted = receiver->destination->trusted;
	const mode_t wanted = permissions(receiver, entry),
		     mode = entry->time_ns ? wanted & 0755 : 0644;
	/*
	 * In a guest, a new file within a tree is written directly. The guest outlives the tool and
	 * can clean up after a failure, and temporary files would slow a large tree down by half.
	 */
	const int created =
		trusted && depth ? openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
				 : -1;

	if (created >= 0)
		return fill_new_file(receiver, created, dir, name, entry, mode == wanted, err);

	struct stat old;
	const bool exists = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
	autotempfile struct temp_file temp = TEMP_FILE_INIT;

	temp.always_renames = trusted;
	if (temp_file_open(&temp, dir, exists, mode) < 0)
		return failure(receiver, err);
	if (exists && !entry->time_ns && trusted)
		inherit_owner_and_mode(&old, temp.fd);
	if (receive_contents(receiver, temp.fd, err) < 0)
		return -1;
	if (set_attributes(receiver, temp.fd, entry, mode == wanted) < 0 ||
	    temp_file_publish(&temp, dir, name,
			      !depth && should_sync(receiver) ? DURABLE : UNSYNCED) < 0)
		return failure(receiver, err);
	return 0;
}

static int receive_entry(struct receiver *receiver, int dir, const char *name,
			 const struct tree_entry *entry, size_t depth, struct error *err);

static int receive_children(struct receiver *receiver, int dir, size_t depth, struct error *err)
{
	const size_t parent_length = receiver->path.size;

	if (depth == MAX_TREE_DEPTH)
		return tree_too_deep(receiver->destination->path, err);
	if (!depth)
		receiver->top = dir;
	while (next_frame(receiver, err) == 0) {
		autotreeentry struct tree_entry entry = { 0 };

		if (receiver->frame.type == FRAME_ENTRY_END)
			return 0;
		if (tree_entry_read(&receiver->frame, false, &entry, err) < 0)
			return -1;
		tree_path_add(&receiver->path, entry.name);
		if (receive_entry(receiver, dir, entry.name, &entry, depth + 1, err) < 0)
			return -1;
		receiver->path.size = parent_length;
	}
	return -1;
}

/* One syncfs(2) for each filesystem in the tree costs far less than one fsync(2) for each file. */
static int sync_tree(int parent, int dir, size_t depth)
{
	struct stat outer, inner;

	if (depth && fstat(parent, &outer) == 0 && fstat(dir, &inner) == 0 &&
	    outer.st_dev == inner.st_dev)
		return 0;
	return syncfs(dir);
}

/*
 * An existing directory keeps its attributes, unless a build copies over it. A build also follows a
 * symlink to a directory, such as /lib, and leaves the attributes of both unchanged.
 */
static int receive_directory(struct receiver *receiver, int parent, const char *name,
			     const struct tree_entry *entry, size_t depth, struct error *err)
{
	const bool is_build = receiver->destination->build_attributes != NULL;
	/*
	 * Start close to the final mode. If the copy were interrupted and repeated, the directory
	 * would already exist and would keep this mode.
	 */
	const mode_t mode = entry->time_ns ? (permissions(receiver, entry) & 0055) | 0700 : 0755;
	const bool created = mkdirat(parent, name, mode) == 0;
	const bool exists = created || errno == EEXIST;
	autofree char *link = is_build && exists ? link_target(parent, name) : NULL;
	autoclose int dir =
		exists ? file_open(parent, name, O_RDONLY | O_DIRECTORY | (link ? 0 : O_NOFOLLOW),
				   NULL)
		       : -1;

	if (dir < 0)
		return failure(receiver, err);
	if (receive_children(receiver, dir, depth, err) < 0)
		return -1;
	if ((created || (is_build && !link && depth && entry->time_ns)) &&
	    set_attributes(receiver, dir, entry, false) < 0)
		return failure(receiver, err);
	return should_sync(receiver) && sync_tree(parent, dir, depth) < 0 ? failure(receiver, err)
									  : 0;
}

/*
 * Removes a tree that has only directories in it, such as the mount points that the guest agent has
 * created where an image needs a symlink.
 */
static void remove_empty_dirs(int parent, const char *name, size_t depth)
{
	autoclose int dir = file_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);
	autolist struct list names = { 0 };

	if (depth < MAX_TREE_DEPTH)
		dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		remove_empty_dirs(dir, names.items[i], depth + 1);
	unlinkat(parent, name, AT_REMOVEDIR);
}

static int replace_with_link(const struct receiver *receiver, int dir, const char *name,
			     const struct tree_entry *entry)
{
	char temp[ID_SIZE];

	id_generate(temp, GUEST_TEMP_FILE_PREFIX);
	if ((entry->hard_link ? linkat(receiver->top, entry->hard_link, dir, temp, 0)
			      : symlinkat(entry->symlink_target, dir, temp)) < 0)
		return -1;
	if (receiver->destination->build_attributes && !entry->hard_link) {
		set_owner(receiver, dir, temp, entry);
		remove_empty_dirs(dir, name, 0);
	}

	const int result = renameat(dir, temp, dir, name), cause = errno;

	unlinkat(dir, temp, 0);
	errno = cause;
	return result;
}

/* Blocks signals, so that none can leave the link behind under its temporary name. */
static int receive_link(const struct receiver *receiver, int dir, const char *name,
			const struct tree_entry *entry, size_t depth)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);

	const int result = replace_with_link(receiver, dir, name, entry);

	sigprocmask(SIG_SETMASK, &before, NULL);
	return result == 0 && !depth && should_sync(receiver) ? sync_descriptor(dir) : result;
}

static bool is_node(mode_t mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode);
}

/* Creates a device or a FIFO. An interrupted build is discarded, so this need not be atomic. */
static int receive_node(const struct receiver *receiver, int dir, const char *name,
			const struct tree_entry *entry)
{
	if ((unlinkat(dir, name, 0) < 0 && errno != ENOENT) ||
	    mknodat(dir, name, entry->mode & S_IFMT, entry->device) < 0 ||
	    set_owner(receiver, dir, name, entry) < 0)
		return -1;
	return fchmodat(dir, name, permissions(receiver, entry), 0);
}

static int receive_entry(struct receiver *receiver, int dir, const char *name,
			 const struct tree_entry *entry, size_t depth, struct error *err)
{
	if (entry->hard_link && !receiver->destination->trusted)
		return fail(err, STATUS_FAILED, "unexpected hard link in the file transfer");
	if (S_ISDIR(entry->mode))
		return receive_directory(receiver, dir, name, entry, depth, err);
	if (S_ISREG(entry->mode) && !entry->hard_link)
		return receive_file(receiver, dir, name, entry, depth, err);

	int result = 0;

	if (S_ISLNK(entry->mode) || entry->hard_link)
		result = receive_link(receiver, dir, name, entry, depth);
	else if (is_node(entry->mode) && receiver->destination->build_attributes)
		result = receive_node(receiver, dir, name, entry);
	else
		receiver->destination->skipped_count++;
	if (result < 0)
		return failure(receiver, err);
	return next_frame(receiver, err) < 0 ? -1 : expect_frame(receiver, FRAME_ENTRY_END, err);
}

/* Writes into an existing file that must not be replaced, such as /dev/null or a file in /proc. */
static int receive_in_place(struct receiver *receiver, const char *path, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, path, O_WRONLY | O_NONBLOCK, NULL);

	if (fd < 0)
		return failure(receiver, err);
	if (receive_contents(receiver, fd, err) < 0)
		return -1;
	return sync_descriptor(fd) < 0 ? failure(receiver, err) : 0;
}

static int receive_as(struct receiver *receiver, const char *path, const struct tree_entry *entry,
		      struct error *err)
{
	autofree char *name = tree_source_name(path);
	autofree char *copy = copy_string(path);
	const char *dir_path = dirname(copy);
	autoclose int dir = dir_open(AT_FDCWD, *name ? dir_path : path, NULL);

	return dir < 0 ? tree_failure_to_create(receiver->destination->path, err)
		       : receive_entry(receiver, dir, *name ? name : ".", entry, 0, err);
}

static int receive_top(struct receiver *receiver, const struct tree_entry *entry, struct error *err)
{
	const struct tree_destination *to = receiver->destination;
	autofree char *real = realpath(to->path, NULL);
	const char *path = real ? real : to->path;
	struct stat info;

	/* An earlier copy from an untrusted guest may have planted this symlink. */
	if (!to->trusted && lstat(to->path, &info) == 0 && S_ISLNK(info.st_mode))
		return fail_with_reason(
			err, REASON_HOST_FILE, STATUS_CONFLICT,
			"%s is a symbolic link; name its target, or add a trailing '/'", to->path);

	const bool exists = stat(path, &info) == 0;

	if (exists && S_ISDIR(info.st_mode) && to->source_name) {
		autoclose int dir = dir_open(AT_FDCWD, path, NULL);

		if (dir < 0)
			return failure(receiver, err);
		if (*to->source_name)
			tree_path_add(&receiver->path, to->source_name);
		return receive_entry(receiver, dir, *to->source_name ? to->source_name : ".", entry,
				     0, err);
	}
	if (exists ? S_ISDIR(info.st_mode) != S_ISDIR(entry->mode)
		   : ends_with(path, "/") && !S_ISDIR(entry->mode)) {
		errno = !exists ? ENOENT : S_ISDIR(info.st_mode) ? EISDIR : ENOTDIR;
		return failure(receiver, err);
	}
	if (exists &&
	    (!S_ISREG(info.st_mode) || starts_with(path, "/proc/") || starts_with(path, "/sys/")))
		return S_ISREG(entry->mode)
			       ? receive_in_place(receiver, path, err)
			       : fail_with_reason(err, REASON_HOST_FILE, STATUS_CONFLICT,
						  "%s is not a regular file", to->path);
	/* The guest could otherwise redirect whoever uses the destination path to any file. */
	if (S_ISLNK(entry->mode) && !to->trusted)
		return fail(
			err, STATUS_CONFLICT,
			"the source is a symbolic link; copy it into a directory, or use -L to copy its target");
	return receive_as(receiver, path, entry, err);
}

int tree_receive(struct agent_call *call, struct tree_destination *destination, struct error *err)
{
	struct receiver receiver = { .call = call, .destination = destination, .top = -1 };
	autotreeentry struct tree_entry entry = { 0 };
	const mode_t before = umask(022);

	buf_add_string(&receiver.path, destination->path);

	const bool complete = next_frame(&receiver, err) == 0 &&
			      tree_entry_read(&receiver.frame, true, &entry, err) == 0 &&
			      receive_top(&receiver, &entry, err) == 0 &&
			      next_frame(&receiver, err) == 0;

	umask(before);
	buf_free(&receiver.path);
	return complete ? expect_frame(&receiver, FRAME_DONE, err) : -1;
}
