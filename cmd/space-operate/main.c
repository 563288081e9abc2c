/*
 * space-operate: runs one asynchronous operation of the HTTP API (see lib/api/operation.h). It is a
 * separate process, so the operation finishes even if the client disconnects or the server exits.
 * It waits for the sandbox's earlier operations, runs the tool, and saves the outcome in the
 * operation's record.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/fleet.h"
#include "api/operation.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "jail/cpu_share.h"
#include "layout/layout.h"

static void wait_for_earlier_operations(const struct store *store,
					const struct operation *operation)
{
	autolist struct list ids = { 0 };
	autooperation struct operation earlier = { 0 };
	struct error err;

	operations_pending(store, operation->sandbox_id, &ids);
	for (size_t i = 0; i < ids.count && strcmp(ids.items[i], operation->id) < 0; i++) {
		/*
		 * Loading also starts the earlier operation, if the process that queued it was
		 * killed. Its lock is held until it ends.
		 */
		if (operation_load_and_start(store, NULL, ids.items[i], &earlier, NULL, &err) < 0)
			continue;

		autoclose int lock = store_lock(store, ids.items[i], &err);
	}
}

/* Adds the IDs that the tool has printed to the operation. */
static void add_created_ids(struct operation *operation, int output)
{
	autobuf struct buf text = { 0 };

	lseek(output, 0, SEEK_SET);
	fd_read(output, 256 * MIB, &text, NULL);
	for (struct json *row; (row = json_next_line(&text)); json_free(&row))
		if (json_string(row, "id", NULL))
			list_add(&operation->created_ids, json_string(row, "id", NULL));
}

static int run_operation(const struct store *store, struct operation *operation, struct error *err)
{
	autoclose int output = memfd_create("stdout", MFD_CLOEXEC);
	struct tool_process run;

	if (output < 0)
		return fail_errno(err, "cannot create a buffer for the tool's output");
	wait_for_earlier_operations(store, operation);
	operation->state = OPERATION_RUNNING;
	operation->started_at = realtime_ms();
	operation->warnings = json_new(JSON_ARRAY);
	if (operation_save(store, operation, err) < 0 ||
	    tool_process_start(&run, store, &operation->caller, operation->call, output,
			       OPERATION_LOCK_FD, err) < 0 ||
	    tool_process_finish_collecting(&run, false, operation->warnings, err) < 0)
		return -1;
	add_created_ids(operation, output);
	/* Let the other nodes find the forked sandboxes at once, and not after a few seconds. */
	if (fleet_is_joined(store) && same(json_string(operation->call, "form", ""), "fork"))
		free(fleet_run(ARGV("enrol"), NULL));
	return 0;
}

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space-operate",
		.operands = "ROOT OPERATION",
		.summary = "Run an API operation. This program is started only by space-serve.",
		.example = "space-serve --listen 8080",
		.min_operands = 2,
		.max_operands = 2,
	};
	char **operands = cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	autooperation struct operation operation = { 0 };
	struct error err, failure;

	if (fcntl(OPERATION_DONE_FD, F_SETFD, FD_CLOEXEC) < 0)
		cli_usage_error("this is an internal program that only space-serve can start");

	if (store_open(&store, operands[0], &err) < 0 ||
	    api_record_load(&store, &operation_record, operands[1], NULL, &operation, &err) < 0)
		return cli_report_error(&err);

	const int result = run_operation(&store, &operation, &failure);

	if (operation_end(&store, &operation, result < 0 ? &failure : NULL, &err) < 0)
		return cli_report_error(&err);
	/* Signal the end first, because leaving the CPU share can take some milliseconds. */
	close(OPERATION_LOCK_FD);
	close(OPERATION_DONE_FD);
	cpu_share_leave(store.cgroup, operation.caller.scope.path);
	return 0;
}
