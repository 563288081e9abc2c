/* The instructions within a build stage, except for COPY and ADD. */
#include "build.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "filestream/tree.h"
#include "ignored_settings.h"
#include "tool/exec.h"

/* /run is a tmpfs, so the script never ends up on a step's disk. */
#define SCRIPT "/run/space-step"

/*
 * These limits apply to ENV and ARG separately. Without them, a few lines could double or repeat a
 * value until memory runs out.
 */
#define MAX_VARIABLES 1024
#define MAX_VARIABLE_BYTES (256 << 10)
#define MAX_USER 512

char *task_expand(const struct task *task, const char *word, struct error *err)
{
	return word_expand(word, task->build->file.escape, &task->variables, err);
}

char *task_flag(const struct task *task, const char *name, struct error *err)
{
	const char *value = pairs_get(&task->instruction->flags, name);

	return task_expand(task, value ? value : "", err);
}

char *task_path(const struct task *task, const char *path)
{
	const char *workdir = task->stage->workdir;
	autofree char *joined =
		format_string("%s/%s", *path == '/' || !workdir ? "" : workdir, path);
	autofree char *clean = path_clean(joined);

	return format_string("/%s", clean);
}

static int assign(struct list *pairs, const char *name, const char *value, struct error *err)
{
	autofree char *pair = format_string("%s=%s", name, value);
	size_t bytes = 0;

	if (!*name || strchr(name, '='))
		return fail(err, STATUS_INVALID, "invalid variable name '%.60s'", name);
	pairs_set(pairs, pair);
	for (size_t i = 0; i < pairs->count; i++)
		bytes += strlen(pairs->items[i]);
	if (pairs->count > MAX_VARIABLES || bytes > MAX_VARIABLE_BYTES)
		return fail(
			err, STATUS_INVALID,
			"too many or too large variables (the limit is %d, and 256 KiB in total)",
			MAX_VARIABLES);
	return 0;
}

static int assign_expanded(const struct task *task, struct list *pairs, const char *name,
			   const char *value, struct error *err)
{
	autofree char *key = task_expand(task, name, err);
	autofree char *expanded = key ? task_expand(task, value, err) : NULL;

	return expanded ? assign(pairs, key, expanded, err) : -1;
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

int do_metadata(struct task *task, struct error *err)
{
	ignored_add(&task->stage->ignored, task->instruction->name);
	return 0;
}

struct command {
	const struct task *task;
	struct list argv, env;
	const char *script; /* to be run as a file, or null */
};

static int put_script(const struct sandbox_ref *target, const char *script, struct error *err)
{
	const struct tree_entry entry = { .mode = S_IFREG | 0755,
					  .time_ns = 1,
					  .size = strlen(script) };
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	if (guest_service_begin(&guest_call, target,
				&(struct guest_service_request){ .service = SERVICE_RECEIVE,
								 .operands = { SCRIPT, "" } },
				err) < 0)
		return -1;
	return build_vm_finish_copy(&guest_call,
				    tree_send_bytes(&guest_call.call, &entry, script, err), err);
}

static int run_command(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct command *command = context;
	const struct build_stage *stage = command->task->stage;
	const struct exec_options options = { .no_input = true,
					      .user = stage->user,
					      .workdir = stage->workdir ? stage->workdir : "/",
					      .env = command->env };

	if (command->script && put_script(target, command->script, err) < 0)
		return -1;

	const int status = exec_command(target->store, target->dir,
					&command->task->build->vm.batch.members->sandbox, &options,
					command->argv.items, -1);

	return status ? fail(err, STATUS_FAILED, "the command exited with status %d", status) : 0;
}

static void make_argv(const struct task *task, struct command *command)
{
	const struct instruction *run = task->instruction;
	const bool is_only_heredoc =
		run->heredoc_count == 1 && same(run->text, run->heredocs->marker);
	autobuf struct buf text = { 0 };

	if (run->array.count) {
		list_append(&command->argv, &run->array);
		return;
	}
	if (is_only_heredoc && starts_with(run->heredocs->body, "#!")) {
		command->script = run->heredocs->body;
		list_add(&command->argv, SCRIPT);
		return;
	}
	buf_add_string(&text, is_only_heredoc ? run->heredocs->body : run->text);
	for (size_t i = 0; i < run->heredoc_count && !is_only_heredoc; i++)
		buf_printf(&text, "\n%s%s", run->heredocs[i].body, run->heredocs[i].name);
	if (task->stage->shell.count)
		list_append(&command->argv, &task->stage->shell);
	else
		list_add_all(&command->argv, "/bin/sh", "-c");
	list_add(&command->argv, buf_string(&text));
}

int do_run(struct task *task, struct error *err)
{
	autofree char *network = task_flag(task, "network", err);
	struct command command = { .task = task, .env = task->variables };
	struct step step = { .runs_programs = true, .work = run_command, .context = &command };

	if (!network)
		return -1;
	step.offline = same(network, "none");
	if (*network && !step.offline && !same(network, "default"))
		return fail(err, STATUS_INVALID, "--network=%.40s is not supported", network);
	make_argv(task, &command);
	recipe_add(&step.recipe, step.offline ? "RUN offline" : "RUN");
	recipe_add_list(&step.recipe, &command.argv);
	recipe_add_list(&step.recipe, &command.env);
	recipe_add(&step.recipe, command.script);
	recipe_add(&step.recipe, task->stage->user);
	recipe_add(&step.recipe, task->stage->workdir);

	const int result = step_run(task->build, task->stage, &step, err);

	list_free(&command.argv);
	return result;
}
