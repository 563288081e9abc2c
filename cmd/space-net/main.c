/* space-net: changes and shows a sandbox's network policy, and prints its gateway's decisions. */
#include "cli/on_server.h"
#include "record/names.h"
#include "remote/user.h"
#include "verbs.h"

static const struct verb {
	struct verb_spec spec;
	verb_function *run;
} verbs[] = {
	{ { "allow", "SANDBOX HOST...", 1, ANY_NUMBER, "no-intercept" }, net_allow },
	{ { "deny", "SANDBOX HOST...", 2, ANY_NUMBER, "" }, net_deny },
	{ { "revoke", "SANDBOX HOST...", 1, ANY_NUMBER, "no-intercept" }, net_revoke },
	{ { "set", "SANDBOX FILE", 2, 2, "" }, net_set },
	{ { "show", "SANDBOX", 1, 1, "" }, net_show },
	{ { "check", "SANDBOX URL", 2, 2, "method" }, net_check },
	{ { "log", "SANDBOX", 1, 1, "follow quiet output" }, net_log },
	{ { "suggest", "SANDBOX", 1, 1, "" }, net_suggest },
	{ { "blocked", "SANDBOX [COMMAND_ID]", 1, 2, "quiet output" }, net_blocked },
};

static const struct option_spec specs[] = {
	{ 'f', "follow", NULL, set_flag, offsetof(struct job, follow),
	  "log: keep printing new entries until the sandbox is removed" },
	{ 'X', "method", "METHOD", set_text, offsetof(struct job, method),
	  "check: HTTP method of the request (default GET)" },
	{ 0, "no-intercept", "HOST", add_text, offsetof(struct job, exempt),
	  "allow, revoke: add or remove an exemption of HOST from TLS interception" },
	{ 0 },
};

int main(int argc, char **argv)
{
	struct job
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
			"with an optional :PORT. For UDP, write udp://HOST:PORT.",
		.example = "space-net allow build example.com '*.example.com' example.com:22",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 2,
		.max_operands = ANY_NUMBER,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	autostore struct store store = { 0 };
	struct error err;
	autosandbox struct sandbox sandbox = { 0 };

	if (verb->spec.max_operands == ANY_NUMBER && !operands[2] && !job.exempt.count)
		cli_usage_error("expected %s %s", verb->spec.name, verb->spec.operands);
	if (verb->run == net_set && set_input_file(&(const char *){ NULL }, operands[2], &err) < 0)
		cli_usage_error("FILE: %s", err.text);
	if (user_needs_server())
		return on_server_run(NULL);
	job.store = &store;
	job.sandbox = &sandbox;
	job.verb = verb->spec.name;
	job.operands = operands + 2;
	job.dir = store_open(&store, NULL, &err) < 0
			  ? -1
			  : sandbox_open(&store, operands[1], &sandbox, &err);

	const int status = job.dir < 0 ? -1 : verb->run(&job, &err);

	list_free(&job.exempt);
	return cli_finish(status < 0 ? cli_report_error(&err) : status);
}
