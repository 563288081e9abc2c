/* The instructions within a build stage that only change its settings. */
#include "build.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "ignored_settings.h"

/*
 * These limits apply to ENV and ARG separately. Without them, a few lines could double or repeat a
 * value until memory runs out.
 */
#define MAX_VARIABLES 1024
#define MAX_VARIABLE_BYTES (256 << 10)
#define MAX_USER 512

/* A value that exceeds a limit is not kept, because a check goes on after the failure. */
static int assign(struct list *pairs, const char *name, const char *value, struct error *err)
{
	autofree char *pair = format_string("%s=%s", name, value);
	const char *old_value = pairs_get(pairs, name);
	size_t bytes = strlen(pair);

	if (!*name || strchr(name, '='))
		return fail(err, STATUS_INVALID, "invalid variable name '%.60s'", name);
	for (size_t i = 0; i < pairs->count; i++)
		bytes += strlen(pairs->items[i]);
	bytes -= old_value ? strlen(name) + 1 + strlen(old_value) : 0;
	if (pairs->count + !old_value > MAX_VARIABLES || bytes > MAX_VARIABLE_BYTES)
		return fail(
			err, STATUS_INVALID,
			"too many or too large variables (the limit is %d, and 256 KiB in total)",
			MAX_VARIABLES);
	pairs_set(pairs, pair);
	return 0;
}

static int assign_expanded(struct task *task, struct list *pairs, const char *name,
			   const char *value, struct error *err)
{
	task->is_uncertain = false;

	autofree char *key = task_expand(task, name, err);
	autofree char *expanded = key ? task_expand(task, value, err) : NULL;

	if (!expanded || assign(pairs, key, expanded, err) < 0)
		return -1;
	/* A value that the check cannot know makes whatever uses it uncertain too. */
	if (task->is_uncertain)
		pairs_unset(pairs, key);
	return 0;
}

int do_env(struct task *task, struct error *err)
{
	const char *text = task->instruction->text;
	autolist struct list words = { 0 };

	words_split(text, task->build->file.escape, &words);
	if (!strchr(words.items[0], '=') && words.count > 1) {
		text += strlen(words.items[0]);
		return assign_expanded(task, &task->stage->env, words.items[0],
				       text + strspn(text, " \t"), err);
	}
	for (size_t i = 0; i < words.count; i++) {
		char *equals = strchr(words.items[i], '=');

		if (!equals)
			return fail(err, STATUS_INVALID, "'%.60s' is not NAME=VALUE",
				    words.items[i]);
		*equals = '\0';
		if (assign_expanded(task, &task->stage->env, words.items[i], equals + 1, err) < 0)
			return -1;
	}
	return 0;
}

/* task->stage is null for an ARG before the first FROM. */
int do_arg(struct task *task, struct error *err)
{
	struct build *build = task->build;
	struct list *arguments = task->stage ? &task->stage->arguments : &build->globals;
	autolist struct list words = { 0 };

	words_split(task->instruction->text, build->file.escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		char *default_value = words.items[i];
		const char *name = strsep(&default_value, "=");
		const char *given = pairs_get(&build->job->arguments, name);

		if (given && !list_has(&build->used_arguments, name))
			list_add(&build->used_arguments, name);
		given = given || default_value ? given : pairs_get(&build->globals, name);
		if (given ? assign(arguments, name, given, err) < 0
			  : default_value &&
				    assign_expanded(task, arguments, name, default_value, err) < 0)
			return -1;
	}
	return 0;
}

/* The directory is created by the next step, so that WORKDIR needs no VM of its own. */
int do_workdir(struct task *task, struct error *err)
{
	struct build_stage *stage = task->stage;
	autofree char *given = task_expand(task, task->instruction->text, err);

	if (!given)
		return -1;

	char *path = task_path(task, given);

	free(stage->workdir);
	stage->workdir = path;
	if (strlen(path) >= PATH_MAX)
		return fail(err, STATUS_INVALID, "the path is longer than %d bytes", PATH_MAX - 1);
	list_add_all(&stage->pending_dirs, stage->user ? stage->user : "0:0", path);
	return 0;
}

int do_user(struct task *task, struct error *err)
{
	autofree char *user = task_expand(task, task->instruction->text, err);

	if (!user)
		return -1;
	if (!*user || strlen(user) > MAX_USER || strpbrk(user, " \t"))
		return fail(err, STATUS_INVALID, "'%.60s' is not USER or USER:GROUP", user);
	free(task->stage->user);
	task->stage->user = take(user);
	return 0;
}

int do_shell(struct task *task, struct error *err)
{
	list_free(&task->stage->shell);
	list_append(&task->stage->shell, &task->instruction->array);
	return 0;
}

int do_onbuild(struct task *task, struct error *err)
{
	list_add(&task->stage->triggers, task->instruction->text);
	return 0;
}

/* The JSON form is used as it is, and other text is a command for the stage's SHELL. */
static void set_program(struct task *task, struct list *argv)
{
	const struct instruction *instruction = task->instruction;
	struct build_stage *stage = task->stage;
	const bool is_empty =
		!*instruction->text || consists_of(instruction->text, "[ \t]", SIZE_MAX);

	list_free(argv);
	list_append(argv, &instruction->array);
	if (!argv->count && !is_empty) {
		list_append(argv, &stage->shell);
		if (!argv->count)
			list_add_all(argv, "/bin/sh", "-c");
		list_add(argv, instruction->text);
	}
	if (argv->count)
		ignored_add(&stage->ignored, instruction->name);
	else
		list_remove(&stage->ignored, instruction->name);
}

int do_cmd(struct task *task, struct error *err)
{
	set_program(task, &task->stage->cmd);
	task->stage->has_own_cmd = true;
	return 0;
}

/* The CMD of the base was meant for the ENTRYPOINT of the base. */
int do_entrypoint(struct task *task, struct error *err)
{
	set_program(task, &task->stage->entrypoint);
	if (!task->stage->has_own_cmd) {
		list_free(&task->stage->cmd);
		list_remove(&task->stage->ignored, "CMD");
	}
	return 0;
}

int do_metadata(struct task *task, struct error *err)
{
	ignored_add(&task->stage->ignored, task->instruction->name);
	return 0;
}
