/*
 * Manages the sandbox's gateway and secret keeper. The gateway is started at the guest's first
 * packet, and again at the next packet if it dies. Without a gateway, no traffic leaves the
 * sandbox.
 */
#include "supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/lock.h"
#include "base/pidfd.h"
#include "base/process.h"
#include "base/text.h"
#include "ipc/gateway.h"
#include "ipc/secret_keeper.h"
#include "jail/privilege.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "store/runtime_dir.h"
#include "store/tenant.h"

#define REPLY_TIMEOUT SECONDS(60)
#define RETRY_TIME SECONDS(1)
#define REFRESH_GRACE SECONDS(10)
#define REFRESH_POLL_MS 10
#define LOG_PIPE_SIZE (256 << 10)

static const struct cgroup_limits limits = { .memory_bytes = 512 * MIB,
					     .cpu_percent = 200,
					     .tasks = 2800 };

void gateway_init(struct supervisor *self)
{
	self->gateway = (struct gateway){
		.tproxy = TPROXY_CLOSED,
		.pidfd = -1,
		.control = -1,
		.log_pipe = -1,
		.keeper_pidfd = -1,
		.keeper_socket = -1,
		.log = logfile_init(self->dir, EGRESS_LOG_FILE, EGRESS_LOG_SIZE),
	};
}

void gateway_read_log(struct supervisor *self)
{
	struct gateway *gateway = &self->gateway;
	autobuf struct buf lines = { 0 };

	/* Read all that the pipe holds, so that a log rotation never splits a line. */
	if (gateway->log_pipe >= 0 && buf_read(&lines, gateway->log_pipe, LOG_PIPE_SIZE) > 0)
		logfile_write(&gateway->log, lines.data, lines.size, NULL);
}

void gateway_kill(const struct supervisor *self)
{
	const deadline_t deadline = deadline_in(REFRESH_GRACE);

	while (self->gateway.keeper_pidfd >= 0 && range_is_locked(self->dir, KEEPER_REFRESH_LOCK) &&
	       wait_fd(self->gateway.pidfd, POLLIN, -1, deadline_in(REFRESH_POLL_MS)) < 0 &&
	       deadline_left(deadline))
		;
	sys_pidfd_send_signal(self->gateway.pidfd, SIGKILL);
	sys_pidfd_send_signal(self->gateway.keeper_pidfd, SIGKILL);
}

void gateway_stop(struct supervisor *self)
{
	struct gateway *gateway = &self->gateway;
	autofree char *name = gateway_cgroup_name(self->dir);
	const struct cgroup_location place = { self->store.cgroup, self->sandbox.scope.path, name };
	int status;

	gateway_kill(self);
	if (gateway->pidfd >= 0) {
		if (waitpid(gateway->pid, &status, 0) > 0 && !self->end_reason) {
			autofree char *how = describe_wait_status(status);

			log_message(self, "the gateway %s", how);
		}
		gateway_read_log(self);
	}
	if (gateway->keeper_pidfd >= 0)
		waitid(P_PIDFD, (id_t)gateway->keeper_pidfd, &(siginfo_t){ 0 }, WEXITED);
	gateway->pid = 0;
	close_fd(&gateway->keeper_pidfd);
	close_fd(&gateway->keeper_socket);
	close_fd(&gateway->pidfd);
	close_fd(&gateway->control);
	close_fd(&gateway->log_pipe);
	cgroup_remove_at(&place, NULL);
}

/* Starts a program from libexec/space in the gateway's cgroup, and returns its PID. */
static pid_t spawn(struct supervisor *self, const char *const *argv, uint64_t namespaces,
		   const int *fds, int count, int *pidfd, struct error *err)
{
	autofree char *relative = format_string("libexec/space/%s", argv[0]);
	autofree char *program = installed_path(relative);
	autofree char *etc = settings_dir();
	autofree char *settings = format_string("SPACE_ETC=%s", etc);
	autofree char *name = gateway_cgroup_name(self->dir);
	const struct cgroup_location place = { self->store.cgroup, self->sandbox.scope.path, name };
	CLEANUP(cgroup_close) struct cgroup cgroup;

	if (cgroup_create(&cgroup, &place, &limits, err) < 0)
		return -1;

	const pid_t pid = process_clone(namespaces | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
					cgroup.unified, pidfd);

	if (pid == 0) {
		process_reset_signals();
		if (cgroup_join(&cgroup, NULL) == 0 && process_arrange_fds(fds, count) == 0)
			execve(program, (char *const *)argv, (char *const *)ARGV(settings));
		_exit(STATUS_CANNOT_RUN);
	}
	return pid < 0 ? fail_errno(err, "cannot run %s", program) : pid;
}

/* Starts the secret keeper if it is not running. It exits when the gateway closes their socket. */
static int ensure_secret_keeper(struct supervisor *self, struct error *err)
{
	struct gateway *gateway = &self->gateway;

	if (gateway->keeper_pidfd >= 0)
		return 0;

	autoclose int socket = take_fd(&gateway->keeper_socket);
	autoclose int dev_null = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	/*
	 * Reopen the directory, so that the secret keeper does not share the supervisor's lock on
	 * it.
	 */
	autoclose int dir = dir_open(self->dir, ".", err);

	if (dev_null < 0 || dir < 0)
		return -1;
	return spawn(self, ARGV("space-keeper", self->store.path), CLONE_NEWNET,
		     (const int[KEEPER_FDS]){ dev_null, dev_null, dev_null, socket, dir },
		     KEEPER_FDS, &gateway->keeper_pidfd, err) < 0
		       ? -1
		       : 0;
}

