/*
 * space-scope: manages scope limits, which are the quotas of a scope and the ceiling on its
 * sandboxes' network policies.
 */
#include "base/text.h"
#include "base/units.h"
#include "verbs.h"

#define FIELD(member) offsetof(struct job, member)
#define FIELDS \
	"scope,sandboxes,max_sandboxes,memory_bytes,max_memory_bytes,ceiling,cpus,max_cpus,disk_bytes,max_disk_bytes"

static int set_count(void *field, const char *text, struct error *err)
{
	struct limit_option *limit = field;

	*limit = (struct limit_option){ true, UNLIMITED };
	return same(text, NONE) ? 0 : parse_number(text, 0, UINT32_MAX, &limit->value, err);
}

static int set_size_limit(void *field, const char *text, struct error *err)
{
	struct limit_option *limit = field;

	*limit = (struct limit_option){ true, UNLIMITED };
	return same(text, NONE) ? 0 : parse_size(text, &limit->value, err);
}

static const struct option_spec specs[] = {
	{ 0, "max-sandboxes", "COUNT", set_count, FIELD(sandboxes),
	  "set: limit the number of sandboxes, in any state" },
	{ 0, "max-memory", "SIZE", set_size_limit, FIELD(memory),
	  "set: limit the total memory of running and paused sandboxes" },
	{ 0, "max-cpus", "COUNT", set_count, FIELD(cpus),
	  "set: limit the total vCPUs of running and paused sandboxes" },
	{ 0, "max-disk", "SIZE", set_size_limit, FIELD(disk),
	  "set: limit the disk space that the scope uses in the store" },
	{ 0, "policy", "FILE", set_text, FIELD(policy_path),
	  "set: policy ceiling, the most that network policies may allow" },
	{ 0 },
};

static const struct verb {
	struct verb_spec spec;
	verb_function *run;
} verbs[] = {
	{ { "set", "PATH", 1, 1, "max-sandboxes max-memory max-cpus max-disk policy" }, scope_set },
	{ { "ls", "", 0, 0, "quiet output" }, scope_ls },
	{ { "current", "", 0, 0, "" }, scope_current },
	{ { "show", "PATH", 1, 1, "" }, scope_show },
	{ { "rm", "PATH", 1, 1, "" }, scope_rm },
};

int main(int argc, char **argv)
{
	static struct job job = { .listing = { .all_fields = FIELDS, .default_fields = FIELDS } };
	const struct cli_tool tool = {
		.name = "space-scope",
		.operands = "set PATH | ls | current | show PATH | rm PATH",
		.summary = "Manage the resource quotas and the network policy ceiling of a scope. "
			   "They also cover\n"
			   "the scopes below it. The value none removes a limit.",
		.example = "space-scope set /acme --max-sandboxes 20 --policy ceiling.json",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	if (store_open(&job.store, NULL, &err) < 0 ||
	    (operands[1] && set_scope(&job.scope, operands[1], &err) < 0))
		return cli_report_error(&err);

	const int status = verb->run(&job, &err);

	return cli_finish(status < 0 ? cli_report_error(&err) : status);
}
