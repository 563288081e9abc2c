/*
 * space-template build: reads a Dockerfile, builds the target stage, and creates a template release
 * from the result.
 */
#include "build.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/text.h"
#include "ignored_settings.h"
#include "layout/layout.h"
#include "quiet_output.h"
#include "sandbox/update.h"
#include "store/build_cache.h"
#include "store/caller.h"
#include "store/emulation.h"

/* A disk with more fragments than this is slow to clone, which would slow down every create. */
#define MAX_FRAGMENTS 2000

static void build_free(struct build *build)
{
	build_vm_close(&build->vm);
	for (size_t i = 0; i < build->stage_count; i++)
		build_stage_free(&build->stages[i]);
	free(build->stages);
	free(build->context);
	dockerfile_free(&build->file);
	ignore_free(&build->ignore);
	list_free(&build->globals);
	list_free(&build->used_arguments);
	sandbox_free(&build->model);
}

static int read_dockerfile(struct build *build, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (!build->job->file && context_read_dockerfile(build, &text, err) < 0)
		return -1;
	if (build->job->file &&
	    (same(build->dockerfile_name, "-") ? fd_read(STDIN_FILENO, MAX_DOCKERFILE, &text, err)
					       : file_read(AT_FDCWD, build->dockerfile_name,
							   MAX_DOCKERFILE, &text, err)) < 0) {
		error_set_status(err, err->cause == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID);
		return -1;
	}
	return dockerfile_parse(build->dockerfile_name, &text, &build->file, err);
}

/* Prepares the sandbox record from which every VM of the build is created. */
static int create_model(struct build *build, struct error *err)
{
	struct job *job = build->job;
	struct sandbox *model = &build->model;
	autojson struct json *changes = changes_from_options(&job->vm_options.changes);

	model->ephemeral = true;
	model->scope = caller_scope();
	COPY_INTO(model->template, job->operands[0]);
	list_adopt(&model->labels, format_string("build=%s", job->operands[0]));
	if (supervisor_limits_load(&build->limits, err) < 0 ||
	    vm_assets_load(build->store, &model->vm_assets, NULL, err) < 0 ||
	    emulation_check(build->store, &model->vm_assets, err) < 0 ||
	    policy_from_options(&job->vm_options, NULL, &model->policy, err) < 0)
		return -1;
	return sandbox_apply_changes(build->store, model, changes, err);
}

static bool should_compact(const struct build *build, int dir)
{
	autoclose int disk = file_open(dir, DISK_FILE, O_RDONLY, NULL);
	const uint64_t reserve = build->limits.min_free;
	struct extent_usage usage = { 0 };

	if (!extent_is_fragmented(disk, MAX_FRAGMENTS))
		return false;
	extent_measure(dir, DISK_FILE, &usage);
	return store_ensure_free_space(build->store, reserve + 2 * usage.bytes, reserve, NULL) == 0;
}

/*
 * Only the disk goes into the release. A build never keeps the running programs of a live template.
 */
static int create_release(const struct build *build, const struct build_stage *stage,
			  struct json *config, char digest[DIGEST_SIZE], struct error *err)
{
	autoclose int step = dir_open(build->store->dir, stage->path, err);
	autostaging struct staging staging = { 0 };

	if (step < 0 || staging_open(&staging, build->store, NULL, err) < 0 ||
	    extent_clone(step, DISK_FILE, staging.dir, DISK_FILE, err) < 0 ||
	    extent_resize(staging.dir, DISK_FILE, stage->size.disk_bytes, err) < 0)
		return -1;
	return template_release_create(build->store, staging.dir, config,
				       should_compact(build, step), digest, err);
}

