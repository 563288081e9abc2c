#include "setup/self_test_vm.h"

#include <unistd.h>

#include "base/text.h"
#include "guest/relay.h"
#include "guest/stream.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "sandbox/remove.h"

#define LOG_LINES 40

int test_vm_open(struct test_vm *vm, const struct store *store, const struct sandbox *model,
		 struct error *err)
{
	struct sandbox blank = { .resources = model->resources, .vm_assets = model->vm_assets };

	id_generate(blank.id, SANDBOX_ID_PREFIX);
	COPY_INTO(blank.digest, model->digest);
	if (staging_open(&vm->staging, store, blank.id, err) < 0)
		return -1;
	vm->console = file_open(vm->staging.dir, CONSOLE_LOG_FILE, O_RDONLY | O_CREAT, err);
	vm->supervisor_log =
		file_open(vm->staging.dir, SUPERVISOR_LOG_FILE, O_RDONLY | O_CREAT, err);
	vm->gateway_log = file_open(vm->staging.dir, EGRESS_LOG_FILE, O_RDONLY | O_CREAT, err);
	if (vm->console < 0 || vm->supervisor_log < 0 || vm->gateway_log < 0)
		return -1;
	return sandbox_save(vm->staging.dir, &blank, UNSYNCED, err);
}

int test_vm_start(struct test_vm *vm, struct supervisor_limits limits, const struct buf *settings,
		  struct error *err)
{
	const struct staging *staging = &vm->staging;
	autoclose int confirm_fd = supervisor_open_confirm_fd(false, err);

	if (confirm_fd < 0 ||
	    file_replace(staging->dir, SELF_TEST_SETTINGS_FILE, settings, UNSYNCED, err) < 0)
		return -1;
	limits.settings_dir = staging->path;
	vm->owner_fd = supervisor_start(
		staging->store,
		&(struct supervisor_args){ staging->name, staging->dir, -1, confirm_fd }, &limits,
		err);
	return vm->owner_fd < 0 ? -1 : supervisor_wait_ready(vm->owner_fd, err);
}

int test_vm_save(const struct test_vm *vm, int to, struct error *err)
{
	autojson struct json *request = supervisor_new_request("save");

	return supervisor_ask(vm->staging.dir, request, to, err);
}

static uint64_t seccomp_filters(pid_t pid)
{
	autofree char *path = format_string("/proc/%d/status", pid);

	return file_read_number(AT_FDCWD, path, "\nSeccomp_filters:");
}

bool test_vm_has_own_filter(const struct test_vm *vm)
{
	/* The VMM inherits any filters of this process, and the jail adds one more. */
	return seccomp_filters(state_read(vm->staging.dir).vmm) > seccomp_filters(getpid()) + 1;
}

int test_vm_begin_script(const struct test_vm *vm, struct guest_call *guest_call,
			 const char *script, const char *const *arguments, struct error *err)
{
	struct buf *out = &guest_call->call.out;
	const size_t begun = protocol_begin_request(out, FRAME_EXEC);
	autolist struct list argv = { 0 };
	char id[ID_SIZE];
	uint64_t flags;

	id_generate(id, COMMAND_ID_PREFIX);
	list_add_all(&argv, "sh", "-ec", script, "self-test");
	list_extend(&argv, arguments);
	field_add_string(out, FIELD_ID, id);
	field_add_number(out, FIELD_FLAGS, COMMAND_NO_INPUT);
	field_add_list(out, FIELD_ARG, &argv);
	frame_end(out, begun);
	return guest_call_begin(guest_call, vm->staging.dir, &flags, err);
}

int test_vm_finish_script(struct guest_call *guest_call, deadline_t deadline, struct buf *output,
			  struct error *err)
{
	autobuf struct buf messages = { 0 };
	struct frame frame = { 0 };
	struct command_result command_result;

	while (frame.type != FRAME_ENDED) {
		if (!deadline_left(deadline))
			return fail(err, STATUS_FAILED, "the command in the guest timed out");
		if (stream_next(&guest_call->call, &frame, deadline, err) < 0)
			return guest_call_explain_error(guest_call, err);
		if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR)
			buf_add(frame.type == FRAME_STDOUT ? output : &messages, frame.data,
				frame.size);
		/*
		 * We return no flow-control credit, so an honest agent sends little more than one
		 * window.
		 */
		if (output->size + messages.size > (size_t)4 * CREDIT_WINDOW)
			return protocol_violation(err);
	}
	if (!command_result_read(&frame, &command_result))
		return protocol_violation(err);
	if (command_result.status == 0)
		return 0;
	return fail(err,
		    command_result.status == STATUS_NO_COMMAND ? STATUS_NO_COMMAND : STATUS_FAILED,
		    "the command in the guest exited with status %d%s%.300s", command_result.status,
		    messages.size ? ": " : "", trim(buf_string(&messages)));
}

static void read_last_lines(int log, struct list *last)
{
	autobuf struct buf contents = { 0 };
	autolist struct list lines = { 0 };

	fd_read(log, 4 * MIB, &contents, NULL);
	for (size_t i = 0; i < contents.size; i++)
		if (!contents.data[i])
			contents.data[i] = ' ';
	list_split(&lines, buf_string(&contents), "\r\n");
	list_free(last);
	for (size_t i = lines.count > LOG_LINES ? lines.count - LOG_LINES : 0; i < lines.count; i++)
		list_add(last, lines.items[i]);
}

void test_vm_close(struct test_vm *vm, struct self_test_result *result)
{
	/* Remove the VM first, because the supervisor writes the rest of the logs as it exits. */
	if (vm->owner_fd >= 0)
		sandbox_remove(vm->staging.store, vm->staging.dir, vm->staging.name, NULL);
	if (result && vm->owner_fd >= 0) {
		read_last_lines(vm->console, &result->console);
		read_last_lines(vm->supervisor_log, &result->supervisor);
		read_last_lines(vm->gateway_log, &result->gateway);
	}
	close_fd(&vm->owner_fd);
	close_fd(&vm->console);
	close_fd(&vm->supervisor_log);
	close_fd(&vm->gateway_log);
	staging_close(&vm->staging);
	*vm = (struct test_vm)TEST_VM_INIT;
}
