#include "sandbox/errand.h"

#include <errno.h>
#include <poll.h>

#include "base/io.h"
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
	session_add_user(out, &sandbox, request->user, is_relative, request->workdir);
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

static int await_done(struct session *session, deadline_t deadline, struct frame *done,
		      uint64_t *left_out, struct error *err)
{
	if (stream_next(&session->call, done, deadline, err) < 0)
		return session_explain(session, err);
	if (left_out)
		*left_out += field_number(done, FIELD_COUNT);
	return done->type == FRAME_DONE ? 0 : protocol_broken(err);
}

int errand_await(struct session *session, deadline_t deadline, uint64_t *left_out,
		 struct error *err)
{
	return await_done(session, deadline, &(struct frame){ 0 }, left_out, err);
}

int errand_await_synced(struct session *session, const struct target *target, uint64_t *left_out,
			struct error *err)
{
	struct frame done = { 0 };

	if (await_done(session, NEVER, &done, left_out, err) < 0)
		return -1;
	return errand_ensure_synced(session, target, &done, err);
}

static bool has_vm_ended(const struct session *session)
{
	return wait_fd(session->call.cancel, POLLIN, -1, 0) == 0;
}

int errand_ensure_synced(struct session *session, const struct target *target,
			 const struct frame *done, struct error *err)
{
	autosession struct session syncing = SESSION_INIT;
	struct buf *out = &syncing.call.out;
	const int left = deadline_left(call_deadline(&session->call, NEVER));
	uint64_t flags;

	if (field_number(done, FIELD_FLAGS) & DONE_SYNCED)
		return 0;
	syncing.call.timeout_ms = left < 0 ? 0 : (uint64_t)left + 1;
	frame_end(out, protocol_begin_request(out, FRAME_SYNC));
	if (!has_vm_ended(session) && session_use(&syncing, target, &flags, err) < 0)
		return fail_in(err, "sync its disk");
	/* A guest that has booted since would have had nothing to sync. */
	if (!has_vm_ended(session))
		return 0;
	error_set_cause(err, ECANCELED);
	return session_explain(session, err);
}
