/* space-ps: lists the running and ended commands of a sandbox, as the guest agent reports them. */
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "base/warning.h"
#include "cli/listing.h"
#include "guest/relay.h"
#include "guest/stream.h"
#include "sandbox/guest_call.h"
#include "tool/exec.h"
#include "tool/for_each.h"

/* The guest agent is not trusted. These limits are more than a well-behaved agent ever sends. */
#define MAX_ROWS 8192
#define MAX_BYTES (64 * MIB)

static void add_environment(struct json *row, const struct frame *frame)
{
	autolist struct list given = { 0 };
	autolist struct list env = { 0 };

	field_list(frame, FIELD_ENV, &given);
	for (size_t i = 0; i < given.count && i < MAX_ENV; i++)
		if (strchr(given.items[i], '='))
			pairs_set(&env, given.items[i]);
	json_add_pairs(row, "env", &env);
}

static struct json *describe(const struct frame *frame)
{
	autofree char *id = field_string(frame, FIELD_ID);
	autofree char *user = field_string(frame, FIELD_USER);
	autofree char *workdir = field_string(frame, FIELD_DIRECTORY);
	autofree char *tag = field_string(frame, FIELD_TAG);
	autolist struct list argv = { 0 };
	autobuf struct buf line = { 0 };
	struct json *row = json_new(JSON_OBJECT);
	struct command_result result;
	struct frame status;
	const bool ended =
		field_find(frame, FIELD_STATUS, &status) && command_result_read(frame, &result);

	field_list(frame, FIELD_ARG, &argv);
	for (size_t i = 0; i < argv.count; i++)
		buf_printf(&line, "%s%s", i ? " " : "", argv.items[i]);
	json_add_optional(row, "id", id && id_valid(id, COMMAND_ID_PREFIX) ? id : NULL);
	json_add_string(row, "state", ended ? "ended" : "running");
	if (ended)
		json_add_number(row, "status", (uint64_t)result.status);
	else
		json_add_optional(row, "status", NULL);
	json_add_optional(row, "reason", ended ? exit_kind_names[result.exit_kind] : NULL);
	if (ended && result.signal)
		json_add_number(row, "signal", (uint64_t)result.signal);
	else
		json_add_optional(row, "signal", NULL);
	json_add_number(row, "pid", field_number(frame, FIELD_PID));
	json_add_optional(row, "user", user);
	json_add_bool(row, "terminal", field_number(frame, FIELD_FLAGS) & COMMAND_TERMINAL);
	json_add_time(row, "started_at", field_number(frame, FIELD_TIME) / 1000000);
	json_add_time(row, "ended_at", field_number(frame, FIELD_END_TIME) / 1000000);
	json_add_optional(row, "workdir", workdir);
	json_add_optional(row, "command", buf_string(&line));
	json_add_list(row, "argv", &argv);
	json_add_optional(row, "tag", tag);
	add_environment(row, frame);
	return row;
}

static int compare_by_id(const void *a, const void *b)
{
	autofree char *one = field_string(a, FIELD_ID);
	autofree char *other = field_string(b, FIELD_ID);

	return strcmp(one ? one : "", other ? other : "");
}

struct rows {
	struct frame *frames; /* each frame owns its data */
	size_t count;
};

static void rows_free(struct rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		free_pointer(&rows->frames[i].data);
	free(rows->frames);
}

static int receive_rows(struct guest_call *guest, struct rows *rows, struct error *err)
{
	const deadline_t deadline = deadline_in(AGENT_REPLY_TIMEOUT);
	struct frame frame = { 0 };

	for (size_t bytes = 0; stream_next(&guest->call, &frame, deadline, err) == 0;) {
		if (frame.type == FRAME_DONE)
			return 0;
		if (frame.type != FRAME_COMMAND)
			return protocol_violation(err);
		bytes += frame.size;
		if (rows->count == MAX_ROWS || bytes > MAX_BYTES)
			return fail(err, STATUS_FAILED, "the guest's list of commands is too long");
		rows->frames[rows->count++] =
			(struct frame){ frame.type, copy_bytes(frame.data, frame.size),
					frame.size };
	}
	return guest_call_explain_error(guest, err);
}

static int list_rows(struct guest_call *guest, struct listing *listing, struct error *err)
{
	CLEANUP(rows_free) struct rows rows = { allocate(MAX_ROWS * sizeof *rows.frames), 0 };

	if (receive_rows(guest, &rows, err) < 0)
		return -1;
	/* Command IDs sort by creation time, so this puts the oldest command first. */
	qsort(rows.frames, rows.count, sizeof *rows.frames, compare_by_id);
	for (size_t i = 0; i < rows.count; i++) {
		autojson struct json *row = describe(&rows.frames[i]);

		listing_add(listing, row);
	}
	return 0;
}

static int list_commands(const struct sandbox_ref *target, void *listing, struct error *err)
{
	const struct status_report report = state_read(target->dir);
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	uint64_t flags;

	if (report.lost || report.automatic)
		warning_report(REASON_PROCESSES_LOST, "%s: the sandbox's processes were lost: %s",
			       target->id, report.reason);
	if (report.state == STATE_STOPPED)
		return 0;
	frame_end(&guest.call.out, protocol_begin_request(&guest.call.out, FRAME_LIST));
	return guest_call_begin_waking(&guest, target, &flags, err) < 0
		       ? -1
		       : list_rows(&guest, listing, err);
}

int main(int argc, char **argv)
{
	static struct listing listing = {
		.all_fields =
			"id,state,status,reason,signal,pid,user,terminal,started_at,ended_at,workdir,command,argv,tag,env",
		.default_fields = "id,state,status,user,started_at,command",
	};
	const struct cli_tool tool = {
		.name = "space-ps",
		.operands = "SANDBOX",
		.summary = "List the running and finished commands of a sandbox, oldest first.",
		.example = "space-ps -o id,state,command build",
		.groups = { { listing_options, &listing } },
		.min_operands = 1,
		.max_operands = 1,
	};
	const char *reference = *cli_parse(&tool, argc, argv);

	listing_begin(&listing);

	const int status = for_one_sandbox(reference, list_commands, &listing);

	listing_end(&listing);
	return cli_finish(status);
}
