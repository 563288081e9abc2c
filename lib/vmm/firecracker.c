/*
 * The driver for Firecracker, which is controlled through its HTTP API. The requests follow the
 * OpenAPI description of Firecracker 1.17.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "net/link.h"
#include "vmm/cpu_template.h"
#include "vmm/driver.h"
#include "vmm/io_uring.h"
#include "vmm/pagemap.h"
#include "json/json.h"

#define SOCKET_NAME "api"
#define RECHECK_MS 100
#define DISK_RECHECK_MS 2

/* Reads one reply. Firecracker always gives the length of a body, and never sends chunks. */
static int read_reply(struct vmm *vmm, const char *path, deadline_t deadline, struct error *err)
{
	static const char length_header[] = "\r\nContent-Length:";
	struct buf *replies = &vmm->replies;
	const char *end;

	while (!(end = strstr(buf_string(replies), "\r\n\r\n")))
		if (vmm_receive(vmm, deadline, err) < 0)
			return -1;

	const size_t head_size = (size_t)(end - replies->data) + 4;
	autofree char *head = copy_bytes(replies->data, head_size);
	const char *length = strcasestr(head, length_header);
	const size_t body_size = length ? strtoul(length + strlen(length_header), NULL, 10) : 0;

	buf_consume(replies, head_size);
	while (replies->size < body_size)
		if (vmm_receive(vmm, deadline, err) < 0)
			return -1;

	autojson struct json *body = json_parse(replies->data, body_size, NULL);

	buf_consume(replies, body_size);
	if (starts_with(head, "HTTP/1.1 2"))
		return 0;
	return fail(err, STATUS_FAILED, "firecracker: %s: %s", path,
		    json_string(body, "fault_message", "refused"));
}

/* Sends one request and waits for its reply. Frees BODY. */
static int request(struct vmm *vmm, const char *method, const char *path, struct json *body,
		   struct error *err)
{
	autobuf struct buf text = { 0 };
	autobuf struct buf message = { 0 };

	json_write(&text, body);
	json_free(&body);
	buf_printf(
		&message,
		"%s %s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
		method, path, text.size, buf_string(&text));
	if (vmm_send(vmm, &message, err) < 0)
		return -1;

	const deadline_t deadline = deadline_in(VMM_REPLY_TIMEOUT);

	io_uring_allow_until_reply(vmm, deadline);
	return read_reply(vmm, path, deadline, err);
}

static int put(struct vmm *vmm, const char *path, struct json *body, struct error *err)
{
	return request(vmm, "PUT", path, body, err);
}

static struct json *object_with(const char *key, const char *value)
{
	struct json *object = json_new(JSON_OBJECT);

	json_add_string(object, key, value);
	return object;
}

static int launch(struct vmm *vmm, const struct jail *jail, struct error *err)
{
	const deadline_t deadline = deadline_in(VMM_REPLY_TIMEOUT);
	autolist struct list argv = { 0 };

	list_add_all(&argv, JAILED_PROGRAM, "--api-sock", ("/run/" SOCKET_NAME), "--level", "Info");
	/*
	 * The VMM inherits this setting. Huge pages would populate freed memory again, and KVM does
	 * not use them while it tracks dirty pages.
	 */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	if (jail_start(jail, argv.items, &vmm->process, err) < 0)
		return -1;
	/*
	 * Firecracker cannot inherit a socket, so retry until it listens on its own. It logs a line
	 * at that moment, which ends the wait early.
	 */
	while ((vmm->api = unix_connect(vmm->process.run, SOCKET_NAME, SOCK_STREAM)) < 0) {
		if ((errno != ENOENT && errno != ECONNREFUSED) || deadline_left(deadline) == 0)
			return fail_errno(err, "cannot connect to firecracker's API socket");
		if (wait_fd(vmm->process.pidfd, POLLIN, vmm->output, deadline_in(RECHECK_MS)) == 0)
			return fail(err, STATUS_FAILED, "firecracker exited during startup");
		vmm_read_output(vmm);
	}
	return put(vmm, "/logger", object_with("level", "Warning"), err);
}

static int put_machine_config(struct vmm *vmm, struct error *err)
{
	struct json *body = json_new(JSON_OBJECT);

	json_add_number(body, "vcpu_count", vmm->config.cpus);
	json_add_number(body, "mem_size_mib", vmm->config.memory_bytes / MIB);
	json_add_bool(body, "track_dirty_pages", true);
	return put(vmm, "/machine-config", body, err);
}

