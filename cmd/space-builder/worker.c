/*
 * The verb start. It leaves a worker behind, which outlives both the request and the server. The
 * worker runs the build in a child, writes the child's output to the build's log, and kills the
 * child if the build is removed or takes too long. The build's VMs end with the child.
 */
#include "builder.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "jail/cpu_share.h"
#include "pool/refill.h"
#include "store/tenant.h"

#define MAX_RUNNING_BUILDS 64 /* for each tenant */
#define MAX_BUILD_HOURS 2
#define REMOVAL_CHECK_MS 500
#define MAX_LINE 4096
/* After this much, a log gets only the last TAIL_LINES lines, when the build ends. */
#define MAX_LOG_BYTES MIB
#define TAIL_LINES 100

struct build_log {
	int file;
	uint64_t size, held_count;
	struct buf held[TAIL_LINES]; /* a ring of the last lines past the limit */
};

static void format_entry(struct buf *out, const char *level, const char *message)
{
	autojson struct json *entry =
		OBJECT({ "timestamp", json_of_time(realtime_ms()) },
		       { "level", json_of_string(level) }, { "message", json_of_string(message) });

	json_write(out, entry);
	buf_add_string(out, "\n");
}

static void log_write(struct build_log *log, const char *level, const char *message)
{
	autobuf struct buf line = { 0 };

	format_entry(&line, level, message);
	write_all(log->file, line.data, line.size);
	log->size += line.size;
}

/* Of a line that a progress bar has redrawn, only the last state is kept. */
static void log_add_line(struct build_log *log, const char *bytes, size_t size)
{
	while (size && bytes[size - 1] == '\r')
		size--;

	const char *redrawn = memrchr(bytes, '\r', size);
	const char *start = redrawn ? redrawn + 1 : bytes;
	autobuf struct buf text = { 0 };

	size -= (size_t)(start - bytes);
	buf_add(&text, start, size);
	if (strlen(buf_string(&text)) < size || !utf8_valid(text.data)) {
		buf_consume(&text, size);
		text_escape(&text, start, size);
	}
	if (log->size < MAX_LOG_BYTES) {
		log_write(log, "info", buf_string(&text));
		return;
	}

	struct buf *slot = &log->held[log->held_count++ % TAIL_LINES];

	buf_consume(slot, slot->size);
	format_entry(slot, "info", buf_string(&text));
}

/* Consumes the complete lines of OUTPUT, and the rest too if it HAS_ENDED. */
static void log_add_output(struct build_log *log, struct buf *output, bool has_ended)
{
	while (output->size) {
		const size_t searched = output->size < MAX_LINE ? output->size : MAX_LINE;
		const char *end = memchr(output->data, '\n', searched);
		const size_t length = end ? (size_t)(end - output->data) : searched;

		if (!end && searched < MAX_LINE && !has_ended)
			return;
		log_add_line(log, output->data, length);
		buf_consume(output, length + (end != NULL));
	}
}

static void log_write_tail(struct build_log *log)
{
	const uint64_t first = subtract_or_zero(log->held_count, TAIL_LINES);
	autofree char *notice = format_string("The log is too long: %ju lines are left out here.",
					      (uintmax_t)first);

	if (first)
		log_write(log, "warn", notice);
	for (uint64_t i = first; i < log->held_count; i++) {
		struct buf *line = &log->held[i % TAIL_LINES];

		write_all(log->file, line->data, line->size);
		buf_free(line);
	}
}

/* Returns 0 when the child's output has ended, and fails if the child must be killed. */
static int follow(const struct builder *builder, int output, struct build_log *log,
		  struct error *err)
{
	const deadline_t deadline = deadline_in(SECONDS(3600) * MAX_BUILD_HOURS);
	autobuf struct buf text = { 0 };

