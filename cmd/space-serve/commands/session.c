/* Relays between a client and its served tool. Nothing that the client sends is trusted. */
#include "commands.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jail/cpu_share.h"
#include "remote/channels.h"
#include "remote/resumable.h"
#include "store/audit_files.h"

#define RECHECK_INTERVAL SECONDS(2)
/* For how long a client may take to send its command, as a multiple of --timeout. */
#define START_TIMEOUT_FACTOR 12
#define MAX_HELLO KIB
/* Only a client that sends frames and never reads their answers makes the queue this long. */
#define MAX_QUEUED (4 * CHANNEL_WINDOW)
/* The session and the tool each hold the command, and a parsed copy of it. */
#define COMMAND_COPIES 4

struct relay {
	struct session *session;
	struct resumable stream;
	struct channels channels;
	struct served_tool tool;
	char *name;   /* for handovers; null unless the session can be resumed */
	int listener; /* for handovers, or -1 */
	bool wants_input, control_ended, is_over, in_cpu_share;
	deadline_t start_deadline, resume_deadline, recheck;
};

enum {
	POLL_CLIENT = CHANNEL_POLL_FDS,
	POLL_CONTROL,
	POLL_TOOL,
	POLL_HANDOVER,
	POLL_FD_COUNT
};

static int start_tool(struct relay *relay, const struct frame *frame, struct error *err)
{
	struct channels *channels = &relay->channels;
	const int *fds = relay->tool.fds;

	if (served_tool_start(&relay->tool, relay->session, frame, err) < 0)
		return -1;
	relay->start_deadline = NEVER;
	channels_attach(channels, CHANNEL_STDIN, -1, fds[CHANNEL_STDIN]);
	channels_attach(channels, CHANNEL_STDOUT, fds[CHANNEL_STDOUT], -1);
	channels_attach(channels, CHANNEL_STDERR, fds[CHANNEL_STDERR], -1);
	channels_attach(channels, CHANNEL_TRANSFER, fds[CHANNEL_TRANSFER], fds[CHANNEL_TRANSFER]);
	channels->items[CHANNEL_STDIN].is_socket = channels->items[CHANNEL_TRANSFER].is_socket =
		true;
	return 0;
}

/* A stopped tool would keep its locks, so a client cannot send just any signal. */
static int signal_tool(const struct relay *relay, uint64_t number, struct error *err)
{
	const int *allowed = remote_signals;

	while (*allowed && (uint64_t)*allowed != number)
		allowed++;
	if (!*allowed)
		return remote_violation(err);
	if (relay->tool.pid)
		kill(relay->tool.pid, *allowed);
	return 0;
}

