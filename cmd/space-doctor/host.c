/*
 * Checks what sandboxes need from the host: its kernel, cgroups, networking, memory overcommit,
 * programs and CA certificates.
 */
#include <string.h>
#include <sys/utsname.h>

#include "base/process.h"
#include "base/text.h"
#include "doctor.h"
#include "jail/cgroup.h"
#include "net/netns.h"
#include "net/tproxy.h"
#include "setup/bundled.h"
#include "tls/trusted_roots.h"

/* The first Linux release that has all of clone3(2), close_range(2) and mount_setattr(2). */
#define OLDEST_KERNEL "5.12"
#define STRICT_OVERCOMMIT 2

static const struct program {
	const char *name, *package;
} programs[] = {
	{ "mkfs.btrfs", "btrfs-progs" },
	{ "mke2fs", "e2fsprogs" },
	{ "e2fsck", "e2fsprogs" },
	{ "debugfs", "e2fsprogs" },
	{ "busybox", "busybox" },
	{ "mmdebstrap", "mmdebstrap" },
	{ "depmod", "kmod" },
	{ "modprobe", "kmod" },
	{ "ldd", "glibc" },
	{ "cp", "coreutils" },
	{ "curl", "curl" },
};

static void check_kernel(struct doctor *doctor)
{
	struct utsname host;

	uname(&host);
	report(doctor, strverscmp(host.release, OLDEST_KERNEL) < 0 ? SEVERITY_FAILURE : SEVERITY_OK,
	       "kernel", "boot Linux " OLDEST_KERNEL " or later", "the host runs Linux %s",
	       host.release);
}

static void check_cgroups(struct doctor *doctor)
{
	struct error err;
	const int version = cgroup_version(&err);

	if (version < 0)
		report(doctor, SEVERITY_FAILURE, "cgroups",
		       "mount cgroups with the memory, cpu and pids controllers", "%s", err.text);
	else
		report(doctor, SEVERITY_OK, "cgroups", NULL,
		       "cgroup v%d, with the memory, cpu and pids controllers", version);
}

static void check_network(struct doctor *doctor)
{
	struct error err;
	CLEANUP(tproxy_close) struct tproxy tproxy = TPROXY_CLOSED;
	autoclose int netns = netns_create(&err);

	if (netns < 0 || netns_add_tap(netns, &egress_link, 0, &err) < 0 ||
	    tproxy_open(&tproxy, netns, &err) < 0)
		report(doctor, SEVERITY_FAILURE, "network",
		       "run modprobe -a tun nft_tproxy nft_reject_ipv4; a container must be privileged",
		       "%s", err.text);
	else
		report(doctor, SEVERITY_OK, "network", NULL,
		       "network namespaces, TAP devices and nftables rules can be created");
}

/*
 * Strict accounting charges each VMM for all of its guest's memory, even pages that guests share.
 */
static void check_overcommit(struct doctor *doctor)
{
	if (file_read_number(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "") == STRICT_OVERCOMMIT)
		report(doctor, SEVERITY_WARNING, "overcommit",
		       "set the sysctl vm.overcommit_memory to 0",
		       "the kernel does not overcommit memory, so VMs will fail to start even with plenty of free memory");
	else
		report(doctor, SEVERITY_OK, "overcommit", NULL,
		       "memory overcommit is on, so guests take only the memory that they use");
}

static bool needs_mmdebstrap(const struct settings *settings)
{
	autofree char *kernel = bundled_file(settings, BUNDLED_KERNEL);
	autofree char *seed = bundled_file(settings, BUNDLED_SEED);

	return !(settings->kernel || kernel) || !(settings->seed || seed);
}

static void check_programs(struct doctor *doctor)
{
	autobuf struct buf missing = { 0 };

	items_each(program, programs, COUNT(programs)) {
		autofree char *path = process_find(program->name);

		if (!path &&
		    (!same(program->name, "mmdebstrap") || needs_mmdebstrap(&doctor->settings)))
			buf_printf(&missing, "%s%s (from %s)", missing.size ? ", " : "",
				   program->name, program->package);
	}
	if (missing.size)
		report(doctor, SEVERITY_WARNING, "programs",
		       "install those packages; space-install(7) lists their names for each distribution",
		       "missing programs that space-init may need: %s", buf_string(&missing));
	else
		report(doctor, SEVERITY_OK, "programs", NULL,
		       "all programs that space-init runs are installed");
}

static void check_certificates(struct doctor *doctor)
{
	autobuf struct buf roots = { 0 };
	struct error err;

	if (trusted_roots_read(doctor->settings.upstream_ca, &roots, &err) < 0)
		report(doctor, SEVERITY_FAILURE, "certificates", NO_TRUSTED_ROOTS_HINT, "%s",
		       err.text);
	else if (!roots.size)
		report(doctor, SEVERITY_FAILURE, "certificates", NO_TRUSTED_ROOTS_HINT,
		       "the host has no CA certificates, so gateways cannot verify servers");
	else
		report(doctor, SEVERITY_OK, "certificates", NULL,
		       "gateways have CA certificates to verify servers");
}

void check_host(struct doctor *doctor)
{
	check_kernel(doctor);
	check_cgroups(doctor);
	check_network(doctor);
	check_overcommit(doctor);
	check_programs(doctor);
	check_certificates(doctor);
}
