/*
 * A source that a client names. The client turns it into an archive, so that the server neither
 * opens a path nor contacts a registry for it. The transfer starts with a FRAME_ENTRY, whose NAME
 * is the prefix of the archive's type, and whose TARGET is the tag, if any.
 */
#include "rootfs/source_type.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "rootfs/registry.h"
#include "rootfs/upload.h"

#define OFFER_PREFIX "source "

static void add_description(struct agent_call *call, const char *prefix, const char *tag)
{
	const size_t frame_start = frame_begin(&call->out, FRAME_ENTRY);

	field_add_string(&call->out, FIELD_NAME, prefix);
	field_add_string(&call->out, FIELD_TARGET, tag);
	frame_end(&call->out, frame_start);
}

static int send_layout(struct agent_call *call, const char *path, const char *tag,
		       struct error *err)
{
	add_description(call, OCI_ARCHIVE_PREFIX, tag);
	return upload_send_directory(call, path,
				     &(struct upload_options){ .is_reproducible = true }, err);
}

static int pull_and_send(struct agent_call *call, const char *reference, struct error *err)
{
	const char *parent = getenv("TMPDIR");
	autofree char *path =
		format_string("%s/space-pull.XXXXXX", parent && *parent ? parent : "/var/tmp");

	if (!mkdtemp(path))
		return fail_errno(err, "cannot create %s", path);

	const int result = registry_pull_as_user(reference, path, err) < 0
				   ? -1
				   : send_layout(call, path, NULL, err);

	tree_remove(AT_FDCWD, path, NULL);
	return result;
}

static int send_source(struct source *source, struct agent_call *call, struct error *err)
{
	const char *prefix = source->type->prefix;

	if (same(prefix, REGISTRY_PREFIX))
		return pull_and_send(call, source->location, err);
	if (same(source->location, "-") && isatty(STDIN_FILENO))
		return source_fail_terminal(err);
	if (same(source->location, "-"))
		source->fd = dup(STDIN_FILENO);
	else if (source_open_location(source, same(prefix, OCI_LAYOUT_PREFIX) ? O_DIRECTORY : 0,
				      err) < 0)
		return -1;
	if (same(prefix, OCI_LAYOUT_PREFIX))
		return send_layout(call, source->location, source->tag, err);
	add_description(call, prefix, source->tag);
	if (*prefix || !S_ISDIR(source->file_info.st_mode))
		return upload_send_file(call, source->fd, "the archive", err);
	return source_check_not_image(source->fd, false, err) < 0
		       ? -1
		       : upload_send_directory(call, source->location,
					       &(struct upload_options){ 0 }, err);
}

static int serve_source(const struct file_offer *offer, const char *name, struct agent_call *call,
			struct error *err)
{
	struct source source = { .fd = -1 };

	source_classify(&source, name + strlen(OFFER_PREFIX));

	const int result = send_source(&source, call, err);

	close_fd(&source.fd);
	free(source.location);
	free(source.tag);
	return result;
}

void source_offer(struct file_offers *offers, const char *text)
{
	file_offers_add(offers, (struct file_offer){ .name = format_string(OFFER_PREFIX "%s", text),
						     .serve = serve_source });
}

void source_offer_registries(struct file_offers *offers)
{
	source_offer(offers, REGISTRY_PREFIX);
	offers->items[offers->count - 1].is_prefix = true;
}

static int read_description(struct source *source, struct agent_call *call, struct error *err)
{
	struct frame frame = { 0 };

	if (stream_next(call, &frame, NEVER, err) < 0)
		return -1;

	autofree char *prefix = field_string(&frame, FIELD_NAME);

	source->type = frame.type == FRAME_ENTRY && prefix ? source_archive_type(prefix) : NULL;
	source->tag = field_string(&frame, FIELD_TARGET);
	buf_consume(&call->in, frame_total_size(&frame));
	return source->type ? 0 : protocol_violation(err);
}

int source_receive(struct source *source, const char *text, struct error *err)
{
	autofree char *name = format_string(OFFER_PREFIX "%s", text);
	struct agent_call *call =
		source_open_staging(source, err) < 0 ? NULL : client_files_begin(name, NULL, err);

	if (!call)
		return -1;
	if (read_description(source, call, err) < 0)
		return client_files_fail(call, err);
	source->fd = upload_receive_file(call, &source->staging, err);
	if (source->fd >= 0 && fstat(source->fd, &source->file_info) < 0)
		return fail_errno(err, "cannot stat the copy of the archive");
	return source->fd < 0 ? -1 : source_digest_file(source, err);
}