	while (deadline_left(deadline) > 0) {
		const deadline_t next_check = deadline_in(REMOVAL_CHECK_MS);
		autojson struct json *record =
			build_record_load(builder->records, builder->operand, err);

		if (!record)
			return -1;
		while (deadline_left(next_check) > 0 &&
		       wait_fd(output, POLLIN, -1, next_check) == 0) {
			const bool has_ended = buf_read(&text, output, 64 * KIB) <= 0;

			log_add_output(log, &text, has_ended);
			if (has_ended)
				return 0;
		}
	}
	return fail(err, STATUS_TIMED_OUT, "the build took more than %d hours", MAX_BUILD_HOURS);
}

static int supervise(struct builder *builder, const struct json *record, struct build_log *log,
		     struct error *err)
{
	const pid_t worker = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot create a pipe for the build");

	autoclose int reader = ends[0], writer = ends[1];
	const pid_t child = fork();

	if (child < 0)
		return fail_errno(err, "cannot start the build");
	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == worker &&
		    dup2(writer, STDOUT_FILENO) >= 0 && dup2(writer, STDERR_FILENO) >= 0)
			run_build(builder, record);
		_exit(0);
	}
	close_fd(&writer);

	const int result = follow(builder, reader, log, err);

	if (result < 0)
		kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return result;
}

static void finish(const struct builder *builder, struct build_log *log, const char *failure)
{
	struct error err;
	autoclose int lock = records_lock(builder, &err);
	autojson struct json *record = build_record_load(builder->records, builder->operand, &err);

	failure = json_string(record, "error", failure);
	log_write_tail(log);
	if (failure && !json_get(record, "digest"))
		log_write(log, "error", failure);
	record_change(builder, builder->operand,
		      OBJECT({ "finished_at", json_of_time(realtime_ms()) },
			     { "error", failure ? json_of_string(failure) : NULL }),
		      &err);
}

static _Noreturn void work(struct builder *builder, const struct json *record, int log_file)
{
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct build_log log = { .file = log_file };
	struct error err;

	setsid();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	finish(builder, &log, supervise(builder, record, &log, &err) < 0 ? err.text : NULL);
	pools_request_refill(&builder->store);
	cpu_share_leave(builder->store.cgroup, builder->scope.path);
	_exit(0);
}

static int claim_slot(const struct builder *builder, struct error *err)
{
	const struct scope tenant = tenant_find(&builder->store, &builder->scope);

	for (int number = 0; number < MAX_RUNNING_BUILDS; number++) {
		autofree char *name = format_string("build slot %d %s", number, tenant.path);
		const int slot = store_try_lock(&builder->store, name);

		if (slot >= 0)
			return slot;
	}
	/* Clients recognize this refusal by its words, and try again later. */
	return fail_with_cause(err, EDQUOT, STATUS_NO_CAPACITY,
			       "the maximum number of concurrent template builds (%d) is reached",
			       MAX_RUNNING_BUILDS);
}

int verb_start(struct builder *builder, struct error *err)
{
	const char *id = builder->operand;
	autofree char *name = bare_name(builder, json_string(builder->input, "template", ""));
	autoclose int lock = records_lock(builder, err);
	autojson struct json *record = lock < 0 ? NULL : record_load(builder, id, err);

	if (!record)
		return -1;
	if (!same(name, json_string(record, "name", "")))
		return fail(err, STATUS_NOT_FOUND, "there is no such build");
	if (json_get(record, "started_at"))
		return fail(err, STATUS_CONFLICT, "the build has already been started");

	autofree char *running_name = running_lock_name(id);
	autoclose int slot = claim_slot(builder, err);
	autoclose int running = slot < 0 ? -1 : store_lock(&builder->store, running_name, err);
	autoclose int log = running < 0 ? -1
					: build_log_open(builder->records, id,
							 O_WRONLY | O_CREAT | O_APPEND, err);

	if (log < 0 ||
	    record_change(builder, id, OBJECT({ "started_at", json_of_time(realtime_ms()) }), err) <
		    0)
		return -1;
	close_fd(&lock);

	const pid_t worker = fork();

	if (worker == 0)
		work(builder, record, log);
	return worker < 0 ? fail_errno(err, "cannot start the build") : 0;
}
