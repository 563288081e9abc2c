#include "rootfs/source.h"

#include "base/text.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "rootfs/ext4.h"
#include "rootfs/source_type.h"
#include "store/caller.h"

/* Part of every cache key. Increase it whenever the same source would give a different release. */
#define IMPORT_VERSION "import 3"

int source_open(struct source *source, const struct store *store, const char *text,
		const struct registry_access *access, struct error *err)
{
	*source = (struct source){ .store = store,
				   .access = access,
				   .display_name =
					   copy_string(same(text, "-") ? "standard input" : text),
				   .fd = -1 };
	if (!user_is_served())
		source_classify(source, text);
	if ((user_is_served() ? source_receive(source, text, err)
			      : source->type->identify(source, err)) < 0)
		return fail_context(err, "%s", source->display_name);

	/*
	 * Once a tag has been resolved to a manifest, it is no longer part of the identity. A
	 * client's scope is, so that it can neither learn what others have imported nor hold their
	 * lock.
	 */
	autofree char *identity = format_string(
		IMPORT_VERSION " %s%s %s %s", source->type->name,
		user_is_served() || access ? caller_scope().path : "", source->content_digest,
		source->tag && !oci_document_get(&source->manifest, OCI_CONFIG) ? source->tag : "");

	return digest_of_text(identity, source->cache_key, err);
}

static int unpack(struct source *source, struct unpack_params *params, struct error *err)
{
	if (source->type->unpack(source, params, err) < 0 ||
	    tree_remove(source->staging.dir, IMPORT_IMAGE_DIR, err) < 0)
		return -1;
	source->shares_blocks = params->has_disk;
	if (params->has_disk)
		return 0;
	params->progress("creating the template's disk");
	if (ext4_create(source->store, params->tree, params->to, DISK_FILE, true, err) < 0)
		return -1;
	return source->type->check_unchanged ? source->type->check_unchanged(source, err) : 0;
}

int source_unpack(struct source *source, int to, struct json *config, progress_function *progress,
		  struct error *err)
{
	autoclose int tree = source_create_work_dir(source, IMPORT_ROOT_DIR, err);
	struct stat disk;

	if (tree < 0 ||
	    unpack(source, &(struct unpack_params){ tree, config, progress, to, false }, err) < 0)
		return fail_context(err, "%s", source->display_name);
	if (tree_remove(source->staging.dir, IMPORT_ROOT_DIR, err) < 0)
		return -1;
	if (source->shares_blocks)
		return 0;
	/* Check for the disk space to copy the disk image into a template release. */
	return fstatat(to, DISK_FILE, &disk, 0) < 0
		       ? fail_errno(err, "cannot stat the template's disk")
		       : require_free_space(source->store, (uint64_t)disk.st_blocks * 512, err);
}

void source_close(struct source *source)
{
	if (!source->store)
		return;
	close_fd(&source->fd);
	staging_close(&source->staging);
	oci_document_free(&source->manifest);
	free_pointer(&source->display_name);
	free_pointer(&source->location);
	free_pointer(&source->tag);
}

int source_create_empty_disk(const struct store *store, int to, struct error *err)
{
	autostaging struct staging empty_dir = { 0 };

	if (staging_open(&empty_dir, store, NULL, err) < 0)
		return -1;
	return ext4_create(store, empty_dir.dir, to, DISK_FILE, true, err);
}
