#include "sandbox/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/sysinfo.h>

#include "base/sync.h"
#include "base/text.h"
#include "layout/layout.h"
#include "record/names.h"
#include "record/state.h"
#include "sandbox/network_policy.h"
#include "sandbox/prewarmed.h"
#include "sandbox/readiness.h"
#include "sandbox/remove.h"
#include "snapshot/snapshot.h"
#include "store/audit.h"
#include "store/free_space.h"
#include "tenant/policy_check.h"
#include "tenant/quota.h"
#include "volume/attach.h"
#include "json/build.h"

/* Roughly what a guest writes as it starts. */
#define FREE_SPACE_PER_SANDBOX MIB

/*
 * Sets TEXT to the model's policy with the policy ceilings imposed. A missing or damaged policy
 * denies everything, and so needs no check.
 */
static int check_policy(const struct store *store, const struct limits_chain *chain,
			const struct sandbox *model, struct buf *text, struct error *err)
{
	autopolicy struct policy policy = { 0 };

	if (!model->policy.size || policy_parse(&model->policy, &policy, err) < 0)
		return 0;
	if (policy_impose_ceilings(chain, &policy, err) < 0 ||
	    (!*model->parent &&
	     policy_check_credentials(store, &model->scope, &policy, NULL, err) < 0))
		return -1;
	return network_policy_serialize(&policy, text, err);
}

/*
 * Fails unless the scope limits allow COUNT more sandboxes like MODEL. POLICY is set as by
 * check_policy(), and *LOCK as by quota_check().
 */
static int check_scope_limits(const struct store *store, const struct sandbox *model, size_t count,
			      struct buf *policy, int *lock, struct error *err)
{
	const struct quota_usage more = { count, count * model->resources.memory_bytes,
					  count * model->resources.cpus };
	autolimitschain struct limits_chain chain = { 0 };

	if (limits_chain_load(store, &model->scope, &chain, err) < 0 ||
	    check_policy(store, &chain, model, policy, err) < 0)
		return -1;
	return quota_check(store, &chain, more, lock, err);
}

/*
 * This check reserves nothing and is repeated later. Failing early avoids booting a base snapshot,
 * or saving a fork's parent, in vain.
 */
static int precheck_scope_limits(const struct store *store, const struct sandbox *model,
				 size_t count, struct error *err)
{
	autobuf struct buf policy = { 0 };
	autoclose int lock = -1;

	return check_scope_limits(store, model, count, &policy, &lock, err);
}

int batch_open(struct sandbox_batch *batch, const struct store *store, const struct sandbox *model,
	       size_t count, const struct supervisor_limits *limits, struct error *err)
{
	*batch = (struct sandbox_batch){ .members = allocate(count * sizeof *batch->members),
					 .slots = allocate(count * sizeof *batch->slots),
					 .opened_us = monotonic_us() };
	if (precheck_scope_limits(store, model, count, err) < 0 ||
	    free_space_check(store,
			     &(struct free_space_request){ &model->scope, PURPOSE_CREATE,
							   count * FREE_SPACE_PER_SANDBOX,
							   limits->min_free, false },
			     NULL, err) < 0 ||
	    capacity_claim(store, &limits->capacity, &model->scope, model->resources.memory_bytes,
			   batch->slots, count, err) < 0) {
		struct event_origin origin = events_origin();

		origin.cause = err->status == STATUS_NO_CAPACITY ? CAUSE_QUOTA : origin.cause;
		events_write(store, &model->scope, "refused", &origin,
			     OBJECT({ "detail", json_of_string(err->text) }));
		return -1;
	}
	while (batch->count < count)
		batch->members[batch->count++] =
			(struct batch_member){ .sandbox = sandbox_copy(model), .owner_fd = -1 };
	return 0;
}

/*
 * Once its record is written, the sandbox counts against the quotas. POLICY is the text from
 * check_scope_limits().
 */
static int write_record(struct batch_member *member, const struct buf *policy, struct error *err)
{
	struct sandbox *sandbox = &member->sandbox;

	if (policy->size) {
		buf_free(&sandbox->policy);
		buf_add(&sandbox->policy, policy->data, policy->size);
	}
	COPY_INTO(sandbox->created_at, timestamp_now().text);
	sandbox->rebooted_at = 0;
	*sandbox->reboot_reason = '\0';
	lifecycle_policy_start_ttl(&sandbox->lifecycle);
	return sandbox_save(member->staging.dir, sandbox, UNSYNCED, err);
}

