/*
 * Starting a sandbox's supervisor, space-supervise, and sending requests to it.
 *
 * A request is one JSON message on the socket `control` in the sandbox's directory, and so is its
 * reply. Either may carry a descriptor. The verbs are:
 *
 *   connect     The reply carries a socket in the sandbox's network namespace. A second message
 *               on the connection, or end of file, means that the VM has exited.
 *   pause, wake
 *   remove      The reply comes once the VM is killed and the sandbox is no longer listed. The
 *               supervisor exits when it has removed everything.
 *   claim       A pre-warmed VM becomes the sandbox whose record is now in its directory. The
 *               request has "min_free" and "etc", and carries a capacity slot. The connection
 *               becomes the owner descriptor, and the reply carries the confirm descriptor.
 *   stop        With "now", the guest is not asked to shut down first.
 *   suspend     With "until_boot", a running sandbox is marked to be woken after the host boots.
 *               With "may_stop", it is stopped if the store has no space for its memory.
 *               With "rollback" in stop or suspend, the reply carries the sandbox lock.
 *   save        Writes a snapshot into the directory that the request carries. With "all", it
 *               saves every page of memory.
 *   checkpoint  Takes a checkpoint with the given "name".
 *   policy      Stores and enforces the policy that the request carries. An empty file means no
 *               policy.
 *   set         Stores and applies the changes to the record that the request carries.
 *   attach      Attaches and mounts the volume in "attachment", whose image the request carries.
 *   detach      Unmounts and detaches "volume".
 *   grow-volume Grows "volume" to "size_bytes".
 *   relieve     The host is low on memory. With "idle", a pre-warmed VM exits and an idle sandbox
 *               is suspended. Without "idle", the sandbox is suspended if it is the top consumer.
 *   flush       Writes out what the gateway has logged.
 *   reclaim     Punches the free blocks out of the disk of a guest that has just synced.
 *
 * Two descriptors make creation all-or-nothing. The owner descriptor is a connection between the
 * supervisor and the process that created the sandbox. The confirm descriptor is an eventfd that
 * the creator signals once the sandbox is complete. When the owner descriptor closes, for example
 * because the creator was killed, the supervisor removes the sandbox if it is unconfirmed or
 * ephemeral.
 */
#pragma once

#include "base/clock.h"
#include "store/settings.h"
#include "store/staging.h"
#include "tenant/capacity.h"
#include "json/json.h"

/*
 * Version 2 added rate limits, and moves a claimed pre-warmed VM into the CPU share of its scope.
 * Version 3 added volumes and resizing.
 */
#define SUPERVISOR_VERSION 3
#define VOLUMES_SUPERVISOR_VERSION 3
#define MAX_SUPERVISOR_MESSAGE 8192

enum suspend_mode {
	SUSPEND_NORMAL,
	SUSPEND_UNTIL_BOOT,   /* a running sandbox is marked to be woken after the host boots */
	SUSPEND_FOR_SHUTDOWN, /* likewise, but it is stopped if its memory does not fit */
};

/* The descriptors that a supervisor starts with. Its stdin, stdout and stderr are /dev/null. */
enum {
	OWNER_FD = 3,
	SANDBOX_DIR_FD,	  /* holds the sandbox lock */
	CAPACITY_SLOT_FD, /* the VM's slot; see tenant/capacity.h */
	CONFIRM_FD,	  /* an eventfd, readable once the sandbox is confirmed */
	SUPERVISOR_FDS,
};

#define GUEST_START_TIMEOUT SECONDS(180)

struct supervisor_limits {
	uint64_t start_timeout_ms; /* how long the guest may take to answer */
	uint64_t min_free;
	struct capacity capacity;
	const char *settings_dir; /* for the supervisor and its gateway; null for the caller's */
};

struct supervisor_limits supervisor_limits_from_settings(const struct settings *settings);
int supervisor_limits_load(struct supervisor_limits *limits, struct error *err);

enum start_mode {
	START_NORMAL, /* restores the VM if there is a `vmstate`, and otherwise boots it */
	START_COLD,   /* boots, and discards the saved memory if the boot succeeds */
	START_RESCUE, /* like START_COLD, but boots the rescue system */
};

/*
 * The descriptors are borrowed. The slot is -1 for a VM that does not count against the capacity.
 */
struct supervisor_args {
	const char *id;
	int dir, slot, confirm_fd;
};

/*
 * Starts a supervisor, which starts the sandbox's VM. Returns the owner descriptor, without waiting
 * for the guest.
 */
int supervisor_start(const struct store *store, const struct supervisor_args *args,
		     const struct supervisor_limits *limits, struct error *err);
/*
 * As supervisor_start(), for an existing sandbox, which is already confirmed. LOCK is its locked
 * directory.
 */
int supervisor_start_existing(const struct store *store, const char *id, int lock, int slot,
			      enum start_mode mode, const struct supervisor_limits *limits,
			      struct error *err);
/*
 * Waits until the sandbox can run a command. If the VMM started but the guest never answered,
 * err->cause is ESTALE.
 */
int supervisor_wait_ready(int owner_fd, struct error *err);
/* Returns a new confirm descriptor, which is already signalled if CONFIRMED is true. */
int supervisor_open_confirm_fd(bool confirmed, struct error *err);

/* Returns a connection to the supervisor of the sandbox in DIR, or -1 with errno set. */
int supervisor_connect(int dir);
/*
 * Both return a new request, for the caller to extend and free. The first is of protocol version 1.
 * The second must be refused by any supervisor older than VERSION.
 */
struct json *supervisor_new_request(const char *verb);
struct json *supervisor_new_request_since(const char *verb, uint64_t version);
/*
 * Sends REQUEST, with FD attached unless that is -1, and reads the reply. REPLY_FD receives the
 * descriptor that the reply carries, and may be null.
 */
int supervisor_call(int connection, const struct json *request, int fd, int *reply_fd,
		    deadline_t deadline, struct error *err);
/* As supervisor_call(), on a new connection and with no timeout. */
int supervisor_ask_for_fd(int dir, const struct json *request, int fd, int *reply_fd,
			  struct error *err);
/* As supervisor_ask_for_fd(), for a reply that carries no descriptor. */
int supervisor_ask(int dir, const struct json *request, int fd, struct error *err);
/*
 * Sends "reclaim" if the sandbox has a supervisor. A failure is ignored, as it costs only disk
 * space.
 */
void supervisor_reclaim(int dir);

/*
 * The supervisor sends a reply with the first function, and the client reads it with the second. A
 * null FAILURE means success. These causes reach the client: EPIPE for a supervisor that has exited
 * or is exiting, ENOTCONN for a guest that must be woken first, EAGAIN, EDQUOT and ESTALE. WARNINGS
 * is null, or an array of objects with a `reason` and a `message`, which the client passes to
 * warning_report().
 */
int supervisor_reply(int connection, const struct error *failure, const struct json *warnings,
		     int fd);
int supervisor_read_reply(int connection, int *fd, deadline_t deadline, struct error *err);
