/*
 * space-mcp: a Model Context Protocol (MCP) server on stdio, which gives a model sandboxes.
 *
 * The operator's options fix what every sandbox gets (server.c), and the model's arguments are
 * checked against those limits. transport.c reads the client's messages, and protocol.c answers
 * them. Each call of a tool (tools.c) runs in a forked worker (worker.c), which does its work by
 * running the other space programs (job.c).
 */
#include "base/text.h"
#include "server.h"

#define FIELD(member) offsetof(struct server_options, member)
#define DEFAULT_TIMEOUT SECONDS(50) /* many clients give up on a call after a minute */
#define IDLE_HELP "pause, suspend, stop or delete when idle, or never (default 5m:suspend)"

static int set_count(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, 256, field, err);
}

static int set_output(void *field, const char *text, struct error *err)
{
	uint64_t *bytes = field;

	if (parse_size(text, bytes, err) < 0)
		return -1;
	/* A result contains the output twice, escaped, and must still fit in one message. */
	return *bytes < KIB || *bytes > 256 * KIB
		       ? fail(err, STATUS_INVALID, "the size must be from 1K to 256K")
		       : 0;
}

static int set_seconds(void *field, const char *text, struct error *err)
{
	uint64_t *milliseconds = field;

	if (parse_duration(text, milliseconds, err) < 0)
		return -1;
	return *milliseconds % 1000 ? fail(err, STATUS_INVALID, "must be a whole number of seconds")
				    : 0;
}

static const struct option_spec specs[] = {
	{ 0, "scope", "PATH", set_scope, FIELD(create.params.scope),
	  "scope of the sandboxes, their secrets and their quotas (default /)" },
	{ 0, "max-sandboxes", "COUNT", set_count, FIELD(max_sandboxes),
	  "maximum number of sandboxes that the model may have (default 8)" },
	{ 0, "max-output", "SIZE", set_output, FIELD(max_output),
	  "maximum file data or output that one call returns (default 32K)" },
	{ 0, "timeout", "TIME", set_seconds, FIELD(timeout_ms),
	  "command timeout when the model specifies none (default 50s)" },
	{ 0, "max-timeout", "TIME", set_seconds, FIELD(max_timeout_ms),
	  "longest timeout that the model may request (default 1h)" },
	{ 0, "keep", NULL, set_flag, FIELD(keep),
	  "keep the sandboxes when the server exits (the default)" },
	{ 0, "ephemeral", NULL, set_flag, FIELD(ephemeral),
	  "remove the sandboxes when the server exits" },
	{ 0 },
};

/* The options of space-create and space-set that this program also takes. */
static const char *const shared_option_names[] = {
	"label", "secret", "idle", "ttl", "cpu-quota", "disk-rate", "disk-iops", "net-rate"
};

static void copy_shared_options(struct option_spec *shared)
{
	for (const struct option_spec *spec = change_option_specs; spec->name; spec++)
		for (size_t i = 0; i < COUNT(shared_option_names); i++)
			if (same(spec->name, shared_option_names[i])) {
				*shared = *spec;
				if (same(spec->name, "idle"))
					shared->help = IDLE_HELP;
				shared++;
			}
}

static void check_options(struct server_options *options)
{
	if (same_or_null(options->create.policy_path, "-"))
		cli_usage_error("--policy cannot be -, because the MCP client uses standard input");
	if (options->keep && options->ephemeral)
		cli_usage_error("--keep and --ephemeral cannot be used together");
	if (pairs_get(&options->create.changes.labels, LABEL))
		cli_usage_error("--label: the label " LABEL " is reserved for the server");
	if (options->timeout_ms > options->max_timeout_ms)
		cli_usage_error("--timeout is longer than --max-timeout");
	if (!options->timeout_ms)
		options->timeout_ms = options->max_timeout_ms < DEFAULT_TIMEOUT
					      ? options->max_timeout_ms
					      : DEFAULT_TIMEOUT;
}

int main(int argc, char **argv)
{
	static struct server_options options = { .max_sandboxes = 8,
						 .max_output = 32 * KIB,
						 .max_timeout_ms = SECONDS(3600) };
	static struct option_spec shared[COUNT(shared_option_names) + 1];
	static struct server server;
	const struct cli_tool tool = {
		.name = "space-mcp",
		.operands = "[TEMPLATE]",
		.summary = "Run a Model Context Protocol (MCP) server on stdin and stdout that "
			   "gives an AI model\n"
			   "sandboxes. The options apply to every sandbox, and the model cannot "
			   "relax them.\n"
			   "A server that is started later with the same options reuses the same "
			   "sandboxes.",
		.example = "space-mcp --memory 1G --allow '*.example.com' --secret API_KEY",
		.groups = { { specs, &options },
			    { vm_option_specs, &options.create },
			    { env_option_specs, &options.create.changes },
			    { shared, &options.create.changes },
			    { volume_option_specs, &options.create.changes } },
		.repeatable = "volume",
		.max_operands = 1,
	};
	struct error err;

	copy_shared_options(shared);
	options.template = *cli_parse(&tool, argc, argv);
	check_options(&options);
	if (server_open(&server, &options, &err) < 0 || ephemeral_cleanup_start(&server, &err) < 0)
		return cli_report_error(&err);

	const int status = transport_serve(&server, &err) < 0 ? cli_report_error(&err) : 0;

	/*
	 * The cleanup process would remove the sandboxes too. Doing it here means that they are
	 * gone by the time the server exits, and that a failure is reported.
	 */
	close_fd(&server.liveness_lock);
	return options.ephemeral && ephemeral_cleanup_finish(&server, &err) < 0
		       ? cli_report_error(&err)
		       : status;
}
