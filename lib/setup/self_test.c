#include "setup/self_test.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/extent.h"
#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "sandbox/create.h"
#include "setup/self_test_egress.h"
#include "snapshot/snapshot.h"

#define MARKER_BYTES 32
#define DISK_SPACE_TO_TEST (384 * MIB)
#define MIN_COMMAND_TIMEOUT SECONDS(30)
#define CONSOLE_BYTES_IN_ERROR 240

const char *const self_test_step_names[SELF_TEST_STEPS] = {
	"prepare",   "boot",	     "save",	  "restore", "command",
	"save-diff", "restore-diff", "read-back", "egress",
};

/*
 * The guest agent mounts a tmpfs on /run, so a file there is only in the guest's memory. Once the
 * page cache is dropped, the guest has to read the other file from its disk. Only shell builtins
 * are used, because under emulation each further program makes space-init much slower.
 */
static const char write_script[] = "echo \"$1\" >/run/space-self-test\n"
				   "echo \"$2\" >/space-self-test\n"
				   "[ -z \"$3\" ] || cat \"$3\" || :\n";
static const char read_script[] = "echo 1 >/proc/sys/vm/drop_caches\n"
				  "read -r memory </run/space-self-test || :\n"
				  "read -r disk </space-self-test || :\n"
				  "printf %s \"$memory$disk\"\n";

struct test {
	const struct self_test_options *options;
	struct self_test_result *result;
	struct sandbox model;
	bool use_base;
	struct supervisor_limits limits;
	struct buf settings;
	struct test_servers servers;
	/* Each VM is kept until the next VM has started from its snapshot. */
	struct test_vm vm, previous;
	int snapshot; /* the latest snapshot, or the directory for a new base snapshot */
	char in_memory[2 * MARKER_BYTES + 1], on_disk[2 * MARKER_BYTES + 1];
};

void self_test_result_free(struct self_test_result *result)
{
	items_each(step, result->steps, SELF_TEST_STEPS)
		free_pointer(&step->detail);
	free_pointer(&result->guest_cpuinfo);
	list_free(&result->console);
	list_free(&result->supervisor);
	list_free(&result->gateway);
	*result = (struct self_test_result){ 0 };
}

static void make_marker(char marker[2 * MARKER_BYTES + 1])
{
	uint8_t bytes[MARKER_BYTES];

	random_bytes(bytes, sizeof bytes);
	hex_encode(marker, bytes, sizeof bytes);
}

static int prepare(struct test *test, struct error *err)
{
	const struct self_test_options *options = test->options;
	const struct settings *settings = options->settings;
	autorelease struct template_release release = { 0 };

	if (template_find(options->store, options->template, &release, err) < 0 ||
	    resources_plan(&(struct resources){ 0 }, &release, &test->model.resources, err) < 0)
		return -1;
	test->model.vm_assets = *options->vm_assets;
	COPY_INTO(test->model.template, release.reference);
	COPY_INTO(test->model.digest, release.digest);
	/*
	 * A live template's base snapshot was saved with other VM assets, so boot its disk instead.
	 */
	test->use_base = options->keep_base && !json_get(release.config, "live");
	test->limits = (struct supervisor_limits){
		.start_timeout_ms =
			options->vm_assets->kvm ? settings->kvm_timeout_ms : GUEST_START_TIMEOUT,
		.min_free = settings->min_free,
	};
	buf_printf(&test->settings,
		   "min_free = %" PRIu64 "K\ntenant_socket_memory = %" PRIu64 "K\n",
		   round_up(settings->min_free, KIB) / KIB,
		   round_up(settings->tenant_socket_memory, KIB) / KIB);
	make_marker(test->in_memory);
	make_marker(test->on_disk);
	if (options->keep_base)
		return memory_admit(options->store, &test->model.scope, NEW_VM_BYTES, err);
	/* A test alone never causes a sandbox to be suspended to free memory. */
	if (memory_admit_prewarmed(options->store, err) < 0 ||
	    store_ensure_free_space(options->store, settings->min_free / 2 + DISK_SPACE_TO_TEST,
				    settings->min_free, err) < 0)
		return -1;
	return test_servers_open(&test->servers, &test->settings, err);
}

static int boot(struct test *test, struct error *err)
{
	const struct store *store = test->options->store;
	autofree char *path = template_release_path(test->model.digest);
	autoclose int release = dir_open(store->dir, path, err);

	if (release < 0 || test_vm_open(&test->vm, store, &test->model, err) < 0 ||
	    extent_clone(release, DISK_FILE, test->vm.staging.dir, DISK_FILE, err) < 0 ||
	    extent_resize(test->vm.staging.dir, DISK_FILE, test->model.resources.disk_bytes, err) <
		    0)
		return -1;
	return test_vm_start(&test->vm, test->limits, &test->settings, err);
}