/* Points the tag at a release of STAGE. The release of an identical earlier build is reused. */
static int publish(const struct build *build, const struct build_stage *stage,
		   char digest[DIGEST_SIZE], struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);
	autobuf struct buf recipe = { 0 };
	char key[DIGEST_SIZE];

	json_add_pairs(config, "env", &stage->env);
	json_add_optional(config, "user", stage->user);
	json_add_optional(config, "workdir", stage->workdir);
	if (stage->shell.count)
		json_add_list(config, "shell", &stage->shell);
	if (stage->triggers.count)
		json_add_list(config, "onbuild", &stage->triggers);
	json_add_bool(config, "grown", true);
	buf_printf(&recipe, "release of %s in %ju with ", stage->id,
		   (uintmax_t)stage->size.disk_bytes);
	json_write(&recipe, config);
	if (digest_of_text(buf_string(&recipe), key, err) < 0)
		return -1;
	if (!build_cache_find(build->store, key, digest) &&
	    (create_release(build, stage, config, digest, err) < 0 ||
	     build_cache_add(build->store, key, RELEASES_DIR, digest, err) < 0))
		return -1;
	return template_set_tag(build->store, &build->target, digest, err);
}

/* Returns NULL if --target names no stage. */
static struct build_stage *target_stage(const struct build *build)
{
	struct build_stage *end = build->stages + build->stage_count;

	return build->job->target ? build_stage_named(build, build->job->target, end) : end - 1;
}

static void report_ignored(const struct build *build)
{
	const struct list *arguments = &build->job->arguments;
	autolist struct list ignored = { 0 };

	list_append(&ignored, &build->file.ignored);
	list_append(&ignored, &target_stage(build)->ignored);
	items_each(pair, arguments->items, arguments->count) {
		autofree char *name = copy_bytes(*pair, strcspn(*pair, "="));

		if (!list_has(&build->used_arguments, name))
			list_adopt(&ignored,
				   format_string("--build-arg %s (no ARG declares it)", name));
	}
	ignored_report(build->dockerfile_name, &ignored);
}

static int build_target(struct build *build, char digest[DIGEST_SIZE], struct error *err)
{
	struct build_stage *stage = target_stage(build);

	if (!stage)
		return fail(err, STATUS_NOT_FOUND, "%s has no build stage named %s",
			    build->dockerfile_name, build->job->target);
	if (build_stage_run(build, stage, err) < 0)
		return -1;
	build_vm_close(&build->vm);
	return publish(build, stage, digest, err);
}

/*
 * Sends all output of the steps to stderr. With QUIET, the output is buffered and shown only if the
 * build fails.
 */
static int build_with_output(struct build *build, bool quiet, char digest[DIGEST_SIZE],
			     struct error *err)
{
	struct quiet_output quiet_output = { .input = -1 };

	if (quiet && quiet_output_begin(&quiet_output, err) < 0)
		return -1;

	autoclose int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STREAMS);
	autoclose int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STREAMS);
	const int log = quiet ? quiet_output.input : errors;
	const int result = output < 0 || errors < 0 || dup2(log, STDOUT_FILENO) < 0 ||
					   dup2(log, STDERR_FILENO) < 0
				   ? fail_errno(err, "cannot redirect the build's output")
				   : build_target(build, digest, err);

	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	if (quiet)
		quiet_output_end(&quiet_output, result < 0);
	return result;
}

int template_build(struct job *job, struct error *err)
{
	const char *reference = job->operands[0], *context = job->operands[1];
	autofree char *default_name =
		format_string("%s%sDockerfile", same(context, ".") ? "" : context,
			      same(context, ".") || ends_with(context, "/") ? "" : "/");
	CLEANUP(build_free)
	struct build build = { .job = job,
			       .store = &job->store,
			       .dockerfile_name = job->file ? job->file : default_name };
	char digest[DIGEST_SIZE];

	if (template_target_init(&build.target, reference, job->scope, job->private, err) < 0 ||
	    template_check_target(&job->store, &build.target, err) < 0)
		return -1;

	autoclose int releases_lock = template_releases_lock(&job->store, err);

	if (releases_lock < 0 || context_open(&build, context, err) < 0 ||
	    read_dockerfile(&build, err) < 0 || build_stages_find(&build, err) < 0 ||
	    create_model(&build, err) < 0 ||
	    build_with_output(&build, job->listing.quiet, digest, err) < 0)
		return -1;
	report_ignored(&build);
	job->listing.quiet = false;
	return print_new_release(job, reference, digest, err);
}
