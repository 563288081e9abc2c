/*
 * The driver for QEMU's microvm machine, on KVM or emulated. Guest memory is always a private
 * mapping of a file. QEMU cannot save just the dirty pages, so it saves only the device state, and
 * this driver reads the pages that differ from the file out of QEMU's process.
 */
#include <inttypes.h>
#include <linux/fs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "layout/layout.h"
#include "net/link.h"
#include "vmm/pagemap.h"
#include "vmm/qemu_seccomp.h"
#include "vmm/qmp.h"

enum {
	API_FD = 3,
	STATE_FD
};

/* With ERMS a guest copies and clears memory by `rep movsb`, which is emulated a byte at a time. */
#define EMULATED_CPU "max,la57=off,svm=off,erms=off"

static void add_option(struct list *argv, const char *option, char *value)
{
	list_add(argv, option);
	list_adopt(argv, value);
}

/* Merged requests could be many megabytes long, which makes a rate limit coarse. */
static void add_drive(struct list *argv, const struct vm_drive *drive)
{
	add_option(argv, "-drive",
		   format_string("id=%s,file=" JAILED_DRIVES
				 "%s,format=raw,if=none,file.locking=off,%s",
				 drive->id, drive->id,
				 drive->writable ? "cache=writeback,discard=unmap,werror=enospc"
						 : "readonly=on"));
	add_option(argv, "-device",
		   format_string("virtio-blk-device,drive=%s,request-merging=off", drive->id));
}

static void add_nic(struct list *argv, const struct link *link)
{
	add_option(
		argv, "-netdev",
		format_string("tap,id=%s,ifname=%s,script=no,downscript=no", link->tap, link->tap));
	add_option(argv, "-device",
		   format_string("virtio-net-device,netdev=%s,mac=%s,guest_announce=off", link->tap,
				 link->mac));
}

static void add_machine_options(const struct vmm_config *config, struct list *argv)
{
	const uint64_t mebibytes = config->memory_bytes / MIB;

	list_add_all(argv, JAILED_PROGRAM, "-L", JAILED_FIRMWARE, "-nodefaults", "-no-user-config",
		     "-display", "none", "-no-reboot", "-S", "-serial", "stdio", "-sandbox",
		     "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		     "-machine", "microvm,acpi=on,memory-backend=ram,suppress-vmdesc=on", "-accel",
		     config->kvm ? "kvm" : "tcg,tb-size=64", "-cpu",
		     config->kvm ? "host,vmx=off,svm=off" : EMULATED_CPU);
	add_option(argv, "-smp", format_string("%" PRIu64, config->cpus));
	add_option(argv, "-m", format_string("%" PRIu64 "M", mebibytes));
	add_option(argv, "-object",
		   format_string("memory-backend-file,id=ram,size=%" PRIu64
				 "M,mem-path=" JAILED_MEMORY ",share=off,merge=off,dump=off",
				 mebibytes));
	add_option(argv, "-chardev", format_string("socket,id=api,fd=%d", API_FD));
	list_add_all(argv, "-mon", "chardev=api,mode=control");
	items_each(drive, &config->drives[0], config->drive_count)
		if (!drive->for_volume)
			add_drive(argv, drive);
	add_nic(argv, &control_link);
	add_nic(argv, &egress_link);
	/*
	 * The balloon and the volume drives come last, so that the other devices keep their
	 * addresses in a VM that was saved without them. With page-poison off, a guest does not
	 * rely on the contents of a freed page.
	 */
	list_add_all(argv, "-device",
		     "virtio-balloon-device,free-page-reporting=on,page-poison=off");
	items_each(drive, &config->drives[0], config->drive_count)
		if (drive->for_volume)
			add_drive(argv, drive);
}

static int launch(struct vmm *vmm, struct jail *jail, const char *const *extra_args, int state,
		  struct error *err)
{
	autolist struct list argv = { 0 };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot create a socket for qemu");
	vmm->api = ends[0];
	jail->environment[0] = "QEMU_MODULE_DIR=" JAILED_PLUGINS;
	jail->environment[1] = "LD_PRELOAD=" JAILED_PRELOAD;
	jail->load_filter = qemu_seccomp_load;
	jail->fds[API_FD] = ends[1];
	jail->fds[STATE_FD] = state;
	jail->fd_count = state < 0 ? API_FD + 1 : STATE_FD + 1;
	add_machine_options(&vmm->config, &argv);
	list_extend(&argv, extra_args);

	const int started = jail_start(jail, argv.items, &vmm->process, err);

	close(ends[1]);
	if (started < 0 || qmp_execute(vmm, "qmp_capabilities", "{}", err) < 0)
		return -1;
	return pagemap_locate_file(vmm, err);
}

/* An emulated guest reads the host's time stamp counter. */
static uint64_t measure_tsc_khz(void)
{
	uint64_t times[2], counts[2];

	for (size_t i = 0; i < COUNT(times); i++) {
		poll(NULL, 0, i ? 100 : 0);
		do {
			times[i] = monotonic_us();
			counts[i] = __builtin_ia32_rdtsc();
		} while (monotonic_us() - times[i] > 2);
	}
	return (counts[1] - counts[0]) * 1000 / (times[1] - times[0]);
}

static char *qemu_kernel_arguments(const struct vmm_config *config)
{
	if (config->kvm)
		return copy_string("reboot=t");
	/*
	 * tsc_early_khz: the kernel hangs if the host is too busy for it to calibrate the TSC
	 * itself. clearcpuid: QEMU 7.2 can leave stray flags after `cmpxchg16b`, which the kernel's
	 * allocator uses.
	 */
	return format_string("reboot=t tsc_early_khz=%" PRIu64 " clearcpuid=cx16",
			     measure_tsc_khz());
}

