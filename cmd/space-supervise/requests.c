/*
 * Serves the requests of lib/ipc/supervisor.h. A request is completed even if its sender has died.
 */
#include "supervisor.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "net/netns.h"
#include "record/idle.h"
#include "sandbox/network_policy.h"
#include "sandbox/update.h"
#include "store/audit.h"

struct exchange {
	const struct json *request;
	int request_fd; /* the descriptor that came with the request, or -1 */
	int reply_fd;	/* a descriptor to send with the reply, or -1 */
	bool claimed;
};

static int refuse_for_memory(struct error *err)
{
	error_set(err, STATUS_NO_CAPACITY,
		  "the sandbox is paused because " MEMORY_IS_LOW
		  "; suspend or remove some sandboxes, or try again later");
	error_set_cause(err, EAGAIN);
	error_set_reason(err, REASON_MEMORY_LOW);
	return -1;
}

static int refuse_as_stopping(struct error *err)
{
	return fail_try_later(err, "the sandbox is being stopped; try again later");
}

static int require_running(struct supervisor *self, struct error *err)
{
	if (self->idle.beyond_limits)
		return refuse_as_stopping(err);
	if (self->pause_reason)
		return fail_with_cause(err, ENOTCONN, STATUS_CONFLICT, "the sandbox is paused");
	if (self->paused_for_disk_space)
		disk_space_check(self);
	if (self->paused_for_disk_space)
		return disk_space_paused_error(self, true, err);
	return self->paused_for_memory ? refuse_for_memory(err) : 0;
}

static int connect_guest(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	if (require_running(self, err) < 0)
		return -1;
	if (*self->disk_error && self->mode != START_RESCUE)
		add_reply_warning(self, REASON_DISK_FAILED, DISK_FAILED_FORMAT, self->disk_error);
	agent_correct_clock(self);
	exchange->reply_fd = netns_socket(self->netns, AF_INET, SOCK_STREAM, 0, err);
	return exchange->reply_fd < 0 ? -1 : 0;
}

static int pause_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	idle_query_before_pause(self);
	return vmm_set_foreground(&self->vmm, err) < 0 ? -1 : vm_set_paused(self, ON_REQUEST, err);
}

static int wake_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	if (self->idle.beyond_limits)
		return refuse_as_stopping(err);
	if (self->paused_for_disk_space) {
		disk_space_grant_exception(self, PURPOSE_GUEST_CLEANUP);
		disk_space_check(self);
	}
	if (self->paused_for_disk_space)
		return disk_space_paused_error(self, false, err);
	if (self->paused_for_memory && !self->pause_reason)
		return refuse_for_memory(err);
	idle_restart(self);
	return vm_set_paused(self, NULL, err);
}

static int suspend_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	const bool until_boot = json_true(exchange->request, "until_boot");
	const enum suspend_mode mode = !until_boot ? SUSPEND_NORMAL
				       : json_true(exchange->request, "may_stop")
					       ? SUSPEND_FOR_SHUTDOWN
					       : SUSPEND_UNTIL_BOOT;
	const char *reason = until_boot ? "the host shut down" : ON_REQUEST;

	if (json_true(exchange->request, "rollback"))
		return end_for_rollback(self, true, err);
	idle_query_before_pause(self);
	if (until_boot && self->mode == START_RESCUE)
		return shut_down_with_host(self, reason, err);
	return suspend_and_end(self, reason, mode, err);
}

static int stop_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	if (json_true(exchange->request, "rollback"))
		return end_for_rollback(self, false, err);
	if (json_true(exchange->request, "now"))
		return end_immediately(self, ON_REQUEST, err);
	idle_query_before_pause(self);
	return shut_down_and_end(self, ON_REQUEST, err);
}

static int save_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return save_snapshot(
		self, exchange->request_fd,
		json_true(exchange->request, "all") ? SAVE_ALL : SAVE_CHANGES, UNSYNCED,
		json_true(exchange->request, "quickly") ? SHORT_FLUSH_TIMEOUT : LONG_FLUSH_TIMEOUT,
		err);
}

static int take_checkpoint(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return save_checkpoint(self, json_string(exchange->request, "name", ""), err);
}

static int remove_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	audit_set_actor(json_string(exchange->request, "actor", "root"));
	remove_and_end(self, "the sandbox was removed");
	return 0;
}

static int update_record(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	autojson struct json *changes =
		json_load(AT_FDCWD, fd_path(exchange->request_fd).text, err);
	autosandbox struct sandbox updated = { 0 };
	const uint64_t interval = self->sandbox.lifecycle.checkpoint_ms;
	const deadline_t checkpoint = self->timers.checkpoint;

	if (!changes || sandbox_update_record(&self->store, self->dir, changes, &updated, err) < 0)
		return -1;

	const bool needs_keeper = updated.secrets.count && !self->sandbox.secrets.count;

	sandbox_free(&self->sandbox);
	self->sandbox = sandbox_copy(&updated);
	timers_restart(self);
	if (interval == updated.lifecycle.checkpoint_ms)
		self->timers.checkpoint = checkpoint;
	if (idle_clock_restarted_by(changes) ||
	    (self->idle.stopping && json_get(changes, "ttl_ms")))
		idle_restart(self);
	if (needs_keeper)
		gateway_reload(self);
	vm_publish_status(self);
	if (rate_limit_enforce(self, err) < 0 ||
	    vmm_limit_cpu(&self->vmm, updated.lifecycle.cpu_percent, err) < 0)
		return -1;
	if (json_get(changes, "disk_bytes") && drives_grow_root(self, err) < 0)
		add_reply_warning(self, REASON_NEXT_BOOT, GROWS_AT_NEXT_BOOT_FORMAT, err->text);
	return 0;
}