static int stage_all(struct sandbox_batch *batch, const struct store *store, struct error *err)
{
	autobuf struct buf policy = { 0 };
	autoclose int lock = -1;

	if (check_scope_limits(store, &batch->members->sandbox, batch->count, &policy, &lock, err) <
	    0)
		return -1;
	items_each(member, batch->members, batch->count)
		if (staging_open(&member->staging, store, member->sandbox.id, err) < 0 ||
		    write_record(member, &policy, err) < 0)
			return -1;
	return 0;
}

static int attach_volumes(const struct batch_member *member, const struct store *store,
			  struct error *err)
{
	for (size_t i = 0; member->volumes && i < member->volumes->count; i++) {
		struct volume_request request = member->volumes->items[i];

		if (volume_attach(store, member->staging.dir, member->sandbox.id,
				  &request.attachment, request.image, UNSYNCED, err) < 0)
			return -1;
	}
	return 0;
}

static int start_member(struct batch_member *member, const struct store *store, int from,
			bool with_memory, struct supervisor_args args,
			const struct supervisor_limits *limits, struct error *err)
{
	if (snapshot_clone(from, member->staging.dir, with_memory, err) < 0 ||
	    attach_volumes(member, store, err) < 0)
		return -1;
	args.dir = member->staging.dir;
	member->owner_fd = supervisor_start(store, &args, limits, err);
	return member->owner_fd < 0 ? -1 : 0;
}

static int publish_member(struct batch_member *member, const struct store *store,
			  struct audit_receipt *receipt, struct error *err)
{
	const struct sandbox *sandbox = &member->sandbox;
	autojson struct json *record = sandbox_audit_record(
		sandbox, *sandbox->parent ? "sandbox.fork" : "sandbox.create", NULL);
	autolist struct list volumes = { 0 };

	json_add_string(record, "detail", *sandbox->parent ? sandbox->parent : sandbox->template);
	json_add_list(record, "secrets", &sandbox->secrets);
	for (size_t i = 0; member->volumes && i < member->volumes->count; i++)
		list_adopt(&volumes, attachment_format(&member->volumes->items[i].attachment));
	if (volumes.count)
		json_add_list(record, "volumes", &volumes);
	return name_publish(&member->staging, sandbox, err) < 0
		       ? -1
		       : audit_append(store, record, receipt, err);
}

/* Only a create counts towards the metrics of pools and of durations. */
static void report_created(const struct sandbox_batch *batch, const struct store *store,
			   bool pooled)
{
	items_each(member, batch->members, batch->count) {
		const struct sandbox *sandbox = &member->sandbox;

		if (*sandbox->parent)
			sandbox_event(store, sandbox, "forked", events_origin(), sandbox->parent,
				      NULL);
		else
			sandbox_event(store, sandbox, "created", events_origin(), sandbox->template,
				      OBJECT({ "pooled", json_of_bool(pooled) },
					     { "duration_us", json_of_number(monotonic_us() -
									     batch->opened_us) }));
	}
}

static int sync_member(const struct batch_member *member, const struct store *store,
		       const struct audit_receipt *receipt, struct error *err)
{
	const int dir = member->staging.dir;
	const struct sync_target targets[] = {
		{ dir, "." },
		{ dir, DISK_FILE },
		{ dir, SANDBOX_RECORD_FILE },
		{ dir, POLICY_FILE },
		{ store->dir, *member->sandbox.name ? NAMES_DIR : NULL },
		{ store->dir, receipt->path },
	};
	struct attachments volumes;

	if (attachments_load(dir, &volumes, err) < 0)
		return -1;
	/*
	 * An ephemeral sandbox needs no sync unless it has a volume's current contents: its ID is
	 * reported to nobody, and the audit record of its command also syncs the audit record of
	 * its creation.
	 */
	if (member->sandbox.ephemeral && !attachments_have_mode(&volumes, VOLUME_RW))
		return 0;
	if (sync_together(targets, COUNT(targets), err) < 0)
		return -1;
	return volumes.count ? volume_sync_attachments(store, dir, err) : 0;
}

