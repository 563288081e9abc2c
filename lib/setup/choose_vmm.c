/*
 * Chooses the VMM. /dev/kvm can open and still be unable to run a guest, so each candidate is
 * tested with a real guest.
 */
#include "base/text.h"
#include "setup/common.h"
#include "setup/runtime.h"
#include "setup/self_test_report.h"
#include "store/template.h"

/* In order of preference. */
static const struct candidate {
	const char *vmm;
	bool kvm;
	const char *title;
} candidates[] = {
	{ "firecracker", true, "Firecracker" },
	{ "qemu", true, "QEMU on KVM" },
	{ "qemu", false, "QEMU under emulation" },
};

static int run_self_test(const struct setup *setup, const char *template,
			 struct vm_assets *vm_assets, struct error *err)
{
	const struct self_test_options options = { setup->store, setup->settings, vm_assets,
						   template, true };
	autoselftest struct self_test_result result = { 0 };

	if (self_test_run(&options, &result, err) == 0) {
		const char *skipped = result.steps[SELF_TEST_COMMAND].detail;

		if (skipped)
			setup->progress("no command was run in the guest, because %s", skipped);
		vm_assets->vmm_filtered = result.vmm_filtered;
		return 0;
	}

	autojson struct json *report = self_test_report(setup->store, vm_assets, &result);
	autolist struct list lines = { 0 };

	self_test_report_lines(report, &lines);
	items_each(line, lines.items, lines.count)
		setup->progress("%s", *line);
	return -1;
}

static int try_candidate(const struct setup *setup, const struct candidate *candidate,
			 const char *template, struct vm_assets *vm_assets, struct error *err)
{
	autoruntime struct runtime runtime = { 0 };
	autofree char *program =
		same(candidate->vmm, "firecracker")
			? firecracker_provide(setup, err)
			: runtime_program(setup->store, setup->settings, candidate->vmm);

	if (!program || runtime_discover(candidate->vmm, program, &runtime, err) < 0 ||
	    runtime_install(setup, &runtime, err) < 0)
		return -1;
	vm_assets->kvm = candidate->kvm;
	COPY_INTO(vm_assets->vmm, candidate->vmm);
	COPY_INTO(vm_assets->vmm_version, runtime.version);
	COPY_INTO(vm_assets->runtime, runtime.name);
	setup->progress("starting a guest with %s", candidate->title);
	return run_self_test(setup, template, vm_assets, err);
}

static bool is_allowed(const struct setup *setup, const char *vmm)
{
	return !setup->settings->vmm || same(setup->settings->vmm, vmm);
}

/*
 * WHY lists what went wrong with each candidate. The advice comes first, because WHY can be long.
 */
static int fail_no_vmm(const struct setup *setup, const char *why, struct error *err)
{
	const char *wanted = setup->settings->vmm;

	if (setup->may_emulate || !is_allowed(setup, "qemu"))
		return fail(err, STATUS_FAILED, "%s cannot run a guest: %s",
			    wanted ? wanted : "this host", why);
	if (setup->settings->emulation == EMULATION_NO)
		return fail_with_reason(err, REASON_EMULATION_REFUSED, STATUS_FAILED,
					"cannot run a guest on KVM, and 'emulation = no' in "
					"space.conf forbids emulation, even with --emulate (%s)",
					why);
	return fail_with_reason(
		err, REASON_EMULATION_REFUSED, STATUS_FAILED,
		"cannot run a guest on KVM; to allow emulation, which is slow and is not a "
		"security boundary, run space-init --emulate or set 'emulation = yes' in space.conf "
		"(%s)",
		why);
}

/* If /dev/kvm does not open, appends the cause to REASON. */
static bool kvm_opens(struct buf *reason)
{
	struct error err;
	autoclose int kvm = file_open(AT_FDCWD, "/dev/kvm", O_RDWR, &err);

	if (kvm < 0)
		buf_printf(reason, "no KVM: %s", err.text);
	return kvm >= 0;
}

int setup_check_kvm(const struct setup *setup, struct error *err)
{
	autobuf struct buf reason = { 0 };

	if (kvm_opens(&reason) || (setup->may_emulate && is_allowed(setup, "qemu")))
		return 0;
	return fail_no_vmm(setup, buf_string(&reason), err);
}

int setup_vmm(const struct setup *setup, const char *seed_digest, struct vm_assets *vm_assets,
	      struct buf *reason, struct error *err)
{
	/* Refer to the release by its digest: if it replaces another, the tag has not moved yet. */
	autofree char *seed =
		format_string(DEFAULT_TEMPLATE "@" DIGEST_PREFIX "%.16s", seed_digest);
	const bool has_kvm = kvm_opens(reason);

	for (const struct candidate *candidate = candidates;
	     candidate < candidates + COUNT(candidates); candidate++) {
		if (!is_allowed(setup, candidate->vmm) ||
		    !(candidate->kvm ? has_kvm : setup->may_emulate))
			continue;
		if (try_candidate(setup, candidate, seed, vm_assets, err) == 0)
			return vm_assets_save(setup->store, vm_assets, buf_string(reason), err);
		/*
		 * A full store is not the VMM's fault, and is no reason to fall back to a worse
		 * VMM.
		 */
		if (err->status == STATUS_NO_CAPACITY)
			return -1;
		buf_printf(reason, "%s%s: %s", reason->size ? "; " : "", candidate->title,
			   err->text);
	}
	return fail_no_vmm(setup, buf_string(reason), err);
}
