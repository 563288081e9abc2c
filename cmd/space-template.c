/* space-template: lists, makes, tags and removes templates. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/each.h"
#include "cli/listing.h"
#include "sandbox/fork.h"
#include "store/template.h"

struct job {
	struct store store;
	char **operands;
	bool live;
	struct listing listing;
};

static int add_row(const struct store *store, const char *reference, struct listing *listing,
		   struct error *err)
{
	autorelease struct release release = { 0 };

	if (template_find(store, reference, &release, err) < 0)
		return -1;

	autojson struct json *row = json_new(JSON_OBJECT);
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	autofree char *digest = format_string("sha256:%s", release.digest);

	json_add_string(row, "reference", release.reference);
	json_add_string(row, "name", name);
	json_add_string(row, "tag", release.reference + strlen(name) + 1);
	json_add_number(row, "disk_bytes", release.disk_bytes);
	json_add_bool(row, "live", json_get(release.config, "live") != NULL);
	json_add_optional(row, "created_at", json_string(release.config, "created_at", NULL));
	json_add_string(row, "digest", digest);
	listing_add(listing, row);
	return 0;
}

static int list_templates(struct job *job)
{
	autolist struct list references = { 0 };
	struct error err;
	int status = 0;

	listing_begin(&job->listing);
	if (template_list(&job->store, &references, &err) < 0)
		return tool_report(&err);
	for (size_t i = 0; i < references.count; i++)
		if (add_row(&job->store, references.items[i], &job->listing, &err) < 0)
			status = tool_report(&err);
	listing_end(&job->listing);
	return status;
}

static int commit_one(const struct target *target, void *context, struct error *err)
{
	struct job *job = context;
	char digest[DIGEST_SIZE];

	if (sandbox_commit(target, job->operands[1], job->live, digest, err) < 0)
		return -1;
	if (!tool_wants_json()) {
		printf("sha256:%s\n", digest);
		return 0;
	}
	return add_row(target->store, job->operands[1], &job->listing, err);
}

static int commit(struct job *job)
{
	return one_sandbox(job->operands[0], commit_one, job);
}

static int tag(struct job *job)
{
	struct error err;

	return template_tag(&job->store, job->operands[0], job->operands[1], &err) < 0
		       ? tool_report(&err)
		       : 0;
}

static int remove_tags(struct job *job)
{
	struct error err;
	int status = 0;

	for (char **reference = job->operands; *reference; reference++) {
		const int failure =
			template_untag(&job->store, *reference, &err) < 0 ? tool_report(&err) : 0;

		status = status ? status : failure;
	}
	return status;
}

static const struct verb {
	struct verb_spec spec;
	int (*run)(struct job *job);
} verbs[] = {
	{ { "ls", "", 0, 0 }, list_templates },
	{ { "commit", "SANDBOX NAME[:TAG]", 2, 2 }, commit },
	{ { "tag", "NAME[:TAG] NAME[:TAG]", 2, 2 }, tag },
	{ { "rm", "NAME[:TAG]...", 1, ANY_NUMBER }, remove_tags },
};

static const struct option_spec specs[] = {
	{ 0, "live", NULL, set_flag, offsetof(struct job, live),
	  "commit: keep the running programs too" },
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct job
		job = { .listing = {
				.known = "reference,name,tag,disk_bytes,live,created_at,digest",
				.usual = "name,tag,disk_bytes,created_at,digest",
			} };
	const struct tool tool = {
		.name = "space-template",
		.operands = "VERB [ARGUMENT]...",
		.summary =
			"  ls                             list the templates that sandboxes can be made from\n"
			"  commit SANDBOX NAME[:TAG]      make one of a sandbox, and print its digest\n"
			"  tag NAME[:TAG] NAME[:TAG]      give the first the second name too\n"
			"  rm NAME[:TAG]...               remove tags",
		.example = "space-template commit build toolchain:v2",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.least = 1,
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	if ((job.live && verb->run != commit) ||
	    ((job.listing.quiet || job.listing.chosen) && verb->run != list_templates))
		tool_usage_error("an option does not go with %s", verb->spec.name);
	job.operands = operands + 1;
	return store_open(&job.store, NULL, &err) < 0 ? tool_report(&err)
						      : tool_finish(verb->run(&job));
}