static int attach_volume(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return require_running(self, err) < 0
		       ? -1
		       : volumes_attach(self, exchange->request, exchange->request_fd, err);
}

static int detach_volume(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return require_running(self, err) < 0 ? -1 : volumes_detach(self, exchange->request, err);
}

static int grow_volume(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return require_running(self, err) < 0 ? -1 : volumes_grow(self, exchange->request, err);
}

static int set_policy(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (fd_read(exchange->request_fd, JSON_MAX_SIZE, &text, err) < 0)
		return -1;

	const int result = network_policy_save(self->dir, &text, err);

	/*
	 * Reload even after a failure, which may have happened after the new file was renamed into
	 * place.
	 */
	gateway_reload(self);
	vm_publish_status(self);
	return result;
}

static int flush_log(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	gateway_read_log(self);
	return 0;
}

static int reclaim(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	reclaim_now(self, true);
	return 0;
}

static int relieve(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	memory_pressure_relieve(self, json_true(exchange->request, "idle"));
	return 0;
}

static int claim(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	if (prewarmed_become_sandbox(self, exchange->request, exchange->request_fd, err) < 0)
		return -1;
	exchange->claimed = true;
	exchange->reply_fd = fcntl(CONFIRM_FD, F_DUPFD_CLOEXEC, 0);
	return 0;
}

static const struct verb {
	const char *name;
	int (*serve)(struct supervisor *self, struct exchange *exchange, struct error *err);
} verbs[] = {
	{ "connect", connect_guest },
	{ "pause", pause_vm },
	{ "wake", wake_vm },
	{ "suspend", suspend_vm },
	{ "stop", stop_vm },
	{ "save", save_vm },
	{ "checkpoint", take_checkpoint },
	{ "remove", remove_vm },
	{ "set", update_record },
	{ "attach", attach_volume },
	{ "detach", detach_volume },
	{ "grow-volume", grow_volume },
	{ "policy", set_policy },
	{ "flush", flush_log },
	{ "claim", claim },
	{ "relieve", relieve },
	{ "reclaim", reclaim },
};

static int dispatch(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	const char *verb = json_string(exchange->request, "verb", "");
	/* "remove" is accepted with any version, so that a sandbox can always be removed. */
	const bool understood =
		json_number(exchange->request, "version", UINT64_MAX) <= SUPERVISOR_VERSION ||
		same(verb, "remove");

	for (size_t i = 0; i < COUNT(verbs) && understood; i++)
		if (same(verbs[i].name, verb))
			return verbs[i].serve(self, exchange, err);
	return fail(err, STATUS_FAILED, "the sandbox's supervisor is too old for the request '%s'",
		    verb);
}

bool request_would_kill(int connection, bool with_removals)
{
	char text[MAX_SUPERVISOR_MESSAGE];
	const ssize_t size = recv(connection, text, sizeof text, MSG_PEEK | MSG_DONTWAIT);
	autojson struct json *request = size > 0 ? json_parse(text, (size_t)size, NULL) : NULL;
	const char *verb = json_string(request, "verb", "");

	return (with_removals && same(verb, "remove")) ||
	       (same(verb, "stop") && json_true(request, "now"));
}

enum request_outcome request_serve(struct supervisor *self, int connection)
{
	autoclose int request_fd = -1;
	autojson struct json *request =
		json_receive(connection, MAX_SUPERVISOR_MESSAGE, &request_fd);
	struct exchange exchange = { request, request_fd, -1, false };
	struct error err;

	if (!request)
		return REQUEST_CLOSED;
	/* Discard any warnings from timer actions, which are not meant for this tool. */
	json_free(&self->warnings);
	vm_set_origin(self, CAUSE_REQUEST, json_string(request, "actor", NULL));

	const bool failed = dispatch(self, &exchange, &err) < 0;
	autoclose int reply_fd = exchange.reply_fd;

	if (self->end_reason && !failed)
		return REQUEST_REPLY_AT_END;
	/*
	 * This EPIPE comes from the VMM's socket. The tool would take it to mean that the
	 * supervisor has exited, and retry.
	 */
	if (failed && err.cause == EPIPE)
		err.cause = 0;
	send_reply(self, connection, failed ? &err : NULL, reply_fd);
	return exchange.claimed ? REQUEST_CLAIMED
	       : reply_fd < 0	? REQUEST_DONE
				: REQUEST_USES_GUEST;
}
