/* The MCP tools run, wait and kill. Commands are started and followed through space-stream. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "excerpt.h"
#include "guest/protocol.h"
#include "ipc/supervisor.h"
#include "job.h"
#include "tool/blocked_traffic.h"

#define SAVED_OUTPUT_DIR "/tmp/space-mcp"
/*
 * The guest enforces a command's timeout. If it has not done so after this much longer, we give up.
 */
#define GUEST_TIMEOUT_GRACE SECONDS(30)

static const char *const stream_names[] = { "stdout", "stderr" };

/* Collects the output and the result of one command from the JSON lines of space-stream. */
struct follower {
	const struct job *job;
	char id[ID_SIZE];
	uint64_t wait_ms; /* from the command's start; 0 to return at once */
	uint64_t after, cursor;
	bool started, gap, wait_expired;
	struct excerpt streams[COUNT(stream_names)];
	struct json *ended_line;
};

static void follower_free(struct follower *self)
{
	for (size_t i = 0; i < COUNT(self->streams); i++)
		excerpt_free(&self->streams[i]);
	json_free(&self->ended_line);
}

static size_t stream_limit(const struct follower *self)
{
	return self->job->server->options->max_output / COUNT(self->streams);
}

static void handle_line(struct follower *self, const struct json *line)
{
	const char *type = json_string(line, "type", "");
	autobuf struct buf data = { 0 };

	self->cursor = json_number(line, "seq", self->cursor);
	self->gap |= same(type, "gap");
	if (same(type, "ended"))
		self->ended_line = json_copy(line);
	for (size_t i = 0; i < COUNT(self->streams); i++)
		if (same(type, stream_names[i]) &&
		    base64_decode(&data, json_string(line, "data_base64", "")))
			excerpt_add(&self->streams[i], &data, stream_limit(self));
}

/*
 * Reads lines until the stream ends or the wait is over. Sets errno as receive_more() does, which
 * is to ETIMEDOUT once wait_ms has passed.
 */
static void read_lines(struct follower *self, int socket)
{
	deadline_t deadline = deadline_in(GUEST_START_TIMEOUT);
	autobuf struct buf in = { 0 };

	/*
	 * A command that has not started yet could not be killed, so cancellation waits for the
	 * start.
	 */
	while (receive_more(socket, &in, self->started ? self->job->cancel : -1, deadline) >= 0) {
		for (struct json *line; (line = json_next_line(&in)); json_free(&line)) {
			if (!self->started)
				deadline = deadline_in(self->wait_ms);
			self->started = true;
			if (self->wait_ms)
				handle_line(self, line);
		}
		/*
		 * receive_more() does not notice a cancellation while there is always more to read.
		 */
		if (self->started && job_cancelled(self->job)) {
			errno = ECANCELED;
			return;
		}
	}
}

/*
 * Runs space-stream with REQUEST, of which it takes ownership. It is not an error if the command is
 * still running when wait_ms has passed.
 */
static int follow(struct follower *self, struct json *request, struct error *err)
{
	const struct job *job = self->job;
	struct tool_process process;

	json_add_string(request, "id", self->id);

	autoclose int socket = job_start_call(
		job, CALL("stream", job->sandbox.id, { "input", request }), &process, err);

	if (socket < 0)
		return -1;
	read_lines(self, socket);
	if (errno == ECONNRESET)
		return tool_process_finish(&process, false, err);
	self->wait_expired = self->started && errno == ETIMEDOUT;
	job_wait_error(err);
	tool_process_finish(&process, true, &(struct error){ 0 });
	return self->wait_expired ? 0 : -1;
}

/*
 * Writes the exact bytes of a stream to a file in the guest, where read_file can page through them,
 * and appends the file's name or the failure to NOTE.
 */
static void save_full_output(struct follower *self, size_t stream, size_t offset, struct buf *note)
{
	struct excerpt *excerpt = &self->streams[stream];
	const size_t size = excerpt->start.size;
	autofree char *path = format_string(SAVED_OUTPUT_DIR "/%s.%" PRIu64 ".%s", self->id,
					    self->after, stream_names[stream]);
	struct error err;

	if (write_guest_file(self->job, path, NULL, false, &excerpt->start, &err) < 0)
		buf_printf(note, "The full output could not be saved (%s).", err.text);
	else if (size < excerpt->total)
		buf_printf(note,
			   "Only the first %zu bytes are saved in %s; to keep more, redirect the "
			   "output to a file.",
			   size, path);
	else
		buf_printf(note, "The full output is in %s; use read_file with offset %zu.", path,
			   offset);
}

static void add_stream(struct follower *self, size_t stream, struct json *result,
		       struct list *notes)
{
	const char *name = stream_names[stream];
	autobuf struct buf text = { 0 };
	autobuf struct buf note = { 0 };
	const struct excerpt_summary summary =
		excerpt_format(&self->streams[stream], stream_limit(self), &text);

	json_add_string(result, name, buf_string(&text));
	if (summary.omitted)
		buf_printf(&note,
			   "%s was truncated: %" PRIu64 " of its %" PRIu64 " bytes are omitted. ",
			   name, summary.omitted, self->streams[stream].total);
	if (summary.escaped)
		buf_printf(&note, "%s has NULs or bytes that are not UTF-8, shown as \\xNN. ",
			   name);
	if (!note.size)
		return;
	save_full_output(self, stream, summary.head_size, &note);
	list_add(notes, buf_string(&note));
}

