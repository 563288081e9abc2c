#include "remote/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/id.h"
#include "base/io.h"
#include "base/process.h"
#include "base/warning.h"
#include "remote/channels.h"
#include "remote/dial.h"
#include "remote/resumable.h"
#include "remote/user.h"

/* This is longer than space-connect takes to report a server that it cannot reach. */
#define CONNECT_TIMEOUT SECONDS(120)
#define FIRST_RETRY_MS UINT64_C(100)
#define MAX_RETRY_MS 2000
#define BACKGROUND_RETRY_MS 250
/* For how long output is still written after a signal of the user's has killed the tool. */
#define KILLED_OUTPUT_TIMEOUT SECONDS(1)

struct client {
	const struct client_streams *streams;
	struct client_result *result;
	struct dialer dialer;
	uint8_t session[SESSION_ID_BYTES];
	struct resumable stream;
	struct channels channels;
	int signals;
	int last_signal; /* that was passed on, if nothing has been heard from the server since */
	bool was_signalled, has_exited;
	deadline_t input_resumes, output_deadline;
};

enum {
	POLL_SERVER = CHANNEL_POLL_FDS,
	POLL_SIGNALS,
	POLL_FD_COUNT
};

/* A signal that cannot reach the tool ends the client instead. */
static void handle_signals(struct client *client)
{
	struct buf *out = &client->stream.out;
	const bool is_connected = client->stream.socket >= 0 &&
				  (client->stream.received || !client->stream.can_resume);

	for (int number; (number = signals_next(client->signals));) {
		if (number == SIGWINCH) {
			const size_t frame_start = frame_begin(out, REMOTE_RESIZE);

			remote_add_size_fields(out, user_terminal_size());
			frame_end(out, frame_start);
		} else if (client->has_exited || !is_connected) {
			client->result->signal = number;
			client->output_deadline = 0;
		} else {
			remote_add_number(out, REMOTE_SIGNAL, REMOTE_FIELD_SIGNAL,
					  (uint64_t)number);
			client->last_signal = number;
			client->was_signalled = true;
		}
	}
}

/* Returns a connection on which REMOTE_HELLO has been sent. */
static int greet(struct client *client, bool resumes, struct error *err)
{
	autoclose int socket = dialer_connect(&client->dialer, err);
	CLEANUP(buf_wipe) struct buf hello = { 0 };
	const size_t frame_start = frame_begin(&hello, REMOTE_HELLO);

	if (socket < 0)
		return -1;
	field_add_number(&hello, REMOTE_FIELD_VERSION, REMOTE_VERSION);
	frame_add(&hello, REMOTE_FIELD_SESSION, client->session, sizeof client->session);
	field_add_string(&hello, REMOTE_FIELD_TOKEN,
			 client->dialer.socket_path ? client->dialer.token : NULL);
	field_add_number(&hello, REMOTE_FIELD_RESUME, resumes);
	field_add_number(&hello, REMOTE_FIELD_COUNT, client->stream.received);
	frame_end(&hello, frame_start);
	/* If this fails, the server has already refused, and its reason is waiting to be read. */
	buf_send(&hello, socket);
	return take_fd(&socket);
}

/* Fails with the cause EAGAIN if another attempt may succeed. */
static int resume_once(struct client *client, deadline_t deadline, struct error *err)
{
	autoclose int socket = greet(client, true, err);
	autobuf struct buf in = { 0 };
	struct frame answer;
	int complete;

	if (socket < 0)
		return -1;
	deadline = deadline_earlier(deadline, deadline_in(SILENCE_TIMEOUT));
	while (!(complete = frame_peek(in.data, in.size, MAX_REMOTE_FRAME, &answer)))
		if (receive_more(socket, &in, client->signals, deadline) < 0)
			return fail_try_later(err, "%s", strerror(errno));
	if (complete > 0 && answer.type == REMOTE_FAILED)
		return remote_read_error(&answer, err);
	if (complete < 0 || answer.type != REMOTE_RESUMED)
		return remote_violation(err);

	const uint64_t count = field_number(&answer, REMOTE_FIELD_COUNT);

	buf_consume(&in, frame_total_size(&answer));
	client->stream.received += in.size;
	buf_move(&client->stream.in, &in, in.size);
	return resumable_continue(&client->stream, take_fd(&socket), count, err);
}

