#include "tool/file_copy.h"

#include <libgen.h>
#include <unistd.h>

#include "base/text.h"
#include "filestream/tree.h"
#include "sandbox/guest_service.h"

int file_copy_to_guest(const struct sandbox_ref *target, const char *host_path, const char *path,
		       struct file_copy *file_copy, struct error *err)
{
	const bool archive = same(host_path, "-");
	autofree char *name = tree_source_name(archive ? "." : host_path);
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;

	guest.call.timeout_ms = file_copy->timeout_ms;
	if (guest_service_begin(&guest, target,
				&(struct guest_service_request){ SERVICE_RECEIVE,
								 0,
								 file_copy->user,
								 { path, name },
								 file_copy->workdir,
								 NULL,
								 file_copy->volume },
				err) < 0)
		return -1;
	if ((archive ? tree_send_tar(&guest.call, STDIN_FILENO, NULL, err)
		     : tree_send(&guest.call, host_path, file_copy->follow, NULL, err)) < 0)
		return guest_call_explain_error(&guest, err);
	return guest_service_wait_synced(&guest, target, &file_copy->skipped, err);
}

int file_copy_check_destination(const char *host_path, struct error *err)
{
	autofree char *copy = copy_string(host_path);
	autofree char *inside = format_string("%s/.", dirname(copy));
	const char *existing = file_exists(AT_FDCWD, host_path) ? host_path : inside;

	return access(existing, W_OK) < 0 ? tree_failure_to_create(host_path, err) : 0;
}

/*
 * The default limit is the size of the sandbox's disk, memory and volumes. An honest guest exceeds
 * that only with sparse files or hard links, and a hostile guest could otherwise fill the host's
 * disk.
 */
static int default_limit(const struct sandbox_ref *target, uint64_t *limit, struct error *err)
{
	autosandbox struct sandbox sandbox;
	struct attachments volumes;

	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    attachments_load(target->dir, &volumes, err) < 0)
		return -1;
	*limit = sandbox.resources.disk_bytes + sandbox.resources.memory_bytes;
	items_each(volume, &volumes.items[0], volumes.count)
		*limit += volume->size_bytes;
	return 0;
}

static int explain_copy_out_error(const struct guest_call *guest, const struct file_copy *file_copy,
				  struct error *err)
{
	if (file_copy->max_bytes || guest->call.received_bytes <= guest->call.max_bytes)
		return guest_call_explain_error(guest, err);
	return fail(err, err->status,
		    "%s, the size of the sandbox's disks and memory; use --max-size to allow more",
		    err->text);
}

int file_copy_from_guest(const struct sandbox_ref *target, const char *path, const char *host_path,
			 struct file_copy *file_copy, struct error *err)
{
	/* The name on the host comes from the caller's PATH. The guest must never choose it. */
	autofree char *name = tree_source_name(path);
	struct tree_destination destination = { .path = host_path, .source_name = name };
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;

	guest.call.max_bytes = file_copy->max_bytes;
	guest.call.timeout_ms = file_copy->timeout_ms;
	if (!file_copy->max_bytes && default_limit(target, &guest.call.max_bytes, err) < 0)
		return -1;
	if (guest_service_begin(
		    &guest, target,
		    &(struct guest_service_request){ SERVICE_SEND,
						     file_copy->follow ? SERVICE_FOLLOW : 0,
						     file_copy->user,
						     { path },
						     file_copy->workdir,
						     NULL,
						     file_copy->volume },
		    err) < 0)
		return -1;
	if ((same(host_path, "-") ? tree_receive_tar(&guest.call, STDOUT_FILENO, name,
						     &destination.skipped_count, err)
				  : tree_receive(&guest.call, &destination, err)) < 0)
		return explain_copy_out_error(&guest, file_copy, err);
	file_copy->skipped += destination.skipped_count;
	return 0;
}
