#include "worker.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "image.h"
#include "record/names.h"
#include "warnings.h"

/*
 * Builds the result of tools/call. Takes ownership of STRUCTURED, which is null for a failure, and
 * of IMAGE and META, which may be null.
 */
static struct json *call_result(const char *text, struct json *image, struct json *structured,
				struct json *meta)
{
	struct json *content = json_new(JSON_ARRAY);

	json_add(content, NULL,
		 OBJECT({ "type", json_of_string("text") }, { "text", json_of_string(text) }));
	if (image)
		json_add(content, NULL, image);
	return OBJECT({ "content", content }, { "structuredContent", structured },
		      { "isError", json_of_bool(!structured) }, { "_meta", meta });
}

/*
 * Takes ownership of WARNINGS, which may be null. The error and the warnings are given twice: as
 * text, which is all that a model reads, and with their codes in `_meta`, for programs.
 */
static struct json *failure_result(const struct error *err, const char *message,
				   struct json *warnings)
{
	autobuf struct buf text = { 0 };

	buf_add_string(&text, message);
	json_each(warning, warnings)
		buf_printf(&text, "\nWarning: %s", json_string(warning, "message", ""));
	return call_result(
		buf_string(&text), NULL, NULL,
		OBJECT({ "space/error", error_to_json(err) }, { "space/warnings", warnings }));
}

struct json *worker_error_result(const struct error *err)
{
	return failure_result(err, err->text, NULL);
}

/*
 * This check confines a model to its server's sandboxes. Any other sandbox is refused with the same
 * message as a name that does not exist, so that the model learns nothing about it.
 */
static int find_sandbox(struct job *job, const char *name, struct error *err)
{
	const struct server *server = job->server;
	autofree char *reference = format_string("%s/%s", server->caller.scope.path, name);
	autoclose int dir = name_check(name, NULL) < 0
				    ? -1
				    : sandbox_open(&server->store, reference, &job->sandbox, err);

	if (dir < 0 || !server_owns(server, job->sandbox.name, scope_text(&job->sandbox.scope)))
		return fail(err, STATUS_NOT_FOUND,
			    "you have no sandbox '%s'; call list to see your sandboxes", name);
	return 0;
}

/* Moves an image out of OUTCOME, and returns it as a content block. Returns NULL if there is none.
 */
static struct json *take_image(struct json *outcome)
{
	struct json *data = json_copy(json_get(outcome, IMAGE_FIELD));

	json_remove(outcome, IMAGE_FIELD);
	return data ? OBJECT({ "type", json_of_string("image") }, { "data", data },
			     { "mimeType", json_copy_field(outcome, "media_type") })
		    : NULL;
}

static struct json *run_tool(const struct mcp_tool *tool, struct job *job)
{
	const char *name = json_string(job->arguments, "sandbox", NULL);
	autobuf struct buf text = { 0 };
	struct error err;

	if (name && find_sandbox(job, name, &err) < 0)
		return worker_error_result(&err);
	warnings_begin(tool->creates_sandboxes);

	autojson struct json *outcome = tool->function(job, &err);

	warnings_check_sandbox(job);
	if (!outcome) {
		autofree char *message = message_for_model(&job->sandbox, err.reason, err.text);

		return failure_result(&err, message, warnings_take());
	}

	/* The warnings come first, where a model cannot overlook them behind a long output. */
	struct json *structured = json_new(JSON_OBJECT), *image = take_image(outcome);

	json_put(structured, "warnings", warnings_take());
	json_merge(structured, outcome);
	json_write(&text, structured);
	return call_result(buf_string(&text), image, structured, NULL);
}

static _Noreturn void worker_main(const struct mcp_tool *tool, struct job *job)
{
	struct buf text = { 0 };

	/*
	 * The worker must survive a kill of the server's process group, in order to kill its
	 * command.
	 */
	setsid();
	signal(SIGCHLD, SIG_DFL);
	if (redirect_stdio_to_null() < 0)
		_exit(STATUS_FAILED);
	json_write(&text, run_tool(tool, job));
	_exit(write_all(job->cancel, text.data, text.size) < 0);
}

int worker_start(const struct mcp_tool *tool, struct job *job, const int *fds_to_close,
		 size_t count, struct error *err)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot create a socket pair");

	autoclose int ours = pair[0];
	autoclose int theirs = pair[1];
	const pid_t child = fork();

	if (child == 0) {
		close(ours);
		for (size_t i = 0; i < count; i++)
			if (fds_to_close[i] >= 0)
				close(fds_to_close[i]);
		job->cancel = theirs;
		worker_main(tool, job);
	}
	return child < 0 ? fail_errno(err, "cannot start a worker process") : take_fd(&ours);
}
