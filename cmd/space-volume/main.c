/* space-volume: manages volumes, which are disks that outlive sandboxes. */
#include <string.h>

#include "base/text.h"
#include "remote/user.h"
#include "store/caller.h"
#include "verbs.h"

#define FIELD(member) offsetof(struct job, member)

static int set_owner(void *field, const char *text, struct error *err)
{
	struct owner_option *owner = field;
	autofree char *copy = copy_string(text);
	char *group = copy;
	const char *user = strsep(&group, ":");
	uint64_t uid, gid;

	if (parse_number(user, 0, UINT32_MAX - 1, &uid, NULL) < 0 ||
	    parse_number(group ? group : user, 0, UINT32_MAX - 1, &gid, NULL) < 0)
		return fail(err, STATUS_INVALID, "'%.60s' is not a numeric UID[:GID]", text);
	*owner = (struct owner_option){ true, { (uid_t)uid, (gid_t)gid } };
	return 0;
}

static int set_volume_size(void *field, const char *text, struct error *err)
{
	uint64_t *bytes = field;

	if (parse_size(text, bytes, err) < 0 || volume_check_size(*bytes, err) < 0)
		return -1;
	*bytes = round_up(*bytes, MIB);
	return 0;
}

static const struct option_spec specs[] = {
	{ 0, "size", "SIZE", set_volume_size, FIELD(size_bytes),
	  "create, resize: the volume's size (default 8G more than its files)" },
	{ 0, "from", "DIR", set_text, FIELD(from),
	  "create: start with a copy of the files in DIR" },
	{ 0, "owner", "UID[:GID]", set_owner, FIELD(owner),
	  "create: the owner of an empty volume's top directory" },
	{ 0, "scope", "PATH", set_scope, FIELD(scope), "the scope in which NAME is (default /)" },
	{ 'f', "force", NULL, set_flag, FIELD(force),
	  "save: replace a newer version; rm: ignore missing volumes" },
	{ 0 },
};

static const struct verb {
	struct verb_spec spec;
	verb_function *run;
	bool takes_several; /* it runs once for each operand */
} verbs[] = {
	{ { "create", "NAME", 1, 1, "scope size from owner" }, verb_create, false },
	{ { "ls", "", 0, 0, "scope quiet output" }, verb_list, false },
	{ { "show", "NAME", 1, 1, "scope" }, verb_show, false },
	{ { "rm", "NAME...", 1, ANY_NUMBER, "scope force" }, verb_remove, true },
	{ { "clone", "NAME NEW", 2, 2, "scope" }, verb_clone, false },
	{ { "resize", "NAME SIZE", 1, 2, "scope size" }, verb_resize, false },
	{ { "save", "SANDBOX NAME", 2, 2, "force" }, verb_save, false },
};

static void check_options(struct job *job, bool resizes)
{
	struct error err;

	if (job->from && job->owner.given)
		cli_usage_error(
			"--owner cannot be used with --from, which keeps the files' owners");
	if (!resizes)
		return;
	if (!job->operands[1] == !job->size_bytes)
		cli_usage_error("expected resize NAME SIZE");
	if (job->operands[1] && set_volume_size(&job->size_bytes, job->operands[1], &err) < 0)
		cli_usage_error("SIZE: %s", err.text);
}

int main(int argc, char **argv)
{
	static struct job job = {
		.listing = { .all_fields = "reference,name,scope,id,size_bytes,used_bytes,version,"
					   "writer,attached,created_at,updated_at",
			     .default_fields =
				     "reference,size_bytes,used_bytes,version,attached,writer" }
	};
	const struct cli_tool tool = {
		.name = "space-volume",
		.operands =
			"create NAME | ls | show NAME | rm NAME... | clone NAME NEW | resize NAME SIZE | save SANDBOX NAME",
		.summary =
			"Manage volumes: disks that outlive sandboxes. Attach one with the option -v of\n"
			"space-create, space-run or space-set.",
		.example =
			"space-volume create cache && space-run -v cache:/var/cache/app -- ls /var/cache/app",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.has_client_part = true,
	};

	job.scope = caller_scope();

	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;
	int status = 0;

	job.operands = operands + 1;
	check_options(&job, same(verb->spec.name, "resize"));
	if (user_needs_server())
		return run_on_server(&job);
	if (store_open(&job.store, NULL, &err) < 0)
		return cli_report_error(&err);
	do {
		job.operands = ++operands;

		const int failure = verb->run(&job, &err) < 0 ? cli_report_error(&err) : 0;

		status = status ? status : failure;
	} while (verb->takes_several && operands[1]);
	return cli_finish(status);
}
