/* The verbs that create a volume. */
#include <sys/stat.h>

#include "base/extent.h"
#include "base/io.h"
#include "cli/on_server.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "rootfs/scan.h"
#include "rootfs/upload.h"
#include "sandbox/volume_request.h"
#include "store/caller.h"
#include "store/disk_accounting.h"
#include "verbs.h"

#define DEFAULT_FREE_SPACE (8 * GIB)
#define FROM_OFFER "--from"

/* REFERENCE is [SCOPE/]NAME. */
static int name_new_volume(const struct job *job, const char *reference, struct volume *volume,
			   struct error *err)
{
	*volume = (struct volume){ .scope = job->scope };
	if (volume_parse_reference(reference, volume, err) < 0 ||
	    caller_require_scope(&volume->scope, err) < 0)
		return -1;
	return volume_check_free(&job->store, volume, err);
}

static int open_staging(struct staging *staging, const struct store *store,
			const struct volume *volume, uint64_t bytes, struct error *err)
{
	if (require_free_space_for(store, &volume->scope, bytes, err) < 0 ||
	    staging_open(staging, store, NULL, err) < 0)
		return -1;
	accounting_charge_staging(staging->dir, &volume->scope);
	return 0;
}

static int choose_size(const struct job *job, const struct ext4_volume *filesystem, uint64_t bytes,
		       struct volume *volume, struct error *err)
{
	const uint64_t needed = ext4_volume_min_size(bytes, filesystem->files);

	volume->size_bytes = job->size_bytes
				     ? job->size_bytes
				     : DEFAULT_FREE_SPACE + (bytes ? round_up(needed, MIB) : 0);
	if (!job->size_bytes && volume->size_bytes > MAX_VOLUME_SIZE)
		volume->size_bytes = MAX_VOLUME_SIZE;
	if (bytes && volume->size_bytes < needed)
		return fail(err, STATUS_INVALID, "the files in %s need a volume of at least %s",
			    job->from, format_size(needed).text);
	return 0;
}

static int serve_source(const struct file_offer *offer, const char *name, struct agent_call *call,
			struct error *err)
{
	return upload_send_directory(call, offer->context, &(struct upload_options){ 0 }, err);
}

int run_on_server(const struct job *job)
{
	autofileoffers struct file_offers offers = { 0 };

	if (job->from)
		file_offers_add(&offers, (struct file_offer){ .name = copy_string(FROM_OFFER),
							      .serve = serve_source,
							      .context = job->from });
	return on_server_run(&(struct on_server_options){ .offers = &offers });
}

/*
 * Returns the directory of --from, and describes it in FILESYSTEM and BYTES. A client's directory
 * is first copied into UPLOAD.
 */
static int open_source(const struct job *job, struct staging *upload,
		       struct ext4_volume *filesystem, uint64_t *bytes, struct error *err)
{
	const char *path = job->from;
	autofree char *local_path =
		user_is_served() ? upload_receive_directory(&job->store, FROM_OFFER, upload, err)
				 : copy_string(path);

	if (!local_path)
		return -1;

	autoclose int tree = dir_open(AT_FDCWD, local_path, NULL);
	struct stat info;

	if (tree < 0 || fstat(tree, &info) < 0)
		return tree_failure(path, err);
	filesystem->owner = (struct file_owner){ info.st_uid, info.st_gid };
	return scan_size(tree, bytes, &filesystem->files, err) < 0 ? fail_context(err, "%s", path)
								   : take_fd(&tree);
}

int verb_create(struct job *job, struct error *err)
{
	struct ext4_volume filesystem = { .owner = job->owner.ids };
	autostaging struct staging staging = { 0 }, upload = { 0 };
	autoclose int tree = -1;
	struct volume volume;
	uint64_t bytes = 0;

	if (name_new_volume(job, job->operands[0], &volume, err) < 0 ||
	    (job->from && (tree = open_source(job, &upload, &filesystem, &bytes, err)) < 0) ||
	    choose_size(job, &filesystem, bytes, &volume, err) < 0 ||
	    open_staging(&staging, &job->store, &volume, bytes + MIB, err) < 0 ||
	    volume_audit(&job->store, &volume, "volume.create", NULL, job->from, err) < 0)
		return -1;
	filesystem.size_bytes = volume.size_bytes;
	if (ext4_create_volume(&job->store, tree, staging.dir, &filesystem, err) < 0 ||
	    volume_publish(&staging, &volume, err) < 0)
		return -1;
	print_result(&job->store, &volume, true);
	return 0;
}

int create_from_image(const struct store *store, struct volume *volume, int image,
		      struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (open_staging(&staging, store, volume, MIB, err) < 0 ||
	    extent_clone(AT_FDCWD, fd_path(image).text, staging.dir, DISK_FILE, err) < 0)
		return -1;
	return volume_publish(&staging, volume, err);
}

int verb_clone(struct job *job, struct error *err)
{
	struct volume original, clone;

	if (volume_find(&job->store, job->operands[0], &job->scope, &original, err) < 0 ||
	    name_new_volume(job, job->operands[1], &clone, err) < 0 ||
	    volume_audit(&job->store, &clone, "volume.clone", NULL, job->operands[0], err) < 0)
		return -1;

	autoclose int image = volume_open_contents(&job->store, &original, err);

	clone.size_bytes = original.size_bytes;
	if (image < 0 || create_from_image(&job->store, &clone, image, err) < 0)
		return -1;
	print_result(&job->store, &clone, true);
	return 0;
}
