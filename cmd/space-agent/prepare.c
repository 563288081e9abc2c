#include "prepare.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/host_set.h"
#include "pull.h"
#include "send.h"
#include "template.h"
#include "tools.h"

/* Adds the options of space-create that cannot be changed afterwards. */
static void add_fixed_options(struct list *argv, const struct agent_options *options)
{
	add_option(argv, "--cpus", options->cpus);
	add_option(argv, "--memory", options->memory);
	add_option(argv, "--disk", options->disk);
	add_options(argv, "--volume", &options->volumes);
}

/* Returns a hash of those options and of --template, or NULL if none was given. */
static char *hash_fixed_options(const struct agent_options *options)
{
	autolist struct list given = { 0 };
	autobuf struct buf text = { 0 };

	add_fixed_options(&given, options);
	add_option(&given, "--template", options->template);
	items_each(option, given.items, given.count)
		buf_printf(&text, "%s\n", *option);
	return given.count ? format_string("%016" PRIx64, text_hash(buf_string(&text))) : NULL;
}

static char *remembered_set(const struct plan *plan)
{
	autofree char *key = repository_key(plan->repository);

	return format_string(REMEMBER_PREFIX "%s", key);
}

/* Adds the hosts of the options, and those that the user has had remembered for the repository. */
static void list_hosts(const struct plan *plan, struct list *allowed, struct list *denied)
{
	autofree char *set = remembered_set(plan);
	autofree char *denied_set = format_string("%s" DENIED_SUFFIX, set);

	list_append(allowed, &plan->options->allowed);
	list_append(denied, &plan->options->denied);
	if (host_set_exists(set))
		list_adopt(allowed, format_string("@%s", set));
	if (host_set_exists(denied_set))
		list_adopt(denied, format_string("@%s", denied_set));
}

static void write_policy(const struct policy *policy, struct buf *text)
{
	autojson struct json *value = policy_to_json(policy);

	json_write(text, value);
}

static void add_label_option(struct list *argv, const char *key, const char *value)
{
	list_adopt(argv, format_string("--label=%s=%s", key, value ? value : ""));
}

/* ARGV is a space-create or space-fork that lacks only the attempt's name. */
static int start_sandbox(struct attempt *attempt, struct list *argv, const struct buf *input,
			 const char *operand, struct error *err)
{
	autobuf struct buf output = { 0 };

	add_option(argv, "--name", attempt->sandbox_name);
	add_label_option(argv, NAME_LABEL, attempt->name);
	list_add_all(argv, "--", operand);
	if (tool_run(LIST_ARGV(*argv), input, &output, err) < 0)
		return -1;
	attempt->sandbox = json_parse(buf_string(&output), output.size, err);
	return attempt->sandbox ? 0 : -1;
}

static int create_sandbox(const struct plan *plan, struct attempt *attempt, const char *template,
			  struct error *err)
{
	const struct agent_options *options = plan->options;
	const struct profile *profile = plan->profile;
	autofree char *settings = hash_fixed_options(options);
	autofree char *set = remembered_set(plan);
	autolist struct list argv = { 0 };
	autolist struct list allowed = { 0 };
	autolist struct list denied = { 0 };
	autobuf struct buf policy = { 0 };

	list_hosts(plan, &allowed, &denied);
	write_policy(&plan->access.policy, &policy);
	list_add_all(&argv, "space-create", "--policy=-");
	add_fixed_options(&argv, options);
	if (!options->cpus && profile->cpus)
		list_adopt(&argv, format_string("--cpus=%" PRIu64, profile->cpus));
	add_option(&argv, "--memory", options->memory ? NULL : profile->memory);
	add_options(&argv, "--allow", &profile->allowed);
	add_options(&argv, "--allow", &allowed);
	add_options(&argv, "--deny", &denied);
	add_options(&argv, "--no-intercept", &options->exempt);
	add_option(&argv, "--ask", options->ask);
	add_options(&argv, "--secret", &plan->access.secrets);
	add_options(&argv, "--secret", &options->secrets);
	add_label_option(&argv, PROFILE_LABEL, profile->name);
	add_label_option(&argv, DIRECTORY_LABEL, plan->repository->top);
	add_label_option(&argv, SETTINGS_LABEL, settings);
	add_label_option(&argv, REMEMBER_LABEL, set);
	return start_sandbox(attempt, &argv, &policy, template, err);
}

static int fork_sandbox(const struct attempt *parent, struct attempt *child,
			const struct snapshot *snapshots, struct error *err)
{
	autolist struct list argv = { 0 };

	list_add(&argv, "space-fork");
	return start_sandbox(child, &argv, NULL, attempt_id(parent), err) < 0
		       ? -1
		       : send_record(child, snapshots, err);
}

/* Removes a sandbox in which no agent has run yet. */
static int discard(struct attempt *attempt, struct error *err)
{
	pull_forget(attempt);
	if (tool_run(ARGV("space-rm", attempt_id(attempt)), NULL, NULL, err) < 0)
		return -1;
	json_free(&attempt->sandbox);
	return 0;
}

static bool is_ready(const struct attempt *attempt)
{
	return *attempt_label(attempt, READY_LABEL);
}

/* The first new sandbox gets the repository, and the others are its forks. */
static int create_missing(const struct plan *plan, const struct snapshot *snapshots,
			  struct error *err)
{
	autofree char *template = template_prepare(plan->options, plan->profile,
						   plan->repository->top, plan->scope, err);
	const struct attempt *first = NULL;
	autolist struct list argv = { 0 };

