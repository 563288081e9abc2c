#include "sandbox/guest_service.h"

#include <errno.h>
#include <poll.h>

#include "base/io.h"
#include "guest/stream.h"

/* What the audit log calls each service. */
static const char *const service_names[SERVICES] = {
	[SERVICE_SEND] = "read",
	[SERVICE_RECEIVE] = "write",
	[SERVICE_STAT] = "stat",
	[SERVICE_LIST] = "ls",
	[SERVICE_MAKE_DIR] = "mkdir",
	[SERVICE_MOVE] = "mv",
	[SERVICE_REMOVE] = "rm",
	[SERVICE_WATCH] = "watch",
	[SERVICE_CONNECT] = "connect",
	[SERVICE_WAIT_FOR_PORT] = "wait",
	[SERVICE_READ] = "read",
	[SERVICE_WRITE] = "write",
	[SERVICE_WRITE_NEW] = "write",
	[SERVICE_SET_ATTRIBUTES] = "set",
	[SERVICE_TRACK] = "track",
	[SERVICE_CHANGES] = "changes",
	[SERVICE_UNTRACK] = "untrack",
	[SERVICE_START_WATCHER] = "watch-start",
	[SERVICE_READ_WATCHER] = "watch-read",
	[SERVICE_STOP_WATCHER] = "watch-stop",
	[SERVICE_INSTALL] = "write",
	[SERVICE_SEND_SELECTED] = "read",
	[SERVICE_SEND_EXCEPT] = "read",
	[SERVICE_MOUNT] = "mount",
	[SERVICE_UNMOUNT] = "unmount",
};

int guest_service_begin(struct guest_call *guest, const struct sandbox_ref *target,
			const struct guest_service_request *request, struct error *err)
{
	const char *subject = request->operands[0];
	const bool is_port =
		request->service == SERVICE_CONNECT || request->service == SERVICE_WAIT_FOR_PORT;
	const struct attachment *volume = request->volume;
	const bool is_relative =
		!is_port && !volume && subject && !(request->flags & SERVICE_HOME_RELATIVE) &&
		(*subject != '/' ||
		 (request->service == SERVICE_MOVE && *request->operands[1] != '/'));
	autofree char *detail = format_string("%s%s%s%s%s", service_names[request->service],
					      subject ? " " : "", volume ? volume->name : "",
					      volume ? ":" : "", subject ? subject : "");
	autosandbox struct sandbox sandbox = { 0 };
	struct buf *out = &guest->call.out;
	const size_t frame_start = protocol_begin_request(out, FRAME_SERVICE);
	uint64_t flags;

	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    sandbox_audit(target->store, &sandbox, is_port ? "sandbox.port" : "sandbox.file",
			  detail, err) < 0)
		return -1;
	field_add_number(out, FIELD_SERVICE, request->service);
	field_add_number(out, FIELD_FLAGS,
			 request->flags | (volume ? SERVICE_KEEP_CAPABILITIES : 0));
	if (volume) {
		field_add_number(out, FIELD_DRIVE, volume->drive);
		field_add_string(out, FIELD_ATTACHMENT, volume->id);
	}
	guest_call_add_user(out, &sandbox, volume && !request->user ? "root" : request->user,
			    is_relative, request->workdir);
	for (const char *const *operand = request->operands; *operand; operand++)
		field_add_string(out, FIELD_ARG, *operand);
	if (request->fields)
		buf_add(out, request->fields->data, request->fields->size);
	frame_end(out, frame_start);
	if (guest_call_begin_waking(guest, target, &flags, err) == 0)
		return 0;
	/* A service runs no command, so this status means that the requested user is invalid. */
	if (err->status == STATUS_CANNOT_RUN)
		error_set_status(err, STATUS_INVALID);
	return -1;
}

static int wait_done(struct guest_call *guest, deadline_t deadline, struct frame *done,
		     uint64_t *skipped, struct error *err)
{
	if (stream_next(&guest->call, done, deadline, err) < 0)
		return guest_call_explain_error(guest, err);
	if (skipped)
		*skipped += field_number(done, FIELD_COUNT);
	return done->type == FRAME_DONE ? 0 : protocol_violation(err);
}

int guest_service_wait(struct guest_call *guest, deadline_t deadline, uint64_t *skipped,
		       struct error *err)
{
	return wait_done(guest, deadline, &(struct frame){ 0 }, skipped, err);
}

int guest_service_wait_synced(struct guest_call *guest, const struct sandbox_ref *target,
			      uint64_t *skipped, struct error *err)
{
	struct frame done = { 0 };

	if (wait_done(guest, NEVER, &done, skipped, err) < 0)
		return -1;
	return guest_service_ensure_synced(guest, target, &done, err);
}

static bool has_vm_ended(const struct guest_call *guest)
{
	return wait_fd(guest->call.cancel_fd, POLLIN, -1, 0) == 0;
}

int guest_service_ensure_synced(struct guest_call *guest, const struct sandbox_ref *target,
				const struct frame *done, struct error *err)
{
	autoguestcall struct guest_call sync_call = GUEST_CALL_INIT;
	struct buf *out = &sync_call.call.out;
	const int left = deadline_left(agent_call_deadline(&guest->call, NEVER));
	uint64_t flags;

	if (field_number(done, FIELD_FLAGS) & DONE_SYNCED)
		return 0;
	sync_call.call.timeout_ms = left < 0 ? 0 : (uint64_t)left + 1;
	frame_end(out, protocol_begin_request(out, FRAME_SYNC));
	if (!has_vm_ended(guest) && guest_call_begin_waking(&sync_call, target, &flags, err) < 0)
		return fail_context(err, "cannot sync the sandbox's disk");
	/*
	 * The sync counts only if the same VM did it. A guest that has booted since then had
	 * nothing to sync.
	 */
	if (!has_vm_ended(guest))
		return 0;
	error_set_cause(err, ECANCELED);
	return guest_call_explain_error(guest, err);
}
