#include "sandbox/network.h"

#include <errno.h>
#include <sys/file.h>

#include "sandbox/reach.h"

int network_load(int dir, struct policy *policy, struct error *err)
{
	if (policy_load(dir, POLICY_FILE, policy, err) == 0 || err->cause == ENOENT)
		return 0;
	return fail(err, STATUS_FAILED,
		    "its policy is damaged, so all is denied until space-net set replaces it: %s",
		    err->text);
}

int network_lock(int dir, struct error *err)
{
	autoclose int lock = file_open(dir, "policy.lock", O_RDONLY | O_CREAT, err);

	if (lock >= 0 && flock(lock, LOCK_EX) < 0)
		return fail_errno(err, "lock the policy");
	return take_fd(&lock);
}

int network_render(const struct policy *policy, struct buf *text, struct error *err)
{
	autojson struct json *value = policy_to_json(policy);

	json_write_indented(text, value);
	buf_add_string(text, "\n");
	return text->size > JSON_MAX_SIZE
		       ? fail(err, STATUS_INVALID, "the policy is longer than the limit of 4M")
		       : 0;
}

int network_store(int dir, const struct buf *text, struct error *err)
{
	if (text->size)
		return file_replace(dir, POLICY_FILE, text, DURABLE, err);
	return tree_remove(dir, POLICY_FILE, err) < 0 ? -1 : file_sync(dir, ".", err);
}

static int deliver(const struct store *store, int dir, const char *id, const struct buf *text,
		   struct error *err)
{
	autojson struct json *request = supervisor_request("policy");
	autoclose int file = file_in_memory(text, err);
	autoclose int lock = -1;

	/* The supervisor both writes it and applies it, so that killing us cannot part the two. */
	if (file < 0 || sandbox_reach(store, dir, id, request, file, &lock, err) < 0)
		return -1;
	return lock < 0 ? 0 : network_store(dir, text, err);
}

int network_replace(const struct store *store, int dir, const char *id, const struct policy *policy,
		    struct error *err)
{
	autobuf struct buf text = { 0 };

	return network_render(policy, &text, err) < 0 ? -1 : deliver(store, dir, id, &text, err);
}

int network_remove(const struct store *store, int dir, const char *id, struct error *err)
{
	return deliver(store, dir, id, &(struct buf){ 0 }, err);
}
