/* What sandboxes need of the host. */
#include <string.h>
#include <sys/utsname.h>

#include "base/process.h"
#include "doctor.h"
#include "jail/cgroup.h"
#include "net/netns.h"
#include "net/trap.h"

/* The first with all of clone3(2), close_range(2) and mount_setattr(2). */
#define OLDEST_KERNEL "5.12"

static const char *const programs[][2] = {
	{ "mkfs.btrfs", "btrfs-progs" },
	{ "mke2fs", "e2fsprogs" },
	{ "e2fsck", "e2fsprogs" },
	{ "debugfs", "e2fsprogs" },
	{ "busybox", "busybox" },
	{ "mmdebstrap", "mmdebstrap" },
	{ "dpkg-deb", "dpkg" },
	{ "depmod", "kmod" },
	{ "tar", "tar" },
	{ "curl", "curl" },
};

static void check_kernel(struct doctor *doctor)
{
	struct utsname host;

	uname(&host);
	report(doctor, strverscmp(host.release, OLDEST_KERNEL) < 0 ? FAILURE : FINE, "kernel",
	       "boot Linux " OLDEST_KERNEL " or later", "the host runs Linux %s", host.release);
}

static void check_cgroups(struct doctor *doctor)
{
	struct error err;
	const int version = cgroup_version(&err);

	if (version < 0)
		report(doctor, FAILURE, "cgroups",
		       "mount cgroups with the memory, cpu and pids controllers", "%s", err.text);
	else
		report(doctor, FINE, "cgroups", NULL, "version %d, with memory, cpu and pids",
		       version);
}

static void check_network(struct doctor *doctor)
{
	struct error err;
	CLEANUP(trap_close) struct trap trap = { -1, -1 };
	autoclose int netns = netns_create(&err);

	if (netns < 0 || netns_add_tap(netns, &egress_link, 0, &err) < 0 ||
	    trap_set(&trap, netns, &err) < 0)
		report(doctor, FAILURE, "network",
		       "modprobe -a tun nft_tproxy nft_reject_ipv4; a container must be privileged",
		       "%s", err.text);
	else
		report(doctor, FINE, "network", NULL,
		       "network namespaces, taps and their rules can be made");
}

static void check_programs(struct doctor *doctor)
{
	autobuf struct buf missing = { 0 };
	autobuf struct buf cure = { 0 };

	buf_add_string(&cure, "apt-get install");
	for (size_t i = 0; i < COUNT(programs); i++) {
		autofree char *path = process_find(programs[i][0]);

		if (!path) {
			buf_printf(&missing, " %s", programs[i][0]);
			buf_printf(&cure, " %s", programs[i][1]);
		}
	}
	if (missing.size)
		report(doctor, WARNING, "programs", buf_string(&cure), "space-init may need:%s",
		       buf_string(&missing));
	else
		report(doctor, FINE, "programs", NULL, "all that space-init runs is installed");
}

void check_host(struct doctor *doctor)
{
	check_kernel(doctor);
	check_cgroups(doctor);
	check_network(doctor);
	check_programs(doctor);
}
