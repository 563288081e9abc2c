/*
 * space-template build: reads a Dockerfile, builds the target stage, and creates a template release
 * from the result.
 */
#include "build.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/on_server.h"
#include "ignored_settings.h"
#include "quiet_output.h"
#include "remote/user.h"
#include "sandbox/update.h"
#include "store/caller.h"
#include "store/emulation.h"
#include "store/events.h"
#include "store/pin.h"
#include "json/build.h"

void build_free(struct build *build)
{
	build_vm_close(&build->vm);
	build_stages_free(build);
	contexts_free(build);
	secrets_free(build);
	dockerfile_free(&build->file);
	problems_free(&build->problems);
	list_free(&build->fetched_images);
	list_free(&build->saved_caches);
	sandbox_free(&build->model);
}

static int read_dockerfile(struct build *build, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (!build->job->file && context_read_dockerfile(build, &text, err) < 0)
		return -1;
	if (build->job->file &&
	    user_read_file_or_input(build->dockerfile_name, MAX_DOCKERFILE, &text, err) < 0) {
		error_set_status(err, err->cause == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID);
		return -1;
	}
	dockerfile_parse(build->dockerfile_name, &text, &build->file, &build->problems);
	return 0;
}

int build_create_model(struct build *build, struct error *err)
{
	struct job *job = build->job;
	struct sandbox *model = &build->model;
	autojson struct json *changes = changes_from_options(&job->vm_options.changes);

	model->ephemeral = true;
	model->scope = caller_scope();
	COPY_INTO(model->template, job->operands[0]);
	list_adopt(&model->labels, format_string("build=%s", job->operands[0]));
	if (supervisor_limits_load(&build->limits, err) < 0 ||
	    pin_add(build->store, PIN_ASSETS, err) < 0 ||
	    vm_assets_load(build->store, &model->vm_assets, NULL, err) < 0 ||
	    emulation_check(build->store, &model->vm_assets, err) < 0 ||
	    policy_from_options(&job->vm_options, NULL, &model->policy, err) < 0)
		return -1;
	return sandbox_apply_changes(build->store, model, changes, err);
}

/* Points the tag at a release of STAGE. */
static int publish(const struct build *build, const struct build_stage *stage,
		   char digest[DIGEST_SIZE], struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);

	json_add_pairs(config, "env", &stage->env);
	json_add_optional(config, "user", stage->user);
	json_add_optional(config, "workdir", stage->workdir);
	if (stage->shell.count)
		json_add_list(config, "shell", &stage->shell);
	if (stage->triggers.count)
		json_add_list(config, "onbuild", &stage->triggers);
	if (stage->entrypoint.count)
		json_add_list(config, "entrypoint", &stage->entrypoint);
	if (stage->cmd.count)
		json_add_list(config, "cmd", &stage->cmd);
	if (build_release_ensure(build, stage, config, digest, err) < 0)
		return -1;
	return template_set_tag(build->store, &build->target, digest, err);
}

static void report_ignored(const struct build *build, const struct build_stage *target)
{
	const struct list *arguments = &build->job->arguments;
	autolist struct list ignored = { 0 };

	list_append(&ignored, &build->file.ignored);
	list_append(&ignored, &target->ignored);
	list_append(&ignored, &build->ignored);
	items_each(pair, arguments->items, arguments->count) {
		autofree char *name = copy_bytes(*pair, strcspn(*pair, "="));

		if (!list_has(&build->used_arguments, name))
			list_adopt(&ignored,
				   format_string("--build-arg %s (no ARG declares it)", name));
	}
	items_each(context, build->named_contexts, build->named_context_count)
		if (!context->is_used)
			list_adopt(&ignored, format_string("--build-context %s (nothing names it)",
							   context->name));
	items_each(secret, build->secrets, build->secret_count)
		if (!secret->is_used && !secret->is_placeholder)
			list_adopt(&ignored,
				   format_string("--secret id=%s (no RUN mounts it)", secret->id));
	ignored_report(build->job, build->dockerfile_name, &ignored);
}

/* Prints every problem but the last, which becomes the error. */
static void report_problems(const struct build *build, struct error *err)
{
	const struct problems *problems = &build->problems;

	if (problems->is_incomplete)
		cli_warn("%s has more than %d problems; these are the first",
			 build->dockerfile_name, MAX_PROBLEMS);
	for (size_t i = 0; i + 1 < problems->count; i++)
		cli_report_error(&problems->items[i].error);
	*err = problems->items[problems->count - 1].error;
}

