#include "sandbox/errand.h"

#include "guest/stream.h"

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
	[SERVICE_AWAIT_PORT] = "wait",
	[SERVICE_INSTALL] = "write",
	[SERVICE_READ] = "read",
	[SERVICE_WRITE] = "write",
	[SERVICE_TRACK] = "track",
	[SERVICE_CHANGES] = "changes",
	[SERVICE_UNTRACK] = "untrack",
	[SERVICE_START_WATCHER] = "watch-start",
	[SERVICE_READ_WATCHER] = "watch-read",
	[SERVICE_STOP_WATCHER] = "watch-stop",
};

int errand_begin(struct session *session, const struct target *target,
		 const struct errand_request *request, struct error *err)
{
	const char *subject = request->operands[0];
	const bool is_port =
		request->service == SERVICE_CONNECT || request->service == SERVICE_AWAIT_PORT;
	const bool is_relative = !is_port && subject && !(request->flags & SERVICE_AT_HOME) &&
				 (*subject != '/' || (request->service == SERVICE_MOVE &&
						      *request->operands[1] != '/'));
	autofree char *detail = format_string("%s%s%s", service_names[request->service],
					      subject ? " " : "", subject ? subject : "");
	autosandbox struct sandbox sandbox = { 0 };
	struct buf *out = &session->call.out;
	const size_t begun = protocol_begin_request(out, FRAME_SERVICE);
	uint64_t flags;

	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    sandbox_audit(target->store, &sandbox, is_port ? "sandbox.port" : "sandbox.file",
			  detail, err) < 0)
		return -1;
	field_add_number(out, FIELD_SERVICE, request->service);
	field_add_number(out, FIELD_FLAGS, request->flags);
	field_add_string(out, FIELD_USER, request->user ? request->user : sandbox.user);
	if (is_relative && (!request->workdir || *request->workdir != '/'))
		field_add_string(out, FIELD_DIRECTORY, sandbox.workdir);
	field_add_string(out, FIELD_DIRECTORY, is_relative ? request->workdir : NULL);
	for (const char *const *operand = request->operands; *operand; operand++)
		field_add_string(out, FIELD_ARG, *operand);
	if (request->fields)
		buf_add(out, request->fields->data, request->fields->size);
	frame_end(out, begun);
	if (session_use(session, target, &flags, err) == 0)
		return 0;
	/* No command was to be run, so it is the user that is wrong. */
	if (err->status == STATUS_CANNOT_RUN)
		err->status = STATUS_INVALID;
	return -1;
}

int errand_await(struct session *session, deadline_t deadline, uint64_t *left_out,
		 struct error *err)
{
	struct frame frame = { 0 };

	if (stream_next(&session->call, &frame, deadline, err) < 0)
		return session_explain(session, err);
	if (left_out)
		*left_out += field_number(&frame, FIELD_COUNT);
	return frame.type == FRAME_DONE
		       ? 0
		       : fail(err, STATUS_FAILED, "the guest agent broke the protocol");
}
