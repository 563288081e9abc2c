#include "vmm/driver.h"

#include <cpuid.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/pidfd.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"

#define CONSOLE_LIMIT (512 * KIB)
#define LAST_OUTPUT_SIZE 8192
#define WAIT_CHECK_MS 100

static const struct vmm_driver *const drivers[] = { &firecracker_driver, &qemu_driver };

const struct vmm_driver *vmm_driver_find(const char *name)
{
	for (size_t i = 0; i < COUNT(drivers); i++)
		if (same(drivers[i]->name, name))
			return drivers[i];
	return NULL;
}

void vmm_init(struct vmm *vmm, const struct vmm_config *config)
{
	*vmm = (struct vmm){
		.config = *config,
		.cgroup = { -1, { -1, -1, -1 } },
		.process = { .pidfd = -1, .run = -1, .io_uring_requests = -1 },
		.output = -1,
		.console = logfile_init(config->dir, CONSOLE_LOG_FILE, CONSOLE_LIMIT),
		.api = -1,
		.memory_file = -1,
		.last_save = { -1, -1 },
	};
}

void vmm_jail_add(struct jail *jail, const char *name, int dir, const char *source, bool writable)
{
	jail->files[jail->file_count++] = (struct jail_file){ name, dir, source, writable };
}

int vmm_chown(const struct vmm *vmm, int dir, const char *name, struct error *err)
{
	if (fchownat(dir, name, vmm->config.uid, vmm->config.uid, AT_SYMLINK_NOFOLLOW) < 0)
		return fail_errno(err, "%s", name);
	return 0;
}

/*
 * The guest reports free blocks of at least 2^order pages. Small blocks give back more of a
 * fragmented memory, but each can cost the VMM a mapping, and Linux allows a process 65530.
 */
static unsigned page_reporting_order(const struct vmm_config *config)
{
	enum {
		SMALLEST = 4,
		LARGEST = 10,
		MAX_BLOCKS = 32768
	};
	unsigned order = SMALLEST;

	while (order < LARGEST && (config->memory_bytes / PAGE) >> order > MAX_BLOCKS)
		order++;
	return order;
}

/* KVM can itself run on a CPU that QEMU emulates, and then its guests are emulated too. */
static bool is_emulated(const struct vmm_config *config)
{
	uint32_t last_leaf, hypervisor[3];

	__cpuid(0x40000000, last_leaf, hypervisor[0], hypervisor[1], hypervisor[2]);
	return !config->kvm || memcmp(hypervisor, "TCGTCGTCGTCG", sizeof hypervisor) == 0;
}

char *vmm_kernel_arguments(const struct vmm_config *config, const char *vmm_specific)
{
	/*
	 * An emulator does not execute speculatively, so it needs no mitigations. It translates a
	 * library again for each new load address, so address randomization is expensive.
	 */
	const char *for_emulator = is_emulated(config) ? " mitigations=off norandmaps" : "";

	/* If the kernel has AppArmor, Docker refuses to run without the tools for it. */
	return format_string(
		"console=ttyS0 quiet panic=-1 pci=off cryptomgr.notests no_timer_check "
		"tsc=reliable apparmor=0 transparent_hugepage=madvise page_reporting.page_reporting_order=%u%s %s %s",
		page_reporting_order(config), for_emulator, vmm_specific,
		config->init_env ? config->init_env : "");
}

static struct cgroup_limits limits_for(const struct vmm_config *config, uint64_t cpu_percent)
{
	const uint64_t full = 100 * config->cpus + 50;

	return (struct cgroup_limits){
		/* Page tables and dirty-page bitmaps grow with the guest. */
		.memory_bytes = config->memory_bytes + config->memory_bytes / 64 +
				config->driver->overhead_bytes,
		.cpu_percent = cpu_percent && cpu_percent < full ? cpu_percent : full,
		.tasks = 128 + config->cpus,
	};
}

int vmm_limit_cpu(struct vmm *vmm, uint64_t percent, struct error *err)
{
	return cgroup_limit_cpu(&vmm->cgroup, limits_for(&vmm->config, percent).cpu_percent, err);
}

int vmm_move_to_share(struct vmm *vmm, const char *scope, uint64_t cpu_percent, struct error *err)
{
	const struct cgroup_limits limits = limits_for(&vmm->config, cpu_percent);

	vmm->config.cgroup.scope = scope;
	return cgroup_move_to_cpu_share(&vmm->cgroup, &vmm->config.cgroup, &limits,
					vmm->process.pid, err);
}