/*
 * Returns the target stage if nothing is wrong. Images are fetched only for a build that has no
 * other problem, and the check is then repeated with their variables and ONBUILD triggers.
 */
static const struct build_stage *check(struct build *build, struct error *err)
{
	const struct build_stage *target = build_stages_run(build, PASS_CHECK_OFFLINE, err);

	if (target && !build->problems.count && build->lacks_image && !build->job->check)
		target = build_stages_run(build, PASS_CHECK, err);
	if (!build->problems.count)
		return target;
	if (!target && build->stage_count)
		problems_add(&build->problems, 0, err);
	report_problems(build, err);
	return NULL;
}

static const struct build_stage *build_target(struct build *build, char digest[DIGEST_SIZE],
					      struct error *err)
{
	const struct build_stage *target = build_stages_run(build, PASS_BUILD, err);

	build_vm_close(&build->vm);
	return !target || publish(build, target, digest, err) < 0 ? NULL : target;
}

/*
 * Sends all output of the steps to stderr. With QUIET, the output is buffered and shown only if the
 * build fails.
 */
static const struct build_stage *build_with_output(struct build *build, bool quiet,
						   char digest[DIGEST_SIZE], struct error *err)
{
	struct quiet_output quiet_output = { .input = -1 };

	if (quiet && quiet_output_begin(&quiet_output, err) < 0)
		return NULL;

	autoclose int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STREAMS);
	autoclose int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STREAMS);
	const int log = quiet ? quiet_output.input : errors;
	const struct build_stage *target = NULL;

	if (output < 0 || errors < 0 || dup2(log, STDOUT_FILENO) < 0 ||
	    dup2(log, STDERR_FILENO) < 0)
		error_set_errno(err, "cannot redirect the build's output");
	else
		target = build_target(build, digest, err);
	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	if (quiet)
		quiet_output_end(&quiet_output, !target);
	return target;
}

/* The caller frees the result. */
static char *dockerfile_name(const struct job *job)
{
	const char *context = job->operands[1];

	return job->file ? copy_string(job->file)
			 : format_string("%s%sDockerfile", same(context, ".") ? "" : context,
					 same(context, ".") || ends_with(context, "/") ? "" : "/");
}

/* Reads the build's small files, which records them for the served tool, and offers the rest. */
int template_build_on_server(struct job *job)
{
	autofree char *name = dockerfile_name(job);
	CLEANUP(build_free) struct build build = { .job = job, .dockerfile_name = name };
	autofileoffers struct file_offers offers = { 0 };
	struct error err;

	if (contexts_open(&build, job->operands[1], &err) < 0 ||
	    (!same(name, "-") && read_dockerfile(&build, &err) < 0) ||
	    secrets_load(&build, &err) < 0)
		return cli_report_error(&err);
	contexts_offer(&build, &offers);
	return on_server_run(&(struct on_server_options){ .offers = &offers });
}

void build_report_event(const struct store *store, const char *reference,
			const struct error *failure)
{
	const struct scope scope = caller_scope();
	const struct event_origin origin = events_origin();

	events_write(store, &scope, failure ? "build_failed" : "built", &origin,
		     OBJECT({ "name", json_of_string(reference) },
			    { "detail", json_of_string(failure ? failure->text : NULL) }));
}

int template_build(struct job *job, struct error *err)
{
	const char *reference = job->operands[0], *context = job->operands[1];
	autofree char *name = dockerfile_name(job);
	CLEANUP(build_free)
	struct build build = { .job = job, .store = &job->store, .dockerfile_name = name };
	char digest[DIGEST_SIZE];

	if (template_target_init(&build.target, reference, job->scope, job->private, err) < 0 ||
	    template_check_target(&job->store, &build.target, err) < 0)
		return -1;
	if (contexts_open(&build, context, err) < 0 || read_dockerfile(&build, err) < 0 ||
	    secrets_load(&build, err) < 0 || build_create_model(&build, err) < 0)
		return -1;

	const struct build_stage *target = check(&build, err);

	if (target && !job->check) {
		target = build_with_output(&build, job->listing.quiet, digest, err);
		build_report_event(&job->store, reference, target ? NULL : err);
	}
	if (!target)
		return -1;
	report_ignored(&build, target);
	if (job->check)
		return 0;
	job->listing.quiet = false;
	return print_new_release(job, reference, digest, err);
}
