#include "filestream/tree.h"

#include <errno.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

/* A receiver sends nothing before the end of the tree, unless it has failed. */
int tree_flush(struct agent_call *call, struct error *err)
{
	const size_t before = call->out.size;
	struct frame refusal = { 0 };

	if (stream_send(call, false, err) < 0)
		return -1;
	if (call->out.size == before ||
	    (!call->in.size && wait_fd(call->socket, POLLIN, -1, 0) < 0))
		return 0;
	return stream_next(call, &refusal, NEVER, err) < 0
		       ? -1
		       : fail(err, STATUS_FAILED, "the receiver ended the file transfer early");
}

/* SIZE is 0 if it is unknown. A known size saves the final read that would find the end of file. */
static int send_contents(struct agent_call *call, int fd, uint64_t size, const char *path,
			 struct error *err)
{
	for (uint64_t sent = 0; !size || sent < size;) {
		const size_t begun = frame_begin(&call->out, FRAME_DATA);
		const ssize_t got =
			buf_read(&call->out, fd,
				 size && size - sent < MAX_FRAME_DATA ? (size_t)(size - sent)
								      : MAX_FRAME_DATA);

		frame_end(&call->out, begun);
		if (got == 0)
			break;
		if (got < 0 &&
		    !(errno_is_transient() && wait_fd(fd, POLLIN, call->socket, NEVER) == 0))
			return tree_failure(path, err);
		sent += got > 0 ? (uint64_t)got : 0;
		if (tree_flush(call, err) < 0)
			return -1;
	}
	return 0;
}

struct sender {
	struct agent_call *call;
	const struct tree_filter *filter; /* may be null */
	const char *top;
	struct buf path; /* the path of the current entry, starting with TOP */
	void *linked;	 /* a tsearch(3) tree of struct linked_file */
};

/* A file with several names, one of which has been sent. */
struct linked_file {
	dev_t device;
	ino_t inode;
	char path[]; /* relative to the top entry */
};

static int failure(struct sender *sender, struct error *err)
{
	return tree_failure(buf_string(&sender->path), err);
}

/* The result starts with '/'. */
static const char *path_below_top(struct sender *sender)
{
	return buf_string(&sender->path) + strlen(sender->top) - ends_with(sender->top, "/");
}

static bool is_included(struct sender *sender)
{
	return !sender->filter || !sender->filter->includes ||
	       sender->filter->includes(sender->filter->context, path_below_top(sender));
}

static int compare_files(const void *a, const void *b)
{
	const struct linked_file *first = a, *second = b;

	if (first->device != second->device)
		return first->device < second->device ? -1 : 1;
	return (first->inode > second->inode) - (first->inode < second->inode);
}

/* Returns the path under which the current file was sent before, or NULL if it must be sent now. */
static char *find_hard_link(struct sender *sender, const struct stat *info)
{
	if (!sender->filter || !sender->filter->with_hard_links || !S_ISREG(info->st_mode) ||
	    info->st_nlink < 2)
		return NULL;

	const char *path = path_below_top(sender) + 1;
	struct linked_file *file = allocate(sizeof *file + strlen(path) + 1);

	file->device = info->st_dev;
	file->inode = info->st_ino;
	memcpy(file->path, path, strlen(path) + 1);

	struct linked_file **known = or_abort(tsearch(file, &sender->linked, compare_files));

	if (*known == file)
		return NULL;
	free(file);
	return (*known)->path;
}

static int send_entry(struct sender *sender, int dir, const char *path, size_t depth, bool follow,
		      struct error *err);

static int send_children(struct sender *sender, int dir, size_t depth, struct error *err)
{
	const size_t parent_length = sender->path.size;
	autolist struct list names = { 0 };

	if (depth == MAX_TREE_DEPTH)
		return tree_too_deep(sender->top, err);
	if (dir_list(dir, ".", &names, NULL) < 0)
		return failure(sender, err);
	for (size_t i = 0; i < names.count; i++) {
		sender->path.size = parent_length;
		tree_path_add(&sender->path, names.items[i]);
		if (is_included(sender) &&
		    send_entry(sender, dir, names.items[i], depth + 1, false, err) < 0)
			return -1;
	}
	return 0;
}