static void add_blocked_traffic(const struct follower *self, struct list *notes)
{
	const struct store *store = &self->job->server->store;
	const char *id = self->job->sandbox.id;
	autoclose int dir = sandbox_open_dir(store, id, NULL);
	const size_t count = notes->count;

	blocked_traffic_describe(&(struct sandbox_ref){ store, dir, id }, self->id, notes);
	if (notes->count > count)
		list_add(notes, "Nothing in the sandbox can change the network policy. If you need "
				"these hosts, ask the user to give these options to space-mcp.");
}

static struct json *build_result(struct follower *self)
{
	const struct json *ended_line = self->ended_line;
	const char *state = json_string(ended_line, "reason", "running");
	autolist struct list notes = { 0 };
	struct json *result = OBJECT(
		{ "command_id", json_of_string(self->id) }, { "state", json_of_string(state) },
		{ "exit_code", json_copy(json_get(ended_line, "status")) },
		{ "cursor", ended_line ? NULL : json_of_number(self->cursor) });

	if (same(state, "timeout"))
		list_add(
			&notes,
			"The command timed out and was killed, with every process that it started. "
			"Raise timeout_seconds, or set background.");
	if (json_number(ended_line, "status", 0))
		add_blocked_traffic(self, &notes);
	if (self->gap)
		list_add(&notes,
			 "Some output after the cursor is no longer kept; the rest is shown.");
	for (size_t i = 0; i < COUNT(self->streams); i++)
		add_stream(self, i, result, &notes);
	if (notes.count)
		json_add_list(result, "notes", &notes);
	return result;
}

static int send_signal(const struct job *job, const char *id, const char *signal, struct error *err)
{
	autofree char *option = format_string("signal=%s", signal);
	autobuf struct buf output = { 0 };
	struct job uncancellable = *job;

	uncancellable.cancel = -1;
	return job_call_cancellable(&uncancellable,
				    CALL("kill", job->sandbox.id, { "operands", STRING_ARRAY(id) },
					 { "options", STRING_ARRAY(option) }),
				    NULL, &output, err);
}

static int start_with_shell(struct follower *self, const char *shell, uint64_t timeout_ms,
			    struct error *err)
{
	const struct json *arguments = self->job->arguments;

	id_generate(self->id, COMMAND_ID_PREFIX);
	return follow(self,
		      OBJECT({ "argv", STRING_ARRAY(shell, "-c", "--",
						    json_string(arguments, "command", "")) },
			     { "env", json_copy_field(arguments, "env") },
			     { "user", json_copy_field(arguments, "user") },
			     { "workdir", json_copy_field(arguments, "workdir") },
			     { "timeout_ms", json_of_number(timeout_ms) }),
		      err);
}

/*
 * Stops the sandbox, so that the command boots it. If its saved memory cannot be restored for a
 * clean stop, discards that memory and boots the sandbox from its disk.
 */
static int prepare_reboot(const struct job *job, struct error *err)
{
	if (job_call(job, CALL("stop", job->sandbox.id), err) == 0)
		return 0;
	if (err->reason != REASON_RESTORE_FAILED && err->reason != REASON_MEMORY_DAMAGED)
		return -1;
	return job_call(job, CALL("wake", job->sandbox.id, { "options", STRING_ARRAY("cold") }),
			err);
}

struct json *do_run(const struct job *job, struct error *err)
{
	const bool background = json_true(job->arguments, "background");
	const uint64_t requested_ms = SECONDS(json_number(job->arguments, "timeout_seconds", 0));
	const uint64_t timeout_ms =
		requested_ms || background ? requested_ms : job->server->options->timeout_ms;
	CLEANUP(follower_free)
	struct follower self = { .job = job,
				 .wait_ms = background ? 0 : timeout_ms + GUEST_TIMEOUT_GRACE };

	if (json_true(job->arguments, "reboot") && prepare_reboot(job, err) < 0)
		return NULL;

	int result = start_with_shell(&self, "bash", timeout_ms, err);

	if (result < 0 && !self.started && err->status == STATUS_NO_COMMAND)
		result = start_with_shell(&self, "/bin/sh", timeout_ms, err);
	if (result == 0 && !background && !self.ended_line)
		result = fail(err, STATUS_TIMED_OUT,
			      "the command timed out, but the sandbox did not kill it");
	if (job_cancelled(job) || (result < 0 && err->status == STATUS_TIMED_OUT))
		send_signal(job, self.id, "KILL", &(struct error){ 0 });
	return result < 0 ? NULL : build_result(&self);
}

static int read_id(const struct job *job, char id[ID_SIZE], struct error *err)
{
	const char *text = json_string(job->arguments, "command_id", "");

	if (!id_valid(text, COMMAND_ID_PREFIX) || !copy_into(id, ID_SIZE, text))
		return fail(err, STATUS_INVALID,
			    "invalid command_id; use the command_id that run returned");
	return 0;
}

struct json *do_wait(const struct job *job, struct error *err)
{
	const uint64_t after = json_number(job->arguments, "cursor", 0);
	const uint64_t wait_ms =
		SECONDS(json_number(job->arguments, "wait_seconds", DEFAULT_WAIT_SECONDS));
	CLEANUP(follower_free)
	struct follower self = {
		.job = job,
		.wait_ms = MIN(wait_ms, job->server->options->max_timeout_ms),
		.after = after,
		.cursor = after,
	};

	if (read_id(job, self.id, err) < 0 ||
	    follow(&self, OBJECT({ "after", json_of_number(after) }), err) < 0)
		return NULL;
	return build_result(&self);
}

struct json *do_kill(const struct job *job, struct error *err)
{
	const char *signal = json_string(job->arguments, "signal", "KILL");
	char id[ID_SIZE];

	if (read_id(job, id, err) < 0 || send_signal(job, id, signal, err) < 0)
		return NULL;
	return OBJECT({ "command_id", json_of_string(id) }, { "signal", json_of_string(signal) });
}
