#include "sandbox/network_policy.h"

#include <errno.h>

#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "sandbox/lock.h"
#include "tenant/policy_check.h"

int network_policy_load(int dir, struct policy *policy, struct error *err)
{
	if (policy_load(dir, POLICY_FILE, policy, err) == 0 || err->cause == ENOENT)
		return 0;
	return fail(
		err, STATUS_FAILED,
		"the network policy is damaged, so all traffic is denied: %s; replace the policy with space-net set",
		err->text);
}

int network_policy_lock(int dir, struct error *err)
{
	return file_lock(dir, POLICY_LOCK_FILE, O_RDONLY | O_CREAT, LOCK_EX, err);
}

int network_policy_serialize(const struct policy *policy, struct buf *text, struct error *err)
{
	autojson struct json *value = policy_to_json(policy);

	json_write_indented(text, value);
	buf_add_string(text, "\n");
	return text->size > JSON_MAX_SIZE
		       ? fail(err, STATUS_INVALID, "the network policy is larger than 4 MiB")
		       : 0;
}

int network_policy_save(int dir, const struct buf *text, struct error *err)
{
	if (text->size)
		return file_replace(dir, POLICY_FILE, text, DURABLE, err);
	return tree_remove(dir, POLICY_FILE, err) < 0 ? -1 : file_sync(dir, ".", err);
}

static int install_policy(const struct store *store, int dir, const char *id,
			  const struct buf *text, struct error *err)
{
	autojson struct json *request = supervisor_new_request("policy");
	autoclose int file = memfd_from_buf(text, err);
	autoclose int lock = -1;

	/*
	 * The supervisor both stores and applies the policy, so that killing this process cannot
	 * leave the two different.
	 */
	if (file < 0 || sandbox_request_or_lock(store, dir, id, request, file, &lock, err) < 0)
		return -1;
	return lock < 0 ? 0 : network_policy_save(dir, text, err);
}

int network_policy_check(const struct store *store, int dir, struct policy *policy,
			 struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autolimitschain struct limits_chain chain = { 0 };
	autopolicy struct policy old = { 0 };

	if (sandbox_load(dir, &sandbox, err) < 0)
		return err->cause == ENOENT
			       ? fail(err, STATUS_NOT_FOUND, "the sandbox has just been removed")
			       : -1;
	if (policy->credentials.count || policy->headers.count)
		network_policy_load(dir, &old, err);
	if (limits_chain_load(store, &sandbox.scope, &chain, err) < 0 ||
	    policy_impose_ceilings(&chain, policy, err) < 0)
		return -1;
	return policy_check_credentials(store, &sandbox.scope, policy, &old, err);
}

static int lock_limits_shared(const struct store *store, int dir, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };

	/* If the record cannot be read, the caller's next step reports that. */
	sandbox_load(dir, &sandbox, NULL);
	return scope_limits_lock(store, &sandbox.scope, LOCK_SH, err);
}

int network_policy_replace(const struct store *store, int dir, const char *id,
			   const struct policy *policy, struct error *err)
{
	autojson struct json *value = policy_to_json(policy);
	autoclose int limits_lock = lock_limits_shared(store, dir, err);
	autopolicy struct policy checked = { 0 };
	autobuf struct buf text = { 0 };

	if (limits_lock < 0 || policy_from_json(value, &checked, err) < 0 ||
	    network_policy_check(store, dir, &checked, err) < 0 ||
	    network_policy_serialize(&checked, &text, err) < 0)
		return -1;
	return install_policy(store, dir, id, &text, err);
}

int network_policy_remove(const struct store *store, int dir, const char *id, struct error *err)
{
	/*
	 * Without this lock, network_policy_clip() could write back the old policy that it has
	 * already read.
	 */
	autoclose int limits_lock = lock_limits_shared(store, dir, err);

	return limits_lock < 0 ? -1 : install_policy(store, dir, id, &(struct buf){ 0 }, err);
}

/*
 * An editor that was killed has released its locks, but its request may still be in the
 * supervisor's queue. A round trip waits for that request.
 */
static int wait_for_pending_edits(const struct store *store, int dir, const char *id,
				  struct error *err)
{
	autojson struct json *request = supervisor_new_request("flush");
	autoclose int lock = -1;

	return sandbox_request_or_lock(store, dir, id, request, -1, &lock, err);
}

int network_policy_clip(const struct store *store, int dir, const struct sandbox *sandbox,
			const struct ceiling *ceiling, struct error *err)
{
	autopolicy struct policy policy = { 0 };
	autobuf struct buf before = { 0 };
	autobuf struct buf after = { 0 };

	if (wait_for_pending_edits(store, dir, sandbox->id, err) < 0)
		return -1;
	/* A missing or damaged policy already denies everything. */
	if (policy_load(dir, POLICY_FILE, &policy, err) < 0)
		return err->cause && err->cause != ENOENT ? -1 : 0;
	network_policy_serialize(&policy, &before, NULL);
	ceiling_clip(ceiling, &policy);
	if (network_policy_serialize(&policy, &after, NULL) < 0) {
		policy_free(&policy);
		buf_free(&after);
		network_policy_serialize(&policy, &after, NULL);
	}
	if (same(buf_string(&before), buf_string(&after)))
		return 0;
	sandbox_audit(store, sandbox, "sandbox.net", "clipped to a new ceiling", NULL);
	return install_policy(store, dir, sandbox->id, &after, err);
}