static int send_entry(struct sender *sender, int dir, const char *path, size_t depth, bool follow,
		      struct error *err)
{
	struct agent_call *call = sender->call;
	struct stat info;

	/* A file that was deleted after its directory was listed is skipped. */
	if (fstatat(dir, path, &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return depth && errno == ENOENT ? 0 : failure(sender, err);

	char *hard_link = depth ? find_hard_link(sender, &info) : NULL;

	if (hard_link) {
		tree_entry_add(&call->out, &(struct tree_entry){ .name = (char *)path,
								 .hard_link = hard_link,
								 .mode = info.st_mode });
		frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
		return tree_flush(call, err);
	}

	const bool opens = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
	autoclose int fd =
		opens ? file_open(dir, path, O_RDONLY | O_NONBLOCK | (follow ? 0 : O_NOFOLLOW),
				  NULL)
		      : -1;
	autolist struct list xattrs = { 0 };

	if (opens && fd < 0)
		return failure(sender, err);
	if (opens && sender->filter && sender->filter->with_xattrs && xattrs_read(fd, &xattrs) < 0)
		return xattrs_failure(buf_string(&sender->path), err);
	tree_add_entry_with_xattrs(&call->out, dir, path, depth ? path : NULL, &info, &xattrs);
	if (S_ISDIR(info.st_mode) && send_children(sender, fd, depth, err) < 0)
		return -1;
	if (S_ISREG(info.st_mode) &&
	    send_contents(call, fd, (uint64_t)info.st_size, buf_string(&sender->path), err) < 0)
		return -1;
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	return tree_flush(call, err);
}

static int finish(struct agent_call *call, struct error *err)
{
	stream_add_done(&call->out, 0);
	return stream_send(call, true, err);
}

int tree_send(struct agent_call *call, const char *path, bool follow,
	      const struct tree_filter *filter, struct error *err)
{
	struct sender sender = { .call = call, .filter = filter, .top = path };

	buf_add_string(&sender.path, path);

	const int result = send_entry(&sender, AT_FDCWD, path, 0, follow, err);

	buf_free(&sender.path);
	tdestroy(sender.linked, free);
	return result < 0 ? -1 : finish(call, err);
}

int tree_send_bytes(struct agent_call *call, const struct tree_entry *entry, const char *bytes,
		    struct error *err)
{
	tree_entry_add(&call->out, entry);
	for (size_t at = 0; at < entry->size; at += MAX_FRAME_DATA) {
		frame_add(&call->out, FRAME_DATA, bytes + at,
			  entry->size - at < MAX_FRAME_DATA ? entry->size - at : MAX_FRAME_DATA);
		if (tree_flush(call, err) < 0)
			return -1;
	}
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	return finish(call, err);
}

int tree_forward(struct agent_call *from, struct agent_call *to, struct error *err)
{
	struct frame frame = { 0 };

	while (stream_next(from, &frame, NEVER, err) == 0) {
		if (frame.type == FRAME_DONE)
			return finish(to, err);
		if (frame.type != FRAME_ENTRY && frame.type != FRAME_DATA &&
		    frame.type != FRAME_ENTRY_END)
			return fail(err, STATUS_FAILED, "invalid data in the file transfer");
		frame_add(&to->out, frame.type, frame.data, frame.size);
		if (tree_flush(to, err) < 0)
			break;
	}
	return -1;
}

int tree_send_stream(struct agent_call *call, int fd, uint64_t max_size, const char *path,
		     struct error *err)
{
	tree_entry_add(&call->out, &(struct tree_entry){ .mode = S_IFREG });
	if (max_size && send_contents(call, fd, max_size, path, err) < 0)
		return -1;
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	return finish(call, err);
}
