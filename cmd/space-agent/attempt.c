#include "attempt.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "tools.h"

#define LOCK_FILE "space-agent-locks"
#define SCRIPT_TIMEOUT_OPTION "--timeout=1h"
/* The parts of a sandbox's name, which with the attempt's name must fit in 63 characters. */
#define NAME_DIRECTORY_LENGTH 20
#define NAME_KEY_DIGITS 6

char *current_scope(struct error *err)
{
	autojson struct json *answer = sibling_query(ARGV("space-scope", "current"), err);

	return answer ? copy_string(json_string(answer, "scope", "/")) : NULL;
}

static int check_name(const char *name, struct error *err)
{
	if (plain_name_check(name, MAX_ATTEMPT_NAME, "the name of an attempt", err) < 0)
		return -1;
	return strstr(name, "..") || ends_with(name, ".") || ends_with(name, ".lock")
		       ? fail(err, STATUS_INVALID,
			      "git does not accept the branch name " BRANCH_PREFIX "%s", name)
		       : 0;
}

static char *name_sandbox(const struct repository *repository, const char *name)
{
	autofree char *key = repository_key(repository);
	autofree char *directory =
		format_string("%.*s", NAME_DIRECTORY_LENGTH, basename(repository->top));

	for (char *at = directory; *at; at++)
		if (!strchr(ALPHANUMERICS, *at))
			*at = '-';
	return format_string("%s-%s-%.*s", name, directory, NAME_KEY_DIGITS, key);
}

/* Leaves `lock` closed if another process has the lock. */
static int try_lock(struct attempt *attempt, struct error *err)
{
	autofree char *path = format_string("%s/" LOCK_FILE, attempt->repository->git_dir);
	autoclose int file = file_open(AT_FDCWD, path, O_RDWR | O_CREAT, err);

	if (file < 0)
		return -1;
	if (range_try_lock(file, LOCK_BYTE(text_hash(attempt->name) >> 2), F_WRLCK) == 0)
		attempt->lock = take_fd(&file);
	return 0;
}

int attempt_open(struct attempt *attempt, const struct repository *repository, const char *scope,
		 const char *name, struct error *err)
{
	*attempt = (struct attempt){ repository, copy_string(name), name_sandbox(repository, name),
				     NULL, -1 };
	if (check_name(name, err) < 0 || try_lock(attempt, err) < 0)
		return -1;

	/* Without the scope, the name could also match a sandbox that someone else has planted. */
	autofree char *reference =
		format_string("%s/%s", same(scope, "/") ? "" : scope, attempt->sandbox_name);

	attempt->sandbox = sibling_query(ARGV("space-inspect", reference), err);
	if (!attempt->sandbox)
		return err->status == STATUS_NOT_FOUND ? 0 : -1;
	if (!same(attempt_label(attempt, DIRECTORY_LABEL), repository->top))
		return fail(err, STATUS_CONFLICT,
			    "the sandbox %s is not for this directory; give another --name",
			    attempt->sandbox_name);
	return 0;
}

int attempt_require_lock(const struct attempt *attempt, struct error *err)
{
	return attempt->lock >= 0 ? 0
				  : fail(err, STATUS_CONFLICT,
					 "%s is in use by another space-agent", attempt->name);
}

void attempt_free(struct attempt *attempt)
{
	free_pointer(&attempt->name);
	free_pointer(&attempt->sandbox_name);
	json_free(&attempt->sandbox);
	close_fd(&attempt->lock);
}

const char *attempt_id(const struct attempt *attempt)
{
	return json_string(attempt->sandbox, "id", "");
}

const char *attempt_label(const struct attempt *attempt, const char *label)
{
	return json_string(json_get(attempt->sandbox, "labels"), label, "");
}

int attempt_find_agent(const struct attempt *attempt, char **id, struct error *err)
{
	autojson struct json *commands = NULL;

	/* Only a sandbox that this run has created lacks the label. */
	if (!*attempt_label(attempt, READY_LABEL))
		return 0;
	commands = tool_list(ARGV("space-ps", attempt_id(attempt)), err);
	json_each(command, commands) {
		const struct json *program = json_first(json_get(command, "argv"));

		if (!*id && same(json_string(command, "state", ""), "running") && program &&
		    program->next && same_or_null(program->next->text, AGENT_MARKER))
			*id = json_copy_string(command, "id");
	}
	return commands ? 0 : -1;
}

int attempt_run_script(const struct attempt *attempt, const struct repository *repository,
		       const char *const *arguments, const struct child_options *options,
		       struct buf *output, struct error *err)
{
	autofree char *path = installed_path("share/space/agents/workspace.sh");
	struct child_options complete = options ? *options : (struct child_options){ 0 };
	autobuf struct buf script = { 0 };
	autobuf struct buf unused = { 0 };
	autolist struct list argv = { 0 };

	if (file_read(AT_FDCWD, path, 64 * KIB, &script, err) < 0)
		return -1;
	list_adopt(&argv, sibling_path("space-exec"));
	list_add_all(&argv, "--user=root", "--workdir=/", SCRIPT_TIMEOUT_OPTION,
		     attempt_id(attempt), "/bin/sh", "-c", buf_string(&script), "workspace.sh",
		     repository->guest_dir);
	list_extend(&argv, arguments);
	complete.prepare = ignore_hangup;
	return child_run(LIST_ARGV(argv), &complete, output ? output : &unused, err);
}
