/*
 * Works around a bug in Dropbear 2022.83, which Debian 12 has. When any session's process exits,
 * that version also closes each session that the client has opened but not yet sent a command for,
 * and then often aborts. Editors and ControlMaster run many sessions on one connection.
 *
 * Dropbear learns of exits through a pipe that its SIGCHLD handler writes to. The select() below
 * hides that pipe while a session waits for its command. In a version without the bug, this only
 * delays an exit status by a round trip.
 */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/select.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* A client may close a session without ever sending a command, which cannot be seen from here. */
#define MAX_WAIT_SECONDS 5

static int exit_pipe = -1;
static unsigned waiting_sessions;
static time_t waiting_since;

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static void count_started_session(void)
{
	waiting_sessions -= waiting_sessions > 0;
}

/* Dropbear forks only to start the command of a session. */
__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, count_started_session, NULL);
}

/* Dropbear looks up the type of each new channel in a table of names. */
int strcmp(const char *one, const char *other)
{
	static const char type[] = "session";
	size_t at = 0;

	while (one[at] && one[at] == other[at])
		at++;

	const int order = (unsigned char)one[at] - (unsigned char)other[at];

	/* The compiler would turn a strncmp() into a call of this function. */
	if (order == 0 && at == sizeof type - 1 && memcmp(one, type, at) == 0) {
		if (waiting_sessions == 0)
			waiting_since = now();
		waiting_sessions++;
	}
	return order;
}

/* The first pipe that Dropbear creates is that of its signal handler. */
int pipe(int ends[2])
{
	const int result = pipe2(ends, 0);

	if (result == 0 && exit_pipe < 0)
		exit_pipe = ends[0];
	return result;
}

int select(int count, fd_set *readable, fd_set *writable, fd_set *failed, struct timeval *timeout)
{
	const bool is_main_loop =
		exit_pipe >= 0 && timeout && readable && FD_ISSET(exit_pipe, readable);
	struct timespec limit = { 0 };

	if (timeout)
		TIMEVAL_TO_TIMESPEC(timeout, &limit);
	if (waiting_sessions && now() - waiting_since > MAX_WAIT_SECONDS)
		waiting_sessions = 0;
	if (is_main_loop && waiting_sessions) {
		FD_CLR(exit_pipe, readable);
		limit.tv_sec = limit.tv_sec > 1 ? 1 : limit.tv_sec;
	}

	const int ready = pselect(count, readable, writable, failed, timeout ? &limit : NULL, NULL);

	if (!is_main_loop || ready <= 0 || !FD_ISSET(exit_pipe, readable) ||
	    !FD_ISSET(STDIN_FILENO, readable))
		return ready;
	/* The client's next packet may open a session, so it waits until the exit is handled. */
	FD_CLR(STDIN_FILENO, readable);
	return ready - 1;
}
