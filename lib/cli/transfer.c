#include "cli/transfer.h"

#include <libgen.h>
#include <unistd.h>

#include "base/text.h"
#include "sandbox/errand.h"
#include "tree/tree.h"

int transfer_in(const struct target *target, const char *host_path, const char *path,
		struct transfer *transfer, struct error *err)
{
	const bool archive = same(host_path, "-");
	autofree char *name = tree_source_name(archive ? "." : host_path);
	autosession struct session session = SESSION_INIT;

	session.call.timeout_ms = transfer->timeout_ms;
	if (errand_begin(&session, target,
			 &(struct errand_request){ SERVICE_RECEIVE,
						   0,
						   transfer->user,
						   { path, name },
						   transfer->workdir,
						   NULL },
			 err) < 0)
		return -1;
	if ((archive ? tree_send_tar(&session.call, STDIN_FILENO, err)
		     : tree_send(&session.call, host_path, transfer->follow, NULL, err)) < 0)
		return session_explain(&session, err);
	return errand_await_synced(&session, target, &transfer->left_out, err);
}

int transfer_check_out(const char *host_path, struct error *err)
{
	autofree char *copy = copy_string(host_path);
	autofree char *inside = format_string("%s/.", dirname(copy));
	const char *existing = file_exists(AT_FDCWD, host_path) ? host_path : inside;

	return access(existing, W_OK) < 0 ? tree_failure_to_make(host_path, err) : 0;
}

/* An honest guest passes this only with holes or hard links, and a hostile one could fill the host.
 */
static int default_limit(const struct target *target, uint64_t *limit, struct error *err)
{
	autosandbox struct sandbox sandbox;

	if (sandbox_load(target->dir, &sandbox, err) < 0)
		return -1;
	*limit = sandbox.resources.disk_bytes + sandbox.resources.memory_bytes;
	return 0;
}

static int explain_out(const struct session *session, const struct transfer *transfer,
		       struct error *err)
{
	if (transfer->most_bytes || session->call.bytes <= session->call.most_bytes)
		return session_explain(session, err);
	return fail(err, err->status,
		    "%s, the size of the sandbox's disk and memory; --max-size allows more",
		    err->text);
}

int transfer_out(const struct target *target, const char *path, const char *host_path,
		 struct transfer *transfer, struct error *err)
{
	/* What it is called here is never the guest's to say. */
	autofree char *name = tree_source_name(path);
	struct destination destination = { .path = host_path, .source_name = name };
	autosession struct session session = SESSION_INIT;

	session.call.most_bytes = transfer->most_bytes;
	session.call.timeout_ms = transfer->timeout_ms;
	if (!transfer->most_bytes && default_limit(target, &session.call.most_bytes, err) < 0)
		return -1;
	if (errand_begin(&session, target,
			 &(struct errand_request){ SERVICE_SEND,
						   transfer->follow ? SERVICE_FOLLOW : 0,
						   transfer->user,
						   { path },
						   transfer->workdir,
						   NULL },
			 err) < 0)
		return -1;
	if ((same(host_path, "-") ? tree_receive_tar(&session.call, STDOUT_FILENO, name,
						     &destination.left_out, err)
				  : tree_receive(&session.call, &destination, err)) < 0)
		return explain_out(&session, transfer, err);
	transfer->left_out += destination.left_out;
	return 0;
}
