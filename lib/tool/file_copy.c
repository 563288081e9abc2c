#include "tool/file_copy.h"

#include <libgen.h>
#include <unistd.h>

#include "base/glob.h"
#include "base/text.h"
#include "filestream/gitignore.h"
#include "filestream/tree.h"
#include "remote/user.h"
#include "sandbox/guest_service.h"

#define SEND_OFFER "send "
#define RECEIVE_OFFER "receive "

/* The functions that touch the user's files run in the client, if there is one. */

struct selection {
	const struct list *excluded;
	const struct list *not_ignored; /* null if git was not asked */
};

static bool is_selected(const void *context, const char *path)
{
	const struct selection *selection = context;

	return !glob_any_covers(selection->excluded, path) &&
	       (!selection->not_ignored || gitignore_keeps(selection->not_ignored, path + 1));
}

static int send_from_host(struct agent_call *call, const char *host_path,
			  const struct file_copy *file_copy, struct error *err)
{
	autolist struct list not_ignored = { 0 };
	struct selection selection = { .excluded = &file_copy->excluded };
	const struct tree_filter filter = { .includes = is_selected, .context = &selection };
	struct stat info;

	if (same(host_path, "-"))
		return tree_send_tar(call, STDIN_FILENO, &filter, err);
	if (file_copy->gitignore && stat(host_path, &info) == 0 && S_ISDIR(info.st_mode)) {
		selection.not_ignored = &not_ignored;
		if (gitignore_list_files(host_path, &not_ignored, err) < 0) {
			error_set_reason(err, REASON_HOST_FILE);
			return fail_context(err, "%s: --gitignore", host_path);
		}
	}
	return tree_send(call, host_path, file_copy->follow, &filter, err);
}

static int receive_on_host(struct agent_call *call, struct tree_destination *destination,
			   const char *resolved_path, struct error *err)
{
	autofree char *resolved_now = resolved_path ? path_resolve(destination->path) : NULL;

	if (resolved_path && !same(resolved_now, resolved_path))
		return fail_with_reason(
			err, REASON_HOST_FILE, STATUS_DENIED,
			"%s: the path goes through a symbolic link copied from the guest",
			destination->path);
	return tree_receive(call, destination, err);
}

static int serve_send(const struct file_offer *offer, const char *name, struct agent_call *call,
		      struct error *err)
{
	return send_from_host(call, offer->path, offer->context, err);
}

static int serve_receive(const struct file_offer *offer, const char *name, struct agent_call *call,
			 struct error *err)
{
	struct tree_destination destination = { .path = offer->path, .source_name = offer->detail };

	if (receive_on_host(call, &destination, offer->context, err) < 0)
		return -1;
	stream_add_done(&call->out, destination.skipped_count);
	return 0;
}

void file_copy_offer_source(struct file_offers *offers, const char *host_path,
			    const struct file_copy *file_copy)
{
	file_offers_add(offers,
			(struct file_offer){ .name = format_string(SEND_OFFER "%s", host_path),
					     .serve = serve_send,
					     .path = copy_string(host_path),
					     .context = file_copy });
}

void file_copy_offer_destination(struct file_offers *offers, const char *path,
				 const char *host_path, const char *resolved_path)
{
	file_offers_add(offers,
			(struct file_offer){
				.name = format_string(RECEIVE_OFFER "%s from %s", host_path, path),
				.serve = serve_receive,
				.path = copy_string(host_path),
				.detail = tree_source_name(path),
				.context = resolved_path });
}

static int forward_from_client(struct agent_call *guest, const char *host_path, struct error *err)
{
	autofree char *name = format_string(SEND_OFFER "%s", host_path);
	struct agent_call *client = client_files_begin(name, guest, err);

	if (!client)
		return -1;
	return tree_forward(client, guest, err) < 0 ? client_files_fail(client, err) : 0;
}

static int forward_to_client(struct agent_call *guest, const char *path,
			     struct tree_destination *destination, struct error *err)
{
	autofree char *name = format_string(RECEIVE_OFFER "%s from %s", destination->path, path);
	struct agent_call *client = client_files_begin(name, guest, err);
	struct frame done = { 0 };

	if (!client)
		return -1;
	if (tree_forward(guest, client, err) < 0)
		return client_files_fail(client, err);
	/* The copy no longer needs the VM, and the client may take long to sync it. */
	client->cancel_fd = -1;
	if (stream_next(client, &done, NEVER, err) < 0)
		return client_files_fail(client, err);
	destination->skipped_count = field_number(&done, FIELD_COUNT);
	return 0;
}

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
	if ((user_is_served() ? forward_from_client(&guest.call, host_path, err)
			      : send_from_host(&guest.call, host_path, file_copy, err)) < 0)
		return guest_call_explain_error(&guest, err);
	return guest_service_wait_synced(&guest, target, &file_copy->skipped, err);
}

int file_copy_check_destination(const char *host_path, struct error *err)
{
	autofree char *copy = copy_string(host_path);
	autofree char *inside = format_string("%s/.", dirname(copy));
	const char *existing = file_exists(AT_FDCWD, host_path) ? host_path : inside;

	return faccessat(AT_FDCWD, existing, W_OK, AT_EACCESS) < 0
		       ? tree_failure_to_create(host_path, err)
		       : 0;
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
	autobuf struct buf patterns = { 0 };

	field_add_list(&patterns, FIELD_EXCLUDE, &file_copy->excluded);
	guest.call.max_bytes = file_copy->max_bytes;
	guest.call.timeout_ms = file_copy->timeout_ms;
	if (!file_copy->max_bytes && default_limit(target, &guest.call.max_bytes, err) < 0)
		return -1;
	if (guest_service_begin(&guest, target,
				&(struct guest_service_request){
					patterns.size ? SERVICE_SEND_EXCEPT : SERVICE_SEND,
					file_copy->follow ? SERVICE_FOLLOW : 0,
					file_copy->user,
					{ path },
					file_copy->workdir,
					&patterns,
					file_copy->volume },
				err) < 0)
		return -1;
	if ((same(host_path, "-") ? tree_receive_tar(&guest.call, STDOUT_FILENO, name,
						     &destination.skipped_count, err)
	     : user_is_served()	  ? forward_to_client(&guest.call, path, &destination, err)
				  : receive_on_host(&guest.call, &destination,
						    file_copy->resolved_path, err)) < 0)
		return explain_copy_out_error(&guest, file_copy, err);
	file_copy->skipped += destination.skipped_count;
	return 0;
}
