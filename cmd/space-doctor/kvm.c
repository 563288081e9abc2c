/*
 * Checks whether KVM can be used and, if not, why. These findings are only warnings; store.c
 * reports a failure if the store needs KVM.
 */
#include <errno.h>
#include <sys/ioctl.h>

#include <linux/kvm.h>

#include "base/text.h"
#include "doctor.h"
#include "setup/cpuinfo.h"

#define CHECK "kvm"

static const char *cure_for_missing_kvm(const char *cpuinfo)
{
	if (cpuinfo_has_flag(cpuinfo, "vmx"))
		return "run modprobe kvm_intel, and read the kernel's log if that fails; a container must be given /dev/kvm";
	if (cpuinfo_has_flag(cpuinfo, "svm"))
		return "run modprobe kvm_amd, and read the kernel's log if that fails; a container must be given /dev/kvm";
	if (cpuinfo_has_flag(cpuinfo, "hypervisor"))
		return "this host is a VM: enable nested virtualization for it, or use a physical host";
	return "enable virtualization (Intel VT-x or AMD SVM) in the firmware";
}

static bool has_value(const char *path, const char *wanted)
{
	autofree char *value = file_read_value(AT_FDCWD, path);

	return same_or_null(value, wanted);
}

/* In older kernels, kvm_amd shows its boolean parameters as 0 and 1 instead of N and Y. */
static bool lacks_nested_paging(void)
{
	return has_value("/sys/module/kvm_intel/parameters/ept", "N") ||
	       has_value("/sys/module/kvm_amd/parameters/npt", "N") ||
	       has_value("/sys/module/kvm_amd/parameters/npt", "0");
}

void check_kvm(struct doctor *doctor)
{
	autofree char *cpuinfo = cpuinfo_read();
	struct error err;
	autoclose int kvm = file_open(AT_FDCWD, "/dev/kvm", O_RDWR, &err);

	if (kvm < 0) {
		report(doctor, SEVERITY_WARNING, CHECK, cure_for_missing_kvm(cpuinfo), "%s",
		       err.text);
		return;
	}

	autoclose int vm = -1;

	do
		vm = ioctl(kvm, KVM_CREATE_VM, 0UL);
	while (vm < 0 && errno == EINTR);
	if (vm < 0) {
		error_set_errno(&err, "/dev/kvm opens, but cannot create a VM");
		report(doctor, SEVERITY_WARNING, CHECK,
		       err.cause == EBUSY
			       ? "stop the other hypervisor, such as VirtualBox or VMware"
			       : cure_for_missing_kvm(cpuinfo),
		       "%s", err.text);
	} else if (!cpuinfo_has_flag(cpuinfo, "vmx") && !cpuinfo_has_flag(cpuinfo, "svm")) {
		report(doctor, SEVERITY_WARNING, CHECK, cure_for_missing_kvm(cpuinfo),
		       "/dev/kvm opens, but the CPU shows no hardware virtualization");
	} else if (lacks_nested_paging()) {
		report(doctor, SEVERITY_WARNING, CHECK,
		       "remove kvm-intel.ept=0 or kvm-amd.npt=0 from the kernel's options and /etc/modprobe.d",
		       "KVM runs without EPT or NPT, so guests are slow and can attack more of the host's kernel");
	} else {
		report(doctor, SEVERITY_OK, CHECK, NULL, "KVM can create a VM%s",
		       cpuinfo_has_flag(cpuinfo, "hypervisor") ? ", using nested virtualization"
							       : "");
	}
}
