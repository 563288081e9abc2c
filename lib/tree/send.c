#include "tree/tree.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"

/* A receiver says nothing before the end, unless it has given up. */
static int flush(struct call *call, struct error *err)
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
		       : fail(err, STATUS_FAILED, "the receiver stopped early");
}

/* A SIZE that is known saves the read that would find the end. */
static int send_contents(struct call *call, int fd, uint64_t size, const char *path,
			 struct error *err)
{
	for (uint64_t sent = 0; !size || sent < size;) {
		const size_t begun = frame_begin(&call->out, FRAME_DATA);
		const ssize_t got =
			buf_read(&call->out, fd,
				 size && size - sent < MAX_DATA ? (size_t)(size - sent) : MAX_DATA);

		frame_end(&call->out, begun);
		if (got == 0)
			break;
		if (got < 0 && !(try_again() && wait_fd(fd, POLLIN, call->socket, NEVER) == 0))
			return tree_failure(path, err);
		sent += got > 0 ? (uint64_t)got : 0;
		if (flush(call, err) < 0)
			return -1;
	}
	return 0;
}

struct sender {
	struct call *call;
	const struct tree_filter *filter; /* or null */
	struct buf path;		  /* from the top, for the filter */
};

static int send_one(struct sender *sender, int dir, const char *path, size_t depth, bool follow,
		    struct error *err);

static int send_children(struct sender *sender, int dir, size_t depth, struct error *err)
{
	const struct tree_filter *filter = sender->filter;
	const size_t here = sender->path.size;
	autolist struct list names = { 0 };

	if (depth == MAX_TREE_DEPTH)
		return fail(err, STATUS_FAILED, "the tree is more than %d deep", MAX_TREE_DEPTH);
	if (dir_list(dir, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		sender->path.size = here;
		if (filter)
			buf_printf(&sender->path, "/%s", names.items[i]);
		if ((!filter || filter->wants(filter->context, buf_string(&sender->path))) &&
		    send_one(sender, dir, names.items[i], depth + 1, false, err) < 0)
			return -1;
	}
	return 0;
}

static int send_one(struct sender *sender, int dir, const char *path, size_t depth, bool follow,
		    struct error *err)
{
	struct call *call = sender->call;
	struct stat about;

	/* What has gone since the listing is no failure. */
	if (fstatat(dir, path, &about, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return depth && errno == ENOENT ? 0 : tree_failure(path, err);

	const bool opens = S_ISREG(about.st_mode) || S_ISDIR(about.st_mode);
	autoclose int fd =
		opens ? file_open(dir, path, O_RDONLY | O_NONBLOCK | (follow ? 0 : O_NOFOLLOW),
				  NULL)
		      : -1;

	if (opens && fd < 0)
		return tree_failure(path, err);
	tree_add_file_entry(&call->out, dir, path, depth ? path : NULL, &about);
	if (S_ISDIR(about.st_mode) && send_children(sender, fd, depth, err) < 0)
		return tree_failure_in(path, err);
	if (S_ISREG(about.st_mode) &&
	    send_contents(call, fd, (uint64_t)about.st_size, path, err) < 0)
		return -1;
	frame_add(&call->out, FRAME_LEAVE, NULL, 0);
	return flush(call, err);
}

static int finish(struct call *call, struct error *err)
{
	stream_add_done(&call->out, 0);
	return stream_send(call, true, err);
}

int tree_send(struct call *call, const char *path, bool follow, const struct tree_filter *filter,
	      struct error *err)
{
	struct sender sender = { call, filter, { 0 } };
	const int result = send_one(&sender, AT_FDCWD, path, 0, follow, err);

	buf_free(&sender.path);
	return result < 0 ? -1 : finish(call, err);
}

int tree_send_bytes(struct call *call, const struct tree_entry *entry, const char *bytes,
		    struct error *err)
{
	tree_entry_add(&call->out, entry);
	for (size_t at = 0; at < entry->size; at += MAX_DATA) {
		frame_add(&call->out, FRAME_DATA, bytes + at,
			  entry->size - at < MAX_DATA ? entry->size - at : MAX_DATA);
		if (flush(call, err) < 0)
			return -1;
	}
	frame_add(&call->out, FRAME_LEAVE, NULL, 0);
	return finish(call, err);
}

int tree_pass_on(struct call *from, struct call *to, struct error *err)
{
	struct frame frame = { 0 };

	while (stream_next(from, &frame, NEVER, err) == 0) {
		if (frame.type == FRAME_DONE)
			return finish(to, err);
		frame_add(&to->out, frame.type, frame.data, frame.size);
		if (flush(to, err) < 0)
			break;
	}
	return -1;
}

int tree_send_stream(struct call *call, int fd, uint64_t most, const char *path, struct error *err)
{
	tree_entry_add(&call->out, &(struct tree_entry){ .mode = S_IFREG });
	if (most && send_contents(call, fd, most, path, err) < 0)
		return -1;
	frame_add(&call->out, FRAME_LEAVE, NULL, 0);
	return finish(call, err);
}
