#include "filestream/client_files.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "remote/protocol.h"

/* The time that the child gets to remove an incomplete file. */
#define STOP_TIMEOUT SECONDS(1)

void file_offers_add(struct file_offers *offers, struct file_offer offer)
{
	offers->items = reallocate(offers->items, offers->count + 1, sizeof *offers->items);
	offers->items[offers->count++] = offer;
}

void file_offers_free(struct file_offers *offers)
{
	items_each(offer, offers->items, offers->count) {
		free(offer->name);
		free(offer->path);
		free(offer->detail);
	}
	free_pointer(&offers->items);
	offers->count = 0;
}

/* Skips what is left of an earlier transfer, up to a frame of this TYPE. */
static int skip_to(struct agent_call *call, enum frame_type type, struct frame *frame,
		   struct error *err)
{
	*frame = (struct frame){ 0 };
	while (frame->type != type)
		if (stream_next(call, frame, NEVER, err) < 0 && !frame->data)
			return -1;
	return 0;
}

static int serve_request(const struct file_offers *offers, bool *used, const char *name,
			 struct agent_call *call, struct error *err)
{
	for (size_t i = 0; name && i < offers->count; i++) {
		const struct file_offer *offer = &offers->items[i];

		if (offer->is_prefix ? !starts_with(name, offer->name)
				     : used[i] || !same(name, offer->name))
			continue;
		used[i] = true;
		return offer->serve(offer, name, call, err);
	}
	return fail(err, STATUS_DENIED,
		    "the server asked for '%.300s', which the command line does not name",
		    name ? name : "");
}

static void serve_offers(const struct file_offers *offers, int socket)
{
	autoagentcall struct agent_call call = { .socket = socket, .cancel_fd = -1 };
	autofree bool *used = allocate(offers->count * sizeof *used);
	struct frame request;
	struct error err;

	while (skip_to(&call, FRAME_SERVICE, &request, &err) == 0) {
		autofree char *name = field_string(&request, FIELD_NAME);

		buf_consume(&call.in, frame_total_size(&request));
		protocol_add_acceptance(&call.out, 0);
		if (stream_send(&call, true, &err) < 0)
			return;
		if (serve_request(offers, used, name, &call, &err) < 0)
			protocol_add_refusal(&call.out, &err);
		if (stream_send(&call, true, &err) < 0)
			return;
	}
}

int file_server_start(struct file_server *server, const struct file_offers *offers,
		      struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot create a socket pair");

	autoclose int ours = ends[0], theirs = ends[1];
	const pid_t child = fork();

	if (child == 0) {
		close_fd(&ours);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		/* After a Ctrl-C has ended its command, space-run still copies files out. */
		for (const int *number = remote_signals; *number; number++)
			signal(*number, SIG_IGN);
		signal(SIGPIPE, SIG_IGN);
		serve_offers(offers, take_fd(&theirs));
		_exit(0);
	}
	server->pidfd = child < 0 ? -1 : sys_pidfd_open(child);
	if (server->pidfd < 0)
		return fail_errno(err, "cannot start a process for the file transfer");
	server->socket = take_fd(&ours);
	return 0;
}

void file_server_stop(struct file_server *server)
{
	close_fd(&server->socket);
	if (server->pidfd < 0)
		return;
	wait_fd(server->pidfd, POLLIN, -1, deadline_in(STOP_TIMEOUT));
	sys_pidfd_send_signal(server->pidfd, SIGKILL);
	waitid(P_PIDFD, (id_t)server->pidfd, &(siginfo_t){ 0 }, WEXITED);
	close_fd(&server->pidfd);
}

struct agent_call *client_files_begin(const char *name, const struct agent_call *guest,
				      struct error *err)
{
	static struct agent_call call = { .socket = SERVED_TRANSFER_FD };
	const size_t frame_start = frame_begin(&call.out, FRAME_SERVICE);
	struct frame acceptance;

	call.cancel_fd = guest ? guest->cancel_fd : -1;
	call.timeout_ms = guest ? guest->timeout_ms : 0;
	call.started_at = guest ? guest->started_at : 0;
	field_add_string(&call.out, FIELD_NAME, name);
	frame_end(&call.out, frame_start);
	if (stream_send(&call, true, err) < 0 ||
	    skip_to(&call, FRAME_ACCEPTED, &acceptance, err) < 0)
		return NULL;
	buf_consume(&call.in, frame_total_size(&acceptance));
	return &call;
}

/* protocol_read_refusal() does not let a guest blame a host file, but a client does so by right. */
static void read_client_error(const struct frame *refusal, struct error *err)
{
	autofree char *reason = field_string(refusal, FIELD_REASON);

	protocol_read_refusal(refusal, err);
	if (field_number(refusal, FIELD_STATUS) == STATUS_NO_CAPACITY)
		error_set_status(err, STATUS_NO_CAPACITY);
	if (reason_from_name(reason) == REASON_HOST_FILE)
		error_set_reason(err, REASON_HOST_FILE);
}

int client_files_fail(struct agent_call *call, struct error *err)
{
	struct frame frame;

	if (frame_peek(call->in.data, call->in.size, MAX_FRAME_DATA, &frame) > 0 &&
	    frame.type == FRAME_REFUSED)
		read_client_error(&frame, err);
	/* This is sent with the next request. If there is none, the tool's exit has the same
	 * effect. */
	protocol_add_refusal(&call->out, err);
	return -1;
}