static int put_cpu_template(struct vmm *vmm, struct error *err)
{
	struct json *body = cpu_template_for_host(err);

	return body ? put(vmm, "/cpu-config", body, err) : -1;
}

static int put_kernel(struct vmm *vmm, struct error *err)
{
	/*
	 * A reset through the keyboard controller makes Firecracker exit. The VM has no keyboard or
	 * mouse.
	 */
	autofree char *arguments = vmm_kernel_arguments(
		&vmm->config, "reboot=k i8042.noaux i8042.nomux i8042.dumbkbd");
	struct json *body = object_with("kernel_image_path", JAILED_KERNEL);

	json_add_string(body, "initrd_path", JAILED_INITRD);
	json_add_string(body, "boot_args", arguments);
	return put(vmm, "/boot-source", body, err);
}

static int put_drive(struct vmm *vmm, const struct vm_drive *drive, const char *engine,
		     struct error *err)
{
	autofree char *path = format_string("/drives/%s", drive->id);
	autofree char *file = format_string(JAILED_DRIVES "%s", drive->id);
	struct json *body = object_with("drive_id", drive->id);

	json_add_string(body, "path_on_host", file);
	json_add_bool(body, "is_root_device", false); /* the agent mounts it, not the kernel */
	json_add_bool(body, "is_read_only", !drive->writable);
	/* The default ignores the guest's flushes, and a snapshot keeps whichever is set here. */
	json_add_string(body, "cache_type", "Writeback");
	json_add_string(body, "io_engine", engine);
	return put(vmm, path, body, err);
}

/*
 * The root drive gets the io_uring engine, because the synchronous engine flushes on the thread
 * that also serves the API and the network. The synchronous engine is the fallback for a host that
 * forbids io_uring, or whose kernel cannot tell wait_for_disk_io() when the writes are done. Only
 * the synchronous engine suits a volume's drive; see resize_drive().
 */
static int put_drives(struct vmm *vmm, struct error *err)
{
	items_each(drive, &vmm->config.drives[0], vmm->config.drive_count) {
		if (drive->writable && !drive->for_volume &&
		    put_drive(vmm, drive, "Async", err) == 0 &&
		    io_uring_state_of(vmm->process.pid) == IO_URING_IDLE)
			continue;
		if (put_drive(vmm, drive, "Sync", err) < 0)
			return -1;
	}
	return 0;
}

static int put_nic(struct vmm *vmm, const struct link *link, struct error *err)
{
	autofree char *path = format_string("/network-interfaces/%s", link->tap);
	struct json *body = object_with("iface_id", link->tap);

	json_add_string(body, "host_dev_name", link->tap);
	json_add_string(body, "guest_mac", link->mac);
	return put(vmm, path, body, err);
}

/*
 * The balloon is never inflated. The guest uses the device only to report its free pages. A
 * Firecracker that lacks this feature refuses the request, and runs the guest without it.
 */
static void try_add_balloon(struct vmm *vmm)
{
	struct json *body = json_new(JSON_OBJECT);
	struct error refusal;

	json_add_number(body, "amount_mib", 0);
	json_add_bool(body, "deflate_on_oom", false);
	json_add_bool(body, "free_page_reporting", true);
	put(vmm, "/balloon", body, &refusal);
}

static int boot(struct vmm *vmm, struct jail *jail, struct error *err)
{
	if (launch(vmm, jail, err) < 0 || put_machine_config(vmm, err) < 0 ||
	    put_cpu_template(vmm, err) < 0 || put_kernel(vmm, err) < 0 ||
	    put_drives(vmm, err) < 0 || put_nic(vmm, &control_link, err) < 0 ||
	    put_nic(vmm, &egress_link, err) < 0)
		return -1;
	try_add_balloon(vmm);
	io_uring_forbid(vmm);
	if (put(vmm, "/actions", object_with("action_type", "InstanceStart"), err) < 0)
		return -1;
	pagemap_locate_anonymous(vmm);
	return 0;
}

/*
 * The bucket holds a quarter of a second's tokens, and at least MIN_SIZE. Firecracker treats a size
 * of 0 as no limit.
 */
static struct json *token_bucket(uint64_t rate, uint64_t min_size)
{
	const uint64_t size = rate ? MAX(rate / 4, min_size) : 0;
	struct json *bucket = json_new(JSON_OBJECT);

	json_add_number(bucket, "size", size);
	json_add_number(bucket, "refill_time", rate ? size * 1000 / rate : 0);
	return bucket;
}