static int reconnect(struct client *client, struct error *err)
{
	const deadline_t deadline = deadline_in(RESUME_TIMEOUT);
	const char *host = client->dialer.host;

	if (!client->stream.can_resume)
		return fail_with_cause(err, ECONNRESET, STATUS_FAILED,
				       "lost the connection to %s; the command may or may not have "
				       "taken effect",
				       host);
	for (uint64_t delay = FIRST_RETRY_MS; resume_once(client, deadline, err) < 0;
	     delay = delay * 2 < MAX_RETRY_MS ? delay * 2 : MAX_RETRY_MS) {
		if (err->cause != EAGAIN || !deadline_left(deadline))
			return fail_with_cause(err, ECONNRESET, STATUS_FAILED,
					       "lost the connection to %s (%s); the command may or "
					       "may not have taken effect",
					       host, err->text);
		/* Anywhere else, the message would be mixed into the command's own errors. */
		if (delay == 8 * FIRST_RETRY_MS && user_has_terminal(STDERR_FILENO))
			warning_report(REASON_NONE, "lost the connection to %s; reconnecting",
				       host);
		wait_fd(client->signals, POLLIN, -1, deadline_in(delay));
		client->result->signal = client->last_signal;
		handle_signals(client);
		if (client->result->signal) {
			client->output_deadline = 0;
			break;
		}
	}
	return 0;
}

static int handle_exit(struct client *client, const struct frame *frame, struct error *err)
{
	const uint64_t number = field_number(frame, REMOTE_FIELD_SIGNAL);
	struct frame status;

	if (number ? number >= NSIG : !field_find(frame, REMOTE_FIELD_STATUS, &status))
		return remote_violation(err);
	client->result->status = (uint8_t)field_number(frame, REMOTE_FIELD_STATUS);
	client->result->signal = (int)number;
	client->has_exited = true;
	client->channels.items[CHANNEL_STDIN].source = -1;
	if (number && client->was_signalled)
		client->output_deadline = deadline_in(KILLED_OUTPUT_TIMEOUT);
	return 0;
}

static int handle_frame(struct client *client, const struct frame *frame, struct error *err)
{
	struct buf *report = client->streams->status_report;

	switch (frame->type) {
	case REMOTE_FAILED:
		return remote_read_error(frame, err);
	case REMOTE_EXIT:
		return handle_exit(client, frame, err);
	case REMOTE_RAW_MODE:
	case REMOTE_NORMAL_MODE:
		user_set_raw_mode(frame->type == REMOTE_RAW_MODE);
		return 0;
	case REMOTE_STATUS_REPORT:
		if (report && !report->size)
			buf_add(report, frame->data, frame->size);
		return 0;
	default: {
		const int handled = channels_handle_frame(&client->channels, frame, err);

		return handled ? handled : remote_violation(err);
	}
	}
}

static int handle_frames(struct client *client, struct error *err)
{
	struct frame frame;
	int found;

	while ((found = resumable_next(&client->stream, MAX_REMOTE_FRAME, &frame, err)) > 0)
		if (handle_frame(client, &frame, err) < 0)
			return -1;
	return found;
}

static int check_sources(struct client *client, struct error *err)
{
	struct channel *input = &client->channels.items[CHANNEL_STDIN];

	/* A background job cannot read the terminal until `fg`. No event announces that. */
	if (input->read_error == EIO && isatty(STDIN_FILENO)) {
		input->read_error = 0;
		client->input_resumes = deadline_in(BACKGROUND_RETRY_MS);
	}
	errno = input->read_error;
	if (errno)
		return fail_errno(err, "standard input");
	errno = client->channels.items[CHANNEL_TRANSFER].read_error;
	return errno ? fail_errno(err, "the transfer failed") : 0;
}

/* With WRITTEN, the output must also have been passed on. */
static bool has_all_output(const struct client *client, bool written)
{
	for (enum remote_channel i = CHANNEL_STDOUT; i < CHANNEL_COUNT; i++) {
		const struct channel *channel = &client->channels.items[i];

		if (channel->sink.fd >= 0 && (written || !channel->peer_ended))
			return false;
	}
	return client->has_exited;
}

static deadline_t silence_deadline(const struct resumable *stream)
{
	return stream->can_resume && stream->socket >= 0
		       ? stream->heard_at + (deadline_t)SILENCE_TIMEOUT
		       : NEVER;
}

static void wait_for_events(struct client *client, struct pollfd fds[POLL_FD_COUNT])
{
	deadline_t deadline =
		deadline_earlier(client->output_deadline, silence_deadline(&client->stream));

	channels_prepare_poll(&client->channels, fds, &deadline);
	if (deadline_left(client->input_resumes)) {
		fds[CHANNEL_STDIN].fd = -1;
		deadline = deadline_earlier(deadline, client->input_resumes);
	}
	fds[POLL_SERVER] = resumable_pollfd(&client->stream, &deadline);
	fds[POLL_SIGNALS] = (struct pollfd){ client->signals, POLLIN, 0 };
	poll(fds, POLL_FD_COUNT, deadline_left(deadline));
}

