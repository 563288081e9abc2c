/* The stages of a Dockerfile. Only the stages that the target depends on are built. */
#include "build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define MAX_PRINTED 200

static instruction_function *const functions[] = {
	[KEYWORD_RUN] = do_run,		[KEYWORD_COPY] = do_copy,
	[KEYWORD_ADD] = do_copy,	[KEYWORD_ENV] = do_env,
	[KEYWORD_ARG] = do_arg,		[KEYWORD_USER] = do_user,
	[KEYWORD_WORKDIR] = do_workdir, [KEYWORD_SHELL] = do_shell,
	[KEYWORD_ONBUILD] = do_onbuild, [KEYWORD_METADATA] = do_metadata,
	[KEYWORD_CMD] = do_cmd,		[KEYWORD_ENTRYPOINT] = do_entrypoint,
};

static void print_instruction(const struct build *build, const struct instruction *instruction)
{
	autobuf struct buf shown = { 0 };

	if (build->pass != PASS_BUILD)
		return;
	text_escape(&shown, instruction->text, strnlen(instruction->text, MAX_PRINTED));
	fprintf(stderr, "%s:%zu: %s%s %s\n", basename(build->dockerfile_name), instruction->line,
		instruction->is_trigger ? "ONBUILD " : "", instruction->name, buf_string(&shown));
}