static int boot(struct vmm *vmm, struct jail *jail, struct error *err)
{
	const int dir = vmm->config.dir;
	autofree char *qemu_specific = qemu_kernel_arguments(&vmm->config);
	autofree char *arguments = vmm_kernel_arguments(&vmm->config, qemu_specific);
	const char *const extra_args[] = {
		"-kernel", JAILED_KERNEL, "-initrd", JAILED_INITRD, "-append", arguments, NULL,
	};

	unlinkat(dir, MEMORY_FILE, 0);
	if (extent_resize(dir, MEMORY_FILE, vmm->config.memory_bytes, err) < 0 ||
	    vmm_chown(vmm, dir, MEMORY_FILE, err) < 0)
		return -1;
	vmm->memory_file = file_open(dir, MEMORY_FILE, O_RDONLY, err);
	vmm_jail_add(jail, "memory", dir, MEMORY_FILE, false);
	if (vmm->memory_file < 0 || launch(vmm, jail, extra_args, -1, err) < 0)
		return -1;
	return vmm_resume(vmm, err);
}

static int restore(struct vmm *vmm, struct jail *jail, struct error *err)
{
	static const char *const extra_args[] = { "-incoming", "defer", NULL };
	autoclose int state = file_open(vmm->config.dir, VMSTATE_FILE, O_RDONLY, err);

	if (state < 0 || launch(vmm, jail, extra_args, state, err) < 0)
		return -1;
	return qmp_load_state(vmm, STATE_FD, err);
}

static int set_running(struct vmm *vmm, bool running, struct error *err)
{
	/* On resuming, QEMU retries the write that failed for lack of disk space. */
	vmm->write_failed &= !running;
	return qmp_execute(vmm, running ? "cont" : "stop", "{}", err);
}

static int resize_drive(struct vmm *vmm, const char *id, uint64_t bytes, struct error *err)
{
	autofree char *arguments =
		format_string("{\"device\":\"%s\",\"size\":%" PRIu64 "}", id, bytes);

	/* QEMU 10 keeps the disks of a restored VM inactive until the VM first runs. */
	if (!vmm->has_run && vmm_resume(vmm, err) < 0)
		return -1;
	return qmp_execute(vmm, "block_resize", arguments, err);
}

/* The drives of a throttle group share one limit. */
static int limit_disk(struct vmm *vmm, const struct disk_rate *limit, struct error *err)
{
	items_each(drive, &vmm->config.drives[0], vmm->config.drive_count) {
		autofree char *arguments = format_string(
			"{\"device\":\"%s\",\"group\":\"all\",\"bps\":%" PRIu64 ",\"iops\":%" PRIu64
			",\"bps_rd\":0,\"bps_wr\":0,\"iops_rd\":0,\"iops_wr\":0}",
			drive->id, limit->bytes_per_second, limit->operations_per_second);

		if (drive->limited && qmp_execute(vmm, "block_set_io_throttle", arguments, err) < 0)
			return -1;
	}
	return 0;
}

/*
 * The saved device state is a migration stream that lacks only the configuration section, which
 * names the machine type. Inserts that section, so that QEMU can load the state as a migration.
 */
static int add_configuration_section(int save, struct error *err)
{
	static const char configuration[] = "\x07\0\0\0\x07microvm";
	const size_t header = 8;
	autobuf struct buf state = { 0 };
	autoclose int fd = file_open(save, VMSTATE_FILE, O_RDWR, err);

	if (fd < 0 || fd_read(fd, 16 * MIB, &state, err) < 0)
		return -1;
	if (state.size <= header)
		return fail(err, STATUS_FAILED, "qemu saved no device state");
	if (state.data[header] == configuration[0])
		return 0;
	if (pwrite_all(fd, configuration, sizeof configuration - 1, header) < 0 ||
	    pwrite_all(fd, state.data + header, state.size - header,
		       header + sizeof configuration - 1) < 0)
		return fail_errno(err, "cannot write vmstate");
	return 0;
}

static int save(struct vmm *vmm, enum save_kind kind, int dir, struct error *err)
{
	autoclose int memory = file_open(dir, MEMORY_FILE, O_WRONLY, err);

	if (memory < 0 ||
	    qmp_execute(vmm, "xen-save-devices-state",
			"{\"filename\":\"" JAILED_SAVE "/vmstate\",\"live\":false}", err) < 0 ||
	    add_configuration_section(dir, err) < 0)
		return -1;
	if (kind == SAVE_ALL && ioctl(memory, FICLONE, vmm->memory_file) < 0)
		return fail_errno(err, "cannot copy the guest's memory");
	if (kind == SAVE_ALL || !vmm->page_hashes) {
		free_pointer(&vmm->page_hashes);
		vmm->page_hashes =
			allocate(vmm->config.memory_bytes / PAGE * sizeof *vmm->page_hashes);
	}
	return pagemap_copy_changes(vmm, memory, err);
}

const struct vmm_driver qemu_driver = {
	.name = "qemu",
	.overhead_bytes = 256 * MIB,
	.resizes_running_root = true,
	.boot = boot,
	.restore = restore,
	.set_running = set_running,
	.limit_disk = limit_disk,
	.resize_drive = resize_drive,
	.save = save,
	.read_events = qmp_read_events,
};
