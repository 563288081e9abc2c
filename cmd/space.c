/* space: runs the program space-VERB, or lists the verbs. */
#include <stdio.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "cli/cli.h"

static const struct verb {
	const char *name, *summary;
} verbs[] = {
	{ "init", "create the store, choose the VMM and build the default template" },
	{ "doctor", "diagnose problems with the host and the store" },
	{ "destroy", "delete a store with all its sandboxes and templates" },
	{ "df", "show the disk usage of the store" },
	{ "gc", "clean up after crashes, expire sandboxes and free disk space" },
	{ "template", "import, build, list and tag templates" },
	{ "pool", "keep pre-warmed VMs so that sandboxes start faster" },
	{ "volume", "create, list and resize volumes, which outlive sandboxes" },
	{ "run", "run one command in a temporary sandbox" },
	{ "agent", "run a coding agent on a repository, and get its work as a branch" },
	{ "create", "create and start a sandbox" },
	{ "exec", "run a command or a shell in a sandbox" },
	{ "attach", "follow the output of a background command and get its exit status" },
	{ "stream", "run or reconnect to a command over a JSON stream" },
	{ "ps", "list the running and finished commands of a sandbox" },
	{ "kill", "send a signal to a command and all its processes" },
	{ "wait", "wait for a command to exit or a TCP port to open" },
	{ "cp", "copy files into and out of a sandbox" },
	{ "fs", "read, write, list and watch a sandbox's files" },
	{ "port", "connect to or forward a TCP port of a sandbox" },
	{ "ssh", "open an SSH session, or set up ssh, scp, rsync and editors" },
	{ "set", "change a sandbox's labels, secrets, timers, limits, sizes or volumes" },
	{ "pause", "pause (freeze) sandboxes, keeping them in memory" },
	{ "suspend", "suspend sandboxes to disk and free their memory" },
	{ "stop", "shut down sandboxes, keeping their disks" },
	{ "wake", "resume or boot sandboxes" },
	{ "checkpoint", "create, list or delete snapshots of a sandbox's memory and disk" },
	{ "rollback", "restore a sandbox to a checkpoint" },
	{ "fork", "clone a sandbox, including its running programs" },
	{ "export", "export a sandbox or a template, for backup or migration" },
	{ "import", "import an exported sandbox or template" },
	{ "net", "allow or deny a sandbox's network access, and show its egress log" },
	{ "secret", "store secrets that sandboxes can use but not read" },
	{ "scope", "set a tenant's resource quotas and network policy ceiling" },
	{ "token", "create, list and revoke API tokens" },
	{ "audit", "print the audit log of actions and uses of secrets" },
	{ "events", "print what has happened to sandboxes, and why" },
	{ "backup", "back up the whole store while sandboxes run, or restore it" },
	{ "serve", "serve the HTTP API" },
	{ "fleet", "run or manage a node of a fleet on Kubernetes" },
	{ "mcp", "run an MCP server that gives an AI model sandboxes" },
	{ "ls", "list sandboxes" },
	{ "inspect", "print a sandbox's state and settings as JSON" },
	{ "stats", "show the CPU, memory, disk and network usage of sandboxes" },
	{ "top", "show a live view of the sandboxes that use the most resources" },
	{ "logs", "print a sandbox's serial console log and supervisor log" },
	{ "rm", "delete sandboxes" },
};

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space",
		.operands = "[VERB [ARGUMENT]...]",
		.summary = "Run the tool space-VERB. Without a verb, list the available verbs.",
		.example = "space run -- uname -a",
		.max_operands = ANY_NUMBER,
		.options_first = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	struct error err;

	if (cli_wants_json())
		cli_usage_error("--json must come after the verb");
	if (!*operands || same(*operands, "help")) {
		if (*operands && operands[1])
			cli_usage_error("help takes no argument; try space %s --help", operands[1]);
		for (size_t i = 0; i < COUNT(verbs); i++)
			printf("%-10s %s\n", verbs[i].name, verbs[i].summary);
		return cli_finish(0);
	}
	for (size_t i = 0; i < COUNT(verbs); i++) {
		if (!same(verbs[i].name, *operands))
			continue;

		autofree char *relative = format_string("bin/space-%s", *operands);
		autofree char *program = installed_path(relative);

		*operands = program;
		execv(program, operands);
		error_set_errno(&err, "%s", program);
		return cli_report_error(&err);
	}
	error_set(&err, STATUS_INVALID, "unknown verb '%s'; run `space help` to list the verbs",
		  *operands);
	return cli_report_error(&err);
}
