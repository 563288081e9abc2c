/*
 * The stages of a Dockerfile, and what each starts from. Only the stages that the target depends on
 * are built.
 */
#include "build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "layout/layout.h"
#include "rootfs/source.h"
#include "store/build_cache.h"

#define REGISTRY "docker://"
#define MAX_PRINTED 200

static instruction_function *const functions[] = {
	[KEYWORD_RUN] = do_run,		[KEYWORD_COPY] = do_copy,
	[KEYWORD_ADD] = do_copy,	[KEYWORD_ENV] = do_env,
	[KEYWORD_ARG] = do_arg,		[KEYWORD_USER] = do_user,
	[KEYWORD_WORKDIR] = do_workdir, [KEYWORD_SHELL] = do_shell,
	[KEYWORD_ONBUILD] = do_onbuild, [KEYWORD_METADATA] = do_metadata,
};

static int fail_at(struct build *build, const struct instruction *instruction, struct error *err)
{
	if (!build->error_has_line)
		error_prefix(err, "%s:%zu: %s%s", build->dockerfile_name, instruction->line,
			     instruction->is_trigger ? "ONBUILD " : "", instruction->name);
	build->error_has_line = true;
	return -1;
}

static void print_instruction(const struct build *build, const struct instruction *instruction)
{
	autobuf struct buf shown = { 0 };

	text_escape(&shown, instruction->text, strnlen(instruction->text, MAX_PRINTED));
	fprintf(stderr, "%s:%zu: %s%s %s\n", basename(build->dockerfile_name), instruction->line,
		instruction->is_trigger ? "ONBUILD " : "", instruction->name, buf_string(&shown));
}

/* STAGE is null before the first FROM. */
static int run_instruction(struct build *build, struct build_stage *stage,
			   const struct instruction *instruction, struct error *err)
{
	struct task task = { build, stage, instruction, { 0 } };

	if (stage) {
		print_instruction(build, instruction);
		list_add(&task.variables, "PATH=" DEFAULT_PATH);
		pairs_merge(&task.variables, &stage->arguments);
	}
	pairs_merge(&task.variables, stage ? &stage->env : &build->globals);

	const int result = functions[instruction->keyword](&task, err);

	list_free(&task.variables);
	return result < 0 ? fail_at(build, instruction, err) : 0;
}

static int add_stage(struct build *build, const struct instruction *from, struct error *err)
{
	struct build_stage *stage = &build->stages[build->stage_count++];
	autolist struct list words = { 0 };

	stage->from = from;
	words_split(from->text, build->file.escape, &words);
	if (words.count == 1)
		return 0;
	if (words.count != 3 || strcasecmp(words.items[1], "AS") != 0)
		return fail(
			err, STATUS_INVALID,
			"expected an image, a template or a build stage, then optionally AS NAME");
	if (build_stage_named(build, words.items[2], stage))
		return fail(err, STATUS_INVALID, "duplicate build stage name '%.60s'",
			    words.items[2]);
	stage->name = copy_string(words.items[2]);
	return 0;
}

int build_stages_find(struct build *build, struct error *err)
{
	static const char *const roles[] = { "BUILD", "TARGET" };
	const struct instruction *instruction = build->file.instructions;

	for (size_t i = 0; i < COUNT(roles); i++) {
		list_adopt(&build->globals, format_string("%sPLATFORM=linux/amd64", roles[i]));
		list_adopt(&build->globals, format_string("%sOS=linux", roles[i]));
		list_adopt(&build->globals, format_string("%sARCH=amd64", roles[i]));
	}
	build->stages = allocate(build->file.count * sizeof *build->stages);
	for (; instruction < build->file.instructions + build->file.count; instruction++) {
		if (instruction->keyword == KEYWORD_FROM && add_stage(build, instruction, err) < 0)
			return fail_at(build, instruction, err);
		if (build->stage_count)
			build->stages[build->stage_count - 1].end = instruction + 1;
		else if (run_instruction(build, NULL, instruction, err) < 0)
			return -1;
	}
	return 0;
}

struct build_stage *build_stage_named(const struct build *build, const char *name,
				      const struct build_stage *limit)
{
	uint64_t number;

	for (struct build_stage *stage = build->stages; stage < limit; stage++)
		if ((stage->name && strcasecmp(stage->name, name) == 0) ||
		    (parse_number(name, 0, MAX_INSTRUCTIONS, &number, NULL) == 0 &&
		     stage == build->stages + number))
			return stage;
	return NULL;
}

static void start_from_stage(struct build_stage *stage, const struct build_stage *other)
{
	stage->path = copy_string(other->path);
	COPY_INTO(stage->id, other->id);
	stage->size = other->size;
	list_append(&stage->env, &other->env);
	list_append(&stage->arguments, &other->arguments);
	list_append(&stage->shell, &other->shell);
	list_append(&stage->triggers, &other->triggers);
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

	if (image && source_open(&source, build->store, image, err) < 0)
		return -1;
	copy_into(id, DIGEST_SIZE, image ? source.cache_key : key);

	autofree char *path = format_string(BUILD_STEPS_DIR "/%s", id);

	if (file_exists(build->store->dir, path))
		return build_cache_add(build->store, key, BUILD_STEPS_DIR, id, err);
	if (staging_open(&staging, build->store, NULL, err) < 0 ||
	    (image ? source_unpack(&source, staging.dir, config, cli_progress, err)
		   : source_create_empty_disk(build->store, staging.dir, err)) < 0)
		return -1;
	return step_save(build->store, key, id, staging.dir, config, err);
}

