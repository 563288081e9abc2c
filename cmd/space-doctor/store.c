/*
 * Checks the store's free disk space, VM assets and capacity, and runs the checks of its contents.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "base/units.h"
#include "doctor.h"
#include "ipc/supervisor.h"
#include "store/btrfs.h"
#include "store/emulation.h"
#include "store/loop_image.h"

#define OLDEST_KERNEL_FOR_IO_URING "5.16"
#define FLUSH_STALLS "a guest's network stalls while its disk is flushed"

static void check_free_space(struct doctor *doctor, const struct store *store)
{
	const uint64_t min_free = doctor->settings.min_free, store_free = free_bytes(store->path);
	autofree char *image = format_string("%s.img", store->path);
	const uint64_t backing_free = free_bytes(image),
		       growth = backing_free > min_free ? backing_free - min_free : 0;
	const enum severity severity = store_free + growth < min_free	    ? SEVERITY_FAILURE
				       : store_free + growth < 2 * min_free ? SEVERITY_WARNING
									    : SEVERITY_OK;
	const char *cure =
		"remove sandboxes, or free disk space on the filesystem that holds the store";

	if (loop_image_exists(store->path))
		report(doctor, severity, "room", cure,
		       "%s of disk space is free, and the store image can grow by %s",
		       format_size(store_free).text, format_size(growth).text);
	else
		report(doctor, severity, "room", cure, "%s of disk space is free",
		       format_size(store_free).text);
}

/* Firecracker works without io_uring, but then cannot restore a guest that was saved with it. */
static void check_io_uring(struct doctor *doctor)
{
	struct utsname host;

	uname(&host);
	if (file_read_number(AT_FDCWD, "/proc/sys/kernel/io_uring_disabled", ""))
		report(doctor, SEVERITY_WARNING, "io_uring",
		       "set the sysctl kernel.io_uring_disabled to 0",
		       "io_uring is disabled, so " FLUSH_STALLS
		       ", and guests that were saved with io_uring cannot wake");
	else if (strverscmp(host.release, OLDEST_KERNEL_FOR_IO_URING) < 0)
		report(doctor, SEVERITY_WARNING, "io_uring",
		       "boot Linux " OLDEST_KERNEL_FOR_IO_URING " or later",
		       "the kernel's io_uring is too old, so " FLUSH_STALLS);
	else
		report(doctor, SEVERITY_OK, "io_uring", NULL,
		       "Firecracker can use io_uring for disks");
}

static void check_vm_assets(struct doctor *doctor, const struct store *store)
{
	const char *wanted = doctor->settings.vmm;
	autofree char *reason = NULL;
	struct vm_assets assets;
	struct error err, damage;

	if (vm_assets_load(store, &assets, &reason, &err) < 0) {
		report(doctor, SEVERITY_FAILURE, "vmm", RUN_INIT, "%s", err.text);
		return;
	}

	autoclose int kvm = assets.kvm ? file_open(AT_FDCWD, "/dev/kvm", O_RDWR, &err) : -1;

	if (require_boot_assets(store, &assets, &damage) < 0)
		report(doctor, SEVERITY_FAILURE, "vmm",
		       "restore the file from a backup; or delete its directory under assets/, and " RUN_INIT,
		       "%s", damage.text);
	else if (!assets.kvm && !emulation_is_allowed(&doctor->settings, &assets))
		report(doctor, SEVERITY_FAILURE, "vmm",
		       "use a host with working KVM, and " RUN_INIT,
		       "space.conf has 'emulation = no', but the store is set up for emulation");
	else if (wanted && !same(wanted, assets.vmm))
		report(doctor, SEVERITY_FAILURE, "vmm", RUN_INIT,
		       "space.conf asks for %s, but the store uses %s", wanted, assets.vmm);
	else if (assets.kvm && kvm < 0)
		report(doctor, SEVERITY_FAILURE, "vmm", "load the KVM module, or " RUN_INIT, "%s",
		       err.text);
	else if (!assets.kvm)
		report(doctor, SEVERITY_WARNING, "vmm",
		       "use a host with working KVM, and " RUN_INIT,
		       "%s %s without KVM; " EMULATION_WARNING " (%s)", assets.vmm,
		       assets.vmm_version, reason);
	else
		report(doctor, *reason ? SEVERITY_WARNING : SEVERITY_OK, "vmm",
		       "fix that failure, and " RUN_INIT, "%s %s on KVM%s%s", assets.vmm,
		       assets.vmm_version, *reason ? ", because a preferred VMM failed: " : "",
		       reason);
	if (assets.vmm_filtered)
		report(doctor, SEVERITY_OK, "seccomp", NULL,
		       "%s confines itself with a seccomp filter", assets.vmm);
	else
		report(doctor, SEVERITY_WARNING, "seccomp",
		       same(assets.vmm, "firecracker")
			       ? "install a release build of Firecracker for the musl target, and " RUN_INIT
			       : "install a QEMU that was built with seccomp, and " RUN_INIT,
		       "this build of %s has no seccomp filter of its own", assets.vmm);
	if (same(assets.vmm, "firecracker"))
		check_io_uring(doctor);
	check_updates(doctor, store, &assets);
}

static void check_capacity(struct doctor *doctor, const struct store *store)
{
	const struct capacity used = capacity_in_use(store),
			      limit = supervisor_limits_from_settings(&doctor->settings).capacity;

	report(doctor, SEVERITY_OK, "capacity", NULL,
	       "%" PRIu64 " of %" PRIu64 " VMs and %s of %s of memory are in use", used.sandboxes,
	       limit.sandboxes, format_size(used.memory_bytes).text,
	       format_size(limit.memory_bytes).text);
}

void check_store(struct doctor *doctor)
{
	autostore struct store store = { 0 };
	struct error err;

	if (store_open(&store, NULL, &err) < 0) {
		report(doctor, SEVERITY_FAILURE, "store", "check SPACE_ROOT, or " RUN_INIT, "%s",
		       err.text);
		return;
	}
	report(doctor, SEVERITY_OK, "store", NULL, "%s, format %d, on %s", store.path, STORE_FORMAT,
	       loop_image_exists(store.path) ? "a btrfs image" : "btrfs");
	check_free_space(doctor, &store);
	check_vm_assets(doctor, &store);
	check_templates(doctor, &store);
	check_volumes(doctor, &store);
	check_sandboxes(doctor, &store);
	check_vault(doctor, &store);
	check_records(doctor, &store);
	check_capacity(doctor, &store);
}