int vmm_limit_disk(struct vmm *vmm, const struct disk_rate *limit, struct error *err)
{
	return vmm->config.driver->limit_disk(vmm, limit, err);
}

int vmm_set_foreground(struct vmm *vmm, struct error *err)
{
	const bool was_background = vmm->config.background;

	vmm->config.background = false;
	return was_background ? cgroup_set_background(&vmm->cgroup, false, err) : 0;
}

static int create_cgroup(struct vmm *vmm, struct error *err)
{
	const struct cgroup_limits limits = limits_for(&vmm->config, 0);

	if (cgroup_create(&vmm->cgroup, &vmm->config.cgroup, &limits, err) < 0)
		return -1;
	return vmm->config.background ? cgroup_set_background(&vmm->cgroup, true, err) : 0;
}

static uint64_t max_file_size(const struct vmm_config *config)
{
	return MAX(config->max_drive_bytes, config->memory_bytes);
}

static int start(struct vmm *vmm, bool booting, struct error *err)
{
	const struct vmm_config *config = &vmm->config;
	int ends[2];

	if (dir_create(config->dir, SAVE_DIR, 0700, err) < 0)
		return -1;
	if (fchmodat(config->dir, SAVE_DIR, 0711, 0) < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(err, "cannot prepare the VMM's jail");
	vmm->output = ends[0];

	autoclose int output = ends[1];
	autoclose int dev_null = file_open(AT_FDCWD, "/dev/null", O_RDONLY, NULL);
	struct jail jail = {
		.root_dir = config->runtime_dir,
		.fds = { dev_null, output, output },
		.fd_count = 3,
		.netns = config->netns,
		.uid = config->uid,
		.max_file_size = max_file_size(config),
		.kvm = config->kvm,
		.cgroup = &vmm->cgroup,
	};

	items_each(drive, &config->drives[0], config->drive_count) {
		if (drive->writable && vmm_chown(vmm, drive->dir, drive->file, err) < 0)
			return -1;
		vmm_jail_add(&jail, drive->id, drive->dir, drive->file, drive->writable);
	}
	vmm_jail_add(&jail, "save", config->dir, SAVE_DIR, true);
	if (!booting) {
		vmm_jail_add(&jail, "memory", config->dir, MEMORY_FILE, false);
		return config->driver->restore(vmm, &jail, err);
	}
	vmm_jail_add(&jail, "kernel", config->kernel_dir, KERNEL_FILE, false);
	vmm_jail_add(&jail, "initrd", config->initrd_dir, config->initrd, false);
	return config->driver->boot(vmm, &jail, err);
}

int vmm_boot(struct vmm *vmm, struct error *err)
{
	vmm->has_run = true;
	return create_cgroup(vmm, err) < 0 ? -1 : start(vmm, true, err);
}

static int restore(struct vmm *vmm, struct error *err)
{
	vmm->memory_file = file_open(vmm->config.dir, MEMORY_FILE, O_RDONLY, err);
	vmm_set_last_save(vmm, vmm->config.dir);
	vmm->must_save_all = vmm->last_save.memory < 0;
	return vmm->memory_file < 0 ? -1 : start(vmm, false, err);
}

int vmm_restore(struct vmm *vmm, struct error *err)
{
	return create_cgroup(vmm, err) < 0 ? -1 : restore(vmm, err);
}

int vmm_pause(struct vmm *vmm, struct error *err)
{
	return vmm->config.driver->set_running(vmm, false, err);
}

int vmm_resume(struct vmm *vmm, struct error *err)
{
	vmm->has_run = true;
	return vmm->config.driver->set_running(vmm, true, err);
}

int vmm_resize_drive(struct vmm *vmm, const char *id, uint64_t bytes, struct error *err)
{
	struct vmm_config *config = &vmm->config;

	if (bytes > max_file_size(config)) {
		if (jail_set_max_file_size(&vmm->process, config->uid, bytes, err) < 0)
			return -1;
		config->max_drive_bytes = bytes;
	}
	return config->driver->resize_drive(vmm, id, bytes, err);
}

bool vmm_can_resize_root(const struct vmm *vmm)
{
	return !vmm->has_run || vmm->config.driver->resizes_running_root;
}

int vmm_send(struct vmm *vmm, struct buf *request, struct error *err)
{
	vmm->request_sent = deadline_in(0);
	if (send_all(vmm->api, request, vmm->process.pidfd, deadline_in(VMM_REPLY_TIMEOUT)) < 0)
		return fail_errno(err, "cannot send a request to %s", vmm->config.driver->name);
	return 0;
}

/*
 * Calls keep_waiting even when there is data to read. Otherwise a VMM could block the supervisor
 * forever with a trickle of bytes.
 */
static int receive_without_timeout(struct vmm *vmm)
{
	while (vmm->keep_waiting(vmm->context, vmm->request_sent)) {
		if (receive_more(vmm->api, &vmm->replies, vmm->process.pidfd,
				 deadline_in(WAIT_CHECK_MS)) == 0)
			return 0;
		if (errno != ETIMEDOUT)
			return -1;
	}
	errno = ETIMEDOUT;
	return -1;
}

int vmm_receive(struct vmm *vmm, deadline_t deadline, struct error *err)
{
	if (vmm->replies.size > MAX_REPLY)
		return fail(err, STATUS_FAILED, "%s sent a reply that is too large",
			    vmm->config.driver->name);
	if ((vmm->keep_waiting
		     ? receive_without_timeout(vmm)
		     : receive_more(vmm->api, &vmm->replies, vmm->process.pidfd, deadline)) == 0)
		return 0;
	error_set_errno(err, "no reply from %s", vmm->config.driver->name);
	/* A late reply must not be mistaken for the reply to the next request. */
	close_fd(&vmm->api);
	/*
	 * A dying VMM's socket closes just before the process exits. Wait, so that vmm_stop() sees
	 * that it exited by itself.
	 */
	wait_fd(vmm->process.pidfd, POLLIN, -1, deadline_in(SECONDS(1)));
	return -1;
}

void vmm_read_events(struct vmm *vmm)
{
	if (!vmm->config.driver->read_events || vmm->replies.size > MAX_REPLY ||
	    receive_more(vmm->api, &vmm->replies, -1, deadline_in(VMM_REPLY_TIMEOUT)) < 0)
		close_fd(&vmm->api);
	else
		vmm->config.driver->read_events(vmm);
}

/* Searches the last NEW_SIZE bytes of console output, including a message that began earlier. */
static bool has_printed(const struct vmm *vmm, size_t new_size, const char *message)
{
	const struct buf *output = &vmm->last_output;
	const size_t length = strlen(message), wanted = new_size + length - 1;
	const size_t size = wanted < output->size ? wanted : output->size;

	return memmem(output->data + output->size - size, size, message, length) != NULL;
}

static void find_disk_error(struct vmm *vmm, size_t new_size)
{
	static const struct {
		const char *message, *meaning;
	} patterns[] = {
		{ "] I/O error, dev vda", "the guest could not read or write a disk block" },
		{ "] EXT4-fs error (device vda", DAMAGED_FILE_SYSTEM },
		{ "] Aborting journal on device vda", DAMAGED_FILE_SYSTEM },
	};

	for (size_t i = 0; i < COUNT(patterns) && !vmm->disk_error; i++)
		if (has_printed(vmm, new_size, patterns[i].message))
			vmm->disk_error = patterns[i].meaning;
}

void vmm_read_output(struct vmm *vmm)
{
	struct buf *last = &vmm->last_output;
	char bytes[64 << 10];
	const ssize_t got = read(vmm->output, bytes, sizeof bytes);

	if (got == 0)
		close_fd(&vmm->output);
	if (got <= 0)
		return;
	logfile_write(&vmm->console, bytes, (size_t)got, NULL);
	buf_add(last, bytes, (size_t)got);
	find_disk_error(vmm, (size_t)got);
	vmm->guest_ran_out_of_memory |=
		has_printed(vmm, (size_t)got, " of memory: Killed process ");
	if (last->size > LAST_OUTPUT_SIZE)
		buf_consume(last, last->size - LAST_OUTPUT_SIZE);
}

bool vmm_guest_halted(const struct vmm *vmm)
{
	static const char *const halt_messages[] = {
		"] reboot: System halted\r\n", "] reboot: Power down\r\n",
		"] reboot: Power off not available: System halted instead\r\n"
	};

	for (size_t i = 0; i < COUNT(halt_messages) && vmm->last_output.size; i++)
		if (memmem(vmm->last_output.data, vmm->last_output.size, halt_messages[i],
			   strlen(halt_messages[i])))
			return true;
	return false;
}

static bool has_thread_in_disk_wait(pid_t pid)
{
	autofree char *task_dir = format_string("/proc/%d/task", pid);
	autolist struct list threads = { 0 };

	dir_list(AT_FDCWD, task_dir, &threads, NULL);
	for (size_t i = 0; i < threads.count; i++) {
		autofree char *path = format_string("%s/%s/stat", task_dir, threads.items[i]);
		autofree char *line = file_read_value(AT_FDCWD, path);
		const char *after_name = line ? strrchr(line, ')') : NULL;

		if (after_name && starts_with(after_name, ") D"))
			return true;
	}
	return false;
}

bool vmm_disk_is_busy(struct vmm *vmm)
{
	const uint64_t before = vmm->mtime_sum;

	vmm->mtime_sum = 0;
	items_each(drive, &vmm->config.drives[0], vmm->config.drive_count) {
		struct stat file;

		if (drive->writable && fstatat(vmm->config.dir, drive->file, &file, 0) == 0)
			vmm->mtime_sum += timespec_ns(file.st_mtim);
	}
	return vmm->mtime_sum != before || has_thread_in_disk_wait(vmm->process.pid);
}

/*
 * Returns the recent line of output that best explains why the VMM exited, in parentheses, or an
 * empty string. The text is untrusted, because the guest may have written it.
 */
static char *last_relevant_line(struct vmm *vmm, bool vmm_failed)
{
	static const char *const patterns[] = { "space-guest: ", "Kernel panic", "reboot: " };
	autolist struct list lines = { 0 };

	list_split(&lines, buf_string(&vmm->last_output), "\r\n");
	if (vmm_failed && lines.count)
		return format_string(" (%.200s)", lines.items[lines.count - 1]);
	for (size_t i = 0; i < COUNT(patterns); i++)
		for (size_t at = lines.count; at-- > 0;)
			if (strstr(lines.items[at], patterns[i]))
				return format_string(" (%.200s)",
						     strstr(lines.items[at], patterns[i]));
	return copy_string("");
}

static char *describe_exit(struct vmm *vmm, int status)
{
	autofree char *how = describe_wait_status(status);
	autofree char *last_line = last_relevant_line(vmm, status != 0);

	if (WIFSIGNALED(status) && cgroup_oom_killed(&vmm->cgroup))
		return format_string("%s ran out of memory on the host", vmm->config.driver->name);
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
		return format_string(
			"%s made a system call that its seccomp filter forbids, and was killed by SIGSYS; the host's kernel log names the call",
			vmm->config.driver->name);
	if (status == 0)
		return format_string("the guest shut down%s", last_line);
	return format_string("%s %s%s", vmm->config.driver->name, how,
			     WIFSIGNALED(status) ? "" : last_line);
}

void vmm_kill(struct vmm *vmm)
{
	if (vmm->process.pidfd < 0 || wait_fd(vmm->process.pidfd, POLLIN, -1, 0) == 0)
		return;
	vmm->killed = true;
	sys_pidfd_send_signal(vmm->process.pidfd, SIGKILL);
	vmm_set_foreground(vmm, NULL);
}

/* Returns what vmm_stop() does. */
static char *end_process(struct vmm *vmm)
{
	char *reason = NULL;
	int status = 0;

	if (vmm->process.pidfd >= 0) {
		vmm_kill(vmm);
		waitpid(vmm->process.pid, &status, 0);
		vmm_read_output(vmm);
		reason = vmm->killed ? NULL : describe_exit(vmm, status);
	}
	close_fd(&vmm->process.pidfd);
	close_fd(&vmm->process.run);
	close_fd(&vmm->process.io_uring_requests);
	close_fd(&vmm->output);
	close_fd(&vmm->api);
	close_fd(&vmm->memory_file);
	close_fd(&vmm->last_save.memory);
	close_fd(&vmm->last_save.checksums);
	free_pointer(&vmm->page_hashes);
	buf_free(&vmm->replies);
	return reason;
}

int vmm_restart(struct vmm *vmm, struct error *err)
{
	free(end_process(vmm));
	vmm->killed = vmm->has_run = false;
	vmm->layout.count = 0;
	vmm->anonymous_at_save = vmm->faults_at_save = 0;
	return restore(vmm, err);
}

char *vmm_stop(struct vmm *vmm)
{
	char *reason = end_process(vmm);

	buf_free(&vmm->last_output);
	logfile_close(&vmm->console);
	cgroup_close(&vmm->cgroup);
	cgroup_remove_at(&vmm->config.cgroup, NULL);
	tree_remove(vmm->config.dir, SAVE_DIR, NULL);
	return reason;
}
