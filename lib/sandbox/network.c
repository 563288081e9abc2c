#include "sandbox/network.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/io.h"
#include "sandbox/supervisor.h"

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

int network_replace(int dir, const struct policy *policy, struct error *err)
{
	autojson struct json *request = supervisor_request("policy");
	autoclose int file = memfd_create(POLICY_FILE, MFD_CLOEXEC);
	autobuf struct buf text = { 0 };

	if (network_render(policy, &text, err) < 0)
		return -1;
	if (file < 0 || pwrite_all(file, text.data, text.size, 0) < 0)
		return fail_errno(err, "hold the policy");
	/* The supervisor both writes it and applies it, so that killing us cannot part the two. */
	if (supervisor_ask(dir, request, file, err) == 0)
		return 0;
	return err->cause == EPIPE ? file_replace(dir, POLICY_FILE, &text, DURABLE, err) : -1;
}
