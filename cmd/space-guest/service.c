#include "service.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/securebits.h>
#include <linux/sockios.h>

#include "account.h"
#include "base/io.h"
#include "base/process.h"
#include "guest/stream.h"
#include "modules.h"
#include "volumes.h"

static const struct {
	service_function *serve;
	size_t operands;
	bool in_agent_netns; /* it runs in the agent's network namespace */
} services[SERVICES] = {
	[SERVICE_SEND] = { service_send_tree, 1, false },
	[SERVICE_RECEIVE] = { service_receive_tree, 2, false },
	[SERVICE_STAT] = { service_stat, 1, false },
	[SERVICE_LIST] = { service_list, 1, false },
	[SERVICE_MAKE_DIR] = { service_mkdir, 1, false },
	[SERVICE_MOVE] = { service_move, 2, false },
	[SERVICE_REMOVE] = { service_remove, 1, false },
	[SERVICE_WATCH] = { service_watch, 1, false },
	[SERVICE_CONNECT] = { service_connect_port, 1, false },
	[SERVICE_WAIT_FOR_PORT] = { service_wait_for_port, 1, false },
	[SERVICE_READ] = { service_read_file, 1, false },
	[SERVICE_WRITE] = { service_write_file, 1, false },
	[SERVICE_WRITE_NEW] = { service_write_file, 1, false },
	[SERVICE_SET_ATTRIBUTES] = { service_set_attributes, 1, false },
	[SERVICE_TRACK] = { service_track, 1, true },
	[SERVICE_CHANGES] = { service_list_changes, 0, true },
	[SERVICE_UNTRACK] = { service_untrack, 0, true },
	[SERVICE_START_WATCHER] = { service_start_watcher, 1, true },
	[SERVICE_READ_WATCHER] = { service_read_watcher, 0, true },
	[SERVICE_STOP_WATCHER] = { service_stop_watcher, 0, true },
	[SERVICE_INSTALL] = { service_install_tree, 4, false },
	[SERVICE_SEND_SELECTED] = { service_send_selected, 1, false },
	[SERVICE_SEND_EXCEPT] = { service_send_tree, 1, false },
	[SERVICE_MOUNT] = { service_mount, 4, false },
	[SERVICE_UNMOUNT] = { service_unmount, 1, false },
};

uint64_t service_request_number(const struct service_call *service, enum field_tag tag,
				uint64_t fallback)
{
	struct frame field;

	return field_find(service->request, tag, &field) ? field_number(service->request, tag)
							 : fallback;
}

int service_accept(struct service_call *service, struct error *err)
{
	protocol_add_acceptance(&service->call.out, 0);
	return stream_send(&service->call, true, err);
}

int service_finish(struct service_call *service, uint64_t skipped, struct error *err)
{
	stream_add_done(&service->call.out, skipped);
	return stream_send(&service->call, true, err);
}

int service_finish_synced(struct service_call *service, uint64_t skipped, struct error *err)
{
	struct buf *out = &service->call.out;
	const size_t frame_start = frame_begin(out, FRAME_DONE);

	field_add_number(out, FIELD_COUNT, skipped);
	field_add_number(out, FIELD_FLAGS, DONE_SYNCED);
	frame_end(out, frame_start);
	return stream_send(&service->call, true, err);
}

static int hide_mounts(struct error *err)
{
	autofree char *modules = modules_directory();

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail_errno(err, "cannot create a mount namespace");
	/* Otherwise /lib could not be replaced by a symbolic link. */
	umount2(modules, MNT_DETACH);
	if (mount("/", "/proc", NULL, MS_BIND, NULL) < 0 || chroot("/proc") < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot bind-mount the root filesystem");
	return 0;
}

static int enter_volume(const struct frame *request, struct error *err)
{
	/* The mount lasts only while this descriptor is open, so it is never closed. */
	const int root = volume_open_alone(request, err);

	if (root < 0)
		return -1;
	return fchdir(root) < 0 || chroot(".") < 0 ? fail_errno(err, "cannot enter the volume") : 0;
}

static int enter_agent_netns(int socket, struct error *err)
{
	autoclose int netns = ioctl(socket, SIOCGSKNS);

	return netns < 0 || setns(netns, CLONE_NEWNET) < 0
		       ? fail_errno(err, "cannot enter the guest agent's network namespace")
		       : 0;
}

static int run(struct service_call *service, const struct frame *request, struct error *err)
{
	const uint64_t number = field_number(request, FIELD_SERVICE);
	const bool is_on_volume = field_find(request, FIELD_DRIVE, &(struct frame){ 0 });
	struct account account;

	field_list(request, FIELD_ARG, &service->operands);
	if (number >= SERVICES || !services[number].serve ||
	    service->operands.count != services[number].operands)
		return fail(err, STATUS_FAILED,
			    "this sandbox's guest agent is too old for that request");
	if ((service->flags & SERVICE_DISK_ONLY) && hide_mounts(err) < 0)
		return -1;
	if (services[number].in_agent_netns && enter_agent_netns(service->call.socket, err) < 0)
		return -1;
	if ((service->flags & SERVICE_KEEP_CAPABILITIES) &&
	    prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
		return fail_errno(err, "cannot keep root's capabilities");
	if (spawn_become_user(request, &account, err) < 0 ||
	    (is_on_volume && enter_volume(request, err) < 0) ||
	    ((service->flags & SERVICE_HOME_RELATIVE) &&
	     service_resolve_home_paths(service, account.home, err) < 0))
		return -1;
	return services[number].serve(service, err);
}

/*
 * Shuts down the connection, which service_start() has moved to the descriptor STREAMS, so that the
 * service fails and cleans up. SIGALRM kills a service that takes longer than a second.
 */
static void on_disconnect_signal(int number)
{
	shutdown(STREAMS, SHUT_RDWR);
	alarm(1);
}

int service_start(struct agent *agent, int socket, const struct frame *request, struct error *err)
{
	if (agent->service_cgroup.dir < 0 &&
	    command_cgroup_create(&agent->service_cgroup, true, err) < 0)
		return -1;

	const pid_t pid = process_clone(0, agent->service_cgroup.dir, NULL);

	if (pid)
		return pid < 0 ? fail_errno(err, "cannot start a process in the sandbox") : 0;

	struct service_call service = { .call = { .socket = dup2(socket, STREAMS),
						  .cancel_fd = -1 },
					.request = request,
					.flags = field_number(request, FIELD_FLAGS) };

	close_range(STREAMS + 1, ~0U, 0);
	sigaction(SERVICE_DISCONNECT_SIGNAL,
		  &(struct sigaction){ .sa_handler = on_disconnect_signal }, NULL);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_disconnect_signal }, NULL);
	if (run(&service, request, err) < 0) {
		protocol_add_refusal(&service.call.out, err);
		stream_send(&service.call, true, err);
	}
	/*
	 * Wait for the host to close first. Closing sends a TCP reset, which could overtake the
	 * reply.
	 */
	while (receive_more(service.call.socket, &service.call.in, -1, NEVER) == 0)
		buf_consume(&service.call.in, service.call.in.size);
	_exit(0);
}
