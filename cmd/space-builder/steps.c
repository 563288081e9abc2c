/* The steps of E2B's builds, other than COPY. space-e2b(7) says how they differ from Docker's. */
#include "builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/process.h"
#include "base/units.h"

#define BASE_USER "user"
#define MAX_PRINTED 1000

typedef int step_function(struct api_build *build, const struct list *arguments, struct error *err);

char *stage_home(const struct build_stage *stage)
{
	autofree char *user = copy_string(stage->user ? stage->user : "root");

	*strchrnul(user, ':') = '\0';
	return same(user, "root") || same(user, "0") ? copy_string("/root")
						     : format_string("/home/%s", user);
}

void login_shell_argv(const char *command, bool in_home, struct list *argv)
{
	if (in_home)
		list_add_all(argv, "/bin/sh", "-c", "cd 2>/dev/null; exec \"$@\"", "sh");
	list_add_all(argv, "/bin/bash", "-l", "-c", command);
}

static int run_instruction(struct api_build *build, instruction_function *function,
			   const struct instruction *instruction, struct error *err)
{
	struct task task = { &build->engine, &build->stage, instruction, { 0 }, false };
	autofree char *home = stage_home(&build->stage);

	list_add(&task.variables, "PATH=" DEFAULT_PATH);
	if (function != do_run)
		list_adopt(&task.variables, format_string("HOME=%s", home));
	pairs_merge(&task.variables, &build->stage.env);

	const int result = function(&task, err);

	list_free(&task.variables);
	return result;
}

static int run_as(struct api_build *build, const char *user, const struct list *argv,
		  struct error *err)
{
	char *stage_user = build->stage.user;
	autofree char *step_user = copy_optional(user);

	build->stage.user = step_user;

	const int result = run_instruction(
		build, do_run, &(struct instruction){ .text = (char[]){ "" }, .array = *argv },
		err);

	build->stage.user = stage_user;
	return result;
}

/* Runs the SCRIPTS of share/e2b/ as root, in one step, with the argument USER. */
static int run_scripts(struct api_build *build, const char *const *scripts, const char *user,
		       struct error *err)
{
	autobuf struct buf text = { 0 };
	autolist struct list argv = { 0 };

	for (; *scripts; scripts++) {
		autofree char *relative = format_string("share/space/e2b/%s", *scripts);
		autofree char *path = installed_path(relative);

		if (file_read(AT_FDCWD, path, 64 * KIB, &text, err) < 0)
			return -1;
	}
	list_add_all(&argv, "/bin/sh", "-c", buf_string(&text), "sh", user);
	list_add(&build->known_users, user);
	return run_as(build, "0:0", &argv, err);
}

int steps_prepare_base(struct api_build *build, struct error *err)
{
	fputs("[base] Adding E2B's tools and its user\n", stderr);
	if (run_scripts(build, ARGV("install-tools", "add-user"), BASE_USER, err) < 0)
		return -1;
	free(build->stage.user);
	build->stage.user = copy_string(BASE_USER);
	return 0;
}

/* Appends TEXT as a Dockerfile word in which only $NAME and ${NAME} have a meaning. */
static void add_word(struct buf *out, const char *text)
{
	buf_add_string(out, "\"");
	for (const char *next = text; *next; next++) {
		const bool starts_variable =
			next[1] && !strchr(DIGITS, next[1]) && strchr(ALPHANUMERICS "_{", next[1]);
		const bool is_special =
			*next == '"' || *next == '\\' || (*next == '$' && !starts_variable);

		buf_printf(out, "%s%c", is_special ? "\\" : "", *next);
	}
	buf_add_string(out, "\"");
}

static int run_with_word(struct api_build *build, instruction_function *function, const char *text,
			 struct error *err)
{
	autobuf struct buf word = { 0 };

	add_word(&word, text);
	return run_instruction(build, function, &(struct instruction){ .text = buf_string(&word) },
			       err);
}

