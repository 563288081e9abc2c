/* The steps of a build. The disk after each step is kept as a snapshot in the build cache. */
#include "build.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/extent.h"
#include "base/text.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "store/build_cache.h"
#include "store/caller.h"

void recipe_add(struct buf *recipe, const char *text)
{
	buf_printf(recipe, "%zu:%s", text ? strlen(text) : 0, text ? text : "");
}

void recipe_add_list(struct buf *recipe, const struct list *texts)
{
	buf_printf(recipe, "%zu*", texts->count);
	for (size_t i = 0; i < texts->count; i++)
		recipe_add(recipe, texts->items[i]);
}

int recipe_key(const char *recipe, char key[DIGEST_SIZE], struct error *err)
{
	const struct scope scope = caller_scope();
	autofree char *text = format_string("in %s: %s", scope_text(&scope), recipe);

	return digest_of_text(text, key, err);
}

void step_generate_id(char id[DIGEST_SIZE])
{
	uint8_t bytes[DIGEST_SIZE / 2];

	random_bytes(bytes, sizeof bytes);
	hex_encode(id, bytes, sizeof bytes);
}

struct contents {
	int from;
	const struct json *config;
};

static int fill_step(int step_dir, void *context, struct error *err)
{
	const struct contents *contents = context;

	if (contents->config &&
	    json_save(step_dir, BUILD_STEP_CONFIG_FILE, contents->config, UNSYNCED, err) < 0)
		return -1;
	return extent_clone(contents->from, DISK_FILE, step_dir, DISK_FILE, err);
}

int step_save(const struct store *store, const char *key, const char *id, int from,
	      const struct json *config, struct error *err)
{
	if (subvolume_create(store, BUILD_STEPS_DIR, id, fill_step,
			     &(struct contents){ from, config }, err) < 0)
		return -1;
	return build_cache_add(store, key, BUILD_STEPS_DIR, id, err);
}

static int create_pending_dirs(const struct sandbox_ref *target, const struct list *pending_dirs,
			       struct error *err)
{
	for (size_t i = 0; i < pending_dirs->count; i += 2) {
		const struct copy_destination location = { pending_dirs->items[i + 1], "",
							   pending_dirs->items[i], "" };
		autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

		if (build_vm_begin_copy(&guest_call, target, &location, err) < 0 ||
		    build_vm_finish_copy(&guest_call,
					 tree_send_bytes(&guest_call.call,
							 &(struct tree_entry){ .mode = S_IFDIR },
							 NULL, err),
					 err) < 0)
			return fail_context(err, "WORKDIR");
	}
	return 0;
}

/*
 * A step that runs programs gets a freshly booted VM, which is shut down afterwards. The step thus
 * sees the same state whether or not the previous step came from the cache.
 */
static int run_in_vm(struct build *build, const struct build_stage *stage, const struct step *step,
		     const char *key, char id[DIGEST_SIZE], struct error *err)
{
	struct build_vm *vm = &build->vm;

	step_generate_id(id);
	if ((step->runs_programs || !same(vm->step_id, stage->id)) &&
	    build_vm_start(vm, build, stage, step->offline, err) < 0)
		return -1;
	if (create_pending_dirs(&vm->target, &stage->pending_dirs, err) < 0 ||
	    (step->work && step->work(&vm->target, step->context, err) < 0) ||
	    build_vm_sync(vm, step->runs_programs, err) < 0 ||
	    step_save(build->store, key, id, vm->target.dir, NULL, err) < 0)
		return -1;
	copy_into(vm->step_id, DIGEST_SIZE, id);
	if (step->runs_programs)
		build_vm_close(vm);
	return 0;
}

int step_run(struct build *build, struct build_stage *stage, struct step *step, struct error *err)
{
	autobuf struct buf recipe = step->recipe;
	char key[DIGEST_SIZE], id[DIGEST_SIZE];

	step->recipe = (struct buf){ 0 };
	if (build->pass != PASS_BUILD)
		return 0;
	buf_printf(&recipe, " on %s of %" PRIu64 " after ", stage->id, stage->size.disk_bytes);
	recipe_add_list(&recipe, &stage->pending_dirs);

	autoclose int lock = recipe_key(buf_string(&recipe), key, err) < 0
				     ? -1
				     : store_lock(build->store, key, err);

	if (lock < 0)
		return -1;
	if (!build->job->no_cache && build_cache_find(build->store, key, id))
		fputs(step->work ? "  cached\n" : "", stderr);
	else if (run_in_vm(build, stage, step, key, id, err) < 0)
		return -1;
	COPY_INTO(stage->id, id);
	free_pointer(&stage->path);
	stage->path = format_string(BUILD_STEPS_DIR "/%s", id);
	list_free(&stage->pending_dirs);
	return 0;
}

int step_create_pending_dirs(struct build *build, struct build_stage *stage, struct error *err)
{
	return stage->pending_dirs.count
		       ? step_run(build, stage, &(struct step){ .offline = true }, err)
		       : 0;
}
