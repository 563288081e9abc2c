#include "sandbox/volume_change.h"

#include <errno.h>

#include "layout/layout.h"
#include "sandbox/guest_call.h"
#include "sandbox/lock.h"
#include "sandbox/volume_request.h"
#include "store/free_space.h"
#include "volume/attach.h"
#include "json/build.h"

/* Another process may suspend the sandbox again after each wake. */
#define MAX_WAKES 8

/*
 * Like sandbox_request_or_lock(), but the caller gets the lock only if the sandbox is stopped.
 * Frees REQUEST.
 */
static int request_or_lock_stopped(const struct sandbox_ref *target, struct json *request, int fd,
				   int *lock, struct error *err)
{
	autojson struct json *owned = request;

	for (int wakes = 0;; wakes++) {
		if (sandbox_request_or_lock(target->store, target->dir, target->id, owned, fd, lock,
					    err) == 0) {
			if (*lock < 0 || !file_exists(target->dir, VMSTATE_FILE))
				return 0;
			close_fd(lock);
		} else if (err->cause != ENOTCONN) {
			return -1;
		}
		if (wakes == MAX_WAKES || !guest_call_may_wake())
			return fail_with_cause(
				err, ENOTCONN, STATUS_CONFLICT,
				"the sandbox must be running or stopped to change its volumes");
		if (sandbox_wake(target, WAKE_WARM, err) < 0 && err->cause != ENOTCONN)
			return -1;
	}
}

static struct json *new_request(const char *verb, const char *key, struct json *value)
{
	struct json *request = supervisor_new_request_since(verb, VOLUMES_SUPERVISOR_VERSION);

	json_add(request, key, value);
	return request;
}

static int audit(const struct sandbox_ref *target, const char *action,
		 const struct attachment *attachment, struct error *err)
{
	autofree char *detail = attachment_format(attachment);

	return sandbox_audit_dir(target->store, target->dir, action, detail, err);
}

static int attach(const struct sandbox_ref *target, struct volume_request *volume,
		  struct error *err)
{
	struct attachment *attachment = &volume->attachment;
	autoclose int lock = -1;

	if (audit(target, "sandbox.attach-volume", attachment, err) < 0 ||
	    request_or_lock_stopped(
		    target, new_request("attach", "attachment", attachment_to_json(attachment)),
		    volume->image, &lock, err) < 0)
		return -1;
	return lock < 0 ? 0
			: volume_attach(target->store, target->dir, target->id, attachment,
					volume->image, DURABLE, err);
}

int sandbox_attach_volumes(const struct sandbox_ref *target, const struct json *specs,
			   struct error *err)
{
	autovolumerequests struct volume_requests volumes = { 0 };
	autosandbox struct sandbox sandbox = { 0 };

	if (!json_first(specs))
		return 0;
	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    require_free_space_for(target->store, &sandbox.scope, 0, err) < 0 ||
	    volume_requests_add_all(&volumes, target->store, &sandbox.scope, specs, err) < 0)
		return -1;
	items_each(volume, &volumes.items[0], volumes.count)
		if (attach(target, volume, err) < 0)
			return -1;
	return 0;
}

int sandbox_detach_volume(const struct sandbox_ref *target, const char *reference,
			  struct error *err)
{
	struct attachment attachment;
	autoclose int lock = -1;

	if (volume_find_attached(target->dir, reference, &attachment, err) < 0 ||
	    audit(target, "sandbox.detach-volume", &attachment, err) < 0 ||
	    request_or_lock_stopped(target,
				    new_request("detach", "volume", json_of_string(reference)), -1,
				    &lock, err) < 0)
		return -1;
	if (lock < 0)
		return 0;
	return volume_find_attached(target->dir, reference, &attachment, err) < 0
		       ? -1
		       : volume_detach(target->store, target->dir, target->id, &attachment, false,
				       err);
}

int sandbox_grow_volume(const struct sandbox_ref *target, const char *reference, uint64_t bytes,
			struct error *err)
{
	struct json *request = new_request("grow-volume", "volume", json_of_string(reference));
	struct attachment attachment;
	autoclose int lock = -1;

	json_add_number(request, "size_bytes", bytes);
	if (request_or_lock_stopped(target, request, -1, &lock, err) < 0)
		return -1;
	return lock < 0 ? 0
			: volume_extend_attached(target->dir, reference, bytes, &attachment, err);
}
