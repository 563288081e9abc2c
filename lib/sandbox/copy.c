#include "sandbox/errand.h"

#include <unistd.h>

#include "base/text.h"
#include "tree/tree.h"

int sandbox_copy_in(const struct target *target, const char *host_path, const char *path,
		    struct copy *copy, struct error *err)
{
	const bool archive = same(host_path, "-");
	autofree char *name = tree_source_name(archive ? "." : host_path);
	autosession struct session session = SESSION_INIT;

	if (errand_begin(
		    &session, target,
		    &(struct errand_request){
			    SERVICE_RECEIVE, 0, copy->user, { path, name }, copy->workdir, NULL },
		    err) < 0)
		return -1;
	if ((archive ? tree_send_tar(&session.call, STDIN_FILENO, err)
		     : tree_send(&session.call, host_path, copy->follow, NULL, err)) < 0)
		return session_explain(&session, err);
	return errand_await(&session, NEVER, &copy->left_out, err);
}

int sandbox_copy_out(const struct target *target, const char *path, const char *host_path,
		     struct copy *copy, struct error *err)
{
	/* What it is called here is never the guest's to say. */
	autofree char *name = tree_source_name(path);
	struct destination destination = { .path = host_path, .source_name = name };
	autosession struct session session = SESSION_INIT;

	if (errand_begin(&session, target,
			 &(struct errand_request){ SERVICE_SEND,
						   copy->follow ? SERVICE_FOLLOW : 0,
						   copy->user,
						   { path },
						   copy->workdir,
						   NULL },
			 err) < 0)
		return -1;
	if ((same(host_path, "-") ? tree_receive_tar(&session.call, STDOUT_FILENO, name,
						     &destination.left_out, err)
				  : tree_receive(&session.call, &destination, err)) < 0)
		return session_explain(&session, err);
	copy->left_out += destination.left_out;
	return 0;
}
