#include "tree/tree.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

struct receiver {
	struct call *call;
	struct destination *destination;
	struct frame frame;
	int top; /* the directory that hard links are relative to, or -1 */
};

static int next(struct receiver *receiver, struct error *err)
{
	return stream_next(receiver->call, &receiver->frame, NEVER, err);
}

static int expect(struct receiver *receiver, enum frame_type type, struct error *err)
{
	return receiver->frame.type == type ? 0
					    : fail(err, STATUS_FAILED, "the stream is malformed");
}

static mode_t permissions(const struct receiver *receiver, const struct tree_entry *entry)
{
	const struct stamp *stamp = receiver->destination->stamp;

	if (stamp && stamp->has_mode)
		return stamp->mode;
	return entry->mode & (receiver->destination->trusted ? 07777 : 0777);
}

/* With an empty NAME, of DIR itself. */
static int set_owner(const struct receiver *receiver, int dir, const char *name,
		     const struct tree_entry *entry)
{
	const struct stamp *stamp = receiver->destination->stamp;

	if (!stamp)
		return 0;
	return fchownat(dir, name, stamp->has_owner ? stamp->uid : entry->uid,
			stamp->has_owner ? stamp->gid : entry->gid,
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
	if (!has_mode && fchmod(fd, permissions(receiver, entry)) < 0)
		return -1;
	return futimens(fd, (const struct timespec[]){ { .tv_nsec = UTIME_OMIT }, time });
}

static int fill(struct receiver *receiver, int fd, const char *name, struct error *err)
{
	const struct frame *frame = &receiver->frame;

	while (next(receiver, err) == 0) {
		if (frame->type != FRAME_DATA)
			return expect(receiver, FRAME_LEAVE, err);
		if (write_all(fd, frame->data, frame->size) < 0)
			return tree_failure(name, err);
	}
	return -1;
}

/* With no attributes of its own, a file takes over those of the one that it replaces. */
static void inherit(int dir, const char *name, int fd)
{
	struct stat old;

	if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode)) {
		(void)!fchown(fd, old.st_uid, old.st_gid);
		fchmod(fd, old.st_mode & 07777);
	}
}

static int receive_file(struct receiver *receiver, int dir, const char *name,
			const struct tree_entry *entry, struct error *err)
{
	const mode_t wanted = permissions(receiver, entry),
		     mode = entry->time_ns ? wanted & 0755 : 0644;
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	char draft[ID_SIZE] = "";
	autoclose int fd = openat(dir, name, flags, mode);

	if (fd < 0 && errno == EEXIST) {
		id_generate(draft, DRAFT_PREFIX);
		fd = openat(dir, draft, flags, mode);
	}
	if (fd < 0)
		return tree_failure(name, err);
	if (*draft && !entry->time_ns && receiver->destination->trusted)
		inherit(dir, name, fd);
	if (fill(receiver, fd, name, err) == 0) {
		if (set_attributes(receiver, fd, entry, mode == wanted) == 0 &&
		    (!*draft || renameat(dir, draft, dir, name) == 0))
			return 0;
		tree_failure(name, err);
	}
	unlinkat(dir, *draft ? draft : name, 0);
	return -1;
}

static int receive_one(struct receiver *receiver, int dir, const char *name,
		       const struct tree_entry *entry, size_t depth, struct error *err);

static int receive_children(struct receiver *receiver, int dir, size_t depth, struct error *err)
{
	if (depth == MAX_TREE_DEPTH)
		return fail(err, STATUS_FAILED, "the tree is more than %d deep", MAX_TREE_DEPTH);
	if (!depth)
		receiver->top = dir;
	while (next(receiver, err) == 0) {
		autotreeentry struct tree_entry entry = { 0 };

		if (receiver->frame.type == FRAME_LEAVE)
			return 0;
		if (tree_entry_read(&receiver->frame, false, &entry, err) < 0 ||
		    receive_one(receiver, dir, entry.name, &entry, depth + 1, err) < 0)
			return -1;
	}
	return -1;
}

/*
 * One that is there already keeps its attributes, unless a build copies over it. A build also goes
 * through a link to one, such as /lib, and leaves both as they are.
 */
static int receive_directory(struct receiver *receiver, int parent, const char *name,
			     const struct tree_entry *entry, size_t depth, struct error *err)
{
	const bool builds = receiver->destination->stamp != NULL;
	const bool made = mkdirat(parent, name, entry->time_ns ? 0700 : 0755) == 0;
	const bool exists = made || errno == EEXIST;
	autofree char *link = builds && exists ? link_target(parent, name) : NULL;
	autoclose int dir =
		exists ? file_open(parent, name, O_RDONLY | O_DIRECTORY | (link ? 0 : O_NOFOLLOW),
				   NULL)
		       : -1;

	if (dir < 0)
		return tree_failure(name, err);
	if (receive_children(receiver, dir, depth, err) < 0)
		return same(name, ".") || err->cause == ECANCELED ? -1 : tree_failure_in(name, err);
	if (!made && !(builds && !link && depth && entry->time_ns))
		return 0;
	return set_attributes(receiver, dir, entry, false) < 0 ? tree_failure(name, err) : 0;
}