/* STAGE is null before the first FROM. */
static int run_instruction(struct build *build, struct build_stage *stage,
			   const struct instruction *instruction, struct error *err)
{
	struct task task = { .build = build, .stage = stage, .instruction = instruction };

	if (stage) {
		print_instruction(build, instruction);
		list_add(&task.variables, "PATH=" DEFAULT_PATH);
		pairs_merge(&task.variables, &stage->arguments);
	}
	pairs_merge(&task.variables, stage ? &stage->env : &build->globals);

	const int result = functions[instruction->keyword](&task, err);

	list_free(&task.variables);
	return result < 0 ? task_fail(&task, err) : 0;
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

/* These are set as if by an ARG before the first FROM, so --build-arg overrides them. */
static void predefine(struct build *build, const char *prefix, const char *suffix,
		      const char *value)
{
	autofree char *name = format_string("%s%s", prefix, suffix);
	const char *given = pairs_get(&build->job->arguments, name);

	if (given)
		list_add(&build->used_arguments, name);
	list_adopt(&build->globals, format_string("%s=%s", name, given ? given : value));
}

static void predefine_arguments(struct build *build, const struct build_stage *target)
{
	static const char *const roles[] = { "BUILD", "TARGET" };

	items_each(role, roles, COUNT(roles)) {
		predefine(build, *role, "PLATFORM", "linux/amd64");
		predefine(build, *role, "OS", "linux");
		predefine(build, *role, "OSVERSION", "");
		predefine(build, *role, "ARCH", "amd64");
		predefine(build, *role, "VARIANT", "");
	}
	predefine(build, "TARGET", "STAGE", target->name ? target->name : "default");
}

static int find_stages(struct build *build, struct error *err)
{
	build->stages = allocate((build->file.count + 1) * sizeof *build->stages);
	items_each(instruction, build->file.instructions, build->file.count) {
		struct task task = { .build = build, .instruction = instruction };

		if (instruction->keyword == KEYWORD_FROM &&
		    add_stage(build, instruction, err) < 0 && task_fail(&task, err) < 0)
			return -1;
		if (build->stage_count)
			build->stages[build->stage_count - 1].end = instruction + 1;
	}
	return build->stage_count ? 0
				  : fail(err, STATUS_INVALID, "%s has no FROM instruction",
					 build->dockerfile_name);
}

struct build_stage *build_stages_run(struct build *build, enum build_pass pass, struct error *err)
{
	const char *name = build->job->target;

	build_stages_free(build);
	build->pass = pass;
	if (find_stages(build, err) < 0)
		return NULL;

	struct build_stage *end = build->stages + build->stage_count;
	struct build_stage *target = name ? build_stage_named(build, name, end) : end - 1;

	if (!target) {
		error_set(err, STATUS_NOT_FOUND, "%s has no build stage named %s",
			  build->dockerfile_name, name);
		return NULL;
	}
	predefine_arguments(build, target);
	for (const struct instruction *next = build->file.instructions; next < build->stages->from;
	     next++)
		if (run_instruction(build, NULL, next, err) < 0)
			return NULL;
	return build_stage_run(build, target, err) < 0 ? NULL : target;
}

void build_stages_free(struct build *build)
{
	items_each(stage, build->stages, build->stage_count)
		build_stage_free(stage);
	free_pointer(&build->stages);
	build->stage_count = 0;
	list_free(&build->globals);
	list_free(&build->used_arguments);
	list_free(&build->ignored);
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

static int check_platform(struct task *task, struct error *err)
{
	static const char *const names[] = { "",      "linux",	"linux/amd64", "linux/amd64/v1",
					     "amd64", "x86_64", "linux/x86_64" };
	autofree char *platform = task_flag(task, "platform", err);

	if (!platform)
		return -1;
	items_each(name, names, COUNT(names))
		if (strcasecmp(platform, *name) == 0)
			return 0;
	return fail(err, STATUS_INVALID, "--platform=%.40s is not supported; use linux/amd64",
		    platform);
}

/* A stage that starts from a directory is an empty stage into which the directory is copied. */
static int start_from_directory(const struct task *from, const char *name, struct error *err)
{
	autofree char *flag = format_string("from=%s", name);
	const struct instruction copy = {
		.keyword = KEYWORD_COPY,
		.name = from->instruction->name,
		.line = from->instruction->line,
		.flags = { (char *[]){ flag, NULL }, 1 },
		.text = (char[]){ "/ /" },
	};
	struct task task = { .build = from->build, .stage = from->stage, .instruction = &copy };

	return build_stage_start(task.build, "scratch", task.build->stages, task.stage, err) < 0
		       ? -1
		       : do_copy(&task, err);
}

static int do_from(struct task *task, struct error *err)
{
	autolist struct list words = { 0 };

	words_split(task->instruction->text, task->build->file.escape, &words);
	if (check_platform(task, err) < 0)
		return -1;

	autofree char *origin = task_expand(task, words.items[0], err);

	if (!origin)
		return -1;
	if (!*origin)
		return fail(err, STATUS_INVALID, "%.60s is empty; set it with --build-arg",
			    words.items[0]);
	print_instruction(task->build, task->instruction);

	const struct build_context *context = context_use(task->build, origin);

	return context && !context->image
		       ? start_from_directory(task, origin, err)
		       : build_stage_start(task->build, origin, task->stage, task->stage, err);
}

/* The origin's ONBUILD triggers run right after FROM, and are not inherited any further. */
static int run_triggers(struct task *from, struct error *err)
{
	struct build_stage *stage = from->stage;
	autodockerfile struct dockerfile file = { .escape = '\\' };

	items_each(trigger, stage->triggers.items, stage->triggers.count) {
		if (dockerfile_add_trigger(&file, *trigger, stage->from->line, err) == 0)
			continue;
		error_prefix(err, "inherited trigger 'ONBUILD %.60s'", *trigger);
		if (task_fail(from, err) < 0)
			return -1;
	}
	list_free(&stage->triggers);
	items_each(instruction, file.instructions, file.count)
		if (run_instruction(from->build, stage, instruction, err) < 0)
			return -1;
	return 0;
}

int build_stage_run(struct build *build, struct build_stage *stage, struct error *err)
{
	struct task from = { build, stage, stage->from, build->globals, false };
	struct task last = { .build = build, .stage = stage, .instruction = stage->end - 1 };

	if (stage->built)
		return 0;
	if (do_from(&from, err) < 0) {
		stage->has_unknown_base = true;
		if (task_fail(&from, err) < 0)
			return -1;
	}
	if (run_triggers(&from, err) < 0)
		return -1;
	for (const struct instruction *next = stage->from + 1; next < stage->end; next++)
		if (run_instruction(build, stage, next, err) < 0)
			return -1;
	if (step_create_pending_dirs(build, stage, err) < 0)
		return task_fail(&last, err);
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
	list_free(&stage->entrypoint);
	list_free(&stage->cmd);
	list_free(&stage->ignored);
	list_free(&stage->pending_dirs);
	*stage = (struct build_stage){ 0 };
}
