/*
 * Checks the recommendations in Firecracker's guide to production hosts. Sandboxes run without
 * them, so these findings are only warnings.
 */
#include <string.h>

#include "base/text.h"
#include "doctor.h"
#include "jail/cgroup.h"

#define CPUS "/sys/devices/system/cpu"

static bool is_set(const char *path)
{
	autofree char *value = file_read_value(AT_FDCWD, path);

	return value && same(value, "1");
}

static void check_smt(struct doctor *doctor)
{
	if (is_set(CPUS "/smt/active"))
		report(doctor, SEVERITY_WARNING, "smt",
		       "boot with nosmt, or turn SMT off in the firmware",
		       "SMT is on, so guests that share a core can spy on each other");
	else
		report(doctor, SEVERITY_OK, "smt", NULL, "SMT is off");
}

static void check_ksm(struct doctor *doctor)
{
	if (is_set("/sys/kernel/mm/ksm/run"))
		report(doctor, SEVERITY_WARNING, "ksm", "run echo 2 >/sys/kernel/mm/ksm/run",
		       "kernel same-page merging is on, which can leak memory contents between guests");
	else
		report(doctor, SEVERITY_OK, "ksm", NULL, "kernel same-page merging is off");
}

static void check_swap(struct doctor *doctor)
{
	autofree char *table = file_read_value(AT_FDCWD, "/proc/swaps");

	/* The first line is a header. */
	if (table && strchr(table, '\n'))
		report(doctor, SEVERITY_WARNING, "swap", "run swapoff -a, or encrypt the swap",
		       "swap is on, so a guest's memory may be left on a disk");
	else
		report(doctor, SEVERITY_OK, "swap", NULL, "there is no swap");
}

/* Since Linux 6.1, creating a VM can wait many milliseconds for a thread to change cgroups. */
static void check_cgroup_speed(struct doctor *doctor)
{
	autofree char *mounts = file_read_value(AT_FDCWD, "/proc/self/mounts");
	autofree char *huge_pages =
		file_read_value(AT_FDCWD, "/sys/module/kvm/parameters/nx_huge_pages");

	if (!huge_pages)
		return;
	if (cgroup_version(NULL) == 1)
		report(doctor, SEVERITY_WARNING, "cgroups",
		       "boot with systemd.unified_cgroup_hierarchy=1",
		       "Firecracker restores snapshots more slowly under cgroup v1");
	if (!same(huge_pages, "never") && !(mounts && strstr(mounts, "favordynmods")))
		report(doctor, SEVERITY_WARNING, "cgroups", "boot with cgroup_favordynmods=true",
		       "cgroups are mounted without favordynmods, which can slow the start of each VM");
}

void check_production(struct doctor *doctor)
{
	check_cgroup_speed(doctor);
	check_smt(doctor);
	check_ksm(doctor);
	check_swap(doctor);
}
