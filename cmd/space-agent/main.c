/*
 * space-agent: runs a coding agent on a copy of a repository, and brings its work back as a branch.
 * It has no privileges and never opens the store. It runs git and the other tools as its user, so
 * it works the same for root, for a member of the group `space` and against another host.
 *
 *   run.c          the steps of a run, in order
 *   prepare.c      creates or updates the sandbox, with credentials.c and template.c
 *   snapshot.c     records the working tree, which send.c copies into the guest
 *   session.c      connects the user to the agent
 *   guest_work.c   checks the guest's commits, of which pull.c makes branches
 *
 * share/agents/workspace.sh is the guest's side of the copies.
 */
#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/key_value.h"
#include "tool/create_options.h"
#include "verbs.h"

#define FIELD(member) offsetof(struct agent_options, member)
#define MAX_ATTEMPTS 64

static int set_count(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, MAX_ATTEMPTS, field, err);
}

/* These values are passed on as text, but a mistake should not cost the user a build. */

static int set_number_text(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, MAX_CPUS, &(uint64_t){ 0 }, err) < 0
		       ? -1
		       : set_text(field, text, err);
}

static int set_size_text(void *field, const char *text, struct error *err)
{
	return set_size(&(uint64_t){ 0 }, text, err) < 0 ? -1 : set_text(field, text, err);
}

static int set_duration_text(void *field, const char *text, struct error *err)
{
	return set_duration(&(uint64_t){ 0 }, text, err) < 0 ? -1 : set_text(field, text, err);
}

static int set_ask_text(void *field, const char *text, struct error *err)
{
	return set_ask_timeout(&(uint64_t){ 0 }, text, err) < 0 ? -1 : set_text(field, text, err);
}

static const struct option_spec specs[] = {
	{ 0, "name", "NAME", set_text, FIELD(name),
	  "name the attempt and its branch space/NAME (default the profile)" },
	{ 'c', "count", "COUNT", set_count, FIELD(count),
	  "run COUNT attempts at once, named NAME-1, NAME-2 and so on" },
	{ 0, "template", "TEMPLATE", set_text, FIELD(template),
	  "take the project's toolchain from this template or docker:// image" },
	{ 0, "allow", "HOST", add_text, FIELD(allowed),
	  "also allow connections to HOST, or to the host set @NAME" },
	{ 0, "deny", "HOST", add_text, FIELD(denied), "block connections to HOST" },
	{ 0, "no-intercept", "HOST", add_text, FIELD(exempt),
	  "relay TLS to HOST without decrypting it" },
	{ 0, "ask", "DURATION", set_ask_text, FIELD(ask),
	  "let other connections wait DURATION for a decision; see space-net(1)" },
	{ 0, "secret", "NAME", add_text, FIELD(secrets), "let the agent use this secret too" },
	{ 'e', "env", "KEY[=VALUE]", add_env_var, FIELD(env),
	  "set an environment variable for the agent" },
	{ 'v', "volume", "NAME:PATH[:MODE]", add_text, FIELD(volumes), "mount a volume" },
	{ 0, "cpus", "COUNT", set_number_text, FIELD(cpus),
	  "number of vCPUs (default the profile's)" },
	{ 0, "memory", "SIZE", set_size_text, FIELD(memory),
	  "guest memory size (default the profile's)" },
	{ 0, "disk", "SIZE", set_size_text, FIELD(disk), "total disk size" },
	{ 0, "timeout", "DURATION", set_duration_text, FIELD(timeout),
	  "kill the agent after DURATION, keep its work, and exit 124" },
	{ 0, "rebuild", NULL, set_flag, FIELD(rebuild),
	  "build the template again, with the latest version of the agent" },
	{ 0, "build-arg", "KEY[=VALUE]", add_env_var, FIELD(build_arguments),
	  "build the template with this Dockerfile ARG, such as VERSION" },
	{ 0, "lfs-pointers", NULL, set_flag, FIELD(lfs_pointers),
	  "send the pointer files of Git LFS in place of their contents" },
	{ 'f', "force", NULL, set_flag, FIELD(force), "rm: also drop work that was never pulled" },
	{ 0 },
};

struct verb {
	struct verb_spec spec;
	verb_function *run;
};

static const struct verb verbs[] = {
	{ { "ls", "", 0, 0, "quiet output" }, agent_ls },
	{ { "pull", "[NAME [DIR]]", 0, 2, "" }, agent_pull },
	{ { "push", "[NAME [DIR]]", 0, 2, "lfs-pointers" }, agent_push },
	{ { "rm", "[NAME [DIR]]", 0, 2, "force" }, agent_rm },
	{ { "login", "PROFILE [FILE]", 1, 2, "" }, agent_login },
	{ { "profiles", "", 0, 0, "quiet output" }, agent_profiles },
};

static bool is_verb(const char *word)
{
	items_each(verb, &verbs[0], COUNT(verbs))
		if (same(verb->spec.name, word))
			return true;
	return false;
}

/* A git hook that runs this program has these set, and they would override the directory. */
static void forget_git_environment(void)
{
	static const char *const names[] = {
		"GIT_DIR",	 "GIT_WORK_TREE",	 "GIT_INDEX_FILE",	 "GIT_COMMON_DIR",
		"GIT_NAMESPACE", "GIT_OBJECT_DIRECTORY", "GIT_LITERAL_PATHSPECS"
	};

	items_each(name, &names[0], COUNT(names))
		unsetenv(*name);
}

int main(int argc, char **argv)
{
	static struct agent_options options;
	struct cli_tool tool = {
		.name = "space-agent",
		.operands = "PROFILE [DIR] [-- ARGUMENT...] | VERB [ARGUMENT]...",
		.summary =
			"Run a coding agent in a sandbox, on a copy of the repository in DIR, and bring its\n"
			"work back as the branch space/NAME. The same command resumes the sandbox.\n"
			"The profiles are claude, codex, gemini, opencode, shell and your own. The verbs:\n"
			"\n"
			"  ls                    list your attempts\n"
			"  pull [NAME [DIR]]     bring the work into the branch now\n"
			"  push [NAME [DIR]]     merge your later changes into the sandbox\n"
			"  rm [NAME [DIR]]       remove the sandbox, and keep the branch\n"
			"  login PROFILE [FILE]  store a key, or the agent's own login file\n"
			"  profiles              list the profiles",
		.example = "space-agent --name fix claude -- -p 'Make the tests pass'",
		.groups = { { specs, &options }, { listing_options, &options.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.runs_command = true,
		.command = &options.arguments,
	};
	char **operands = cli_parse(&tool, argc, argv);
	struct error err;
	int status;

	forget_git_environment();
	tool.runs_command = !is_verb(*operands);
	if (tool.runs_command) {
		if (operands[1] && operands[2])
			cli_usage_error(
				"unexpected argument '%.200s'; put the agent's arguments after --",
				operands[2]);
		if (options.force || options.listing.quiet || options.listing.chosen_fields)
			cli_usage_error(
				"-f, -o and -q cannot be used with a profile; put the agent's arguments after --");
		status = agent_run(&options, operands, &err);
	} else {
		const struct verb *verb = CHOOSE_VERB(verbs, operands);

		if (*options.arguments)
			cli_usage_error("%s takes no arguments after --", verb->spec.name);
		status = verb->run(&options, operands + 1, &err);
	}
	return cli_finish(status < 0 ? cli_report_error(&err) : status);
}