static int launch(struct sandbox_batch *batch, const struct store *store, int from,
		  bool with_memory, const struct supervisor_limits *limits, struct error *err)
{
	/* More VMs starting at once would only keep each other from answering in time. */
	const size_t max_parallel = batch->count > 1 ? 4 * (size_t)get_nprocs() : 1;
	autoclose int limits_lock =
		scope_limits_lock(store, &batch->members->sandbox.scope, LOCK_SH, err);
	autoclose int confirm_fd = limits_lock < 0 ? -1 : supervisor_open_confirm_fd(false, err);
	struct audit_receipt receipt = { 0 };

	if (confirm_fd < 0 || stage_all(batch, store, err) < 0)
		return -1;
	for (size_t started = 0, ready = 0; ready < batch->count; ready++) {
		for (; started < batch->count && started < ready + max_parallel; started++) {
			struct batch_member *member = &batch->members[started];
			const struct supervisor_args args = { member->sandbox.id, -1,
							      batch->slots[started], confirm_fd };

			if (start_member(member, store, from, with_memory, args, limits, err) < 0)
				return -1;
		}
		if (supervisor_wait_ready(batch->members[ready].owner_fd, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < batch->count; i++)
		if (publish_member(&batch->members[i], store, &receipt, err) < 0)
			return -1;
	items_each(member, batch->members, batch->count)
		if (sync_member(member, store, &receipt, err) < 0)
			return -1;
	report_created(batch, store, false);
	return eventfd_write(confirm_fd, 1) < 0 ? fail_errno(err, "cannot notify the supervisors")
						: 0;
}

/* Removes the members that were staged or started. */
static void batch_undo(struct sandbox_batch *batch, const struct store *store)
{
	items_each(member, batch->members, batch->count) {
		if (member->owner_fd >= 0)
			sandbox_remove(store, member->staging.dir, member->sandbox.id, NULL);
		close_fd(&member->owner_fd);
		staging_close(&member->staging);
	}
}

int batch_launch(struct sandbox_batch *batch, const struct store *store, int from, bool with_memory,
		 const struct supervisor_limits *limits, struct error *err)
{
	if (launch(batch, store, from, with_memory, limits, err) < 0) {
		batch_undo(batch, store);
		return -1;
	}
	for (size_t i = 0; i < batch->count && !with_memory; i++)
		readiness_wait_or_warn(batch->members[i].staging.dir, &batch->members[i].sandbox);
	return 0;
}

static int stage_prewarmed(struct batch_member *member, const struct store *store,
			   struct error *err)
{
	autobuf struct buf policy = { 0 };
	autoclose int lock = -1;

	if (check_scope_limits(store, &member->sandbox, 1, &policy, &lock, err) < 0)
		return -1;
	member->owner_fd = prewarmed_take(&member->staging, store, &member->sandbox, err);
	return member->owner_fd < 0 ? -1 : write_record(member, &policy, err);
}

static int claim(struct sandbox_batch *batch, const struct store *store,
		 const struct supervisor_limits *limits, struct error *err)
{
	struct batch_member *member = batch->members;
	autoclose int limits_lock =
		scope_limits_lock(store, &batch->members->sandbox.scope, LOCK_SH, err);
	struct audit_receipt receipt = { 0 };

	if (limits_lock < 0 || stage_prewarmed(member, store, err) < 0 ||
	    attach_volumes(member, store, err) < 0 ||
	    prewarmed_begin_claim(member->owner_fd, *batch->slots, limits, err) < 0)
		return -1;

	/*
	 * Waiting for the disk and waiting for the guest take about equally long, so they are
	 * overlapped.
	 */
	const bool is_durable = publish_member(member, store, &receipt, err) == 0 &&
				sync_member(member, store, &receipt, err) == 0;
	/*
	 * The reply is read even after a failure, whose cause may be that the supervisor has
	 * removed the sandbox.
	 */
	autoclose int confirm_fd = prewarmed_finish_claim(member->owner_fd, err);

	if (confirm_fd < 0 || !is_durable)
		return -1;
	report_created(batch, store, true);
	return eventfd_write(confirm_fd, 1) < 0 ? fail_errno(err, "cannot notify the supervisor")
						: 0;
}

int batch_claim_prewarmed(struct sandbox_batch *batch, const struct store *store,
			  const struct supervisor_limits *limits, struct error *err)
{
	if (claim(batch, store, limits, err) == 0)
		return 0;
	batch_undo(batch, store);
	return -1;
}

void batch_free(struct sandbox_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		staging_close(&batch->members[i].staging);
		close_fd(&batch->slots[i]);
		close_fd(&batch->members[i].owner_fd);
		sandbox_free(&batch->members[i].sandbox);
	}
	free(batch->members);
	free(batch->slots);
	*batch = (struct sandbox_batch){ 0 };
}