/* A null IMAGE stands for `scratch`, an empty disk. */
static int start_from_image(const struct build *build, struct build_stage *stage, const char *image,
			    struct error *err)
{
	autofree char *recipe = format_string("FROM %s", image ? image : "scratch");
	autorelease struct template_release release = { 0 };
	char key[DIGEST_SIZE];
	struct stat disk;
	autoclose int lock =
		recipe_key(recipe, key, err) < 0 ? -1 : store_lock(build->store, key, err);

	if (lock < 0 ||
	    ((build->job->pull || !build_cache_find(build->store, key, release.digest)) &&
	     fetch_image(build, image, key, release.digest, err) < 0))
		return -1;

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
	struct build_stage *earlier = build_stage_named(build, origin, limit);
	autorelease struct template_release release = { 0 };

	if (earlier && build_stage_run(build, earlier, err) < 0)
		return -1;
	if (earlier) {
		start_from_stage(stage, earlier);
		return 0;
	}
	if (!*origin ||
	    build_stage_named(build, origin, build->stages + build->stage_count) > limit)
		return fail(err, STATUS_INVALID, "'%.60s' is not an earlier build stage", origin);
	if (same(origin, "scratch") || starts_with(origin, REGISTRY))
		return start_from_image(build, stage, same(origin, "scratch") ? NULL : origin, err);
	if (template_find(build->store, origin, &release, err) == 0) {
		template_target_add_source(&build->target, &release.scope);
		if (template_check_target(build->store, &build->target, err) < 0)
			return -1;
		if (json_get(release.config, "live"))
			list_add(&stage->ignored, "the running programs of a live template");
		return start_from_release(build, stage, RELEASES_DIR, &release, err);
	}
	if (err->status == STATUS_FAILED)
		return -1;

	autofree char *image = format_string(REGISTRY "%s", origin);

	return start_from_image(build, stage, image, err) < 0
		       ? fail_context(err,
				      "%.200s is not a template, and cannot be pulled as an image",
				      origin)
		       : 0;
}

static int do_from(struct build *build, struct build_stage *stage, struct error *err)
{
	const struct task task = { build, stage, stage->from, build->globals };
	autofree char *word = copy_bytes(stage->from->text, strcspn(stage->from->text, " \t"));
	autofree char *origin = task_expand(&task, word, err);
	autofree char *platform = origin ? task_flag(&task, "platform", err) : NULL;

	if (!platform)
		return -1;
	if (*platform && !same(platform, "linux/amd64") && !same(platform, "linux/x86_64"))
		return fail(err, STATUS_INVALID, "--platform=%.40s is not supported", platform);
	print_instruction(build, stage->from);
	return build_stage_start(build, origin, stage, stage, err);
}

/* The origin's ONBUILD triggers run right after FROM, and are not inherited any further. */
static int run_triggers(struct build *build, struct build_stage *stage, struct error *err)
{
	autodockerfile struct dockerfile file = { .escape = '\\' };

	items_each(trigger, stage->triggers.items, stage->triggers.count) {
		if (dockerfile_add_trigger(&file, *trigger, stage->from->line, err) < 0) {
			error_prefix(err, "inherited trigger 'ONBUILD %.60s'", *trigger);
			return fail_at(build, stage->from, err);
		}
	}
	list_free(&stage->triggers);
	items_each(instruction, file.instructions, file.count)
		if (run_instruction(build, stage, instruction, err) < 0)
			return -1;
	return 0;
}

int build_stage_run(struct build *build, struct build_stage *stage, struct error *err)
{
	if (stage->built)
		return 0;
	if (do_from(build, stage, err) < 0)
		return fail_at(build, stage->from, err);
	if (run_triggers(build, stage, err) < 0)
		return -1;
	for (const struct instruction *next = stage->from + 1; next < stage->end; next++)
		if (run_instruction(build, stage, next, err) < 0)
			return -1;
	if (stage->pending_dirs.count &&
	    step_run(build, stage, &(struct step){ .offline = true }, err) < 0)
		return fail_at(build, stage->end - 1, err);
	stage->built = true;
	return 0;
}

void build_stage_free(struct build_stage *stage)
{
	free(stage->name);
	free(stage->path);
	free(stage->user);
	free(stage->workdir);
	list_free(&stage->env);
	list_free(&stage->arguments);
	list_free(&stage->shell);
	list_free(&stage->triggers);
	list_free(&stage->ignored);
	list_free(&stage->pending_dirs);
	*stage = (struct build_stage){ 0 };
}