static void tell_tool(const struct relay *relay, const struct frame *frame)
{
	send(relay->tool.fds[SERVED_CONTROL_FD], frame->data - FRAME_HEADER_SIZE,
	     frame_total_size(frame), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int handle_frame(struct relay *relay, const struct frame *frame, struct error *err)
{
	if (!relay->tool.name)
		return frame->type == REMOTE_START ? start_tool(relay, frame, err)
						   : remote_violation(err);
	if (frame->type == REMOTE_SIGNAL)
		return signal_tool(relay, field_number(frame, REMOTE_FIELD_SIGNAL), err);
	if (frame->type == REMOTE_GOODBYE) {
		relay->is_over = true;
		return 0;
	}
	if (frame->type == REMOTE_RESIZE) {
		tell_tool(relay, frame);
		return relay->tool.pid ? kill(relay->tool.pid, SIGWINCH) : 0;
	}
	if (frame->type == REMOTE_FINISHED &&
	    field_number(frame, REMOTE_FIELD_CHANNEL) == CHANNEL_STDOUT)
		tell_tool(relay, frame);

	const int handled = channels_handle_frame(&relay->channels, frame, err);

	return handled ? handled : remote_violation(err);
}

static int handle_frames(struct relay *relay, struct error *err)
{
	struct session *session = relay->session;
	struct frame frame;
	int found;

	if (!relay->tool.name &&
	    slot_set_memory(&session->slot, COMMAND_COPIES * relay->stream.in.size,
			    &session->user.payer, err) < 0)
		return -1;
	while ((found = resumable_next(&relay->stream,
				       relay->tool.name ? MAX_REMOTE_FRAME : MAX_REMOTE_START,
				       &frame, err)) > 0)
		if (handle_frame(relay, &frame, err) < 0)
			return -1;
	return found == 0 && relay->stream.out.size > MAX_QUEUED ? remote_violation(err) : found;
}

static void read_tool_messages(struct relay *relay)
{
	const int control = relay->tool.fds[SERVED_CONTROL_FD];
	char message[16 * KIB];

	/* A tool that exits with unread messages causes an error, which comes before its own. */
	for (ssize_t got; (got = recv(control, message, sizeof message, MSG_DONTWAIT)) > 0 ||
			  (got < 0 && errno == ECONNRESET);) {
		if (got < 0)
			continue;
		if (*message == REMOTE_END_OUTPUT) {
			relay->channels.items[CHANNEL_STDOUT].drains = true;
		} else if (*message != REMOTE_WANT_INPUT) {
			buf_add(&relay->stream.out, message, (size_t)got);
		} else if (!relay->wants_input) {
			channels_grant(&relay->channels, CHANNEL_STDIN, CHANNEL_WINDOW);
			relay->wants_input = true;
		}
	}
}

/* A background process may have inherited the tool's output, so its end is not waited for. */
static void report_exit(struct relay *relay)
{
	served_tool_reap(&relay->tool);

	const int status = relay->tool.wait_status;

	read_tool_messages(relay);
	relay->control_ended = true;
	remote_add_number(&relay->stream.out, REMOTE_EXIT,
			  WIFEXITED(status) ? REMOTE_FIELD_STATUS : REMOTE_FIELD_SIGNAL,
			  (uint64_t)(WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status)));
	/* A tool that exits with unread input causes a read error, which is now just an end. */
	items_each(channel, &relay->channels.items[0], CHANNEL_COUNT) {
		channel->drains = true;
		channel->read_error = 0;
	}
}

static int adopt_connection(struct relay *relay, struct error *err)
{
	autobuf struct buf answer = { 0 };
	uint64_t received;
	const int socket = handover_receive(relay->listener, &received);

	if (socket < 0)
		return 0;
	remote_add_number(&answer, REMOTE_RESUMED, REMOTE_FIELD_COUNT, relay->stream.received);
	buf_send(&answer, socket);
	return resumable_continue(&relay->stream, socket, received, err);
}

/* Moving to another cgroup takes some milliseconds, which only a long command is worth. */
static int recheck(struct relay *relay, struct error *err)
{
	const struct store *store = &relay->session->server->store;
	const struct command_user *user = &relay->session->user;
	struct token token;

	relay->recheck = deadline_in(RECHECK_INTERVAL);
	if (!relay->in_cpu_share)
		cpu_share_join(store->cgroup, user->caller.scope.path, CPU_SHARE_TOOLS, 0, NULL);
	relay->in_cpu_share = true;
	if (user->has_token && token_load(store, user->payer.id, &token, err) < 0)
		return fail(err, STATUS_DENIED, "the token has expired or was revoked");
	return 0;
}

static void wait_for_events(struct relay *relay, struct pollfd fds[POLL_FD_COUNT])
{
	const bool rechecks = relay->session->user.has_token || !relay->in_cpu_share;
	deadline_t deadline =
		deadline_earlier(deadline_earlier(relay->start_deadline, relay->resume_deadline),
				 rechecks ? relay->recheck : NEVER);

	channels_prepare_poll(&relay->channels, fds, &deadline);
	fds[POLL_CLIENT] = resumable_pollfd(&relay->stream, &deadline);
	fds[POLL_CONTROL] =
		(struct pollfd){ relay->control_ended ? -1 : relay->tool.fds[SERVED_CONTROL_FD],
				 POLLIN, 0 };
	fds[POLL_TOOL] = (struct pollfd){ relay->tool.pidfd, POLLIN, 0 };
	fds[POLL_HANDOVER] = (struct pollfd){ relay->listener, POLLIN, 0 };
	poll(fds, POLL_FD_COUNT, deadline_left(deadline));
}

static int step(struct relay *relay, struct error *err)
{
	struct resumable *stream = &relay->stream;
	struct pollfd fds[POLL_FD_COUNT];

	resumable_send(stream);
	wait_for_events(relay, fds);
	if (fds[POLL_CLIENT].revents & ~POLLOUT)
		resumable_receive(stream);
	if (handle_frames(relay, err) < 0 ||
	    (fds[POLL_HANDOVER].revents && adopt_connection(relay, err) < 0) ||
	    (!deadline_left(relay->recheck) && recheck(relay, err) < 0))
		return -1;
	if (fds[POLL_TOOL].revents)
		report_exit(relay);
	channels_read(&relay->channels, fds);
	channels_write(&relay->channels, fds);
	/* This comes after the output, so that no output arrives before an earlier message. */
	if (relay->tool.pid)
		read_tool_messages(relay);
	relay->control_ended |= (fds[POLL_CONTROL].revents & POLLHUP) != 0;
	if (stream->socket >= 0)
		relay->resume_deadline = NEVER;
	else if (relay->resume_deadline == NEVER)
		relay->resume_deadline = deadline_in(stream->can_resume ? RESUME_TIMEOUT : 0);
	relay->is_over |= !deadline_left(relay->resume_deadline);
	return deadline_left(relay->start_deadline)
		       ? 0
		       : fail(err, STATUS_FAILED, "the command did not reach the server in time");
}

/* The tool is killed before anything that it could mistake for the end of its input. */
static void report_failure(struct relay *relay, const struct error *err)
{
	struct resumable *stream = &relay->stream;
	const deadline_t deadline = deadline_in(relay->session->server->timeout_ms);
	const size_t frame_start = frame_begin(&stream->out, REMOTE_FAILED);

	served_tool_reap(&relay->tool);
	remote_add_error_fields(&stream->out, err);
	frame_end(&stream->out, frame_start);
	do
		resumable_send(stream);
	while (stream->socket >= 0 && !stream->cannot_send && stream->out_sent < stream->out.size &&
	       wait_fd(stream->socket, POLLOUT, -1, deadline) == 0);
}

static int charge(struct session *session, struct error *err)
{
	return slot_charge(&session->slot, SLOT_API, &session->user.payer, err);
}

/* On the Unix socket, a token takes the place of the peer's identity. */
static int apply_token(struct session *session, const struct frame *hello, struct error *err)
{
	const struct store *store = &session->server->store;
	autofree char *text = field_string(hello, REMOTE_FIELD_TOKEN);
	struct token token;

	if (!text || session->user.has_token)
		return 0;
	if (token_check(store, text, &token, err) < 0)
		return fail(err, err->status, "the token is unknown, has expired or was revoked");
	if (!token.delegated)
		audit_grant_budget(store, &token.scope, NULL);
	command_user_from_token(store, &token, &session->user);
	return charge(session, err);
}

static int receive_hello(struct relay *relay, struct frame *hello, struct error *err)
{
	const deadline_t deadline = deadline_in(relay->session->server->timeout_ms);
	struct resumable *stream = &relay->stream;
	int complete;

	while (!(complete = frame_peek(stream->in.data, stream->in.size, MAX_HELLO, hello)))
		if (receive_more(stream->socket, &stream->in, -1, deadline) < 0)
			return fail_errno(err, "cannot read from the client");
	if (complete < 0 || hello->type != REMOTE_HELLO)
		return remote_violation(err);
	if (field_number(hello, REMOTE_FIELD_VERSION) != REMOTE_VERSION)
		return fail(
			err, STATUS_FAILED,
			"the server is space " SPACE_VERSION
			", whose protocol differs from this client's; install the same release");
	return 0;
}

/* Returns 1 if the connection has been handed over to an earlier session. */
static int open_session(struct relay *relay, bool can_resume, struct error *err)
{
	struct session *session = relay->session;
	const struct server *server = session->server;
	struct resumable *stream = &relay->stream;
	struct frame hello;

	if (server->in_fleet)
		return fail(
			err, STATUS_FAILED,
			"a node of a fleet does not run commands for clients; use the HTTP API");
	/* A user who is at the limit can still resume, because the HTTP connection has a slot. */
	if (slot_take(&server->slots, &session->slot, err) < 0 ||
	    (!can_resume && charge(session, err) < 0) || receive_hello(relay, &hello, err) < 0 ||
	    apply_token(session, &hello, err) < 0)
		return -1;
	if (can_resume && !(relay->name = handover_name(session, &hello, err)))
		return -1;
	if (can_resume && field_number(&hello, REMOTE_FIELD_RESUME))
		return handover_send(&server->store, relay->name, stream->socket,
				     field_number(&hello, REMOTE_FIELD_COUNT), err) < 0
			       ? -1
			       : 1;
	if (can_resume &&
	    (charge(session, err) < 0 ||
	     (relay->listener = handover_listen(&server->store, relay->name, err)) < 0))
		return -1;
	buf_consume(&stream->in, frame_total_size(&hello));
	stream->received = stream->in.size;
	stream->can_resume = can_resume;
	return 0;
}

static int run_session(struct relay *relay, struct error *err)
{
	if (handle_frames(relay, err) < 0)
		return -1;
	while (!relay->is_over)
		if (step(relay, err) < 0)
			return -1;
	return 0;
}

void session_serve(const struct server *server, const struct command_user *user, int socket,
		   bool can_resume)
{
	struct session session = { server, *user, { .lock = -1 } };
	struct relay relay = {
		.session = &session,
		.stream.socket = socket,
		.tool = SERVED_TOOL_INIT,
		.listener = -1,
		.start_deadline = deadline_in(START_TIMEOUT_FACTOR * server->timeout_ms),
		.resume_deadline = NEVER,
		.recheck = deadline_in(RECHECK_INTERVAL),
	};
	struct error err;

	channels_init(&relay.channels, &relay.stream.out);

	const int opened = open_session(&relay, can_resume, &err);

	if (opened < 0 || (opened == 0 && run_session(&relay, &err) < 0))
		report_failure(&relay, &err);
	served_tool_close(&relay.tool, &session);
	if (relay.listener >= 0)
		handover_remove(&server->store, relay.name);
	close_fd(&relay.listener);
	free_pointer(&relay.name);
	resumable_free(&relay.stream);
	channels_free(&relay.channels);
	slot_release(&session.slot);
	(relay.in_cpu_share ? cpu_share_leave : cpu_share_prune)(server->store.cgroup,
								 session.user.caller.scope.path);
}