/* Such as the mount points that the agent has made where an image wants a link. */
static void remove_if_hollow(int parent, const char *name, size_t depth)
{
	autoclose int dir = file_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);
	autolist struct list names = { 0 };

	if (depth < MAX_TREE_DEPTH)
		dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		remove_if_hollow(dir, names.items[i], depth + 1);
	unlinkat(parent, name, AT_REMOVEDIR);
}

static int receive_link(const struct receiver *receiver, int dir, const char *name,
			const struct tree_entry *entry)
{
	char draft[ID_SIZE];

	id_generate(draft, DRAFT_PREFIX);
	if ((entry->link ? linkat(receiver->top, entry->link, dir, draft, 0)
			 : symlinkat(entry->target, dir, draft)) < 0)
		return -1;
	if (receiver->destination->stamp && !entry->link) {
		set_owner(receiver, dir, draft, entry);
		remove_if_hollow(dir, name, 0);
	}

	const int result = renameat(dir, draft, dir, name), cause = errno;

	unlinkat(dir, draft, 0);
	errno = cause;
	return result;
}

static int receive_one(struct receiver *receiver, int dir, const char *name,
		       const struct tree_entry *entry, size_t depth, struct error *err)
{
	if (entry->link && !receiver->destination->trusted)
		return fail(err, STATUS_FAILED, "an entry is malformed");
	if (S_ISDIR(entry->mode))
		return receive_directory(receiver, dir, name, entry, depth, err);
	if (S_ISREG(entry->mode) && !entry->link)
		return receive_file(receiver, dir, name, entry, err);
	if (!S_ISLNK(entry->mode) && !entry->link)
		receiver->destination->left_out++;
	else if (receive_link(receiver, dir, name, entry) < 0)
		return tree_failure(name, err);
	return next(receiver, err) < 0 ? -1 : expect(receiver, FRAME_LEAVE, err);
}

/* Such as /dev/null, or a file under /proc, which must not be replaced. */
static int receive_in_place(struct receiver *receiver, const char *path, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, path, O_WRONLY | O_NONBLOCK, NULL);

	return fd < 0 ? tree_failure(path, err) : fill(receiver, fd, path, err);
}

static int receive_as(struct receiver *receiver, const char *path, const struct tree_entry *entry,
		      struct error *err)
{
	autofree char *name = tree_source_name(path);
	autofree char *copy = copy_string(path);
	const char *folder = dirname(copy);
	autoclose int dir = dir_open(AT_FDCWD, *name ? folder : path, NULL);

	return dir < 0 ? tree_failure(path, err)
		       : receive_one(receiver, dir, *name ? name : ".", entry, 0, err);
}

static int receive_top(struct receiver *receiver, const struct tree_entry *entry, struct error *err)
{
	const struct destination *to = receiver->destination;
	autofree char *real = realpath(to->path, NULL);
	const char *path = real ? real : to->path;
	struct stat about;

	/* An earlier copy may have left it there. */
	if (!to->trusted && lstat(to->path, &about) == 0 && S_ISLNK(about.st_mode))
		return fail(err, STATUS_CONFLICT,
			    "%s is a symbolic link; name its target, or end it with '/'", to->path);

	const bool exists = stat(path, &about) == 0;

	if (exists && S_ISDIR(about.st_mode) && to->source_name) {
		autoclose int dir = dir_open(AT_FDCWD, path, NULL);

		return dir < 0 ? tree_failure(to->path, err)
			       : receive_one(receiver, dir,
					     *to->source_name ? to->source_name : ".", entry, 0,
					     err);
	}
	if (exists ? S_ISDIR(about.st_mode) != S_ISDIR(entry->mode)
		   : ends_with(path, "/") && !S_ISDIR(entry->mode)) {
		errno = !exists ? ENOENT : S_ISDIR(about.st_mode) ? EISDIR : ENOTDIR;
		return tree_failure(to->path, err);
	}
	if (exists &&
	    (!S_ISREG(about.st_mode) || starts_with(path, "/proc/") || starts_with(path, "/sys/")))
		return S_ISREG(entry->mode)
			       ? receive_in_place(receiver, path, err)
			       : fail(err, STATUS_CONFLICT, "%s is not a plain file", to->path);
	/* Whoever goes on to use that path would be led anywhere. */
	if (S_ISLNK(entry->mode) && !to->trusted)
		return fail(
			err, STATUS_CONFLICT,
			"it is a symbolic link; copy it into a directory, or its target with -L");
	return receive_as(receiver, path, entry, err);
}

int tree_receive(struct call *call, struct destination *destination, struct error *err)
{
	struct receiver receiver = { .call = call, .destination = destination, .top = -1 };
	autotreeentry struct tree_entry entry = { 0 };
	const mode_t before = umask(022);
	const bool whole = next(&receiver, err) == 0 &&
			   tree_entry_read(&receiver.frame, true, &entry, err) == 0 &&
			   receive_top(&receiver, &entry, err) == 0 && next(&receiver, err) == 0;

	umask(before);
	return whole ? expect(&receiver, FRAME_DONE, err) : -1;
}
