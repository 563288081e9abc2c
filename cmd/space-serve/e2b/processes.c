/* envd's Process service: starting commands, streaming their output and listing them. */
#include "process_stream.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/units.h"

#define EVENT(kind, body) OBJECT({ "event", OBJECT({ kind, body }) })

/* Uses the wording of Go's library, because that is what clients get from envd. */
static char *describe_exit(uint64_t status, uint64_t signal)
{
	const char *name = signal < NSIG ? sigdescr_np((int)signal) : NULL;
	char *text = !signal ? format_string("exit status %" PRIu64, status)
		     : name  ? format_string("signal: %s", name)
			     : format_string("signal: signal %" PRIu64, signal);

	lower_case(text);
	return text;
}

static struct json *end_event(const struct json *line)
{
	const uint64_t status = json_number(line, "status", 0),
		       signal = json_number(line, "signal", 0);
	autofree char *text = describe_exit(status, signal);

	return EVENT(
		"end",
		OBJECT({ "exitCode", signal ? json_parse("-1", 2, NULL) : json_of_number(status) },
		       { "exited", json_of_bool(!signal) }, { "status", json_of_string(text) },
		       { "error", status || signal ? json_of_string(text) : NULL }));
}

/* Returns 1 after the command's last line, 0 before that, and -1 with a refusal. */
static int forward_line(struct request *request, const struct json *line, bool terminal)
{
	const char *type = json_string(line, "type", "");

	if (same(type, "gap"))
		return refuse(
			request, FAULT_PRECONDITION,
			"output was lost because this client fell too far behind a faster client");
	if (same(type, "ended")) {
		connect_send(request, end_event(line));
		return 1;
	}
	connect_send(request, EVENT("data", OBJECT({ terminal ? "pty" : type,
						     json_copy_field(line, "data_base64") })));
	return 0;
}

/* Takes ownership of STARTED, which is null after a refusal. */
static int stream_output(struct request *request, struct json *started, deadline_t deadline)
{
	autojson struct json *first = started;
	autojson struct json *ping = EVENT("keepalive", json_new(JSON_OBJECT));
	int finished = 0;

	if (!first)
		return -1;
	connect_send(request, EVENT("start", OBJECT({ "pid", json_copy_field(first, "pid") })));
	while (!finished) {
		autojson struct json *line = json_next_line(&request->tool.in);

		if (line) {
			finished = forward_line(request, line, json_true(first, "terminal"));
		} else if (request->tool.ended) {
			/*
			 * Cut the stream off: only then do the SDKs check what has become of the
			 * sandbox.
			 */
			return refuse(request, FAULT_UNAVAILABLE,
				      "lost the connection to the command");
		} else if (!connect_pump(request, ping, deadline)) {
			finished = -1;
		}
	}
	return connect_end(request, finished < 0);
}

static struct json *directory_of(const struct json *config)
{
	const char *cwd = json_string(config, "cwd", "");

	if (same(cwd, "~") || starts_with(cwd, "~/"))
		return json_of_format(".%s", cwd + 1);
	return json_of_string(*cwd ? cwd : NULL);
}

static int start_process(struct request *request)
{
	if (connect_open(request) < 0)
		return -1;

	const struct json *body = request->body, *config = json_get(body, "process");
	const struct json *size = json_get(json_get(body, "pty"), "size");
	const deadline_t deadline = request->deadline;
	const int64_t left = deadline - deadline_in(0);
	const char *tag = json_string(body, "tag", "");
	autofree char *user = e2b_user(request);
	struct json *argv = STRING_ARRAY(json_string(config, "cmd", ""));

	json_each(word, json_get(config, "args"))
		json_add_string(argv, NULL, word->text);

	/* The call's timeout is also the command's, and still applies after the client has left. */
	struct json *line = OBJECT(
		{ "argv", argv }, { "env", json_copy_field(config, "envs") },
		{ "user", json_of_string(user) }, { "workdir", directory_of(config) },
		{ "tag", json_of_string(*tag ? tag : NULL) }, { "terminal", json_copy(size) },
		{ "timeout_ms",
		  deadline == NEVER ? NULL : json_of_number(left > 0 ? (uint64_t)left + 1 : 1) },
		{ "input",
		  json_of_bool(size || !json_get(body, "stdin") || json_true(body, "stdin")) });

	return stream_output(request, process_stream_begin(request, line, deadline), deadline);
}

static int connect_to_process(struct request *request)
{
	const deadline_t deadline = request->deadline;

	if (connect_open(request) < 0)
		return -1;
	return stream_output(request, process_stream_join(request, request->body, "new", deadline),
			     deadline);
}

static struct json *text_if_any(const struct json *row, const char *key)
{
	return json_string(row, key, NULL) ? json_copy_field(row, key) : NULL;
}

static struct json *process_view(const struct json *row)
{
	const struct json *program = json_first(json_get(row, "argv"));
	struct json *args = json_new(JSON_ARRAY);

	for (const struct json *word = program ? program->next : NULL; word; word = word->next)
		json_add_string(args, NULL, word->text);
	return OBJECT({ "config", OBJECT({ "cmd", json_copy(program) }, { "args", args },
					 { "envs", json_copy_field(row, "env") },
					 { "cwd", text_if_any(row, "workdir") }) },
		      { "pid", json_copy_field(row, "pid") }, { "tag", text_if_any(row, "tag") });
}

static int list_running(struct request *request)
{
	autojson struct json *rows = guest_tool_run_rows(request, call_new(request, "ps"));

	if (!rows)
		return -1;

	struct json *views = json_new(JSON_ARRAY);

	json_each(row, rows)
		if (same(json_string(row, "state", ""), "running"))
			json_add(views, NULL, process_view(row));
	return reply_json(request, 200, OBJECT({ "processes", views }));
}

#define CALL(name) "POST", "/process.Process/" name
#define STREAMED (ROUTE_AT_ROOT | ROUTE_READS_BODY)
#define MAX_INPUT_BODY (32 * MIB)

const struct route e2b_process_routes[] = {
	{ CALL("Start"), start_process, STREAMED, .schema = "E2bProcessStart" },
	{ CALL("Connect"), connect_to_process, STREAMED, .schema = "E2bProcessChoice" },
	{ CALL("List"), list_running, ROUTE_AT_ROOT, .schema = "E2bProcessNothing" },
	{ CALL("SendInput"), e2b_send_input, ROUTE_AT_ROOT, "E2bProcessSendInput",
	  .max_body_bytes = MAX_INPUT_BODY },
	{ CALL("StreamInput"), e2b_stream_input, STREAMED, "E2bProcessStreamInput",
	  .max_body_bytes = MAX_INPUT_BODY },
	{ CALL("CloseStdin"), e2b_close_input, ROUTE_AT_ROOT, .schema = "E2bProcessChoice" },
	{ CALL("Update"), e2b_resize, ROUTE_AT_ROOT, .schema = "E2bProcessUpdate" },
	{ CALL("SendSignal"), e2b_signal, ROUTE_AT_ROOT, .schema = "E2bProcessSignal" },
	{ 0 },
};
