#include "accept_queue.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "slots.h"

#define MAX_QUEUED 4096
#define OTHER_DESCRIPTORS 32
#define PEEK_SIZE 32768
#define TLS_HANDSHAKE 22
#define TLS_RECORD_HEADER 5

enum progress {
	PROGRESS_INCOMPLETE, /* the client has sent nothing, or only a part of the head */
	PROGRESS_UNKNOWN,    /* peeking cannot tell, so the connection needs a process */
	PROGRESS_WHOLE_HEAD,
};

struct queued_connection {
	int connection;
	enum progress progress;
	deadline_t accepted_at;
};

int accept_queue_open(struct accept_queue *queue, bool tls, uint64_t timeout_ms, struct error *err)
{
	struct rlimit limit;

	*queue = (struct accept_queue){ .epoll = epoll_create1(EPOLL_CLOEXEC),
					.tls = tls,
					.timeout_ms = timeout_ms };
	if (queue->epoll < 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail_errno(err, "cannot set up the queue of new connections");
	queue->original_fd_limit = limit;
	limit.rlim_cur = limit.rlim_max < MAX_QUEUED + OTHER_DESCRIPTORS
				 ? limit.rlim_max
				 : MAX_QUEUED + OTHER_DESCRIPTORS;
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail_errno(err, "cannot raise the limit on open files");
	queue->capacity =
		limit.rlim_cur > OTHER_DESCRIPTORS ? limit.rlim_cur - OTHER_DESCRIPTORS : 1;
	queue->entries = allocate(queue->capacity * sizeof *queue->entries);
	return 0;
}

void accept_queue_close(struct accept_queue *queue)
{
	items_each(entry, queue->entries, queue->count)
		close(entry->connection);
	if (queue->entries)
		setrlimit(RLIMIT_NOFILE, &queue->original_fd_limit);
	queue->count = 0;
	free_pointer(&queue->entries);
	close_fd(&queue->epoll);
}

static int remove_entry(struct accept_queue *queue, size_t index)
{
	const int connection = queue->entries[index].connection;

	/*
	 * Closing would not remove it from the epoll set while a new child still has a copy of the
	 * descriptor.
	 */
	epoll_ctl(queue->epoll, EPOLL_CTL_DEL, connection, NULL);
	memmove(queue->entries + index, queue->entries + index + 1,
		(--queue->count - index) * sizeof *queue->entries);
	return connection;
}

/*
 * Returns the index of the oldest connection with that PROGRESS, or queue->count if there is none.
 */
static size_t find_oldest(const struct accept_queue *queue, enum progress progress)
{
	size_t index = 0;

	while (index < queue->count && queue->entries[index].progress != progress)
		index++;
	return index;
}

static bool close_incomplete_older_than(struct accept_queue *queue, uint64_t age_ms)
{
	const size_t index = find_oldest(queue, PROGRESS_INCOMPLETE);

	if (index == queue->count ||
	    deadline_left(queue->entries[index].accepted_at + (deadline_t)age_ms))
		return false;
	close(remove_entry(queue, index));
	return true;
}

bool accept_queue_make_space(struct accept_queue *queue)
{
	return queue->count < queue->capacity ||
	       close_incomplete_older_than(queue, ANONYMOUS_GRACE_MS);
}

void accept_queue_add(struct accept_queue *queue, int connection)
{
	struct epoll_event event = { EPOLLIN | EPOLLRDHUP | EPOLLET, { .fd = connection } };
	const enum progress progress =
		epoll_ctl(queue->epoll, EPOLL_CTL_ADD, connection, &event) < 0
			? PROGRESS_UNKNOWN
			: PROGRESS_INCOMPLETE;

	queue->entries[queue->count++] =
		(struct queued_connection){ connection, progress, deadline_in(0) };
}

/* Under TLS, a client sends only the first record of the handshake before the server replies. */
static enum progress peek_progress(const struct accept_queue *queue, int connection)
{
	uint8_t bytes[PEEK_SIZE];
	const ssize_t got = recv(connection, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
	const size_t size = got > 0 ? (size_t)got : 0;

	if (!queue->tls && (memmem(bytes, size, "\n\r\n", 3) || memmem(bytes, size, "\n\n", 2)))
		return PROGRESS_WHOLE_HEAD;
	if (queue->tls && size >= TLS_RECORD_HEADER &&
	    (bytes[0] != TLS_HANDSHAKE ||
	     size - TLS_RECORD_HEADER >= (size_t)(bytes[3] << 8 | bytes[4])))
		return PROGRESS_UNKNOWN;
	return size == sizeof bytes ? PROGRESS_UNKNOWN : PROGRESS_INCOMPLETE;
}

static void handle_event(struct accept_queue *queue, const struct epoll_event *event)
{
	size_t index = 0;

	while (index < queue->count && queue->entries[index].connection != event->data.fd)
		index++;
	if (index == queue->count || queue->entries[index].progress != PROGRESS_INCOMPLETE)
		return;
	queue->entries[index].progress = peek_progress(queue, event->data.fd);
	if (queue->entries[index].progress == PROGRESS_INCOMPLETE &&
	    event->events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
		close(remove_entry(queue, index));
}

void accept_queue_update(struct accept_queue *queue)
{
	struct epoll_event events[256];
	const int count = epoll_wait(queue->epoll, events, COUNT(events), 0);

	for (int i = 0; i < count; i++)
		handle_event(queue, &events[i]);
	while (close_incomplete_older_than(queue, queue->timeout_ms))
		;
}

int accept_queue_take_ready(struct accept_queue *queue)
{
	const size_t whole = find_oldest(queue, PROGRESS_WHOLE_HEAD);
	const size_t index = whole < queue->count ? whole : find_oldest(queue, PROGRESS_UNKNOWN);

	return index < queue->count ? remove_entry(queue, index) : -1;
}
