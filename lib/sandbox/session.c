#include "sandbox/session.h"

#include <errno.h>

#include "sandbox/state.h"
#include "sandbox/supervisor.h"

#define ANSWER_TIME SECONDS(120)

static int not_running(int dir, struct error *err)
{
	const struct status_report report = state_read(dir);

	if (report.state == STATE_RUNNING)
		return fail(err, STATUS_CONFLICT, "the sandbox is stopping");
	return fail(err, STATUS_CONFLICT, "the sandbox is %s: %s", state_names[report.state],
		    report.reason);
}

int session_begin(struct session *session, int dir, uint64_t *flags, struct error *err)
{
	const deadline_t deadline = deadline_in(ANSWER_TIME);
	autojson struct json *request = supervisor_request("connect");
	struct call *call = &session->call;

	call->cancel = supervisor_connect(dir);
	if (call->cancel < 0)
		return not_running(dir, err);
	if (supervisor_call(call->cancel, request, -1, &call->socket, deadline, err) < 0)
		return err->cause == EPIPE ? not_running(dir, err) : -1;
	return call_begin(call, deadline, flags, err) < 0 ? session_explain(session, err) : 0;
}

int session_explain(const struct session *session, struct error *err)
{
	if (err->cause != ECANCELED)
		return -1;
	supervisor_read_reply(session->call.cancel, NULL, 0, err);
	return fail_in(err, "the sandbox stopped before the command ended");
}

void session_close(struct session *session)
{
	call_close(&session->call);
	close_fd(&session->call.cancel);
}
