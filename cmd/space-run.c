/*
 * space-run: creates a sandbox, runs one command in it and removes it. If this process is killed,
 * the sandbox's supervisor removes the sandbox.
 */
#include <string.h>

#include "base/text.h"
#include "record/names.h"
#include "remote/user.h"
#include "sandbox/remove.h"
#include "sandbox/update.h"
#include "tool/blocked_traffic.h"
#include "tool/create_options.h"
#include "tool/exec.h"
#include "tool/file_copy.h"

struct run_options {
	struct list put, get; /* each item is FROM:TO */
	uint64_t max_bytes;
	bool keep_failed;
};

static int add_copy_pair(void *field, const char *text, struct error *err)
{
	if (!strchr(text, ':') || *text == ':' || ends_with(text, ":") || starts_with(text, "-:") ||
	    ends_with(text, ":-"))
		return fail(err, STATUS_INVALID, "'%s' is not two paths with a ':' between them",
			    text);
	return add_text(field, text, err);
}

static const struct option_spec specs[] = {
	{ 0, "put", "HOSTPATH:PATH", add_copy_pair, offsetof(struct run_options, put),
	  "copy HOSTPATH into the sandbox before the command starts" },
	{ 0, "get", "PATH:HOSTPATH", add_copy_pair, offsetof(struct run_options, get),
	  "copy PATH out of the sandbox after the command exits" },
	{ 0, "max-size", "SIZE", set_size, offsetof(struct run_options, max_bytes),
	  "fail a --get that copies more than SIZE" },
	{ 0, "keep-failed", NULL, set_flag, offsetof(struct run_options, keep_failed),
	  "keep the sandbox if the exit status is not 0" },
	{ 0 },
};

/*
 * Splits a FROM:TO pair in place, and returns TO. The host path may contain ':', but the guest path
 * may not.
 */
static const char *split_pair(char *pair, bool to_guest)
{
	char *colon = to_guest ? strrchr(pair, ':') : strchr(pair, ':');

	*colon = '\0';
	return colon + 1;
}

static int copy_pair(const struct sandbox_ref *target, char *pair, bool to_guest,
		     struct file_copy copy, struct error *err)
{
	const char *to = split_pair(pair, to_guest);

	if ((to_guest ? file_copy_to_guest : file_copy_from_guest)(target, pair, to, &copy, err) <
	    0)
		return fail_context(err, to_guest ? "--put" : "--get");
	if (copy.skipped)
		cli_warn("%s: devices, sockets or pipes were skipped", pair);
	return 0;
}

/*
 * Returns whether PATH is below the destination of one of the first COUNT pairs. That earlier copy
 * may create PATH's directory.
 */
static bool is_below_earlier(const struct list *pairs, size_t count, const char *path)
{
	autofree char *real = path_resolve(path);

	for (size_t i = 0; i < count; i++) {
		autofree char *earlier = path_resolve(strchr(pairs->items[i], ':') + 1);
		autofree char *inside = format_string("%s/", earlier);

		if (starts_with(real, inside))
			return true;
	}
	return false;
}

/*
 * The destinations are checked before the command runs, because results that cannot be copied out
 * are lost when the sandbox is removed.
 */
static int check_destinations(const struct list *pairs, struct error *err)
{
	for (size_t i = 0; i < pairs->count; i++) {
		const char *path = strchr(pairs->items[i], ':') + 1;

		if (!is_below_earlier(pairs, i, path) && file_copy_check_destination(path, err) < 0)
			return fail_context(err, "--get");
	}
	return 0;
}

/* Adds what each host path resolves to before anything is copied out. */
static void resolve_destinations(const struct list *pairs, struct list *resolved)
{
	items_each(pair, pairs->items, pairs->count)
		list_adopt(resolved, path_resolve(strchr(*pair, ':') + 1));
}

/*
 * Does every --get, even if the command failed: that is often when its files are most wanted.
 * Returns STATUS, or if that is 0, the status of the first copy that failed.
 */
static int get_all(const struct sandbox_ref *target, const struct list *pairs,
		   struct file_copy copy_options, int status)
{
	autolist struct list resolved = { 0 };
	struct error err;

	if (!user_is_served())
		resolve_destinations(pairs, &resolved);
	for (size_t i = 0; i < pairs->count; i++) {
		copy_options.resolved_path = resolved.count ? resolved.items[i] : NULL;

		const int failure =
			copy_pair(target, pairs->items[i], false, copy_options, &err) < 0
				? cli_report_error(&err)
				: 0;

		status = status ? status : failure;
	}
	return status;
}

