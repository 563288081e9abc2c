/* space-token: creates, lists and removes the tokens of the HTTP API. */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/listing.h"
#include "store/token.h"

struct job {
	struct store store;
	char *const *names;
	struct scope scope;
	uint64_t ttl_ms;
	bool read_only, force;
	struct listing listing;
};

#define FIELD(member) offsetof(struct job, member)

static const struct option_spec specs[] = {
	{ 0, "scope", "PATH", set_scope, FIELD(scope),
	  "create: token's scope (default the caller's); ls: filter by scope" },
	{ 0, "expires", "DURATION", set_duration, FIELD(ttl_ms),
	  "create: expire the token after DURATION (default never)" },
	{ 0, "read-only", NULL, set_flag, FIELD(read_only),
	  "create: let the token only list and inspect, as for a dashboard" },
	{ 'f', "force", NULL, set_flag, FIELD(force), "rm: ignore a token that does not exist" },
	{ 0 },
};

static int create(struct job *job)
{
	struct token token = { .scope = job->scope,
			       .read_only = job->read_only,
			       .expires_at = job->ttl_ms ? realtime_ms() + job->ttl_ms : 0 };
	char text[TOKEN_SIZE];
	struct error err;

	if (token_create(&job->store, *job->names, &token, text, &err) < 0)
		return cli_report_error(&err);

	autojson struct json *row = token_to_json(&token);

	json_add_string(row, "token", text);
	signal(SIGPIPE, SIG_IGN);
	if (cli_wants_json())
		cli_print_json(row);
	else
		puts(text);

	const int status = cli_finish(0);

	/* A token that could not be printed is of no use, and would only keep its name taken. */
	if (status)
		token_remove(&job->store, token.name, &err);
	return status;
}

static int list(struct job *job)
{
	struct error err;

	listing_begin(&job->listing);

	autojson struct json *rows = token_list(&job->store, &err);

	if (!rows)
		return cli_report_error(&err);
	json_each(row, rows)
		if (scope_contains(&job->scope, json_string(row, "scope", "/")))
			listing_add(&job->listing, row);
	listing_end(&job->listing);
	return cli_finish(0);
}

static int remove_each(struct job *job)
{
	struct error err;
	int status = 0;

	for (char *const *name = job->names; *name; name++) {
		if (token_remove(&job->store, *name, &err) == 0 ||
		    (job->force && err.status == STATUS_NOT_FOUND))
			continue;

		const int failure = cli_report_error(&err);

		status = status ? status : failure;
	}
	return status;
}

static const struct verb {
	struct verb_spec spec;
	int (*run)(struct job *job);
} verbs[] = {
	{ { "create", "NAME", 1, 1, "scope expires read-only" }, create },
	{ { "ls", "", 0, 0, "scope quiet output" }, list },
	{ { "rm", "NAME...", 1, ANY_NUMBER, "force" }, remove_each },
};

int main(int argc, char **argv)
{
	static struct job job = {
		.listing = { .all_fields = "name,scope,created_at,expires_at,expired,read_only",
			     .default_fields = "name,scope,created_at,expires_at" }
	};
	const struct cli_tool tool = {
		.name = "space-token",
		.operands = "create NAME | ls | rm NAME...",
		.summary = "Create, list and revoke API tokens. A token is printed only once, and "
			   "only its hash is stored.",
		.example = "space-token create --scope /acme --expires 30d acme-ci",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	job.names = operands + 1;
	return store_open(&job.store, NULL, &err) < 0 ? cli_report_error(&err) : verb->run(&job);
}
