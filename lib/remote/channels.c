#include "remote/channels.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"

/* No source is read while this many bytes wait to be sent or acknowledged. */
#define MAX_BACKLOG (2 * CHANNEL_WINDOW)

void channels_init(struct channels *channels, struct buf *out)
{
	channels->out = out;
	for (enum remote_channel i = 0; i < CHANNEL_COUNT; i++)
		channels->items[i] =
			(struct channel){ .source = -1,
					  .credit = i == CHANNEL_STDIN ? 0 : CHANNEL_WINDOW,
					  .sink.fd = -1 };
}

void channels_attach(struct channels *channels, enum remote_channel index, int source, int sink)
{
	channels->items[index].source = source;
	if (sink >= 0)
		stdio_writer_open(&channels->items[index].sink, sink);
}

static void add_message(const struct channels *channels, enum remote_frame_type type,
			enum remote_channel index, enum remote_field field, uint64_t number)
{
	const size_t frame_start = frame_begin(channels->out, type);

	field_add_number(channels->out, REMOTE_FIELD_CHANNEL, index);
	field_add_number(channels->out, field, number);
	frame_end(channels->out, frame_start);
}

void channels_grant(const struct channels *channels, enum remote_channel index, uint64_t credit)
{
	add_message(channels, REMOTE_CREDIT, index, REMOTE_FIELD_COUNT, credit);
}

/* Lets the writer of the source see the broken pipe that it would see without a channel between. */
static void refuse_source(struct channel *channel)
{
	if (channel->is_socket) {
		shutdown(channel->source, SHUT_RD);
	} else if (!isatty(channel->source)) {
		autoclose int dev_null = open("/dev/null", O_RDONLY | O_CLOEXEC);

		dup3(dev_null, channel->source, O_CLOEXEC);
	}
	channel->source = -1;
}

static int receive_data(struct channel *channel, const struct frame *frame, struct error *err)
{
	if (channel->peer_ended ||
	    channel->pending.size + channel->credit_owed + frame->size > CHANNEL_WINDOW)
		return remote_violation(err);
	if (channel->sink.fd >= 0)
		buf_add(&channel->pending, frame->data, frame->size);
	else
		channel->lost_data = true;
	return 1;
}

int channels_handle_frame(struct channels *channels, const struct frame *frame, struct error *err)
{
	if (frame->type < CHANNEL_COUNT)
		return receive_data(&channels->items[frame->type], frame, err);
	if (frame->type != REMOTE_CREDIT && frame->type != REMOTE_END &&
	    frame->type != REMOTE_FINISHED)
		return 0;

	const uint64_t index = field_number(frame, REMOTE_FIELD_CHANNEL);
	const uint64_t count = field_number(frame, REMOTE_FIELD_COUNT);

	if (index >= CHANNEL_COUNT || count > CHANNEL_WINDOW - channels->items[index].credit)
		return remote_violation(err);

	struct channel *channel = &channels->items[index];

	if (frame->type == REMOTE_CREDIT)
		channel->credit += count;
	else if (frame->type == REMOTE_END)
		channel->peer_ended = true;
	else if (channel->source >= 0)
		refuse_source(channel);
	return 1;
}

static bool can_read(const struct channels *channels, const struct channel *channel)
{
	return channel->source >= 0 && channel->credit && !channel->read_error &&
	       channels->out->size < MAX_BACKLOG;
}

void channels_prepare_poll(const struct channels *channels, struct pollfd fds[CHANNEL_POLL_FDS],
			   deadline_t *deadline)
{
	for (enum remote_channel i = 0; i < CHANNEL_COUNT; i++) {
		const struct channel *channel = &channels->items[i];

		fds[i] = (struct pollfd){ can_read(channels, channel) ? channel->source : -1,
					  POLLIN, 0 };
		if (channel->drains && can_read(channels, channel))
			*deadline = 0;
		/* An idle sink is polled too, to notice that its reader has gone. */
		fds[CHANNEL_COUNT + i] =
			(struct pollfd){ channel->sink.fd, channel->pending.size ? POLLOUT : 0, 0 };
	}
}

/* Returns whether the source may have more to read at once. */
static bool read_source(struct channels *channels, enum remote_channel index)
{
	struct channel *channel = &channels->items[index];
	struct buf *out = channels->out;
	const size_t frame_start = frame_begin(out, index);
	const ssize_t got =
		buf_read(out, channel->source,
			 channel->credit < MAX_REMOTE_FRAME ? channel->credit : MAX_REMOTE_FRAME);

	if (got > 0) {
		frame_end(out, frame_start);
		channel->credit -= (uint64_t)got;
		return true;
	}
	out->size = frame_start - FRAME_HEADER_SIZE;
	/* nohup(1) leaves a standard input that is open only for writing. */
	if (got == 0 || errno == EBADF || channel->drains) {
		remote_add_number(out, REMOTE_END, REMOTE_FIELD_CHANNEL, index);
		channel->source = -1;
	} else if (!errno_is_transient()) {
		channel->read_error = errno;
	}
	return false;
}

void channels_read(struct channels *channels, const struct pollfd fds[CHANNEL_POLL_FDS])
{
	for (enum remote_channel i = 0; i < CHANNEL_COUNT; i++) {
		const struct channel *channel = &channels->items[i];

		while ((fds[i].revents || channel->drains) && can_read(channels, channel) &&
		       read_source(channels, i) && channel->drains)
			;
	}
}

/* CAUSE is 0 once everything has been written. */
static void finish_sink(struct channels *channels, enum remote_channel index, int cause)
{
	struct channel *channel = &channels->items[index];

	if (channel->is_socket && !cause)
		shutdown(channel->sink.fd, SHUT_WR);
	channel->write_error = cause;
	channel->lost_data = channel->pending.size;
	buf_free(&channel->pending);
	stdio_writer_close(&channel->sink);
	add_message(channels, REMOTE_FINISHED, index, REMOTE_FIELD_CAUSE, (uint64_t)cause);
}

static void write_sink(struct channels *channels, enum remote_channel index, short revents)
{
	struct channel *channel = &channels->items[index];
	const ssize_t written =
		channel->pending.size ? stdio_writer_write(&channel->sink, &channel->pending) : 0;

	channel->credit_owed += written > 0 ? (size_t)written : 0;
	if (written < 0 && !errno_is_transient()) {
		finish_sink(channels, index, errno);
	} else if (channel->peer_ended && !channel->pending.size) {
		finish_sink(channels, index, 0);
	} else if (revents & (POLLERR | POLLHUP | POLLNVAL)) {
		finish_sink(channels, index, EPIPE);
	} else if (channel->credit_owed >= CHANNEL_WINDOW / 4) {
		channels_grant(channels, index, channel->credit_owed);
		channel->credit_owed = 0;
	}
}

void channels_write(struct channels *channels, const struct pollfd fds[CHANNEL_POLL_FDS])
{
	for (enum remote_channel i = 0; i < CHANNEL_COUNT; i++)
		if (channels->items[i].sink.fd >= 0)
			write_sink(channels, i, fds[CHANNEL_COUNT + i].revents);
}

void channels_free(struct channels *channels)
{
	items_each(channel, &channels->items[0], CHANNEL_COUNT) {
		stdio_writer_close(&channel->sink);
		buf_free(&channel->pending);
	}
}
