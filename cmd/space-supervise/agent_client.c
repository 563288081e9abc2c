/* The supervisor's own calls to the guest agent. No request from a tool is served during a call. */
#include "supervisor.h"

#include <sys/socket.h>

#include "guest/agent_call.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "net/netns.h"

#define CLOCK_TIMEOUT SECONDS(5)
/* If the disk has been quiet for this long, the guest is not waiting for the disk. */
#define QUIET_TIME SECONDS(2)

bool agent_should_keep_waiting(struct supervisor *self, deadline_t started_at)
{
	/*
	 * A guest that keeps us waiting may be writing all the while, so keep enforcing its limits.
	 */
	disk_space_check(self);
	rate_limit_run(self);
	memory_pressure_check_growth(self);
	/* Undoing the wake is better than keeping a VM that may be beyond the limits. */
	if (self->paused_for_disk_space && trial_can_undo(self))
		return false;
	return !self->paused_for_memory && vm_should_keep_waiting(self, started_at);
}

struct pending_call {
	struct supervisor *supervisor;
	struct agent_call call;
	deadline_t started_at;
	deadline_t abort_at; /* NEVER, or a deadline that is postponed while the disk is busy */
};

static void pending_call_close(struct pending_call *pending_call)
{
	agent_call_close(&pending_call->call);
}

static void on_wait(void *context)
{
	struct pending_call *pending_call = context;

	if (pending_call->abort_at != NEVER && vmm_disk_is_busy(&pending_call->supervisor->vmm))
		pending_call->abort_at =
			deadline_later(pending_call->abort_at, deadline_in(QUIET_TIME));
	if (!agent_should_keep_waiting(pending_call->supervisor, pending_call->started_at) ||
	    !deadline_left(pending_call->abort_at))
		shutdown(pending_call->call.socket, SHUT_RDWR);
}

static int pending_call_open(struct pending_call *pending_call, struct supervisor *self,
			     struct error *err)
{
	*pending_call = (struct pending_call){
		.supervisor = self,
		.call = { .socket = netns_socket(self->netns, AF_INET, SOCK_STREAM, 0, err),
			  .cancel_fd = self->vmm.process.pidfd,
			  .on_wait = on_wait,
			  .context = pending_call },
		.started_at = deadline_in(0),
		.abort_at = NEVER,
	};
	return pending_call->call.socket < 0 ? -1 : 0;
}

int agent_handshake(struct supervisor *self, bool booted, uint64_t flags, deadline_t deadline,
		    struct error *err)
{
	autofree char *hostname = sandbox_hostname(&self->sandbox);
	autofree char *certificate = format_string(ASSETS_DIR "/%s/" CA_CERTIFICATE_FILE,
						   self->sandbox.vm_assets.authority);
	autobuf struct buf ca = { 0 };
	CLEANUP(pending_call_close) struct pending_call pending_call;
	uint64_t answer;

	if (pending_call_open(&pending_call, self, err) < 0 ||
	    (booted && file_read(self->store.dir, certificate, MIB, &ca, err) < 0))
		return -1;
	if (agent_call_handshake(&pending_call.call,
				 &(struct handshake_params){ self->sandbox.id, hostname, flags,
							     booted ? buf_string(&ca) : NULL },
				 deadline, &answer, err) < 0)
		return -1;
	if (answer & HANDSHAKE_REPLY_DISK_ERRORS)
		self->vmm.disk_error = DAMAGED_FILE_SYSTEM;
	return 0;
}

int agent_request(struct supervisor *self, enum frame_type type, uint64_t timeout_ms,
		  uint64_t *answer, struct error *err)
{
	CLEANUP(pending_call_close) struct pending_call pending_call;
	uint64_t ignored;

	if (pending_call_open(&pending_call, self, err) < 0)
		return -1;
	return agent_call_simple(&pending_call.call, type, deadline_in(timeout_ms),
				 answer ? answer : &ignored, err);
}

static int send_until(struct supervisor *self, struct buf *request, deadline_t deadline,
		      deadline_t abort_at, struct error *err)
{
	CLEANUP(pending_call_close) struct pending_call pending_call;
	uint64_t ignored;

	if (pending_call_open(&pending_call, self, err) < 0)
		return -1;
	pending_call.abort_at = abort_at;
	buf_move(&pending_call.call.out, request, request->size);
	if (agent_call_begin(&pending_call.call, deadline, &ignored, err) == 0)
		return 0;
	return deadline_left(pending_call.abort_at)
		       ? -1
		       : fail(err, STATUS_FAILED, "the guest agent does not answer");
}

