/*
 * The services that start, stop and question the tracker. They run in the agent's network
 * namespace, where it has an abstract socket: no workload sees that, and it goes with the process.
 */
#include "service.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "guest/stream.h"
#include "tracker.h"

#define ANSWER_TIME SECONDS(60)
#define TAKEOVERS 100

static const struct sockaddr_un address = { AF_UNIX, "\0tracker" };

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

/* Sets *FILE to what the tracker gives for MESSAGE; to -1 if it ends, or there is none. */
static int ask(const struct buf *message, int *file, struct error *err)
{
	autoclose int connection = new_socket();
	autobuf struct buf reply = { 0 };

	*file = -1;
	if (connect(connection, (const struct sockaddr *)&address, sizeof address) < 0)
		return errno == ECONNREFUSED ? 0 : fail_errno(err, "reach the tracker");
	message_send(connection, message, -1);
	if (wait_fd(connection, POLLIN, -1, deadline_in(ANSWER_TIME)) < 0)
		return fail_errno(err, "the tracker does not answer");
	/* If it has gone before it heard us, the kernel resets the connection. */
	if (message_receive(connection, &reply, MAX_DATA, file) > 0 && *file < 0)
		return fail(err, STATUS_FAILED, "the tracker has no memory for its answer");
	return 0;
}

static int stop_tracker(struct error *err)
{
	autobuf struct buf message = { 0 };
	autoclose int none = -1;

	buf_add_string(&message, TRACKER_STOP);
	return ask(&message, &none, err);
}

static int take_over(struct error *err)
{
	autoclose int listener = new_socket();

	for (int i = 0; bind(listener, (const struct sockaddr *)&address, sizeof address) < 0;
	     i++) {
		if (errno != EADDRINUSE || i == TAKEOVERS)
			return fail_errno(err, "replace the tracker");
		poll(NULL, 0, i);
		if (stop_tracker(err) < 0)
			return -1;
	}
	return listen(listener, SOMAXCONN) < 0 ? fail_errno(err, "start the tracker")
					       : take_fd(&listener);
}

static int start_tracker(struct errand *errand, struct error *err)
{
	autoclose int listener = take_over(err);

	if (listener < 0)
		return -1;

	const pid_t pid = fork();

	if (pid)
		return pid < 0 ? fail_errno(err, "start the tracker") : 0;
	signal(SERVICE_CUT_OFF, SIG_IGN);
	signal(SIGTERM, SIG_DFL);
	call_close(&errand->call);
	tracker_run(listener);
}

int track_paths(struct errand *errand, struct error *err)
{
	autobuf struct buf state = { 0 };

	/* The one before goes on, unless this one is sure to work. */
	if (tracker_prepare(errand->request, err) < 0)
		return -1;
	tracker_answer(errand->request, &state);
	if (start_tracker(errand, err) < 0 || errand_accept(errand, err) < 0)
		return -1;
	buf_move(&errand->call.out, &state, state.size);
	return errand_finish(errand, 0, err);
}

int untrack_paths(struct errand *errand, struct error *err)
{
	if (stop_tracker(err) < 0 || errand_accept(errand, err) < 0)
		return -1;
	return errand_finish(errand, 0, err);
}

int list_changes(struct errand *errand, struct error *err)
{
	static const uint8_t asked[] = { FIELD_ID, FIELD_COUNT, FIELD_TIME };
	autobuf struct buf question = { 0 };
	autoclose int file = -1;

	for (size_t i = 0; i < COUNT(asked); i++)
		field_add_number(&question, asked[i], field_number(errand->request, asked[i]));
	if (ask(&question, &file, err) < 0 || errand_accept(errand, err) < 0)
		return -1;
	if (file >= 0 && fd_read(file, 16 * MIB, &errand->call.out, err) < 0)
		return -1;
	return errand_finish(errand, 0, err);
}
