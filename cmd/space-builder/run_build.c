/* One build, from its base to the tags of its template release. Its output is the build's log. */
#include "builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "record/startup.h"
#include "rootfs/source.h"
#include "sandbox/network_policy.h"
#include "tenant/policy_check.h"

#define CAPACITY_WAIT SECONDS(1800)

struct run {
	const struct builder *builder;
	const struct json *request, *record;
	struct job job;
	struct api_build build;
	struct template_release base; /* its reference is null if the base is a container image */
	struct policy policy;
	struct registry_access registry_access;
	struct list base_env; /* the environment of the template's sandboxes */
	char step[24];	      /* as E2B names it: "base", a number from 1, or "finalize" */
};

static void print_warning(enum reason reason, const char *text)
{
	fprintf(stderr, "Warning: %s\n", text);
}

/*
 * As in a Dockerfile's FROM, the name of an image may be that of a template. But the caller must
 * not get the template of a scope below its own when it has asked for an image.
 */
static int find_base(struct run *run, struct error *err)
{
	const char *template = json_string(run->request, "fromTemplate", NULL);
	const char *image = json_string(run->request, "fromImage", "");

	if (template || same(image, "e2bdev/base") || same(image, "e2bdev/base:latest"))
		return find_release(run->builder, template ? template : BASE_TEMPLATE, &run->base,
				    err);
	if (*image == '/' ||
	    template_find_and_pin(&run->builder->store, image, &run->base, err) < 0 ||
	    !scope_contains(&run->base.scope.owner, run->builder->scope.path))
		template_release_free(&run->base);
	return 0;
}

/* The build gets the policy of its base template, or else all that the scope may reach. */
static int plan_policy(struct run *run, struct error *err)
{
	const struct builder *builder = run->builder;
	const struct json *inherited = json_get(run->base.defaults, "policy");
	autolimitschain struct limits_chain chain = { 0 };
	size_t innermost = 0;

	if (limits_chain_load(&builder->store, &builder->scope, &chain, err) < 0)
		return -1;
	while (innermost < chain.count && !chain.items[innermost].has_ceiling)
		innermost++;
	if (inherited) {
		if (policy_from_json(inherited, &run->policy, err) < 0)
			return fail_context(err, "the policy of %s", run->base.reference);
	} else if (innermost < chain.count) {
		run->policy = policy_copy(&chain.items[innermost].ceiling);
	} else {
		run->policy.default_allow = true;
	}
	if (policy_clip_to_ceilings(&builder->store, &builder->scope, &run->policy, err) < 0)
		return -1;
	return network_policy_serialize(&run->policy, &run->build.engine.model.policy, err);
}

static int start_from_base(struct run *run, struct error *err)
{
	struct api_build *build = &run->build;
	const char *image = json_string(run->request, "fromImage", "");
	autofree char *origin = NULL;

	if (find_base(run, err) < 0 || build_create_model(&build->engine, err) < 0 ||
	    plan_policy(run, err) < 0)
		return -1;
	/* By its digest, because the tag may have moved since the policy was read. */
	origin = run->base.reference ? format_string("%.*s@" DIGEST_PREFIX "%s",
						     (int)strcspn(run->base.reference, ":@"),
						     run->base.reference, run->base.digest)
				     : format_string(REGISTRY_PREFIX "%s", image);
	fprintf(stderr, "[base] FROM %s\n", json_string(run->request, "fromTemplate", image));
	if (build_stage_start(&build->engine, origin, NULL, &build->stage, err) < 0)
		return -1;
	list_append(&run->base_env, &build->stage.env);
	if (!release_was_built(&run->base))
		return steps_prepare_base(build, err);
	list_free(&build->stage.env);
	json_pairs(run->base.config, BUILD_ENV_FIELD, &build->stage.env);
	return 0;
}

