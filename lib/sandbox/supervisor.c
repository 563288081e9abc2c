#include "sandbox/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "jail/cgroup.h"
#include "store/audit.h"
#include "store/settings.h"

/* In a child that exits at once, so that the supervisor is nobody's but init's. */
static void detach(const char *const *argv, int refuge, int leash, int dir)
{
	const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	const pid_t pid = setsid() < 0 ? -1 : process_clone(0, refuge, NULL);
	struct error err;

	if (pid == 0 && process_arrange_fds((const int[]){ nothing, nothing, nothing, leash, dir },
					    DIRECTORY_FD + 1) == 0) {
		leash = LEASH_FD;
		execve(argv[0], (char *const *)argv, (char *const[]){ NULL });
	}
	if (pid <= 0) {
		error_set_errno(&err, "run %s", argv[0]);
		supervisor_reply(leash, &err, -1);
	}
	_exit(0);
}

int supervisor_start(const struct stage *stage, const struct supervisor_limits *limits,
		     struct error *err)
{
	autofree char *program = installed_path("libexec/space/space-supervise");
	autofree char *start = format_string("%" PRIu64, limits->start_ms);
	autofree char *min_free = format_string("%" PRIu64, limits->min_free);
	autofree char *settings = settings_dir();
	autoclose int refuge = -1;
	int ends[2];

	if (cgroup_open_refuge(stage->store->cgroup, &refuge, err) < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "start a supervisor");

	autoclose int leash = ends[0];
	const pid_t child = fork();

	if (child == 0)
		detach(ARGV(program, stage->store->path, stage->name, start, min_free, settings),
		       refuge, ends[1], stage->dir);
	close_fd(&ends[1]);
	if (child < 0)
		return fail_errno(err, "start a supervisor");
	waitpid(child, NULL, 0);
	return supervisor_read_reply(leash, NULL, NEVER, err) < 0 ? -1 : take_fd(&leash);
}

int supervisor_connect(int dir)
{
	return unix_connect(dir, SUPERVISOR_SOCKET, SOCK_SEQPACKET);
}

struct json *supervisor_request(const char *verb)
{
	struct json *request = json_new(JSON_OBJECT);

	json_add_number(request, "version", SUPERVISOR_VERSION);
	json_add_string(request, "verb", verb);
	json_add_string(request, "actor", audit_actor());
	return request;
}

static int gone(struct error *err)
{
	error_set(err, STATUS_FAILED, "its supervisor has gone");
	err->cause = EPIPE;
	return -1;
}

int supervisor_call(int connection, const struct json *request, int fd, int *reply_fd,
		    deadline_t deadline, struct error *err)
{
	if (json_send(connection, request, fd) < 0)
		return gone(err);
	return supervisor_read_reply(connection, reply_fd, deadline, err);
}

int supervisor_ask(int dir, const struct json *request, int fd, struct error *err)
{
	autoclose int connection = supervisor_connect(dir);

	return connection < 0 ? gone(err)
			      : supervisor_call(connection, request, fd, NULL, NEVER, err);
}

int supervisor_reply(int connection, const struct error *failure, int fd)
{
	autojson struct json *reply = json_new(JSON_OBJECT);

	json_add_number(reply, "status", failure ? failure->status : STATUS_OK);
	json_add_optional(reply, "message", failure ? failure->text : NULL);
	json_add_bool(reply, "stale", failure && failure->cause == ESTALE);
	return json_send(connection, reply, fd);
}

int supervisor_read_reply(int connection, int *fd, deadline_t deadline, struct error *err)
{
	if (wait_fd(connection, POLLIN, -1, deadline) < 0)
		return fail_errno(err, "its supervisor does not answer");

	autojson struct json *reply = json_receive(connection, MAX_SUPERVISOR_MESSAGE, fd);
	const uint64_t status = json_number(reply, "status", STATUS_FAILED);

	if (!reply)
		return gone(err);
	if (status == STATUS_OK)
		return 0;
	error_set(err, status > STATUS_NO_CAPACITY ? STATUS_FAILED : (enum status)status, "%s",
		  json_string(reply, "message", "its supervisor failed"));
	err->cause = json_true(reply, "stale") ? ESTALE : 0;
	return -1;
}
