#include "store/restorable.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>

static int check_kvm(struct error *err)
{
	autoclose int kvm = file_open(AT_FDCWD, "/dev/kvm", O_RDWR, err);

	if (kvm < 0)
		return -1;
	return ioctl(kvm, KVM_GET_API_VERSION, 0) < 0 ? fail_errno(err, "/dev/kvm") : 0;
}

/* An emulated guest has the emulator's CPU, whatever CPU the host has. */
static enum host_match compare(const struct vm_assets *assets, struct buf *difference)
{
	return assets->kvm
		       ? host_identity_compare(&assets->host, host_identity_current(), difference)
		       : HOST_SAME;
}

/* Checks only that the assets exist. Damage inside them shows when the VMM is started. */
static int check_assets(const struct store *store, const struct vm_assets *assets,
			struct error *err)
{
	const char *const others[] = { assets->kernel, assets->initrd };

	if (!asset_exists(store, assets->runtime))
		return fail_with_reason(
			err, REASON_RESTORE_FAILED, STATUS_FAILED,
			"the saved memory needs %s %s, but assets/%s is missing from the store",
			assets->vmm, assets->vmm_version, assets->runtime);
	items_each(name, others, COUNT(others))
		if (!asset_exists(store, *name))
			return fail_with_reason(
				err, REASON_RESTORE_FAILED, STATUS_FAILED,
				"the saved memory needs assets/%s, which is missing from the store",
				*name);
	return 0;
}

int restorable_check(const struct store *store, const struct vm_assets *assets, struct error *err)
{
	autobuf struct buf difference = { 0 };
	struct error no_kvm;

	if (compare(assets, &difference) == HOST_INCOMPATIBLE)
		return fail_with_reason(err, REASON_RESTORE_FAILED, STATUS_FAILED,
					"the saved memory cannot run here: %s",
					buf_string(&difference));
	if (assets->kvm && check_kvm(&no_kvm) < 0)
		return fail_with_reason(
			err, REASON_RESTORE_FAILED, STATUS_FAILED,
			"the saved memory needs KVM (%s); enable KVM, or else run space-init",
			no_kvm.text);
	return check_assets(store, assets, err);
}

char *restorable_host_change(const struct vm_assets *assets)
{
	autobuf struct buf difference = { 0 };

	return compare(assets, &difference) == HOST_CHANGED ? copy_string(buf_string(&difference))
							    : NULL;
}
