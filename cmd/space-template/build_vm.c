/*
 * The VMs in which a build's steps run. Each is an ephemeral sandbox, which is removed when this
 * process exits.
 */
#include "build.h"

#include "base/extent.h"
#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "sandbox/remove.h"

/* Waits for capacity, if the job says so. */
static int claim_capacity(struct build_vm *vm, const struct build *build,
			  const struct sandbox *model, struct error *err)
{
	struct wait_options wait = build->job->vm_options.wait;

	while (memory_admit(build->store, &model->scope, NEW_VM_BYTES, err) < 0 ||
	       batch_open(&vm->batch, build->store, model, 1, &build->limits, err) < 0) {
		batch_free(&vm->batch);
		if (!wait_for_capacity(&wait, err))
			return -1;
	}
	return 0;
}

int build_vm_start(struct build_vm *vm, const struct build *build, const struct build_stage *stage,
		   bool offline, struct error *err)
{
	const struct store *store = build->store;
	autosandbox struct sandbox model = sandbox_copy(&build->model);
	autoclose int source = dir_open(store->dir, stage->path, err);
	autostaging struct staging start = { 0 };

	build_vm_close(vm);
	id_generate(model.id, SANDBOX_ID_PREFIX);
	COPY_INTO(model.digest, stage->id);
	model.resources = stage->size;
	if (offline)
		buf_free(&model.policy);
	if (source < 0 || staging_open(&start, store, NULL, err) < 0 ||
	    extent_clone(source, DISK_FILE, start.dir, DISK_FILE, err) < 0 ||
	    extent_resize(start.dir, DISK_FILE, stage->size.disk_bytes, err) < 0 ||
	    claim_capacity(vm, build, &model, err) < 0 ||
	    batch_launch(&vm->batch, store, start.dir, false, &build->limits, err) < 0)
		return -1;

	const char *id = vm->batch.members->sandbox.id;

	vm->target = (struct sandbox_ref){ store, sandbox_open_dir(store, id, err), id };
	COPY_INTO(vm->step_id, stage->id);
	return vm->target.dir < 0 ? -1 : 0;
}

int build_vm_sync(const struct build_vm *vm, bool shut_down, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct buf *out = &guest_call.call.out;
	uint64_t flags;

	frame_end(out, protocol_begin_request(out, shut_down ? FRAME_SHUT_DOWN : FRAME_SYNC));
	if (guest_call_begin(&guest_call, vm->target.dir, &flags, err) < 0)
		return -1;
	/* Free the blocks of files that were written and deleted, to keep them out of the step. */
	if (shut_down)
		supervisor_reclaim(vm->target.dir);
	return 0;
}

int build_vm_expose_run(const struct sandbox_ref *target, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct buf *out = &guest_call.call.out;
	uint64_t flags;

	frame_end(out, protocol_begin_request(out, FRAME_UNMOUNT_RUN));
	return guest_call_begin(&guest_call, target->dir, &flags, err);
}

void build_vm_close(struct build_vm *vm)
{
	struct sandbox_ref *target = &vm->target;

	if (target->store && target->dir >= 0) {
		sandbox_remove(target->store, target->dir, target->id, NULL);
		close_fd(&target->dir);
	}
	batch_free(&vm->batch);
	*vm = (struct build_vm){ 0 };
}

int build_vm_begin_copy(struct guest_call *guest_call, const struct sandbox_ref *target,
			const struct copy_destination *location, struct error *err)
{
	return guest_service_begin(guest_call, target,
				   &(struct guest_service_request){
					   .service = SERVICE_INSTALL,
					   .flags = SERVICE_DISK_ONLY,
					   .operands = { location->path, location->name,
							 location->owner, location->mode },
				   },
				   err);
}

int build_vm_finish_copy(struct guest_call *guest_call, int result, struct error *err)
{
	uint64_t left_out = 0;

	if (result < 0)
		return guest_call_explain_error(guest_call, err);
	if (guest_service_wait(guest_call, NEVER, &left_out, err) < 0)
		return -1;
	if (left_out)
		warning_report(
			REASON_SETTING_IGNORED,
			"skipped %ju special file(s), such as sockets, that cannot be copied",
			(uintmax_t)left_out);
	return 0;
}
