/*
 * Keeps the contents of cache mounts between steps. They are stored as the stream of frames that a
 * guest has sent, which only another guest unpacks.
 */
#include "build_mounts.h"

#include <btrfsutil.h>

#include "base/io.h"
#include "base/text.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "store/build_cache.h"

#define RESERVATION_STEP (32 * MIB)

/* This lock is held while the link is read or replaced. The lock called KEY is sharing=locked. */
static int lock_link(const struct store *store, const char *key, struct error *err)
{
	autofree char *name = format_string("%s link", key);

	return store_lock(store, name, err);
}

/* Sets *FILE to the saved contents, or leaves it at -1. An open file outlasts its replacement. */
static int open_saved(const struct store *store, const char *key, int *file, struct error *err)
{
	autoclose int lock = lock_link(store, key, err);
	char id[DIGEST_SIZE];

	if (lock < 0)
		return -1;
	if (!build_cache_find(store, key, id))
		return 0;

	autofree char *path = format_string(BUILD_STEPS_DIR "/%s/" CACHE_MOUNT_FILE, id);

	*file = file_open(store->dir, path, O_RDONLY, err);
	return *file < 0 ? -1 : 0;
}

static int send_saved(struct agent_call *call, int file, struct error *err)
{
	for (ssize_t got; (got = buf_read(&call->out, file, MIB));) {
		if (got < 0)
			return fail_errno(err, "cannot read the saved files");
		if (tree_flush(call, err) < 0)
			return -1;
	}
	return stream_send(call, true, err);
}

int cache_mount_restore(const struct build *build, const char *key, const struct sandbox_ref *vm,
			const char *path, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	autoclose int file = -1;

	if (build->job->no_cache && !list_has(&build->saved_caches, key))
		return 1;
	if (open_saved(build->store, key, &file, err) < 0)
		return -1;
	if (file < 0)
		return 1;
	if (build_vm_begin_copy(&guest_call, vm, &(struct copy_destination){ path, "", "", "" },
				err) < 0)
		return -1;
	if (send_saved(&guest_call.call, file, err) < 0
		    ? guest_call_explain_error(&guest_call, err)
		    : guest_service_wait(&guest_call, NEVER, NULL, err) < 0)
		return fail_context(err,
				    "cannot restore the cache; raise --disk, or start it afresh "
				    "with --no-cache");
	return 0;
}

struct incoming {
	const struct store *store;
	struct agent_call *call;
	uint64_t max_bytes;
};

static int write_stream(int step_dir, void *context, struct error *err)
{
	const struct incoming *incoming = context;
	autoclose int file =
		file_open(step_dir, CACHE_MOUNT_FILE, O_WRONLY | O_CREAT | O_EXCL, err);
	autobuf struct buf batch = { 0 };
	struct frame frame = { 0 };

	for (uint64_t size = 0, reserved = 0; file >= 0 && frame.type != FRAME_DONE;) {
		if (stream_next(incoming->call, &frame, NEVER, err) < 0)
			return -1;
		frame_add(&batch, frame.type, frame.data, frame.size);
		size += frame_total_size(&frame);
		if (size > incoming->max_bytes)
			return fail(err, STATUS_FAILED, "its files are larger than the disk");
		if (batch.size < MIB && frame.type != FRAME_DONE)
			continue;
		if (size > reserved) {
			if (require_free_space(incoming->store, RESERVATION_STEP, err) < 0)
				return -1;
			reserved += RESERVATION_STEP;
		}
		if (write_all(file, batch.data, batch.size) < 0)
			return fail_errno(err, "cannot write to the store");
		buf_consume(&batch, batch.size);
	}
	return file < 0 ? -1 : 0;
}

/* Every step saves a whole copy, so the previous copy is not left for space-gc to remove. */
static int replace_link(const struct store *store, const char *key, const char *id,
			struct error *err)
{
	autoclose int steps = dir_open(store->dir, BUILD_STEPS_DIR, err);
	autoclose int lock = steps < 0 ? -1 : lock_link(store, key, err);
	char previous[DIGEST_SIZE];
	const bool has_previous = lock >= 0 && build_cache_find(store, key, previous);

	if (lock < 0 || build_cache_add(store, key, BUILD_STEPS_DIR, id, err) < 0)
		return -1;
	if (has_previous)
		btrfs_util_delete_subvolume_fd(steps, previous, 0);
	return 0;
}

int cache_mount_save(struct build *build, const char *key, const struct sandbox_ref *vm,
		     const char *path, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct incoming incoming = { build->store, &guest_call.call,
				     build->vm.batch.members->sandbox.resources.disk_bytes };
	char id[DIGEST_SIZE];

	step_generate_id(id);
	if (guest_service_begin(&guest_call, vm,
				&(struct guest_service_request){ .service = SERVICE_SEND_SELECTED,
								 .flags = SERVICE_DISK_ONLY,
								 .operands = { path } },
				err) < 0 ||
	    subvolume_create(build->store, BUILD_STEPS_DIR, id, write_stream, &incoming, err) < 0 ||
	    replace_link(build->store, key, id, err) < 0)
		return -1;
	list_add(&build->saved_caches, key);
	return 0;
}