/* A guest that was restored saves only the pages that have changed since. */
static int save(struct test *test, struct error *err)
{
	close_fd(&test->snapshot);
	if (dir_create(test->vm.staging.dir, SELF_TEST_SNAPSHOT_DIR, 0700, err) < 0)
		return -1;
	test->snapshot = dir_open(test->vm.staging.dir, SELF_TEST_SNAPSHOT_DIR, err);
	return test->snapshot < 0 ? -1 : test_vm_save(&test->vm, test->snapshot, err);
}

static int save_as_base(struct test *test, struct error *err)
{
	return base_snapshot_wait_for_boot(test->vm.staging.dir, err) < 0
		       ? -1
		       : test_vm_save(&test->vm, test->snapshot, err);
}

static int restore(struct test *test, struct error *err)
{
	test->previous = test->vm;
	test->vm = (struct test_vm)TEST_VM_INIT;
	if (test_vm_open(&test->vm, test->options->store, &test->model, err) < 0 ||
	    snapshot_clone(test->snapshot, test->vm.staging.dir, true, err) < 0 ||
	    test_vm_start(&test->vm, test->limits, &test->settings, err) < 0)
		return -1;
	test->result->vmm_filtered = test_vm_has_own_filter(&test->vm);
	return 0;
}

static deadline_t command_deadline(const struct test *test)
{
	return deadline_later(deadline_in(test->limits.start_timeout_ms),
			      deadline_in(MIN_COMMAND_TIMEOUT));
}

static int run_script(const struct test *test, const char *script, const char *const *arguments,
		      struct buf *output, struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	if (test_vm_begin_script(&test->vm, &guest_call, script, arguments, err) < 0)
		return -1;
	return test_vm_finish_script(&guest_call, command_deadline(test), output, err);
}

static int write_markers(struct test *test, struct error *err)
{
	autobuf struct buf output = { 0 };
	const char *to_show = test->options->keep_base ? "" : "/proc/cpuinfo";

	if (run_script(test, write_script, ARGV(test->in_memory, test->on_disk, to_show), &output,
		       err) < 0)
		return -1;
	if (output.size)
		test->result->guest_cpuinfo = copy_string(buf_string(&output));
	return 0;
}

static int read_markers(struct test *test, struct error *err)
{
	autobuf struct buf output = { 0 };

	if (run_script(test, read_script, ARGV(NULL), &output, err) < 0)
		return -1;
	if (!starts_with(buf_string(&output), test->in_memory))
		return fail(
			err, STATUS_FAILED,
			"test data in the guest's memory was lost or corrupted by the save and restore");
	if (!same(buf_string(&output) + strlen(test->in_memory), test->on_disk))
		return fail(
			err, STATUS_FAILED,
			"test data on the guest's disk was lost or corrupted by the save and restore");
	return 0;
}

static int fetch_page(struct test *test, struct error *err)
{
	return test_egress(&test->servers, &test->vm, command_deadline(test), err);
}

static void set_outcome(struct test *test, enum self_test_step step, enum self_test_outcome outcome,
			const char *detail)
{
	struct self_test_step_result *result = &test->result->steps[step];

	result->outcome = outcome;
	free_pointer(&result->detail);
	result->detail = copy_optional(detail);
}

/* The default template can be any OCI image, and need not have the programs that a step runs. */
static const char *const skip_reasons[SELF_TEST_STEPS] = {
	[SELF_TEST_COMMAND] = "the template has no sh",
	[SELF_TEST_EGRESS] = "the template has no sh, or has neither curl nor wget",
};

static int run_step(struct test *test, enum self_test_step step,
		    int (*action)(struct test *, struct error *), struct error *err)
{
	const uint64_t began = monotonic_us();
	const bool passed = action(test, err) == 0;

	test->result->steps[step].microseconds = monotonic_us() - began;
	test_vm_close(&test->previous, NULL);
	if (passed)
		set_outcome(test, step, SELF_TEST_PASSED, NULL);
	else if (err->status == STATUS_NO_COMMAND && skip_reasons[step])
		set_outcome(test, step, SELF_TEST_SKIPPED, skip_reasons[step]);
	else
		set_outcome(test, step, SELF_TEST_FAILED, err->text);
	return test->result->steps[step].outcome == SELF_TEST_FAILED ? -1 : 0;
}

/* Runs the steps after the first restore, which test a differential snapshot. */
static int test_diff(struct test *test, struct error *err)
{
	if (run_step(test, SELF_TEST_COMMAND, write_markers, err) < 0 ||
	    run_step(test, SELF_TEST_SAVE_DIFF, save, err) < 0 ||
	    run_step(test, SELF_TEST_RESTORE_DIFF, restore, err) < 0)
		return -1;
	if (test->result->steps[SELF_TEST_COMMAND].outcome == SELF_TEST_PASSED)
		return run_step(test, SELF_TEST_READ_BACK, read_markers, err);
	set_outcome(test, SELF_TEST_READ_BACK, SELF_TEST_SKIPPED, skip_reasons[SELF_TEST_COMMAND]);
	return 0;
}

