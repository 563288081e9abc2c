/*
 * space-suspend: saves the memory of sandboxes to disk and frees it. With --shutdown, it suspends
 * every sandbox that has a VM, so that space-wake --boot can resume them after the host restarts.
 */
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "pool/refill.h"
#include "store/caller.h"
#include "tool/for_each.h"

#define MAX_PARALLEL_SUSPENDS 16

struct options {
	bool shutdown, no_stop;
};

static const struct option_spec specs[] = {
	{ 0, "shutdown", NULL, set_flag, offsetof(struct options, shutdown),
	  "suspend all sandboxes for a host shutdown; see space-wake --boot" },
	{ 0, "no-stop", NULL, set_flag, offsetof(struct options, no_stop),
	  "with --shutdown, fail rather than stop a sandbox whose memory does not fit" },
	{ 0 },
};

static int suspend_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	return sandbox_suspend(target, SUSPEND_NORMAL, err);
}

struct children {
	enum suspend_mode mode;
	size_t running;
	int status;
};

static void wait_for_child(struct children *children)
{
	int status = -1;

	wait(&status);
	children->running--;
	if (status && !children->status)
		children->status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_FAILED;
}

/* Each sandbox is suspended in a child process, so that a slow guest does not delay the others. */
static int suspend_until_boot(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct children *children = context;

	if (children->running == MAX_PARALLEL_SUSPENDS)
		wait_for_child(children);

	const pid_t child = fork();

	children->running += child > 0;
	if (child)
		return child < 0 ? fail_errno(err, "cannot start a process") : 0;
	/* STATUS_CONFLICT means that the sandbox is stopped, or belongs to a space-run. */
	if (sandbox_suspend(target, children->mode, err) == 0 || err->status == STATUS_CONFLICT ||
	    err->status == STATUS_NOT_FOUND)
		_exit(0);
	error_prefix(err, "%s", target->id);
	_exit(cli_report_error(err));
}

static int suspend_all(enum suspend_mode mode)
{
	autostore struct store store = { 0 };
	struct children children = { .mode = mode };
	struct error err;

	if (caller_require_unconfined(&err) < 0 || store_open(&store, NULL, &err) < 0)
		return cli_report_error(&err);
	/* Forbid new VMs, or else any use of a suspended sandbox would wake it again. */
	if (capacity_set_closed(&store, true, &err) < 0)
		children.status = cli_report_error(&err);

	const int status = for_all_sandboxes(suspend_until_boot, &children);

	while (children.running)
		wait_for_child(&children);
	if (pools_trim(&store, &err) < 0)
		children.status = cli_report_error(&err);
	return status ? status : children.status;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-suspend",
		.operands = "SANDBOX...",
		.summary = "Suspend (hibernate) sandboxes to disk and free their memory.\n"
			   "If SANDBOX is -, read the sandboxes from stdin, one per line.",
		.example = "space-ls -q -l job=ci | space-suspend -",
		.groups = { { specs, &options } },
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);

	if (options.shutdown == (*operands != NULL))
		cli_usage_error("expected SANDBOX... or --shutdown");
	if (options.no_stop && !options.shutdown)
		cli_usage_error("--no-stop needs --shutdown");
	if (!options.shutdown)
		return cli_finish(for_each_sandbox(operands, false, suspend_one, NULL));
	return cli_finish(suspend_all(options.no_stop ? SUSPEND_UNTIL_BOOT : SUSPEND_FOR_SHUTDOWN));
}
