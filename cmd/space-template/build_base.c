/* What a build stage starts from: another stage, a template or a container image. */
#include "build.h"

#include "base/text.h"
#include "layout/layout.h"
#include "rootfs/source.h"
#include "store/build_cache.h"
#include "store/pin.h"

static void start_from_stage(struct build_stage *stage, const struct build_stage *other)
{
	stage->has_unknown_base = other->has_unknown_base;
	stage->path = copy_optional(other->path);
	COPY_INTO(stage->id, other->id);
	stage->size = other->size;
	list_append(&stage->env, &other->env);
	list_append(&stage->arguments, &other->arguments);
	list_append(&stage->shell, &other->shell);
	list_append(&stage->triggers, &other->triggers);
	list_append(&stage->entrypoint, &other->entrypoint);
	list_append(&stage->cmd, &other->cmd);
	list_append(&stage->ignored, &other->ignored);
	stage->user = copy_optional(other->user);
	stage->workdir = copy_optional(other->workdir);
}

static int start_from_release(const struct build *build, struct build_stage *stage,
			      const char *dir_path, const struct template_release *release,
			      struct error *err)
{
	stage->path = format_string("%s/%s", dir_path, release->digest);
	COPY_INTO(stage->id, release->digest);
	json_pairs(release->config, "env", &stage->env);
	json_list(release->config, "shell", &stage->shell);
	json_list(release->config, "onbuild", &stage->triggers);
	json_list(release->config, "entrypoint", &stage->entrypoint);
	json_list(release->config, "cmd", &stage->cmd);
	stage->user = json_copy_string(release->config, "user");
	stage->workdir = json_copy_string(release->config, "workdir");
	return resources_plan(&build->job->vm_options.params.resources, release, &stage->size, err);
}

/*
 * Saves an OCI image as a step. The step's ID depends on the image's contents, so that the steps
 * that were built on an unchanged image are found in the cache again.
 */
static int fetch_image(const struct build *build, const char *image, const char *key,
		       char id[DIGEST_SIZE], struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);
	autosource struct source source = { 0 };
	autostaging struct staging staging = { 0 };

	if (image && source_open(&source, build->store, image, build->registry_access, err) < 0)
		return -1;
	copy_into(id, DIGEST_SIZE, image ? source.cache_key : key);

	autofree char *path = format_string(BUILD_STEPS_DIR "/%s", id);

	if (pin_add(build->store, id, err) < 0)
		return -1;
	if (file_exists(build->store->dir, path))
		return build_cache_add(build->store, key, BUILD_STEPS_DIR, id, err);
	if (staging_open(&staging, build->store, NULL, err) < 0 ||
	    (image ? source_unpack(&source, staging.dir, config, cli_progress, err)
		   : source_create_empty_disk(build->store, staging.dir, err)) < 0)
		return -1;
	return step_save(build->store, key, id, staging.dir, config, err);
}

/* Returns whether the image must be looked at even if it is cached. That is done once in a build.
 */
static bool needs_refresh(const struct build *build, const char *image)
{
	return image && (build->job->pull || !starts_with(image, REGISTRY_PREFIX)) &&
	       !list_has(&build->fetched_images, image);
}

/* A null IMAGE stands for `scratch`, an empty disk. */
static int start_from_image(struct build *build, struct build_stage *stage, const char *image,
			    struct error *err)
{
	autofree char *recipe =
		format_string("FROM, with all settings, %s", image ? image : "scratch");
	autorelease struct template_release release = { 0 };
	char key[DIGEST_SIZE];
	struct stat disk;
	autoclose int lock =
		recipe_key(recipe, key, err) < 0 ? -1 : store_lock(build->store, key, err);

	if (lock < 0)
		return -1;
	if (needs_refresh(build, image) || !build_cache_find(build->store, key, release.digest)) {
		if (build->pass == PASS_CHECK_OFFLINE) {
			stage->has_unknown_base = image;
			build->lacks_image = true;
			return 0;
		}
		if (fetch_image(build, image, key, release.digest, err) < 0)
			return -1;
		if (image)
			list_add(&build->fetched_images, image);
	}

	autofree char *path = format_string(BUILD_STEPS_DIR "/%s", release.digest);
	autoclose int step = dir_open(build->store->dir, path, err);

	if (step < 0 || !(release.config = json_load(step, BUILD_STEP_CONFIG_FILE, err)))
		return -1;
	if (fstatat(step, DISK_FILE, &disk, 0) < 0)
		return fail_errno(err, "%s/disk", path);
	release.disk_bytes = (uint64_t)disk.st_size;
	json_list(release.config, "ignored", &stage->ignored);
	release.reference = copy_string(image ? image : "scratch");
	return start_from_release(build, stage, BUILD_STEPS_DIR, &release, err);
}

int build_stage_start(struct build *build, const char *origin, const struct build_stage *limit,
		      struct build_stage *stage, struct error *err)
{
	const struct build_context *context = context_use(build, origin);
	struct build_stage *earlier = build_stage_named(build, origin, limit);
	autorelease struct template_release release = { 0 };

	if (context && context->image)
		return start_from_image(build, stage, context->image, err);
	if (earlier && build_stage_run(build, earlier, err) < 0)
		return -1;
	if (earlier) {
		start_from_stage(stage, earlier);
		return 0;
	}
	if (same(origin, "scratch") || starts_with(origin, REGISTRY_PREFIX))
		return start_from_image(build, stage, same(origin, "scratch") ? NULL : origin, err);
	if (template_find_and_pin(build->store, origin, &release, err) == 0) {
		template_target_add_source(&build->target, &release.scope);
		if (template_check_target(build->store, &build->target, err) < 0)
			return -1;
		if (json_get(release.config, "live"))
			list_add(&stage->ignored, "the running programs of a live template");
		return start_from_release(build, stage, RELEASES_DIR, &release, err);
	}
	if (err->status == STATUS_FAILED)
		return -1;

	autofree char *image = format_string(REGISTRY_PREFIX "%s", origin);

	return start_from_image(build, stage, image, err) < 0
		       ? fail_context(err,
				      "%.200s is not a template, and cannot be pulled as an image",
				      origin)
		       : 0;
}
