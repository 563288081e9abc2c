/*
 * Removes the sandboxes of a server that was started with --ephemeral, even if the server is
 * killed. They are ordinary sandboxes, because the self-removing kind that space-run creates can be
 * neither saved nor rolled back. A separate cleanup process waits for the server's liveness lock to
 * be released, and then removes them.
 */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "job.h"

/*
 * Returns whether ROW is the sandbox of an ephemeral server whose liveness lock is free. This
 * server's own sandboxes count only with INCLUDE_OWN.
 */
static bool is_abandoned(const struct server *server, const struct json *row, bool include_own)
{
	const char *name = json_string(row, "name", "");

	if (!same(json_string(json_get(row, "labels"), LABEL, ""), LABEL_EPHEMERAL) ||
	    !starts_with(name, NAME_PREFIX) ||
	    strspn(name + strlen(NAME_PREFIX), HEX_DIGITS) != NAME_DIGITS)
		return false;
	if (starts_with(name, server->name))
		return include_own;

	autofree char *owner = copy_bytes(name, NAME_LENGTH);
	autoclose int lock = store_try_lock(&server->store, owner);

	return lock >= 0;
}

static int remove_abandoned(const struct server *server, bool include_own, struct error *err)
{
	const struct job job = { .server = server, .cancel = -1 };
	autojson struct json *rows = job_call_for_rows(&job, CALL("ls", NULL), err);
	int result = rows ? 0 : -1;
	struct error failure;

	json_each(row, rows) {
		if (is_abandoned(server, row, include_own) &&
		    job_call(&job, CALL("rm", json_string(row, "id", "")), &failure) < 0 &&
		    failure.status != STATUS_NOT_FOUND)
			result = fail(err, failure.status, "%s", failure.text);
	}
	return result;
}

int ephemeral_cleanup_finish(const struct server *server, struct error *err)
{
	autoclose int lock = store_lock(&server->store, server->name, err);

	return lock < 0 ? -1 : remove_abandoned(server, true, err);
}

static _Noreturn void run_cleanup_process(struct server server)
{
	struct error err;

	if (redirect_stdio_to_null() < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0 ||
	    store_open(&server.store, server.store.path, &err) < 0)
		_exit(STATUS_FAILED);
	server.liveness_lock = -1;
	/* Remove the sandboxes of any server whose cleanup process died together with it. */
	remove_abandoned(&server, false, &err);
	_exit(server.options->ephemeral && ephemeral_cleanup_finish(&server, &err) < 0);
}

int ephemeral_cleanup_start(const struct server *server, struct error *err)
{
	const pid_t child = fork();
	int status = 0;

	/*
	 * Clients kill a server's process group, or its descendants. After setsid() and a second
	 * fork, the cleanup process is in neither.
	 */
	if (child == 0) {
		const pid_t cleanup_pid = setsid() < 0 ? -1 : fork();

		if (cleanup_pid == 0)
			run_cleanup_process(*server);
		_exit(cleanup_pid < 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		return fail(err, STATUS_FAILED, "cannot start the cleanup process");
	return 0;
}