/* Firecracker cannot limit several drives together, so each gets an equal part of the rates. */
static int limit_disk(struct vmm *vmm, const struct disk_rate *limit, struct error *err)
{
	const struct vm_drive *drives = vmm->config.drives;
	uint64_t parts = 1;

	items_each(drive, drives, vmm->config.drive_count)
		parts += drive->limited && drive->for_volume;
	items_each(drive, drives, vmm->config.drive_count) {
		if (!drive->limited)
			continue;

		autofree char *path = format_string("/drives/%s", drive->id);
		struct json *body = object_with("drive_id", drive->id);
		struct json *limiter = json_add(body, "rate_limiter", json_new(JSON_OBJECT));

		json_add(limiter, "bandwidth",
			 token_bucket(howmany(limit->bytes_per_second, parts),
				      limit->min_burst_bytes));
		json_add(limiter, "ops",
			 token_bucket(howmany(limit->operations_per_second, parts), 1));
		if (request(vmm, "PATCH", path, body, err) < 0)
			return -1;
	}
	return 0;
}

static int restore(struct vmm *vmm, struct jail *jail, struct error *err)
{
	vmm_jail_add(jail, "vmstate", vmm->config.dir, VMSTATE_FILE, false);
	if (launch(vmm, jail, err) < 0)
		return -1;

	struct json *body = object_with("snapshot_path", JAILED_STATE);

	json_add_string(json_add(body, "mem_backend", object_with("backend_type", "File")),
			"backend_path", JAILED_MEMORY);
	/* A snapshot does not store this setting. */
	json_add_bool(body, "track_dirty_pages", true);
	json_add_bool(body, "resume_vm", false);
	if (put(vmm, "/snapshot/load", body, err) < 0 || pagemap_locate_file(vmm, err) < 0)
		return -1;
	if (io_uring_state_of(vmm->process.pid) == IO_URING_UNKNOWN)
		return fail(
			err, STATUS_FAILED,
			"the VM was saved with io_uring, which needs Linux 5.16 or later on the host");
	/* A snapshot does store the rate limit of the original VM, so remove that limit. */
	return limit_disk(vmm, &(struct disk_rate){ 0 }, err);
}

/* A pause stops the guest, but the host's kernel may still be working on its disk requests. */
static int wait_for_disk_io(struct vmm *vmm, struct error *err)
{
	const deadline_t started_at = deadline_in(0);

	while (io_uring_state_of(vmm->process.pid) != IO_URING_IDLE) {
		const bool keep_going =
			vmm->keep_waiting
				? vmm->keep_waiting(vmm->context, started_at)
				: deadline_left(started_at + (deadline_t)VMM_REPLY_TIMEOUT) > 0;
		const uint64_t waited = (uint64_t)(deadline_in(0) - started_at);

		if (!keep_going)
			return fail(err, STATUS_FAILED,
				    "timed out waiting for firecracker to finish its disk writes");
		poll(NULL, 0, (int)MIN(DISK_RECHECK_MS + waited / 4, RECHECK_MS));
	}
	return 0;
}

static int set_running(struct vmm *vmm, bool running, struct error *err)
{
	io_uring_forbid(vmm);
	if (request(vmm, "PATCH", "/vm", object_with("state", running ? "Resumed" : "Paused"),
		    err) < 0)
		return -1;
	return running ? 0 : wait_for_disk_io(vmm, err);
}

/*
 * Firecracker reopens the file and reads its size. With the io_uring engine it also creates a new
 * ring, which loses any request in flight, and which io_uring.h forbids once the guest has run.
 */
static int resize_drive(struct vmm *vmm, const char *id, uint64_t bytes, struct error *err)
{
	autofree char *path = format_string("/drives/%s", id);
	autofree char *file = format_string(JAILED_DRIVES "%s", id);
	struct json *body = object_with("drive_id", id);

	json_add_string(body, "path_on_host", file);
	return request(vmm, "PATCH", path, body, err);
}

static int save(struct vmm *vmm, enum save_kind kind, int dir, struct error *err)
{
	struct json *body = object_with("snapshot_type", kind == SAVE_ALL ? "Full" : "Diff");

	json_add_string(body, "snapshot_path", JAILED_SAVE "/vmstate");
	json_add_string(body, "mem_file_path", JAILED_SAVE "/memory");
	return put(vmm, "/snapshot/create", body, err);
}

const struct vmm_driver firecracker_driver = {
	.name = "firecracker",
	.overhead_bytes = 128 * MIB,
	.saves_freed_pages = true,
	.boot = boot,
	.restore = restore,
	.set_running = set_running,
	.limit_disk = limit_disk,
	.resize_drive = resize_drive,
	.save = save,
};