static int test_without_base(struct test *test, struct error *err)
{
	if (run_step(test, SELF_TEST_BOOT, boot, err) < 0 ||
	    run_step(test, SELF_TEST_SAVE, save, err) < 0 ||
	    run_step(test, SELF_TEST_RESTORE, restore, err) < 0 || test_diff(test, err) < 0)
		return -1;
	return test->options->keep_base ? 0 : run_step(test, SELF_TEST_EGRESS, fetch_page, err);
}

static int build_base(void *context, int to, struct error *err)
{
	struct test *test = context;

	close_fd(&test->snapshot);
	test->snapshot = dir_open(to, ".", err);
	if (test->snapshot < 0 || run_step(test, SELF_TEST_BOOT, boot, err) < 0 ||
	    run_step(test, SELF_TEST_SAVE, save_as_base, err) < 0)
		return -1;
	test_vm_close(&test->vm, NULL);
	return 0;
}

static int restore_base(struct test *test, int *base, struct error *err)
{
	*base = base_snapshot_ensure_with(test->options->store, &test->model, &test->limits,
					  &(struct base_snapshot_builder){ build_base, test }, err);
	if (*base < 0)
		return -1;
	close_fd(&test->snapshot);
	test->snapshot = dir_open(*base, ".", err);
	return test->snapshot < 0 ? -1 : run_step(test, SELF_TEST_RESTORE, restore, err);
}

static int test_with_base(struct test *test, struct error *err)
{
	autoclose int base = -1;

	if (restore_base(test, &base, err) < 0) {
		if (base < 0 || err->cause != ESTALE ||
		    test->result->steps[SELF_TEST_BOOT].outcome != SELF_TEST_NOT_RUN)
			return -1;
		/* Only a new base snapshot can show whether the existing one is at fault. */
		base_snapshot_remove(test->options->store, base);
		close_fd(&base);
		test_vm_close(&test->vm, NULL);
		set_outcome(test, SELF_TEST_RESTORE, SELF_TEST_NOT_RUN, NULL);
		if (restore_base(test, &base, err) < 0)
			return -1;
	}
	if (file_exists(base, SELF_TEST_PASSED_FILE))
		return 0;
	if (test_diff(test, err) < 0)
		return -1;
	/* If this fails, the only effect is that the next run repeats the test. */
	file_replace(base, SELF_TEST_PASSED_FILE, &(struct buf){ 0 }, UNSYNCED, NULL);
	return 0;
}

/* Adds the failed step and the last lines of the console to the error. */
static void explain_failure(struct test *test, struct error *err)
{
	const struct list *console = &test->result->console;
	const struct error cause = *err;
	autobuf struct buf ending = { 0 };
	enum self_test_step step = SELF_TEST_STEPS - 1;
	size_t first = console->count, length = 0;

	while (step > SELF_TEST_PREPARE && test->result->steps[step].outcome != SELF_TEST_FAILED)
		step--;
	/*
	 * A failure between steps, such as a lack of disk space for a base snapshot, counts as
	 * "prepare".
	 */
	set_outcome(test, step, SELF_TEST_FAILED, cause.text);
	while (first && (length += strlen(console->items[first - 1])) <= CONSOLE_BYTES_IN_ERROR)
		first--;
	for (size_t i = first; i < console->count; i++)
		buf_printf(&ending, "%s%s", i == first ? "; the console ends with: " : " | ",
			   console->items[i]);
	error_set(err, cause.status == STATUS_NO_CAPACITY ? STATUS_NO_CAPACITY : STATUS_FAILED,
		  "self-test step %s failed: %s%s", self_test_step_names[step], cause.text,
		  buf_string(&ending));
	error_set_cause(err, cause.cause);
	error_set_reason(err, cause.reason);
}

int self_test_run(const struct self_test_options *options, struct self_test_result *result,
		  struct error *err)
{
	struct test test = { .options = options,
			     .result = result,
			     .servers = { -1, -1 },
			     .vm = TEST_VM_INIT,
			     .previous = TEST_VM_INIT,
			     .snapshot = -1 };
	const bool passed = run_step(&test, SELF_TEST_PREPARE, prepare, err) == 0 &&
			    (test.use_base ? test_with_base : test_without_base)(&test, err) == 0;

	close_fd(&test.snapshot);
	test_vm_close(&test.vm, passed ? NULL : result);
	test_servers_close(&test.servers);
	buf_free(&test.settings);
	if (!passed)
		explain_failure(&test, err);
	return passed ? 0 : -1;
}
