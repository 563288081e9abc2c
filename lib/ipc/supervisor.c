#include "ipc/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/process.h"
#include "base/warning.h"
#include "jail/detach.h"
#include "layout/layout.h"
#include "record/record.h"
#include "store/audit.h"

struct supervisor_limits supervisor_limits_from_settings(const struct settings *settings)
{
	return (struct supervisor_limits){ .start_timeout_ms = GUEST_START_TIMEOUT,
					   .min_free = settings->min_free,
					   .capacity = { settings->max_sandboxes,
							 settings->max_memory } };
}

int supervisor_limits_load(struct supervisor_limits *limits, struct error *err)
{
	autosettings struct settings settings = { 0 };
	const int loaded = settings_load(&settings, err);

	*limits = supervisor_limits_from_settings(&settings);
	return loaded;
}

int supervisor_open_confirm_fd(bool confirmed, struct error *err)
{
	const int confirm_fd = eventfd(confirmed, EFD_CLOEXEC);

	return confirm_fd < 0 ? fail_errno(err, "cannot start a supervisor") : confirm_fd;
}

static int start_in_mode(const struct store *store, const struct supervisor_args *args,
			 enum start_mode start_mode, const struct supervisor_limits *limits,
			 struct error *err)
{
	autofree char *program = installed_path("libexec/space/space-supervise");
	autofree char *start_timeout = format_string("%" PRIu64, limits->start_timeout_ms);
	autofree char *min_free = format_string("%" PRIu64, limits->min_free);
	autofree char *settings =
		limits->settings_dir ? copy_string(limits->settings_dir) : settings_dir();
	autofree char *mode = format_string("%d", start_mode);
	autoclose int owner_fd = -1;
	autoclose int supervisor_end = -1;
	autosandbox struct sandbox sandbox = { 0 };

	if (sandbox_load(args->dir, &sandbox, err) < 0)
		return -1;
	if (message_socketpair(&owner_fd, &supervisor_end) < 0)
		return fail_errno(err, "cannot start a supervisor");
	if (detach_program(
		    store->cgroup, sandbox.prewarmed ? NULL : sandbox.scope.path,
		    ARGV(program, store->path, args->id, start_timeout, min_free, settings, mode),
		    (const int[SUPERVISOR_FDS]){ -1, -1, -1, supervisor_end, args->dir, args->slot,
						 args->confirm_fd },
		    SUPERVISOR_FDS, err) < 0)
		return -1;
	return take_fd(&owner_fd);
}

int supervisor_start(const struct store *store, const struct supervisor_args *args,
		     const struct supervisor_limits *limits, struct error *err)
{
	return start_in_mode(store, args, START_NORMAL, limits, err);
}

int supervisor_start_existing(const struct store *store, const char *id, int lock, int slot,
			      enum start_mode mode, const struct supervisor_limits *limits,
			      struct error *err)
{
	autoclose int confirm_fd = supervisor_open_confirm_fd(true, err);

	return confirm_fd < 0
		       ? -1
		       : start_in_mode(store,
				       &(struct supervisor_args){ id, lock, slot, confirm_fd },
				       mode, limits, err);
}

int supervisor_wait_ready(int owner_fd, struct error *err)
{
	return supervisor_read_reply(owner_fd, NULL, NEVER, err);
}

int supervisor_connect(int dir)
{
	return unix_connect(dir, SUPERVISOR_SOCKET, SOCK_SEQPACKET);
}

struct json *supervisor_new_request(const char *verb)
{
	return supervisor_new_request_since(verb, 1);
}

struct json *supervisor_new_request_since(const char *verb, uint64_t version)
{
	struct json *request = json_new(JSON_OBJECT);

	json_add_number(request, "version", version);
	json_add_string(request, "verb", verb);
	json_add_string(request, "actor", audit_actor());
	return request;
}

static int fail_supervisor_gone(struct error *err)
{
	return fail_with_cause(err, EPIPE, STATUS_FAILED, "the sandbox's supervisor has exited");
}

int supervisor_call(int connection, const struct json *request, int fd, int *reply_fd,
		    deadline_t deadline, struct error *err)
{
	if (json_send(connection, request, fd) < 0)
		return fail_supervisor_gone(err);
	return supervisor_read_reply(connection, reply_fd, deadline, err);
}

int supervisor_ask_for_fd(int dir, const struct json *request, int fd, int *reply_fd,
			  struct error *err)
{
	autoclose int connection = supervisor_connect(dir);

	return connection < 0 ? fail_supervisor_gone(err)
			      : supervisor_call(connection, request, fd, reply_fd, NEVER, err);
}

int supervisor_ask(int dir, const struct json *request, int fd, struct error *err)
{
	return supervisor_ask_for_fd(dir, request, fd, NULL, err);
}

int supervisor_reply(int connection, const struct error *failure, const struct json *warnings,
		     int fd)
{
	autojson struct json *reply = json_new(JSON_OBJECT);

	json_add_number(reply, "status", failure ? failure->status : STATUS_OK);
	json_add_optional(reply, "message", failure ? failure->text : NULL);
	json_add_number(reply, "cause", failure ? (uint64_t)failure->cause : 0);
	json_add_optional(reply, "reason", failure ? reason_name(failure->reason) : NULL);
	if (warnings)
		json_add(reply, "warnings", json_copy(warnings));
	return json_send(connection, reply, fd);
}

int supervisor_read_reply(int connection, int *fd, deadline_t deadline, struct error *err)
{
	if (wait_fd(connection, POLLIN, -1, deadline) < 0)
		return fail_errno(err, "no reply from the sandbox's supervisor");

	autojson struct json *reply = json_receive(connection, MAX_SUPERVISOR_MESSAGE, fd);
	const uint64_t status = json_number(reply, "status", STATUS_FAILED);

	if (!reply)
		return fail_supervisor_gone(err);
	json_each(warning, json_get(reply, "warnings"))
		warning_report(reason_from_name(json_string(warning, "reason", NULL)), "%s",
			       json_string(warning, "message", ""));
	if (status == STATUS_OK)
		return 0;
	error_set(err, status > STATUS_NO_CAPACITY ? STATUS_FAILED : (enum status)status, "%s",
		  json_string(reply, "message", "the sandbox's supervisor failed"));

	const uint64_t cause = json_number(reply, "cause", 0);

	if (cause == EPIPE || cause == ENOTCONN || cause == EAGAIN || cause == EDQUOT ||
	    cause == ESTALE)
		error_set_cause(err, (int)cause);
	error_set_reason(err, reason_from_name(json_string(reply, "reason", NULL)));
	return -1;
}

void supervisor_reclaim(int dir)
{
	autojson struct json *request = supervisor_new_request("reclaim");
	struct error err;

	supervisor_ask(dir, request, -1, &err);
}
