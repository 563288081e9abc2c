#include "remote/protocol.h"

#include <errno.h>
#include <signal.h>

#include "base/text.h"

#define MAX_ERRNO 4095

const int remote_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, 0 };

/*
 * This list is a trust boundary: any user can run these programs as root, with any arguments. Each
 * must reach its user's files and environment only through remote/user.h and
 * filestream/client_files.h, and must call caller_require_unconfined() before it does anything that
 * concerns the whole host.
 */
static const char *const served_tools[] = {
	"space-attach", "space-audit",	 "space-checkpoint", "space-cp",     "space-create",
	"space-df",	"space-events",	 "space-exec",	     "space-export", "space-fork",
	"space-fs",	"space-import",	 "space-inspect",    "space-kill",   "space-logs",
	"space-ls",	"space-mcp",	 "space-net",	     "space-pause",  "space-port",
	"space-ps",	"space-rm",	 "space-rollback",   "space-run",    "space-scope",
	"space-secret", "space-set",	 "space-ssh",	     "space-stats",  "space-stop",
	"space-stream", "space-suspend", "space-template",   "space-top",    "space-volume",
	"space-wait",	"space-wake",
};

bool remote_tool_is_served(const char *name)
{
	items_each(tool, served_tools, COUNT(served_tools))
		if (same(*tool, name))
			return true;
	return false;
}

bool remote_tool_only_reads(const char *name)
{
	static const char *const tools[] = { "space-audit",   "space-df", "space-events",
					     "space-inspect", "space-ls", "space-stats",
					     "space-top" };

	items_each(tool, &tools[0], COUNT(tools))
		if (same(*tool, name))
			return true;
	return false;
}

void remote_add_number(struct buf *out, enum remote_frame_type type, enum remote_field field,
		       uint64_t number)
{
	const size_t frame_start = frame_begin(out, type);

	field_add_number(out, field, number);
	frame_end(out, frame_start);
}

void remote_add_error_fields(struct buf *out, const struct error *err)
{
	field_add_number(out, REMOTE_FIELD_STATUS, err->status);
	field_add_string(out, REMOTE_FIELD_MESSAGE, err->text);
	field_add_number(out, REMOTE_FIELD_CAUSE, (uint64_t)err->cause);
}

int remote_read_error(const struct frame *frame, struct error *err)
{
	const uint64_t status = field_number(frame, REMOTE_FIELD_STATUS);
	const uint64_t cause = field_number(frame, REMOTE_FIELD_CAUSE);
	autofree char *message = field_string(frame, REMOTE_FIELD_MESSAGE);

	return fail_with_cause(err, cause <= MAX_ERRNO ? (int)cause : 0,
			       status && status < STATUS_TIMED_OUT ? (enum status)status
								   : STATUS_FAILED,
			       "%s", message ? message : "no reason was given");
}

void remote_send_failure(int socket, const struct error *err)
{
	autobuf struct buf out = { 0 };
	const size_t frame_start = frame_begin(&out, REMOTE_FAILED);

	remote_add_error_fields(&out, err);
	frame_end(&out, frame_start);
	buf_send(&out, socket);
}

int remote_violation(struct error *err)
{
	return fail_with_cause(err, EPROTO, STATUS_FAILED,
			       "invalid message between the client and the server");
}