static int run_steps(struct run *run, struct error *err)
{
	const struct json *steps = json_get(run->request, "steps");
	size_t count = 0, number = 0;

	json_each(step, steps)
		count++;
	json_each(step, steps) {
		autofree char *label = format_string("[%zu/%zu]", ++number, count);

		snprintf(run->step, sizeof run->step, "%zu", number);
		run->job.no_cache |= json_true(step, "force");
		if (steps_run(&run->build, step, label, err) < 0)
			return -1;
	}
	COPY_INTO(run->step, "finalize");
	return step_create_pending_dirs(&run->build.engine, &run->build.stage, err);
}

/* Without commands of its own, the template starts as its base does. */
static int plan_startup(const struct run *run, struct startup *startup, struct error *err)
{
	const struct build_stage *stage = &run->build.stage;
	const char *start = json_string(run->request, "startCmd", "");
	const char *ready = json_string(run->request, "readyCmd", "");

	if (run->base.reference && !*start && startup_plan(&run->base, startup, err) < 0)
		return -1;
	if (*start || (*ready && !startup_is_set(startup))) {
		login_shell_argv(start, false, &startup->argv);
		list_append(&startup->env, &stage->env);
		startup->user = copy_optional(stage->user);
		startup->workdir = copy_optional(stage->workdir);
	}
	if (*ready) {
		autobuf struct buf command = { 0 };

		/* The agent runs the ready command with sh, and E2B's are written for bash. */
		buf_add_string(&command, "exec /bin/bash -l -c '");
		for (const char *next = ready; *next; next++)
			buf_printf(&command, *next == '\'' ? "'\\'%c" : "%c", *next);
		free(startup->ready);
		startup->ready = format_string("%s'", buf_string(&command));
	}
	return 0;
}

/* An eighth is added for the tables of the filesystem, which are not yet all written. */
static int grow_disk(struct run *run, struct error *err)
{
	struct build_stage *stage = &run->build.stage;
	autofree char *path = format_string("%s/" DISK_FILE, stage->path);
	struct stat disk;

	if (fstatat(run->builder->store.dir, path, &disk, 0) < 0)
		return fail_errno(err, "%s", path);

	const uint64_t min_free = json_number(run->record, "min_free_bytes", 0);
	const uint64_t needed = round_up(((uint64_t)disk.st_blocks * 512 + min_free) / 8 * 9, MIB);

	if (min_free && needed > stage->size.disk_bytes)
		stage->size.disk_bytes = needed;
	return resources_check(&stage->size, err);
}

static struct json *release_config(const struct run *run, const struct startup *startup)
{
	const struct build_stage *stage = &run->build.stage;
	struct json *config =
		OBJECT({ "env", json_of_pairs(&run->base_env) },
		       { BUILD_ENV_FIELD, json_of_pairs(&stage->env) },
		       { "cpus", json_of_number(stage->size.cpus) },
		       { "memory_bytes", json_of_number(stage->size.memory_bytes) },
		       { "policy", json_copy(json_get(run->base.defaults, "policy")) },
		       { "startup", startup_is_set(startup) ? startup_to_json(startup) : NULL });

	json_add_optional(config, "user", stage->user);
	json_add_optional(config, "workdir", stage->workdir);
	return config;
}

/* Taking the base snapshot shows that the template boots and becomes ready. */
static int create_release(struct run *run, char digest[DIGEST_SIZE], struct error *err)
{
	struct build *engine = &run->build.engine;
	autosandbox struct sandbox model = { .scope = run->builder->scope,
					     .vm_assets = engine->model.vm_assets };
	struct wait_options wait = run->job.vm_options.wait;

	build_vm_close(&engine->vm);
	fputs("[finalize] Saving the template\n", stderr);
	if (plan_startup(run, &model.startup, err) < 0 || grow_disk(run, err) < 0)
		return -1;

	autojson struct json *config = release_config(run, &model.startup);

	if (build_release_ensure(engine, &run->build.stage, config, digest, err) < 0)
		return -1;
	if (startup_is_set(&model.startup))
		fputs("[finalize] Running the start command, and waiting until it is ready\n",
		      stderr);
	model.resources = run->build.stage.size;
	COPY_INTO(model.digest, digest);
	for (;;) {
		autoclose int base =
			base_snapshot_ensure(engine->store, &model, &engine->limits, err);

		if (base >= 0 || !wait_for_capacity(&wait, err))
			return base < 0 ? -1 : 0;
	}
}

