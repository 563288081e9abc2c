#include "sandbox/volume_helper.h"

#include "base/text.h"
#include "sandbox/create.h"
#include "sandbox/network_policy.h"
#include "sandbox/remove.h"
#include "json/build.h"

#define HELPER_LABEL "space.volume-helper"

int volume_helper_start(struct volume_helper *helper, const struct store *store,
			const struct scope *scope, const struct volume_requests *volumes,
			struct error *err)
{
	const char *name = volumes->items[0].attachment.name;
	autojson struct json *changes =
		OBJECT({ "labels", OBJECT({ HELPER_LABEL, json_of_string(name) }) });
	autosandbox struct sandbox sandbox = { 0 };
	autobuf struct buf no_network = { 0 };

	if (network_policy_serialize(&(struct policy){ 0 }, &no_network, err) < 0)
		return -1;
	helper->owner_fd = sandbox_create(store,
					  &(struct create_params){ .scope = *scope,
								   .changes = changes,
								   .policy = no_network,
								   .volumes = volumes,
								   .ephemeral = true },
					  &sandbox, err);
	if (helper->owner_fd < 0)
		return fail_context(err, "cannot start a sandbox to mount volume %s", name);
	COPY_INTO(helper->id, sandbox.id);
	helper->ref =
		(struct sandbox_ref){ store, sandbox_open_dir(store, helper->id, err), helper->id };
	return helper->ref.dir < 0 ? -1 : 0;
}

int volume_helper_end(struct volume_helper *helper, struct error *err)
{
	const int result = helper->ref.dir < 0
				   ? 0
				   : sandbox_remove_nowait(helper->ref.store, helper->ref.dir,
							   helper->id, err);

	close_fd(&helper->ref.dir);
	close_fd(&helper->owner_fd);
	return result;
}

void volume_helper_close(struct volume_helper *helper)
{
	struct error ignored;

	volume_helper_end(helper, &ignored);
}
