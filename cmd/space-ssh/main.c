/*
 * space-ssh: SSH access to a sandbox, without a listening port or a password.
 *
 * The user's own ssh does the work (client.h). It runs this program again: with --proxy to start an
 * SSH server in the guest (proxy.h), and with --known-hosts to learn that server's key
 * (host_key.h). Only those two modes need the store. A served tool never runs ssh.
 */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/on_server.h"
#include "client.h"
#include "host_key.h"
#include "proxy.h"
#include "remote/user.h"
#include "server.h"
#include "tool/for_each.h"

#define MAX_SANDBOX_REFERENCE 1024
#define MAX_USER 256

struct job {
	bool config, proxy, known_hosts;
	struct session_options session;
	const char *host; /* the first operand, as it was given */
	int status;
};

#define FIELD(member) offsetof(struct job, member)

static const struct option_spec specs[] = {
	{ 'u', "user", "USER[:GROUP]", set_text, FIELD(session.user),
	  "guest user (default from the sandbox's spec or template, else root)" },
	{ 't', "tty", NULL, set_flag, FIELD(session.terminal),
	  "give the command a pseudo-terminal" },
	{ 'A', "forward-agent", NULL, set_flag, FIELD(session.forward_agent),
	  "let the sandbox use the keys in your SSH agent" },
	{ 'o', "ssh-option", "NAME=VALUE", add_text, FIELD(session.ssh_options),
	  "pass a setting of ssh_config(5) to ssh" },
	{ 0, "config", NULL, set_flag, FIELD(config),
	  "print the configuration with which ssh reaches NAME" HOST_SUFFIX },
	{ 0, "proxy", NULL, set_flag, FIELD(proxy),
	  "connect stdin and stdout to an SSH server in the sandbox" },
	{ 0, "known-hosts", NULL, set_flag, FIELD(known_hosts),
	  "print the sandbox's host key as a line of known_hosts" },
	{ 0 },
};

static void check_usage(const struct job *job, char *const *operands)
{
	const struct session_options *session = &job->session;
	const int modes = job->config + job->proxy + job->known_hosts;

	if (modes > 1)
		cli_usage_error("only one of --config, --proxy and --known-hosts can be used");
	if (modes && (session->terminal || session->forward_agent || session->ssh_options.count))
		cli_usage_error("-t, -A and -o cannot be used with --config, --proxy or "
				"--known-hosts");
	if (session->user && (job->config || job->known_hosts))
		cli_usage_error("-u cannot be used with --config or --known-hosts");
	if (job->config && *operands)
		cli_usage_error("--config takes no sandbox, because its output covers them all");
	if (job->config)
		return;
	if (!*operands)
		cli_usage_error("expected SANDBOX");
	if (modes && operands[1])
		cli_usage_error("--proxy and --known-hosts take no command");
	/* These names become part of a shell command and of a line of known_hosts. */
	if (!consists_of(*operands, ALPHANUMERICS "._-/", MAX_SANDBOX_REFERENCE))
		cli_usage_error("'%.200s' is not the name or the ID of a sandbox", *operands);
	if (session->user && !consists_of(session->user, ALPHANUMERICS "._-:@+", MAX_USER))
		cli_usage_error("'%.200s' is not a user's name or ID", session->user);
}

static int print_config(void)
{
	autobuf struct buf config = { 0 };
	struct error err;

	if (client_add_config(&config, &err) < 0)
		return cli_report_error(&err);
	fputs(buf_string(&config), stdout);
	return cli_finish(0);
}

static int print_known_host(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;
	autobuf struct buf encoded = { 0 };
	struct host_key key;

	if (host_key_derive(target, &key, err) < 0)
		return -1;
	host_key_add_public(&encoded, &key);
	printf("%s%s " HOST_KEY_TYPE " %s\n", job->host,
	       ends_with(job->host, HOST_SUFFIX) ? "" : HOST_SUFFIX, buf_string(&encoded));
	return 0;
}

static int run_proxy(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;
	const char *user = job->session.user;

	job->status = proxy_run(target, same_or_null(user, DEFAULT_LOGIN) ? NULL : user, err);
	return job->status < 0 ? -1 : 0;
}

static int answer_ssh(struct job *job)
{
	const size_t suffix = ends_with(job->host, HOST_SUFFIX) ? strlen(HOST_SUFFIX) : 0;
	autofree char *sandbox = copy_bytes(job->host, strlen(job->host) - suffix);

	if (user_needs_server())
		return on_server_run(NULL);

	const int status = for_one_sandbox(sandbox, job->proxy ? run_proxy : print_known_host, job);

	return cli_finish(status ? status : job->status);
}

static int check_server(const struct sandbox_ref *target, void *context, struct error *err)
{
	autosshserver struct ssh_server server = { 0 };

	return ssh_server_find(&server, err);
}

/* A client does this in a child, so that ssh inherits the streams and the signals unchanged. */
static int check_on_server(const char *sandbox)
{
	struct list *arguments = &user_request()->arguments;
	const pid_t child = fork();
	struct error err;
	int status;

	if (child == 0) {
		list_free(arguments);
		if (cli_wants_json())
			list_add(arguments, "--json");
		list_add_all(arguments, "--", sandbox);
		_exit(on_server_run(NULL));
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		error_set_errno(&err, "cannot start a process");
		return cli_report_error(&err);
	}
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* The check comes first because ssh would add errors of its own, and exit with 255. */
static int open_session(const struct job *job, char *const *command)
{
	const int status = user_needs_server() ? check_on_server(job->host)
					       : for_one_sandbox(job->host, check_server, NULL);
	autolist struct list argv = { 0 };
	struct error err;

	if (status || user_is_served())
		return status;
	if (client_build_command(&argv, &job->session, job->host, command, &err) == 0) {
		execv(*argv.items, argv.items);
		error_set_errno(&err, "%s", *argv.items);
	}
	return cli_report_error(&err);
}

int main(int argc, char **argv)
{
	static struct job job;
	const struct cli_tool tool = {
		.name = "space-ssh",
		.operands = "SANDBOX [--] [COMMAND]...",
		.summary =
			"Open an SSH session in a sandbox, or have its shell run COMMAND.\n"
			"With the output of --config, ssh, scp, sftp, rsync, git and editors reach\n"
			"a sandbox as the host NAME" HOST_SUFFIX ".",
		.example = "space-ssh build 'make && make test'",
		.groups = { { specs, &job } },
		.max_operands = ANY_NUMBER,
		.options_first = true,
		.runs_command = true,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);

	check_usage(&job, operands);
	job.host = *operands;
	if (job.config)
		return print_config();
	if (job.proxy || job.known_hosts)
		return answer_ssh(&job);
	return open_session(&job, operands + (same_or_null(operands[1], "--") ? 2 : 1));
}