static int copy_and_run(const struct sandbox_ref *target, const struct sandbox *sandbox,
			const struct run_options *options, const struct exec_options *exec,
			char *const *command, int status_file)
{
	const struct file_copy copy_options = { .user = exec->user,
						.workdir = exec->workdir,
						.max_bytes = options->max_bytes };
	struct error err;

	for (size_t i = 0; i < options->put.count; i++)
		if (copy_pair(target, options->put.items[i], true, copy_options, &err) < 0)
			return exec_fail(status_file, &err);

	const int status =
		exec_command(target->store, target->dir, sandbox, exec, command, status_file);

	if (status)
		blocked_traffic_warn(target);
	return get_all(target, &options->get, copy_options, status);
}

static bool keep_sandbox(const struct sandbox_ref *target)
{
	autojson struct json *changes = json_new(JSON_OBJECT);
	struct error err;

	json_add_bool(changes, "keep", true);
	if (sandbox_update(target->store, target->dir, target->id, changes, &err) < 0) {
		cli_warn("cannot keep sandbox %s: %s", target->id, err.text);
		return false;
	}
	cli_warn("kept sandbox %s", target->id);
	return true;
}

static int run_on_server(const struct run_options *options, int status_file)
{
	static const struct file_copy copy_options = { 0 };
	autofileoffers struct file_offers offers = { 0 };
	autolist struct list resolved = { 0 };

	resolve_destinations(&options->get, &resolved);
	items_each(pair, options->put.items, options->put.count) {
		split_pair(*pair, true);
		file_copy_offer_source(&offers, *pair, &copy_options);
	}
	for (size_t i = 0; i < resolved.count; i++) {
		const char *host_path = split_pair(options->get.items[i], false);

		file_copy_offer_destination(&offers, options->get.items[i], host_path,
					    resolved.items[i]);
	}
	return exec_on_server(status_file, &offers);
}

static bool template_exists(const struct store *store, const char *reference)
{
	autorelease struct template_release release = { 0 };
	struct error err;

	return template_find(store, reference, &release, &err) == 0;
}

int main(int argc, char **argv)
{
	struct create_options create = { .params.ephemeral = true };
	struct exec_options exec = { 0 };
	static struct run_options run;
	char **command;
	const struct cli_tool tool = {
		.name = "space-run",
		.operands = "[TEMPLATE] -- ARGV...",
		.summary =
			"Run the command ARGV in a new sandbox, and remove the sandbox afterwards.",
		.example = "space-run --timeout 1m -- python3 - <untrusted.py",
		.groups = { CREATE_GROUPS(&create), { exec_option_specs, &exec }, { specs, &run } },
		.repeatable = "put get volume",
		.max_operands = ANY_NUMBER,
		.runs_command = true,
		.has_client_part = true,
		.command = &command,
	};
	char **operands = cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;
	char id[ID_SIZE];

	if (operands[0] && operands[1])
		cli_usage_error("unexpected argument '%s'; put -- before the command", operands[1]);
	if (run.max_bytes && !run.get.count)
		cli_usage_error("--max-size needs --get");
	exec_check_options(&exec);
	if (same_or_null(create.changes.spec_path, "-"))
		cli_usage_error("--spec cannot be -, because standard input goes to the command");

	autoclose int status_file = status_file_open(&exec);

	if (!user_is_served() && check_destinations(&run.get, &err) < 0)
		return exec_fail(status_file, &err);
	if (user_needs_server())
		return run_on_server(&run, status_file);
	if (store_open(&store, NULL, &err) < 0)
		return exec_fail(status_file, &err);

	autoclose int owner_fd = create_from_options(&store, &create, *operands, &sandbox, &err);
	autoclose int dir = owner_fd < 0 ? -1 : sandbox_find(&store, sandbox.id, id, &err);

	if (dir < 0 && err.status == STATUS_NOT_FOUND && *operands && !*command &&
	    !template_exists(&store, *operands))
		error_set(&err, err.status, "%s: no such template; put -- before a command",
			  *operands);
	if (dir < 0)
		return exec_fail(status_file, &err);

	const struct sandbox_ref target = { &store, dir, id };
	const int status = copy_and_run(&target, &sandbox, &run, &exec, command, status_file);

	if (status && run.keep_failed && keep_sandbox(&target))
		return status;
	if (sandbox_remove_nowait(&store, dir, id, &err) < 0)
		cli_warn("cannot remove sandbox %s: %s", id, err.text);
	return status;
}
