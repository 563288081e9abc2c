#include "proxy.h"

#include <errno.h>

#include "base/text.h"
#include "guest_files.h"
#include "host_key.h"
#include "server.h"
#include "tool/exec_request.h"

struct proxy {
	const struct sandbox_ref *target;
	struct sandbox sandbox;
	struct ssh_server server;
	struct exec_options options;
	struct guest_call guest;
};

static void proxy_free(struct proxy *proxy)
{
	sandbox_free(&proxy->sandbox);
	ssh_server_free(&proxy->server);
	list_free(&proxy->options.env);
	guest_call_close(&proxy->guest);
}

/* The key is in the environment because space-ps shows a command's arguments. */
static int add_host_key(struct proxy *proxy, struct error *err)
{
	autobuf struct buf variable = { 0 };
	struct host_key key;

	if (host_key_derive(proxy->target, &key, err) < 0)
		return -1;
	buf_add_string(&variable, HOST_KEY_VARIABLE "=");
	host_key_add_private(&variable, &key);
	list_add(&proxy->options.env, buf_string(&variable));
	return 0;
}

static int start_launcher(struct proxy *proxy, struct error *err)
{
	autofree char *launcher =
		format_string(GUEST_PARENT_DIR "/%s/" LAUNCHER_FILE, proxy->server.dir_name);
	struct buf *out = &proxy->guest.call.out;
	char id[ID_SIZE];
	uint64_t flags;

	guest_call_close(&proxy->guest);
	proxy->guest = (struct guest_call)GUEST_CALL_INIT;
	id_generate(id, COMMAND_ID_PREFIX);

	const size_t frame_start = protocol_begin_request(out, FRAME_EXEC);

	field_add_string(out, FIELD_ID, id);
	exec_request_add_fields(out, &proxy->sandbox, &proxy->options, false,
				(char *const[]){ launcher, NULL });
	return exec_request_end(out, frame_start, err) < 0
		       ? -1
		       : guest_call_begin_waking(&proxy->guest, proxy->target, &flags, err);
}

/* While the launcher is being copied, it may be open for writing, or not yet executable. */
static bool is_not_installed(const struct error *err)
{
	return err->status == STATUS_NO_COMMAND ||
	       (err->status == STATUS_CANNOT_RUN &&
		(err->cause == EACCES || err->cause == ETXTBSY));
}

static int start_server(struct proxy *proxy, struct error *err)
{
	if (start_launcher(proxy, err) == 0)
		return 0;
	if (!is_not_installed(err))
		return -1;

	autofree char *lock_name = format_string("ssh %s", proxy->target->id);
	autoclose int lock = store_lock(proxy->target->store, lock_name, err);

	if (lock < 0)
		return -1;
	/* The previous holder of the lock may have installed the server. */
	if (start_launcher(proxy, err) == 0)
		return 0;
	if (!is_not_installed(err) || ssh_server_install(&proxy->server, proxy->target, err) < 0)
		return -1;
	return start_launcher(proxy, err);
}

int proxy_run(const struct sandbox_ref *target, const char *user, struct error *err)
{
	CLEANUP(proxy_free)
	struct proxy proxy = { .target = target, .options.user = user, .guest = GUEST_CALL_INIT };
	struct command_result result;

	if (ssh_server_find(&proxy.server, err) < 0 ||
	    sandbox_load(target->dir, &proxy.sandbox, err) < 0 || add_host_key(&proxy, err) < 0 ||
	    sandbox_audit(target->store, &proxy.sandbox, "sandbox.ssh", user, err) < 0 ||
	    start_server(&proxy, err) < 0)
		return -1;
	if (relay_run(&proxy.guest.call, &(struct relay_options){ .input = true }, &result, err) <
	    0)
		return guest_call_explain_error(&proxy.guest, err);
	return result.status;
}