static bool has_secrets(const struct supervisor *self)
{
	autopolicy struct policy policy = { 0 };
	struct error err;

	return self->sandbox.secrets.count ||
	       (policy_load(self->dir, POLICY_FILE, &policy, &err) == 0 &&
		(policy.credentials.count || header_rules_count_secrets(&policy.headers)));
}

/*
 * Sends the policy file, or no policy if the file cannot be opened, and waits until the gateway
 * enforces it.
 */
static int send_policy(struct supervisor *self, struct error *err)
{
	const deadline_t deadline = deadline_in(REPLY_TIMEOUT);
	struct gateway *gateway = &self->gateway;
	autoclose int policy = file_open(self->dir, POLICY_FILE, O_RDONLY, NULL);
	autobuf struct buf message = { 0 };
	const bool with_keeper = has_secrets(self);

	if (with_keeper && ensure_secret_keeper(self, err) < 0)
		return -1;
	buf_add_string(&message, with_keeper ? WITH_KEEPER : WITHOUT_KEEPER);
	message_send(gateway->control, &message, policy);
	buf_free(&message);
	/*
	 * Keep draining the log pipe: the gateway's threads may block on it while they log the
	 * connections that the new policy closes.
	 */
	while (wait_fd(gateway->control, POLLIN, gateway->log_pipe, deadline) < 0) {
		if (errno != ECANCELED || deadline_left(deadline) == 0)
			return fail(err, STATUS_FAILED, "the gateway does not answer");
		gateway_read_log(self);
	}
	/*
	 * If the gateway exited without reading our message, the first receive only reports that.
	 */
	if (message_receive(gateway->control, &message, 1024, NULL) < 0)
		message_receive(gateway->control, &message, 1024, NULL);
	if (same(buf_string(&message), GATEWAY_OK))
		return 0;
	return fail(err, STATUS_FAILED, "%s",
		    message.size ? message.data : "the gateway exited without a reply");
}

static int open_tenant_file(const struct supervisor *self, struct error *err)
{
	const struct scope tenant = tenant_find(&self->store, &self->sandbox.scope);
	autofree char *name = scoped_name("gateways", &tenant);

	return runtime_dir_open_file(&self->store, name, err);
}

/* The gateway cannot read this limit itself, as its PID namespace may have its own pid_max. */
static uint64_t host_thread_limit(void)
{
	const uint64_t pids = file_read_number(AT_FDCWD, "/proc/sys/kernel/pid_max", "");
	const uint64_t threads = file_read_number(AT_FDCWD, "/proc/sys/kernel/threads-max", "");

	return pids < threads ? pids : threads;
}

static int launch(struct supervisor *self, struct error *err)
{
	struct gateway *gateway = &self->gateway;
	autofree char *uid = format_string("%u", privilege_second_uid(self->vmm.config.uid));
	autofree char *threads = format_string("%" PRIu64, host_thread_limit());
	autoclose int control = -1;
	autoclose int keeper = -1;
	int pipe[2];

	if (message_socketpair(&gateway->control, &control) < 0 ||
	    message_socketpair(&gateway->keeper_socket, &keeper) < 0)
		return fail_errno(err, "cannot create a socket pair");
	if (pipe2(pipe, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(err, "cannot create a pipe");
	gateway->log_pipe = pipe[0];
	fcntl(pipe[0], F_SETPIPE_SZ, LOG_PIPE_SIZE);

	autoclose int log = pipe[1];
	autoclose int dev_null = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	autoclose int names = file_open(self->dir, RESOLVED_NAMES_FILE, O_RDWR | O_CREAT, err);
	autoclose int ca = asset_open(&self->store, self->sandbox.vm_assets.authority, err);
	autoclose int tenant = open_tenant_file(self, err);

	if (dev_null < 0 || names < 0 || ca < 0 || tenant < 0)
		return -1;

	const pid_t pid =
		spawn(self, ARGV("space-gateway", uid, threads), CLONE_NEWNS,
		      (const int[GATEWAY_FDS]){ dev_null, dev_null, dev_null, control,
						gateway->tproxy.tcp, gateway->tproxy.udp, log,
						names, keeper, ca, tenant, gateway->tproxy.raw },
		      GATEWAY_FDS, &gateway->pidfd, err);

	gateway->pid = pid < 0 ? 0 : pid;
	return pid < 0 ? -1 : 0;
}

void gateway_start(struct supervisor *self)
{
	struct gateway *gateway = &self->gateway;
	struct error err;

	if (deadline_left(gateway->retry_at) == 0) {
		if (launch(self, &err) == 0 && send_policy(self, &err) == 0) {
			log_message(self, "started the gateway, pid %d", gateway->pid);
			return;
		}
		log_message(self,
			    "the sandbox has no network, because the gateway did not start: %s",
			    err.text);
		gateway_stop(self);
		gateway->retry_at = deadline_in(RETRY_TIME);
	}
	tproxy_reject_pending(&gateway->tproxy);
}

void gateway_reload(struct supervisor *self)
{
	struct error err;

	/*
	 * Stopping the gateway closes every connection, which is stricter than the new policy but
	 * never more permissive.
	 */
	if (self->gateway.pid && send_policy(self, &err) < 0) {
		log_message(self, "the gateway did not load the new network policy: %s", err.text);
		gateway_stop(self);
	}
	gateway_read_log(self);
}
