/* The loop between the client and the workers. It never waits for either. */
#include "dialogue.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/local.h"

/* While the client leaves this much unread, nothing is done that would add to it. */
#define MAX_BACKLOG MIB

enum {
	WATCH_INPUT = MAX_CALLS,
	WATCH_OUTPUT,
	WATCHES
};

struct loop {
	struct dialogue dialogue;
	struct inbox inbox;
	struct outlet outlet;
	bool input_ended;
};

static void take_messages(struct loop *loop)
{
	struct letter letter;

	while (loop->dialogue.out.size < MAX_BACKLOG && inbox_next(&loop->inbox, &letter)) {
		protocol_receive(&loop->dialogue, &letter);
		json_release(&letter.message);
	}
}

static void read_input(struct loop *loop)
{
	const ssize_t got = buf_read(&loop->inbox.in, STDIN_FILENO, 64 * KIB);

	if (got > 0 || (got < 0 && try_again()))
		return;
	loop->input_ended = true;
	buf_add_string(&loop->inbox.in, "\n");
}

static void tend_call(struct dialogue *dialogue, size_t at, bool readable)
{
	struct pending *call = &dialogue->calls[at];

	if (readable && buf_read(&call->result, dialogue->workers[at], MIB) <= 0) {
		close_fd(&dialogue->workers[at]);
		protocol_conclude(dialogue, call);
	} else if (call->token && !deadline_left(call->next_tick)) {
		protocol_tick(dialogue, call);
	}
}

static int turn(struct loop *loop)
{
	struct dialogue *dialogue = &loop->dialogue;
	const bool room = dialogue->out.size < MAX_BACKLOG;
	struct pollfd fds[WATCHES] = {
		[WATCH_INPUT] = { room ? STDIN_FILENO : -1, POLLIN, 0 },
		[WATCH_OUTPUT] = { loop->outlet.fd, dialogue->out.size ? POLLOUT : 0, 0 },
	};
	deadline_t due = NEVER;

	for (size_t i = 0; i < MAX_CALLS; i++) {
		fds[i] = (struct pollfd){ room ? dialogue->workers[i] : -1, POLLIN, 0 };
		if (room && dialogue->calls[i].token)
			due = deadline_first(due, dialogue->calls[i].next_tick);
	}
	poll(fds, WATCHES, deadline_left(due));
	errno = EPIPE;
	if ((fds[WATCH_OUTPUT].revents & ~POLLOUT) ||
	    (fds[WATCH_OUTPUT].revents && outlet_write(&loop->outlet, &dialogue->out) < 0 &&
	     !try_again()))
		return -1;
	if (fds[WATCH_INPUT].revents)
		read_input(loop);
	for (size_t i = 0; i < MAX_CALLS && room; i++)
		tend_call(dialogue, i, fds[i].revents);
	take_messages(loop);
	return 0;
}

int dialogue_hold(const struct server *server, struct error *err)
{
	struct loop loop = { .dialogue.server = server };
	struct dialogue *dialogue = &loop.dialogue;
	int result = 0;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	outlet_open(&loop.outlet, STDOUT_FILENO);
	for (size_t i = 0; i < MAX_CALLS; i++)
		dialogue->workers[i] = -1;
	dialogue->workers[MAX_CALLS] = loop.outlet.fd == STDOUT_FILENO ? -1 : loop.outlet.fd;
	while (result == 0 && (!loop.input_ended || loop.inbox.in.size))
		result = turn(&loop);

	const int cause = errno;

	for (size_t i = 0; i < MAX_CALLS; i++) {
		close_fd(&dialogue->workers[i]);
		json_release(&dialogue->calls[i].id);
		protocol_conclude(dialogue, &dialogue->calls[i]);
	}
	outlet_close(&loop.outlet);
	errno = cause;
	if (result == 0)
		result = write_all(STDOUT_FILENO, dialogue->out.data, dialogue->out.size);
	/* A client that goes without a word has only ended the dialogue. */
	result = result < 0 && errno != EPIPE ? fail_errno(err, "standard output") : 0;
	buf_free(&dialogue->out);
	inbox_free(&loop.inbox);
	signal(SIGCHLD, SIG_DFL);
	return result;
}
