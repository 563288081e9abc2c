#include "transfer/trial_run.h"

#include "base/text.h"
#include "ipc/supervisor.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "sandbox/remove.h"
#include "snapshot/snapshot.h"
#include "store/caller.h"
#include "tenant/quota.h"

/* A confined caller's trial counts against its quotas, from the moment that its record is saved. */
static int admit_and_save(const struct store *store, int dir, struct sandbox *blank,
			  struct error *err)
{
	const struct quota_usage more = { .memory_bytes = blank->resources.memory_bytes,
					  .cpus = blank->resources.cpus };
	autoclose int lock = -1;

	if (memory_admit(store, &blank->scope, NEW_VM_BYTES, err) < 0 ||
	    (caller_is_confined() && quota_check_scope(store, &blank->scope, more, &lock, err) < 0))
		return -1;
	if (caller_is_confined())
		COPY_INTO(blank->created_at, timestamp_now().text);
	return sandbox_save(dir, blank, UNSYNCED, err);
}

int trial_run(const struct store *store, int dir, const struct sandbox *model, struct error *err)
{
	struct sandbox blank = { .scope = model->scope,
				 .resources = model->resources,
				 .vm_assets = model->vm_assets };
	autostaging struct staging staging = { 0 };
	struct supervisor_limits limits;

	id_generate(blank.id, SANDBOX_ID_PREFIX);
	COPY_INTO(blank.digest, model->digest);
	if (supervisor_limits_load(&limits, err) < 0 ||
	    staging_open(&staging, store, blank.id, err) < 0 ||
	    admit_and_save(store, staging.dir, &blank, err) < 0 ||
	    snapshot_clone(dir, staging.dir, file_exists(dir, VMSTATE_FILE), err) < 0)
		return -1;

	autoclose int confirm_fd = supervisor_open_confirm_fd(false, err);
	const struct supervisor_args args = { blank.id, staging.dir, -1, confirm_fd };
	autoclose int owner_fd = confirm_fd < 0 ? -1 : supervisor_start(store, &args, &limits, err);
	const int result = owner_fd < 0 ? -1 : supervisor_wait_ready(owner_fd, err);

	sandbox_remove(store, staging.dir, blank.id, NULL);
	return result;
}