	if (!template)
		return -1;
	list_add_all(&argv, "space-set", "--label=" READY_LABEL "=yes");
	items_each(attempt, plan->attempts, plan->count) {
		if (attempt->sandbox)
			continue;
		if (first ? fork_sandbox(first, attempt, snapshots, err) < 0
			  : create_sandbox(plan, attempt, template, err) < 0 ||
				    send_snapshots(attempt, snapshots, err) < 0)
			return -1;
		first = first ? first : attempt;
		list_add(&argv, attempt_id(attempt));
	}
	return tool_run(LIST_ARGV(argv), NULL, NULL, err);
}

static int check_resumable(const struct plan *plan, const struct attempt *attempt,
			   struct error *err)
{
	const struct agent_options *options = plan->options;
	autofree char *settings = hash_fixed_options(options);

	if (!same(attempt_label(attempt, PROFILE_LABEL), plan->profile->name))
		return fail(err, STATUS_CONFLICT,
			    "%s exists, and has the profile %s; give another --name", attempt->name,
			    attempt_label(attempt, PROFILE_LABEL));
	if (options->rebuild ||
	    (settings && !same(settings, attempt_label(attempt, SETTINGS_LABEL))))
		return fail(
			err, STATUS_CONFLICT,
			"%s exists, so its template, sizes and volumes cannot change; give another "
			"--name, or run `space-agent rm %s`",
			attempt->name, attempt->name);
	return 0;
}

/* Adds the rules for a credential that the sandbox did not have before. */
static int allow_api_hosts(const struct plan *plan, const char *id, struct error *err)
{
	autojson struct json *current = sibling_query(ARGV("space-net", "show", id), err);
	autopolicy struct policy policy = { 0 };
	autobuf struct buf text = { 0 };

	if (!current || policy_from_json(current, &policy, err) < 0 ||
	    rules_merge(&policy.allow, &plan->access.policy.allow, err) < 0)
		return -1;
	write_policy(&policy, &text);
	return tool_run(ARGV("space-net", "set", id, "-"), &text, NULL, err);
}

static int update_secrets(const struct plan *plan, const struct attempt *attempt, struct error *err)
{
	const struct list *needed = &plan->access.secrets, *given = &plan->options->secrets;
	autolist struct list present = { 0 };
	autolist struct list argv = { 0 };
	bool is_other_credential = false;

	json_list(attempt->sandbox, "secrets", &present);
	items_each(secret, needed->items, needed->count)
		is_other_credential |= !list_has(&present, *secret);
	if (!is_other_credential && !given->count)
		return 0;
	list_add_all(&argv, "space-set", attempt_id(attempt));
	add_options(&argv, "--secret", needed);
	add_options(&argv, "--secret", given);
	items_each(secret, present.items, present.count)
		if (credentials_include(plan->profile, *secret) && !list_has(needed, *secret) &&
		    !list_has(given, *secret))
			add_option(&argv, "--remove-secret", *secret);
	if (is_other_credential && allow_api_hosts(plan, attempt_id(attempt), err) < 0)
		return -1;
	return tool_run(LIST_ARGV(argv), NULL, NULL, err);
}

static int change_network(const char *verb, const char *id, const struct list *hosts,
			  const struct list *exempt, struct error *err)
{
	autolist struct list argv = { 0 };

	list_add_all(&argv, "space-net", verb);
	add_options(&argv, "--no-intercept", exempt);
	list_add_all(&argv, "--", id);
	list_append(&argv, hosts);
	return hosts->count || exempt->count ? tool_run(LIST_ARGV(argv), NULL, NULL, err) : 0;
}

static int update_sandbox(const struct plan *plan, const struct attempt *attempt, struct error *err)
{
	const struct agent_options *options = plan->options;
	const char *id = attempt_id(attempt);
	autolist struct list allowed = { 0 };
	autolist struct list denied = { 0 };

	list_hosts(plan, &allowed, &denied);
	if (update_secrets(plan, attempt, err) < 0 ||
	    change_network("deny", id, &denied, &(struct list){ 0 }, err) < 0 ||
	    change_network("allow", id, &allowed, &options->exempt, err) < 0)
		return -1;
	return options->ask ? tool_run(ARGV("space-net", "ask", id, options->ask), NULL, NULL, err)
			    : 0;
}

int prepare_attempts(struct plan *plan, struct error *err)
{
	bool any_new = false;

	/* Whatever can be refused is refused before the user is asked for a key. */
	items_each(attempt, plan->attempts, plan->count) {
		if (attempt->sandbox && !is_ready(attempt) && discard(attempt, err) < 0)
			return -1;
		if ((attempt->sandbox ? check_resumable(plan, attempt, err)
				      : pull_check_branch_free(attempt, err)) < 0)
			return -1;
		any_new |= !attempt->sandbox;
	}

	autosnapshot struct snapshot *snapshots =
		any_new ? snapshot_take(plan->repository, plan->options->lfs_pointers, err) : NULL;

	if ((any_new && !snapshots) ||
	    credentials_choose(plan->profile, plan->scope, &plan->access, err) < 0)
		return -1;
	items_each(attempt, plan->attempts, plan->count)
		if (attempt->sandbox && update_sandbox(plan, attempt, err) < 0)
			return -1;
	if (!any_new || create_missing(plan, snapshots, err) == 0)
		return 0;
	items_each(attempt, plan->attempts, plan->count)
		if (attempt->sandbox && !is_ready(attempt))
			discard(attempt, &(struct error){ 0 });
	return -1;
}