static int step(struct client *client, struct error *err)
{
	struct resumable *stream = &client->stream;
	struct pollfd fds[POLL_FD_COUNT] = { 0 };

	if (stream->socket < 0 && !has_all_output(client, false)) {
		if (reconnect(client, err) < 0)
			return -1;
	} else {
		resumable_send(stream);
		wait_for_events(client, fds);
	}
	if (fds[POLL_SERVER].revents & ~POLLOUT) {
		resumable_receive(stream);
		client->last_signal = stream->socket < 0 ? client->last_signal : 0;
	} else if (!deadline_left(silence_deadline(stream))) {
		close_fd(&stream->socket);
	}

	const int result = handle_frames(client, err);

	/* The output that has arrived is written even after a failure. */
	channels_write(&client->channels, fds);
	if (result < 0)
		return -1;
	if (fds[POLL_SIGNALS].revents)
		handle_signals(client);
	channels_read(&client->channels, fds);
	return check_sources(client, err);
}

static int describe_command(const char *tool, const struct client_streams *streams, struct buf *out,
			    struct error *err)
{
	struct remote_request *request = user_request();

	user_getenv("TERM");
	request->tool = copy_string(tool);
	request->scope = copy_optional(getenv("SPACE_SCOPE"));
	request->wake = copy_optional(getenv("SPACE_WAKE"));
	request->has_one_output = streams->output == STDOUT_FILENO && stdio_outputs_are_same_file();
	request->size = user_terminal_size();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		request->terminals |= (unsigned)user_has_terminal(fd) << fd;

	const int result = remote_request_write(request, out, err);

	free_pointer(&request->tool);
	free_pointer(&request->scope);
	free_pointer(&request->wake);
	return result;
}

static void attach_channels(struct client *client)
{
	struct channels *channels = &client->channels;
	const int transfer = client->streams->transfer;

	channels_attach(channels, CHANNEL_STDIN, STDIN_FILENO, -1);
	channels_attach(channels, CHANNEL_STDOUT, -1, client->streams->output);
	if (!user_request()->has_one_output)
		channels_attach(channels, CHANNEL_STDERR, -1, STDERR_FILENO);
	channels_attach(channels, CHANNEL_TRANSFER, transfer, transfer);
	channels->items[CHANNEL_TRANSFER].is_socket = true;
	if (transfer < 0)
		remote_add_number(channels->out, REMOTE_END, REMOTE_FIELD_CHANNEL,
				  CHANNEL_TRANSFER);
}

static int run(struct client *client, const char *tool, struct error *err)
{
	if (dialer_open(&client->dialer, err) < 0 ||
	    describe_command(tool, client->streams, &client->stream.out, err) < 0 ||
	    (client->stream.socket = greet(client, false, err)) < 0)
		return -1;
	client->stream.can_resume = !client->dialer.socket_path;
	client->stream.heard_at = deadline_in(CONNECT_TIMEOUT);
	client->signals = user_open_signals();
	if (client->signals < 0)
		return fail_errno(err, "cannot set up signal handling");
	attach_channels(client);
	while (!has_all_output(client, true) && deadline_left(client->output_deadline))
		if (step(client, err) < 0)
			return -1;
	return 0;
}

int client_run(const char *tool, const struct client_streams *streams, struct client_result *result,
	       struct error *err)
{
	struct client client = { .streams = streams,
				 .result = result,
				 .stream.socket = -1,
				 .signals = -1,
				 .output_deadline = NEVER };
	const struct channel *output = &client.channels.items[CHANNEL_STDOUT];
	sigset_t before;

	*result = (struct client_result){ 0 };
	sigprocmask(SIG_BLOCK, NULL, &before);
	random_bytes(client.session, sizeof client.session);
	channels_init(&client.channels, &client.stream.out);

	const int outcome = run(&client, tool, err);

	result->output_error = output->lost_data ? output->write_error : 0;
	frame_add(&client.stream.out, REMOTE_GOODBYE, NULL, 0);
	resumable_send(&client.stream);
	user_set_raw_mode(false);
	resumable_free(&client.stream);
	channels_free(&client.channels);
	dialer_free(&client.dialer);
	close_fd(&client.signals);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return outcome;
}