int agent_send(struct supervisor *self, struct buf *request, deadline_t deadline, struct error *err)
{
	return send_until(self, request, deadline, NEVER, err);
}

int agent_send_flush(struct supervisor *self, struct buf *request, struct flush_timeout timeout,
		     struct error *err)
{
	return send_until(self, request, deadline_in(timeout.max_ms), deadline_in(timeout.usual_ms),
			  err);
}

int agent_request_flush(struct supervisor *self, enum frame_type type, struct flush_timeout timeout,
			struct error *err)
{
	autobuf struct buf request = { 0 };

	frame_end(&request, protocol_begin_request(&request, type));
	if (agent_send_flush(self, &request, timeout, err) < 0)
		return -1;
	reclaim_now(self, false);
	return 0;
}

void agent_sync(struct supervisor *self, struct flush_timeout timeout)
{
	struct error err;

	if (vm_paused(self))
		return;
	self->unsynced = agent_request_flush(self, FRAME_SYNC, timeout, &err) < 0;
	if (self->unsynced)
		log_message(self, "the guest did not sync its disk: %s", err.text);
}

static int send_second_clock_request(struct supervisor *self, uint64_t previous_reply,
				     struct error *err)
{
	const uint64_t now = realtime_ns();
	CLEANUP(pending_call_close) struct pending_call pending_call;
	uint64_t ignored;

	if (pending_call_open(&pending_call, self, err) < 0)
		return -1;

	const size_t begun = protocol_begin_request(&pending_call.call.out, FRAME_CLOCK);

	field_add_number(&pending_call.call.out, FIELD_TIME, now);
	field_add_number(&pending_call.call.out, FIELD_PREVIOUS_REPLY, previous_reply);
	frame_end(&pending_call.call.out, begun);
	return agent_call_begin(&pending_call.call, deadline_in(CLOCK_TIMEOUT), &ignored, err);
}

void agent_correct_clock(struct supervisor *self)
{
	uint64_t answer;
	struct error err;

	if (!self->clock_needs_sync || vm_paused(self) || self->end_reason)
		return;
	self->clock_needs_sync = false;
	if (agent_request(self, FRAME_CLOCK, CLOCK_TIMEOUT, &answer, &err) < 0 ||
	    (answer && !vm_paused(self) && send_second_clock_request(self, answer, &err) < 0))
		log_message(self, "the guest's clock was not set: %s", err.text);
}

int agent_grow_disk(struct supervisor *self, deadline_t deadline, struct error *err)
{
	autobuf struct buf request = { 0 };
	const size_t begun = protocol_begin_request(&request, FRAME_GROW_DISK);

	field_add_number(&request, FIELD_SIZE, self->sandbox.resources.disk_bytes);
	frame_end(&request, begun);
	return agent_send(self, &request, deadline, err);
}

static void add_startup_request(struct buf *out, const struct startup *startup)
{
	const size_t begun =
		protocol_begin_request(out, startup->init ? FRAME_START_INIT : FRAME_EXEC);

	if (startup->init) {
		field_add_string(out, FIELD_PATH, startup->init);
	} else {
		field_add_string(out, FIELD_ID, START_COMMAND_ID);
		field_add_number(out, FIELD_FLAGS,
				 COMMAND_START_UP | COMMAND_NO_INPUT | COMMAND_MERGE_STDERR);
		startup_add_context(startup, out);
		field_add_list(out, FIELD_ARG, &startup->argv);
	}
	frame_end(out, begun);
}

int agent_begin_startup(struct supervisor *self, deadline_t deadline, struct error *err)
{
	const struct startup *startup = &self->sandbox.startup;
	autobuf struct buf request = { 0 };

	add_startup_request(&request, startup);
	if (agent_send(self, &request, deadline, err) == 0)
		return 0;
	/* The guest's errno value must not look like a missing file of the store. */
	error_set_cause(err, 0);
	return fail_with_reason(err, REASON_START_FAILED, STATUS_FAILED, "cannot run the %s: %s",
				startup->init ? "init system" : "start command", err->text);
}