static int step_run_command(struct api_build *build, const struct list *arguments,
			    struct error *err)
{
	const char *user = arguments->count > 1 ? arguments->items[1] : "";
	autolist struct list argv = { 0 };

	login_shell_argv(arguments->items[0], !build->stage.workdir, &argv);
	return run_as(build, *user ? user : build->stage.user, &argv, err);
}

/* The variables are set one after the other, so each can use those before it. */
static int step_env(struct api_build *build, const struct list *arguments, struct error *err)
{
	if (arguments->count % 2)
		return fail(err, STATUS_INVALID, "expected pairs of a name and a value");
	for (size_t i = 0; i < arguments->count; i += 2) {
		const char *name = arguments->items[i];
		autobuf struct buf text = { 0 };

		if (!consists_of(name, ALPHANUMERICS "_.-", 255))
			return fail(err, STATUS_INVALID, "invalid variable name '%.60s'", name);
		buf_printf(&text, "%s=", name);
		add_word(&text, arguments->items[i + 1]);
		if (run_instruction(build, do_env,
				    &(struct instruction){ .text = buf_string(&text) }, err) < 0)
			return -1;
	}
	return 0;
}

static int step_workdir(struct api_build *build, const struct list *arguments, struct error *err)
{
	return run_with_word(build, do_workdir, arguments->items[0], err);
}

static int step_user(struct api_build *build, const struct list *arguments, struct error *err)
{
	if (run_with_word(build, do_user, arguments->items[0], err) < 0)
		return -1;

	autofree char *name = copy_bytes(build->stage.user, strcspn(build->stage.user, ":"));

	if (same(name, "root") || consists_of(name, DIGITS, SIZE_MAX) ||
	    list_has(&build->known_users, name))
		return 0;
	if (plain_name_check(name + (*name == '_'), 32, "a user name", err) < 0)
		return -1;
	return run_scripts(build, ARGV("add-user"), name, err);
}

/* The values of variables are left out, because they are often secret. */
static void print_step(const char *label, const char *type, const struct list *arguments,
		       bool only_names)
{
	autobuf struct buf text = { 0 };

	for (size_t i = 0; i < arguments->count; i += 1 + only_names) {
		const char *argument = arguments->items[i];

		buf_add_string(&text, *argument ? " " : "");
		text_escape(&text, argument, strnlen(argument, MAX_PRINTED));
	}
	fprintf(stderr, "%s %s%s\n", label, type, buf_string(&text));
}

int steps_run(struct api_build *build, const struct json *step, const char *label,
	      struct error *err)
{
	static const struct {
		const char *name;
		step_function *run; /* null for COPY and ADD */
		size_t min_arguments, max_arguments;
	} types[] = {
		{ "RUN", step_run_command, 1, 2 },
		{ "ENV", step_env, 2, SIZE_MAX },
		{ "ARG", step_env, 2, SIZE_MAX },
		{ "WORKDIR", step_workdir, 1, 1 },
		{ "USER", step_user, 1, 1 },
		{ "COPY", NULL, 2, 4 },
		{ "ADD", NULL, 2, 4 },
	};
	const char *name = json_string(step, "type", "");
	autolist struct list arguments = { 0 };

	json_list(step, "args", &arguments);
	items_each(type, &types[0], COUNT(types)) {
		if (strcasecmp(type->name, name) != 0)
			continue;
		print_step(label, type->name, &arguments, type->run == step_env);
		if (arguments.count < type->min_arguments || arguments.count > type->max_arguments)
			return fail(err, STATUS_INVALID, "%s %s: wrong number of arguments", label,
				    type->name);
		if ((type->run ? type->run(build, &arguments, err)
			       : copy_step_run(build, &arguments,
					       json_string(step, "filesHash", ""), err)) == 0)
			return 0;
		return type->run == step_run_command
			       ? fail_context(err, "failed to run command '%.300s'",
					      arguments.items[0])
			       : fail_context(err, "%s %s", label, type->name);
	}
	return fail(err, STATUS_INVALID, "%s: unknown type of step '%.40s'", label, name);
}
