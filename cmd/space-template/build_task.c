/* What all instructions need: their expanded operands and flags, and the report of a failure. */
#include "build.h"

char *task_expand(struct task *task, const char *word, struct error *err)
{
	const char escape = task->build->file.escape;

	if (task->stage && task->stage->has_unknown_base)
		task->is_uncertain |= word_has_unset_variable(word, escape, &task->variables);
	return word_expand(word, escape, &task->variables, err);
}

char *task_flag(struct task *task, const char *name, struct error *err)
{
	const char *value = pairs_get(&task->instruction->flags, name);

	return task_expand(task, value ? value : "", err);
}

int task_boolean_flag(struct task *task, const char *name, bool *value, struct error *err)
{
	autofree char *text = task_flag(task, name, err);

	if (!text)
		return -1;
	if (*text && !boolean_parse(text, value))
		return fail(err, STATUS_INVALID, "--%s=%.40s is invalid; expected true or false",
			    name, text);
	return 0;
}

char *task_path(const struct task *task, const char *path)
{
	const char *workdir = task->stage->workdir;
	autofree char *joined =
		format_string("%s/%s", *path == '/' || !workdir ? "" : workdir, path);
	autofree char *clean = path_clean(joined);

	return format_string("/%s", clean);
}

int task_fail(struct task *task, struct error *err)
{
	struct build *build = task->build;
	const struct instruction *instruction = task->instruction;

	if (!build->error_has_line)
		error_prefix(err, "%s:%zu: %s%s", build->dockerfile_name, instruction->line,
			     instruction->is_trigger ? "ONBUILD " : "", instruction->name);
	if (build->pass == PASS_BUILD) {
		build->error_has_line = true;
		return -1;
	}
	if (!task->is_uncertain)
		problems_add(&build->problems, instruction->line, err);
	return 0;
}
