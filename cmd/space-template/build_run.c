/* The instruction RUN. */
#include "build_mounts.h"

#include <string.h>

#include "base/text.h"
#include "filestream/tree.h"
#include "tool/blocked_traffic.h"
#include "tool/exec.h"

/* /dev is in memory, so the script never ends up on a step's disk. */
#define SCRIPT "/dev/space-step"

/* With --build-arg, these reach the command without an ARG, and are then not part of its recipe. */
static const char *const proxy_arguments[] = {
	"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "FTP_PROXY",
	"ftp_proxy",  "NO_PROXY",   "no_proxy",	   "ALL_PROXY",	  "all_proxy",
};

struct command {
	const struct task *task;
	struct list argv, env;
	const char *script; /* to be run as a file, or null */
	struct step_mounts mounts;
	bool offline; /* no option of the build gives it a network */
};

static void command_free(struct command *command)
{
	list_free(&command->argv);
	list_wipe(&command->env);
	mounts_free(&command->mounts);
}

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

/* Returns the command's exit status, or -1 if it could not be started. */
static int execute(struct command *command, const struct sandbox_ref *target, struct error *err)
{
	const struct build_stage *stage = command->task->stage;
	CLEANUP(redacted_output_end) struct redacted_output output = { 0 };

	if (build_vm_expose_run(target, err) < 0 ||
	    mounts_attach(&command->mounts, target, &command->env, &output, err) < 0 ||
	    (command->script && put_script(target, command->script, err) < 0) ||
	    redacted_output_begin(&output, err) < 0)
		return -1;

	const struct exec_options options = { .no_input = true,
					      .user = stage->user,
					      .workdir = stage->workdir ? stage->workdir : "/",
					      .env = command->env };

	return exec_command(target->store, target->dir,
			    &command->task->build->vm.batch.members->sandbox, &options,
			    command->argv.items, -1);
}

static int run_command(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct command *command = context;
	autoclose int locks = mounts_lock(&command->mounts, err);
	const int status = locks < 0 ? -1 : execute(command, target, err);

	if (status <= 0)
		return status < 0 ? -1 : mounts_detach(&command->mounts, target, err);
	if (!command->offline)
		blocked_traffic_warn(target);
	/* The next attempt can use what is in the caches, but an interrupted build ends at once. */
	if (status != STATUS_EXEC_FAILED && status <= STATUS_NO_COMMAND)
		mounts_detach(&command->mounts, target, err);
	return fail(err, STATUS_FAILED, "the command exited with status %d", status);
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

static void add_proxy_arguments(struct build *build, struct list *env)
{
	items_each(name, proxy_arguments, COUNT(proxy_arguments)) {
		const char *value = pairs_get(&build->job->arguments, *name);

		if (value && !list_has(&build->used_arguments, *name))
			list_add(&build->used_arguments, *name);
		if (value && !pairs_get(env, *name))
			list_adopt(env, format_string("%s=%s", *name, value));
	}
}

static int read_network(struct task *task, bool *offline, struct error *err)
{
	autofree char *network = task_flag(task, "network", err);

	if (!network)
		return -1;
	*offline = same(network, "none");
	if (*network && !*offline && !same(network, "default"))
		return fail(err, STATUS_INVALID,
			    "--network=%.40s is not supported; use none, or default with --allow",
			    network);
	return 0;
}

/* Root has every capability in the step's VM, so both values mean the same. */
static int check_security(struct task *task, struct error *err)
{
	autofree char *security = task_flag(task, "security", err);

	if (!security)
		return -1;
	if (*security && !same(security, "sandbox") && !same(security, "insecure"))
		return fail(err, STATUS_INVALID,
			    "--security=%.40s is invalid; expected sandbox or insecure", security);
	return 0;
}

int do_run(struct task *task, struct error *err)
{
	CLEANUP(command_free) struct command command = { .task = task };
	struct step step = { .runs_programs = true, .work = run_command, .context = &command };
	autobuf struct buf mounts = { 0 };

	if ((read_network(task, &step.offline, err) < 0 && task_fail(task, err) < 0) ||
	    (check_security(task, err) < 0 && task_fail(task, err) < 0) ||
	    mounts_read(&command.mounts, task, &mounts, err) < 0)
		return -1;
	command.offline = step.offline;
	make_argv(task, &command);
	list_append(&command.env, &task->variables);
	recipe_add(&step.recipe, step.offline ? "RUN with /run, offline" : "RUN with /run");
	recipe_add_list(&step.recipe, &command.argv);
	recipe_add_list(&step.recipe, &command.env);
	recipe_add(&step.recipe, command.script);
	recipe_add(&step.recipe, task->stage->user);
	recipe_add(&step.recipe, task->stage->workdir);
	buf_move(&step.recipe, &mounts, mounts.size);
	add_proxy_arguments(task->build, &command.env);
	return step_run(task->build, task->stage, &step, err);
}
