/*
 * Checks the vulnerabilities of the host's CPU. Those that share a cure are reported as one
 * finding.
 */
#include "doctor.h"
#include "setup/cpu_vulnerability.h"

#define CHECK "processor"
#define VULNERABILITIES "/sys/devices/system/cpu/vulnerabilities"

static const struct advice {
	enum cpu_exposure exposure;
	const char *finding, *cure;
} advice[] = {
	{ EXPOSURE_NOT_MITIGATED, "the kernel does not fully mitigate",
	  "boot the distribution's newest kernel and microcode, without mitigations=off or any other option that weakens a mitigation" },
	{ EXPOSURE_MICROCODE, "the CPU's microcode is too old to mitigate",
	  "install the distribution's microcode package or newer firmware, and reboot; if this host is a VM, ask its provider to do that" },
	{ EXPOSURE_SMT, "while SMT is on, the CPU is vulnerable to",
	  "boot with nosmt, or turn SMT off in the firmware" },
	{ EXPOSURE_UNPRIVILEGED_BPF,
	  "while every user can load BPF programs, the CPU is vulnerable to",
	  "set the sysctl kernel.unprivileged_bpf_disabled to 1" },
	{ EXPOSURE_KVM_HUGE_PAGES, "a guest can crash the host through",
	  "boot with kvm.nx_huge_pages=auto, and remove any other value from /etc/modprobe.d" },
	{ EXPOSURE_KVM_CACHE_FLUSH,
	  "KVM does not flush the L1 data cache, so a guest can read the host's memory through",
	  "boot with kvm-intel.vmentry_l1d_flush=cond, and without l1tf=off or mitigations=off" },
	{ EXPOSURE_MODULE,
	  "a kernel module that was built without retpolines undoes the mitigation of",
	  "rebuild or remove the module, which the kernel's log names, and reboot" },
	{ EXPOSURE_HYPERVISOR,
	  "this host is a VM, so its kernel cannot tell whether the CPU is safe from",
	  "ask the VM's provider whether its hosts mitigate these, or use a physical host" },
	{ EXPOSURE_UNKNOWN, "it is not known whether the CPU is safe from",
	  "look the CPU up in its vendor's security advisories, and replace it if it no longer gets updates" },
};

void check_cpu(struct doctor *doctor)
{
	autoclose int dir = dir_open(AT_FDCWD, VULNERABILITIES, NULL);
	autolist struct list names = { 0 };
	bool is_safe = true;

	dir_list(dir, ".", &names, NULL);
	items_each(row, advice, COUNT(advice)) {
		autobuf struct buf found = { 0 };

		items_each(name, names.items, names.count) {
			autofree char *value = file_read_value(dir, *name);
			const char *state = value ? value : "";

			if (cpu_vulnerability_classify(*name, state) & row->exposure)
				buf_printf(&found, "%s%s (%s)", found.size ? ", " : "", *name,
					   state);
		}
		if (found.size)
			report(doctor, SEVERITY_WARNING, CHECK, row->cure, "%s %s", row->finding,
			       buf_string(&found));
		is_safe &= !found.size;
	}
	if (!names.count)
		report(doctor, SEVERITY_WARNING, CHECK,
		       "run space-doctor where all of /sys is mounted",
		       "cannot check the CPU, because " VULNERABILITIES " is missing or empty");
	else if (is_safe)
		report(doctor, SEVERITY_OK, CHECK, NULL,
		       "the kernel mitigates every CPU vulnerability that it knows of");
}
