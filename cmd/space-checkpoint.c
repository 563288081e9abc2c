/*
 * space-checkpoint: saves the memory and disk of a sandbox as a checkpoint, while the sandbox keeps
 * running. It also lists and deletes checkpoints.
 */
#include <stdio.h>
#include <string.h>

#include "cli/listing.h"
#include "snapshot/checkpoint.h"
#include "tool/for_each.h"

struct job {
	bool list, delete;
	const char *reference, *name;
	struct listing listing;
};

static const struct option_spec specs[] = {
	{ 0, "list", NULL, set_flag, offsetof(struct job, list),
	  "list the checkpoints of SANDBOX, oldest first" },
	{ 0, "delete", NULL, set_flag, offsetof(struct job, delete),
	  "delete the checkpoints given as SANDBOX@NAME" },
	{ 0 },
};

/* Returns the listing row for the checkpoint NAME, or NULL if the checkpoint cannot be opened. */
static struct json *describe(const struct sandbox_ref *target, const char *reference,
			     const char *name)
{
	autofree char *found = NULL;
	struct snapshot snapshot = { 0 };
	struct error err;
	autoclose int dir = checkpoint_open(target->dir, name, &found, &err);

	if (dir < 0)
		return NULL;

	autofree char *full = format_string("%s@%s", reference, name);
	struct json *row = json_new(JSON_OBJECT);

	snapshot_load(dir, &snapshot, &err);
	json_add_string(row, "reference", full);
	json_add_string(row, "sandbox", target->id);
	json_add_string(row, "name", name);
	json_add_optional(row, "created_at", snapshot.created_at);
	json_add_bool(row, "memory", snapshot.has_memory);
	json_add_bool(row, "automatic", snapshot.automatic);
	json_add_number(row, "size_bytes", snapshot_size(dir));
	return row;
}

static int create_checkpoint(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;
	autofree char *name = job->name ? copy_string(job->name) : checkpoint_new_name("");

	if (checkpoint_check_name(name, err) < 0 || sandbox_checkpoint(target, name, err) < 0)
		return -1;

	autojson struct json *row =
		cli_wants_json() ? describe(target, job->reference, name) : NULL;

	if (row)
		cli_print_json(row);
	else
		printf("%s@%s\n", job->reference, name);
	return 0;
}

static int list_checkpoints(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;
	autolist struct list names = { 0 };

	listing_begin(&job->listing);
	if (checkpoint_list(target->dir, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autojson struct json *row = describe(target, job->reference, names.items[i]);

		if (row)
			listing_add(&job->listing, row);
	}
	listing_end(&job->listing);
	return 0;
}

static int delete_checkpoint(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;

	if (checkpoint_delete(target->store, target->dir, target->id, job->name, err) < 0)
		return -1;
	sandbox_audit_dir(target->store, target->dir, "checkpoint.remove", job->name, err);
	return 0;
}

static int delete_each(struct job *job, char **operands)
{
	int status = 0;

	for (char **operand = operands; *operand; operand++)
		if (!strchr(*operand, '@'))
			cli_usage_error("'%s' is not SANDBOX@NAME", *operand);
	for (; *operands; operands++) {
		job->name = split_checkpoint(*operands);

		const int failure = for_one_sandbox(*operands, delete_checkpoint, job);

		status = status ? status : failure;
	}
	return status;
}

int main(int argc, char **argv)
{
	static struct job job = {
		.listing = { .all_fields =
				     "reference,sandbox,name,created_at,memory,automatic,size_bytes",
			     .default_fields = "reference,created_at,memory,size_bytes" }
	};
	const struct cli_tool tool = {
		.name = "space-checkpoint",
		.operands = "SANDBOX [NAME]",
		.summary =
			"Save a sandbox's memory and disk as a checkpoint, and print SANDBOX@NAME.\n"
			"The sandbox keeps running. With --list or --delete, list or delete "
			"checkpoints.",
		.example = "space-checkpoint build before-upgrade",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);

	if ((job.list && job.delete) ||
	    (!job.list && (job.listing.quiet || job.listing.chosen_fields)))
		cli_usage_error("-q and -o need --list, and --list cannot be used with --delete");
	if (job.delete)
		return cli_finish(delete_each(&job, operands));
	if (operands[1] && (job.list || operands[2]))
		cli_usage_error("unexpected argument '%s'", operands[job.list ? 1 : 2]);
	job.reference = operands[0];
	job.name = operands[1];
	return cli_finish(for_one_sandbox(job.reference,
					  job.list ? list_checkpoints : create_checkpoint, &job));
}
