/*
 * Checks the VM assets of running and saved guests. A guest keeps the assets that it booted with,
 * even after the store is upgraded or the host is changed.
 */
#include "base/text.h"
#include "doctor.h"
#include "layout/layout.h"
#include "store/restorable.h"

/* Returns a description of what is out of date in a guest's ASSETS, or NULL if nothing is. */
static char *describe(const struct store *store, const struct vm_assets *assets)
{
	autoclose int initrd = asset_open(store, assets->initrd, NULL);
	autobuf struct buf text = { 0 };
	const char *problem = firecracker_known_problem(assets);
	struct vm_assets current;
	struct error err;

	if (vm_assets_load(store, &current, NULL, &err) < 0)
		return NULL;
	if (!same(assets->runtime, current.runtime))
		buf_printf(&text, "; the guest uses an outdated copy of the VMM, %s %s%s%s",
			   assets->vmm, assets->vmm_version, problem ? ", which " : "",
			   problem ? problem : "");
	if (!same(assets->kernel, current.kernel))
		buf_printf(&text, "; the guest runs an outdated kernel, Linux %s",
			   assets->kernel_release);
	/* Only the initramfs of release 0.1.0 lacks the marker. */
	if (same(assets->vmm, "firecracker") && initrd >= 0 &&
	    !file_exists(initrd, GROWS_DISK_FILE))
		buf_add_string(
			&text,
			"; space 0.1.0 booted the guest, so it can use nested virtualization (VMX or SVM) and attack more of the host's kernel");
	return text.size ? copy_string(buf_string(&text) + 2) : NULL;
}

void check_outdated(struct doctor *doctor, const struct store *store,
		    const struct vm_assets *assets, const char *subject, const char *cure)
{
	autofree char *text = describe(store, assets);

	if (text)
		report(doctor, SEVERITY_WARNING, "outdated", cure, "%s: %s", subject, text);
}

void check_restorable(struct doctor *doctor, const struct store *store, enum severity severity,
		      const struct vm_assets *assets, const char *subject, const char *cure)
{
	struct error err;

	if (restorable_check(store, assets, &err) < 0)
		report(doctor, severity, "restore", cure, "%s: %s", subject, err.text);
}
