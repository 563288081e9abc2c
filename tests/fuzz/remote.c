/* Fuzzes the frames that a session reads from a client, up to the point where a tool would start.
 */
#include "fuzz.h"

#include "remote/channels.h"
#include "remote/request.h"
#include "remote/resumable.h"

/* A request that was accepted must mean the same after it has been written and read again. */
static int read_request(const struct frame *frame, struct buf *transcript, struct error *err)
{
	autoremoterequest struct remote_request request = { 0 };
	autoremoterequest struct remote_request copy = { 0 };
	autobuf struct buf first = { 0 };
	autobuf struct buf second = { 0 };
	struct frame written;

	if (remote_request_read(frame, &request, err) < 0)
		return -1;
	holds(request.tool && request.input_count <= MAX_REMOTE_INPUTS);
	holds(remote_request_write(&request, &first, err) == 0);
	holds(frame_peek(first.data, first.size, MAX_REMOTE_START, &written) == 1);
	holds(remote_request_read(&written, &copy, err) == 0);
	holds(remote_request_write(&copy, &second, err) == 0 && same_bytes(&first, &second));
	buf_add(transcript, first.data, first.size);
	return 1;
}

static int handle_frame(const struct frame *frame, struct channels *channels,
			struct buf *transcript, struct error *err)
{
	const int handled = frame->type == REMOTE_START
				    ? read_request(frame, transcript, err)
				    : channels_handle_frame(channels, frame, err);

	items_each(channel, &channels->items[0], CHANNEL_COUNT)
		holds(channel->credit <= CHANNEL_WINDOW);
	buf_printf(transcript, "%d %zu %d\n", frame->type, frame->size, handled);
	return handled;
}

static bool read_frames(struct feed *feed, struct buf *transcript)
{
	CLEANUP(resumable_free) struct resumable stream = { .socket = -1, .can_resume = true };
	CLEANUP(channels_free) struct channels channels;
	struct frame frame;
	struct error err;
	int result = 0;

	channels_init(&channels, &stream.out);
	/* This gives the client something to acknowledge. */
	channels_grant(&channels, CHANNEL_STDIN, CHANNEL_WINDOW);

	const size_t sent = stream.out.size;

	while (result == 0 && feed_more(feed, &stream.in))
		while ((result = resumable_next(&stream, MAX_REMOTE_FRAME, &frame, &err)) > 0 &&
		       (result = handle_frame(&frame, &channels, transcript, &err)) >= 0)
			;
	holds(stream.out_offset + stream.out.size == sent);
	return result == 0 && stream.in.size == 0;
}

bool fuzz(const struct buf *input)
{
	autobuf struct buf transcript = { 0 };

	return read_whole_and_in_pieces(input, read_frames, &transcript);
}
