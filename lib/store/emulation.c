#include "store/emulation.h"

bool emulation_is_allowed(const struct settings *settings, const struct vm_assets *current)
{
	if (settings->emulation != EMULATION_AUTO)
		return settings->emulation == EMULATION_YES;
	return current && !current->kvm;
}

int emulation_check(const struct store *store, const struct vm_assets *assets, struct error *err)
{
	autosettings struct settings settings = { 0 };
	struct vm_assets current;

	if (assets->kvm)
		return 0;
	if (settings_load(&settings, err) < 0 || vm_assets_load(store, &current, NULL, err) < 0)
		return -1;
	if (emulation_is_allowed(&settings, &current))
		return 0;
	if (!current.kvm)
		return fail_with_reason(
			err, REASON_EMULATION_REFUSED, STATUS_CONFLICT,
			"space.conf has 'emulation = no', but the store is set up for emulation; "
			"run space-init");
	return fail_with_reason(
		err, REASON_EMULATION_REFUSED, STATUS_CONFLICT,
		"the memory was saved under emulation, which is not a security boundary, but this "
		"store uses KVM; set 'emulation = yes' in space.conf to run it under emulation");
}
