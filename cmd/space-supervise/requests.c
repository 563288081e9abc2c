/* The requests of lib/sandbox/supervisor.h. Each is finished even if its sender has died. */
#include "supervisor.h"

#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "net/netns.h"
#include "policy/policy.h"
#include "store/audit.h"

struct exchange {
	const struct json *request;
	int given;  /* the descriptor that came with it, or -1 */
	int result; /* one to send with the reply, or -1 */
};

static int connect_guest(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	if (self->paused_for_room)
		room_check(self);
	if (vm_paused(self))
		return fail(err, STATUS_CONFLICT, "the sandbox is paused%s",
			    self->paused_for_room ? " until the store has room; remove a sandbox"
						  : "");
	exchange->result = netns_socket(self->netns, AF_INET, SOCK_STREAM, 0, err);
	return exchange->result < 0 ? -1 : 0;
}

static int set_paused(struct supervisor *self, bool paused, struct error *err)
{
	const bool was_paused = vm_paused(self);

	self->paused_by_request = paused;
	return vm_settle(self, was_paused, err);
}

static int pause_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return set_paused(self, true, err);
}

static int resume_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	return set_paused(self, false, err);
}

static int save_vm(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	const enum save_kind kind = json_true(exchange->request, "all") ? SAVE_ALL : SAVE_CHANGES;
	const bool was_paused = self->paused_by_request;
	struct error later;

	if (set_paused(self, true, err) < 0)
		return -1;

	const int result = vmm_save(&self->vmm, kind, exchange->given, err);

	note(self, "%s%s", result < 0 ? "not saved: " : "saved", result < 0 ? err->text : "");
	return set_paused(self, was_paused, result < 0 ? &later : err) < 0 ? -1 : result;
}

static int set_policy(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (fd_read(exchange->given, JSON_MAX_SIZE, &text, err) < 0)
		return -1;

	const int result = file_replace(self->dir, POLICY_FILE, &text, DURABLE, err);

	/* Also after a failure, which may have come after the rename. */
	gateway_reload(self);
	vm_publish(self);
	return result;
}

static int flush_log(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	gateway_read_log(self);
	return 0;
}

static const struct verb {
	const char *name;
	int (*serve)(struct supervisor *self, struct exchange *exchange, struct error *err);
} verbs[] = {
	{ "connect", connect_guest }, { "pause", pause_vm },	{ "resume", resume_vm },
	{ "save", save_vm },	      { "policy", set_policy }, { "flush", flush_log },
};

static int dispatch(struct supervisor *self, struct exchange *exchange, struct error *err)
{
	const char *verb = json_string(exchange->request, "verb", "");

	for (size_t i = 0; i < COUNT(verbs); i++)
		if (same(verbs[i].name, verb) &&
		    json_number(exchange->request, "version", UINT64_MAX) <= SUPERVISOR_VERSION)
			return verbs[i].serve(self, exchange, err);
	return fail(err, STATUS_FAILED, "its supervisor is from an older release, and cannot '%s'",
		    verb);
}

bool request_serve(struct supervisor *self, int connection, bool *awaits_removal)
{
	autoclose int given = -1;
	autojson struct json *request = json_receive(connection, MAX_SUPERVISOR_MESSAGE, &given);
	struct exchange exchange = { request, given, -1 };
	struct error err;

	if (!request)
		return false;
	/* In every version: a sandbox can always be removed. */
	if (same(json_string(request, "verb", ""), "remove")) {
		audit_act_as(json_string(request, "actor", "root"));
		vm_request_end(self, "it was removed", true);
		*awaits_removal = true;
		return true;
	}

	const bool failed = dispatch(self, &exchange, &err) < 0;

	supervisor_reply(connection, failed ? &err : NULL, exchange.result);
	close_fd(&exchange.result);
	return true;
}
