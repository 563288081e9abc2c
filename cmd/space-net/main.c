/* space-net: changes and shows a sandbox's network policy, and prints its gateway's decisions. */
#include "cli/host_set.h"
#include "cli/on_server.h"
#include "record/names.h"
#include "remote/user.h"
#include "sandbox/removed_logs.h"
#include "verbs.h"

static const struct verb {
	struct verb_spec spec;
	verb_function *run;
} verbs[] = {
	{ { "allow", "SANDBOX HOST...", 1, ANY_NUMBER, "no-intercept remember" }, net_allow },
	{ { "deny", "SANDBOX HOST...", 2, ANY_NUMBER, "remember" }, net_deny },
	{ { "revoke", "SANDBOX HOST...", 1, ANY_NUMBER, "no-intercept remember" }, net_revoke },
	{ { "ask", "SANDBOX DURATION", 2, 2, "" }, net_ask },
	{ { "pending", "[SANDBOX]", 0, 1, "follow quiet output" }, net_pending },
	{ { "set", "SANDBOX FILE", 2, 2, "" }, net_set },
	{ { "show", "SANDBOX", 1, 1, "" }, net_show },
	{ { "check", "SANDBOX URL", 2, 2, "method" }, net_check },
	{ { "log", "SANDBOX", 1, 1, "follow quiet output" }, net_log },
	{ { "suggest", "SANDBOX", 1, 1, "save" }, net_suggest },
	{ { "blocked", "SANDBOX [COMMAND_ID]", 1, 2, "quiet output" }, net_blocked },
};

static const struct option_spec specs[] = {
	{ 'f', "follow", NULL, set_flag, offsetof(struct job, follow),
	  "log, pending: keep printing new entries" },
	{ 'X', "method", "METHOD", set_text, offsetof(struct job, method),
	  "check: HTTP method of the request (default GET)" },
	{ 0, "no-intercept", "HOST", add_host_or_set, offsetof(struct job, exempt),
	  "allow, revoke: add or remove an exemption of HOST from TLS interception" },
	{ 0, "remember", NULL, set_flag, offsetof(struct job, remember),
	  "allow, deny, revoke: also apply it to this repository's later agents" },
	{ 0, "save", "NAME", set_text, offsetof(struct job, set_to_save),
	  "suggest: also add the hosts to your host set @NAME" },
	{ 0 },
};

/* REFERENCE names the sandbox, and may be null. */
static int run_verb(const struct verb *verb, struct job job, const char *reference)
{
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	autolist struct list hosts = { 0 };
	autolist struct list exempt = { 0 };
	struct error err;

	if (user_needs_server())
		return on_server_run(NULL);
	if (host_sets_expand(&job.hosts, &hosts, &err) < 0 ||
	    host_sets_expand(&job.exempt, &exempt, &err) < 0 || store_open(&store, NULL, &err) < 0)
		return cli_report_error(&err);

	autoclose int dir = verb->run == net_log ? logs_find(&store, reference, &err)
			    : reference		 ? sandbox_open(&store, reference, &sandbox, &err)
						 : -1;

	job.store = &store;
	job.sandbox = reference ? &sandbox : NULL;
	job.dir = dir;
	job.hosts = hosts;
	job.exempt = exempt;

	const int status = reference && dir < 0 ? -1 : verb->run(&job, &err);

	return cli_finish(status < 0 ? cli_report_error(&err) : status);
}

static int run_and_remember(const struct verb *verb, const struct job *job, const char *reference)
{
	const enum answer answer = verb->run == net_allow  ? ANSWER_ALLOW
				   : verb->run == net_deny ? ANSWER_DENY
							   : ANSWER_REVOKE;
	struct error err;

	if (job->exempt.count)
		cli_usage_error("--remember cannot be used with --no-intercept");
	items_each(host, job->hosts.items, job->hosts.count)
		if (**host == '@')
			cli_usage_error("--remember cannot be used with a host set");

	autofree char *set = remembered_set_of(reference, &err);
	const int status = set ? run_verb(verb, *job, reference) : cli_report_error(&err);

	return status || remember_hosts(set, answer, &job->hosts, &err) == 0
		       ? status
		       : cli_report_error(&err);
}

int main(int argc, char **argv)
{
	static struct job
		job = { .listing = {
				.all_fields =
					"host,time,verdict,protocol,address,port,method,path,rule,type,reason",
				.default_fields =
					"time,verdict,protocol,host,address,port,method,path,rule",
			} };
	const struct cli_tool tool = {
		.name = "space-net",
		.operands = "VERB SANDBOX [ARGUMENT]...",
		.summary =
			"  allow|deny|revoke SANDBOX HOST...  add or remove network rules, with "
			"immediate effect\n"
			"  ask SANDBOX DURATION               let connections that no rule covers "
			"wait DURATION, or never\n"
			"  pending [SANDBOX]                  print the connections that wait for "
			"allow or deny\n"
			"  set SANDBOX FILE                   replace the network policy with "
			"the contents of FILE\n"
			"  show SANDBOX                       print the policy\n"
			"  check SANDBOX URL                  show which rule applies to URL, "
			"without sending a request\n"
			"  log SANDBOX                        print the gateway's log of allowed "
			"and denied traffic\n"
			"  suggest SANDBOX                    print the hosts that were denied "
			"because no rule allows them\n"
			"  blocked SANDBOX [COMMAND_ID]       print each host that was refused, "
			"and the option that admits it\n"
			"\n"
			"HOST is NAME, *.NAME, an IP address, an address range, NAME=RANGE or "
			"the word public,\n"
			"with an optional :PORT. For UDP, write udp://HOST:PORT. @NAME is a host set.",
		.example = "space-net allow build example.com '*.example.com' example.com:22",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	if (verb->spec.max_operands == ANY_NUMBER && !operands[2] && !job.exempt.count)
		cli_usage_error("expected %s %s", verb->spec.name, verb->spec.operands);
	if (verb->run == net_set && set_input_file(&(const char *){ NULL }, operands[2], &err) < 0)
		cli_usage_error("FILE: %s", err.text);
	job.verb = verb->spec.name;
	job.operands = operands + (operands[1] ? 2 : 1);
	if (verb->spec.max_operands == ANY_NUMBER)
		for (char *const *host = job.operands; *host; host++)
			add_host_or_set(&job.hosts, *host, &err);
	else if (verb->run == net_ask)
		list_add(&job.hosts, *job.operands);
	/* The user's host sets are written by the client, and never by a served tool. */
	if (job.set_to_save && !user_is_served())
		return cli_finish(save_suggestions(operands[1], job.set_to_save, &err) < 0
					  ? cli_report_error(&err)
					  : 0);
	return job.remember && !user_is_served() ? run_and_remember(verb, &job, operands[1])
						 : run_verb(verb, job, operands[1]);
}
