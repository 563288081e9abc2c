#include "cli/transfer.h"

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

int transfer_out(const struct target *target, const char *path, const char *host_path,
		 struct transfer *transfer, struct error *err)
{
	/* What it is called here is never the guest's to say. */
	autofree char *name = tree_source_name(path);
	struct destination destination = { .path = host_path, .source_name = name };
	autosession struct session session = SESSION_INIT;

	session.call.most_bytes = transfer->most_bytes;
	session.call.timeout_ms = transfer->timeout_ms;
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
		return session_explain(&session, err);
	transfer->left_out += destination.left_out;
	return 0;
}