/* Of two builds for one tag, the one that was asked for later keeps the tag. */
static bool is_superseded(const struct json *records, const char *id, const char *tag)
{
	json_each(record, records) {
		autolist struct list tags = { 0 };

		json_list(record, "tags", &tags);
		if (json_get(record, "digest") && strcmp(json_string(record, "id", ""), id) > 0 &&
		    list_has(&tags, tag))
			return true;
	}
	return false;
}

static int publish(const struct run *run, const char *digest, struct error *err)
{
	const struct builder *builder = run->builder;
	const struct resources *size = &run->build.stage.size;
	const char *name = json_string(run->record, "name", ""), *id = builder->operand;
	autoclose int lock = records_lock(builder, err);
	/* The template may have been deleted, which removes the record. */
	autojson struct json *current = lock < 0 ? NULL : record_load(builder, id, err);
	autojson struct json *records = records_load(builder, name);

	if (!current)
		return -1;
	json_each(tag, json_get(run->record, "tags")) {
		const bool keeps_tag = is_superseded(records, id, tag->text);
		autofree char *reference = NULL;
		struct template_target target;

		if (keeps_tag)
			fprintf(stderr, "[finalize] A later build keeps the tag %s\n", tag->text);
		if (own_target(builder, name, tag->text, &reference, &target, err) < 0 ||
		    (keeps_tag ? template_add_release : template_set_tag)(&builder->store, &target,
									  digest, err) < 0)
			return -1;
	}
	return record_change(builder, id,
			     OBJECT({ "digest", json_of_string(digest) },
				    { "cpus", json_of_number(size->cpus) },
				    { "memory_bytes", json_of_number(size->memory_bytes) },
				    { "disk_bytes", json_of_number(size->disk_bytes) }),
			     err);
}

static int build_and_publish(struct run *run, struct error *err)
{
	const char *name = json_string(run->record, "name", "");
	const struct json *credentials = json_get(run->request, "fromImageRegistry");
	autofree char *reference = NULL;
	char digest[DIGEST_SIZE];

	run->registry_access =
		(struct registry_access){ &run->policy, json_string(credentials, "username", NULL),
					  json_string(credentials, "password", "") };
	if (own_target(run->builder, name, DEFAULT_E2B_TAG, &reference, &run->build.engine.target,
		       err) < 0)
		return -1;
	run->job.operands = (char *[]){ reference, NULL };
	if (start_from_base(run, err) < 0 || run_steps(run, err) < 0 ||
	    create_release(run, digest, err) < 0)
		return -1;
	return publish(run, digest, err);
}

/* The process exits afterwards, so only the VM needs to be cleaned up. */
void run_build(struct builder *builder, const struct json *record)
{
	static struct run run = { .step = "base" };
	struct error err;

	run.builder = builder;
	run.request = builder->input;
	run.record = record;
	run.job.no_cache = run.job.pull = json_true(run.request, "force");
	run.job.vm_options.wait.wait_ms = CAPACITY_WAIT;
	run.job.vm_options.params.resources =
		(struct resources){ .cpus = json_number(record, "cpus", 0),
				    .memory_bytes = json_number(record, "memory_bytes", 0) };
	run.build.engine = (struct build){ .job = &run.job,
					   .store = &builder->store,
					   .pass = PASS_BUILD,
					   .file.escape = '\\',
					   .registry_access = &run.registry_access };
	warning_set_handler(print_warning);

	const int result = build_and_publish(&run, &err);

	build_vm_close(&run.build.engine.vm);
	build_report_event(&builder->store, json_string(record, "name", ""),
			   result < 0 ? &err : NULL);
	if (result == 0)
		return;

	autoclose int lock = records_lock(builder, NULL);

	record_change(
		builder, builder->operand,
		OBJECT({ "error", json_of_string(err.text) }, { "step", json_of_string(run.step) }),
		&(struct error){ 0 });
}
