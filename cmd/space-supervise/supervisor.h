/* The state of a supervisor, and the functions of its modules, grouped by source file. */
#pragma once

#include <time.h>

#include "base/warning.h"
#include "disk_throttle.h"
#include "guest/protocol.h"
#include "ipc/supervisor.h"
#include "net/tproxy.h"
#include "record/state.h"
#include "store/free_space.h"
#include "vmm/vmm.h"
#include "volume/attachment.h"
#include "watchdog.h"

struct gateway {
	struct tproxy tproxy;
	pid_t pid; /* 0 while no gateway is running */
	int pidfd, control, log_pipe;
	int keeper_pidfd;  /* of the secret keeper; -1 while the sandbox needs none */
	int keeper_socket; /* the secret keeper's end of its socket, until it is started */
	struct logfile log;
	deadline_t retry_at; /* when to try again after a failed start */
};

struct idle_state {
	unsigned connections; /* the number of tools that are calling the guest */
	/* when a tool was last connected; 0 until the guest has started */
	deadline_t last_connected;
	/* like last_connected, but also counts commands running in the guest */
	deadline_t last_used;
	deadline_t next_query, retry[ACTIONS];
	bool stopping;	    /* woken only to be stopped, and not used since use_before_wake */
	bool beyond_limits; /* woken without a capacity slot, so no use cancels the stop */
	struct last_use use_before_wake;
};

struct timers {
	deadline_t ttl_retry, checkpoint;
};

struct disk_watch {
	deadline_t next_check; /* when to check the disk space next, or NEVER */
	uint64_t stamp;	       /* of struct disk_activity, at the last check */
	int volumes_dir; /* which is watched for writes, like the sandbox's directory; or -1 */
	bool writing;	 /* the guest may be writing, so we poll and await no notification */
	bool shares_file_system; /* the store has no store image of its own */
	uint64_t paused_check_ms;
	/*
	 * Any purpose but PURPOSE_GUEST_WRITE is an exception to the normal limit, which lasts
	 * until the scope uses exception_max_usage. Other sandboxes add to that usage, so a
	 * shutdown also lasts until this VMM has written shutdown_max_written bytes.
	 */
	enum write_purpose purpose;
	uint64_t exception_max_usage, shutdown_max_written;
	/* the disk images may grow to this before their scope is measured again */
	uint64_t max_allocated;
	struct error refusal; /* why the guest is paused */
	struct watchdog watchdog;
};

struct reclaim {
	deadline_t due, cooldown_until;
	size_t image;	 /* the index of the disk image in which an unfinished pass continues */
	uint64_t offset; /* and where in that image */
	/*
	 * The stamp of struct disk_activity when the current pass started, and when there last was
	 * nothing to reclaim.
	 */
	uint64_t start_stamp, clean_stamp;
	uint64_t allocated_bytes; /* of the disk images, after the last run */
	bool has_own_blocks, agent_refuses, tried_while_paused;
};

struct rate_limit_state {
	struct flusher flusher;
	struct throttle throttle;
	deadline_t next_update;	 /* of the throttle; NEVER while the guest does not use its disk */
	deadline_t exempt_until; /* the sandbox's own disk limits are lifted until then */
	struct disk_rate disk;	 /* this and network_bytes are the limits now in force */
	uint64_t network_bytes;
};

struct memory_pressure {
	deadline_t next_check; /* when to check the host's memory next, or NEVER */
	/* when to try again to become the supervisor that watches the host */
	deadline_t next_lock_attempt;
	deadline_t low_since; /* since when memory has been low, or NEVER */
	deadline_t paused_at, suspend_retry;
	uint64_t resident; /* the VMM's lowest resident memory since it was last seen to grow */
	timer_t cpu_timer; /* valid if has_cpu_timer is set */
	bool has_cpu_timer, started, watches_host, shutting_down;
};

#define MEMORY_IS_LOW "the host is low on memory"

struct trial_start {
	int dir; /* the trial copy, or -1 */
	/* when the backup from before a wake expires; NEVER if there is none */
	deadline_t kept_until;
	bool only_to_stop;   /* the sandbox is woken only so that it can shut down */
	bool was_synced;     /* the guest had synced its disk when it was suspended */
	deadline_t ready_at; /* when the tool that woke the sandbox had finished */
	bool undo;	     /* return to the state from before the wake once the VMM has ended */
	struct error undo_cause;
};

/* What becomes of the sandbox when its VM ends. A later value overrides an earlier one. */
enum end_action {
	/* The VM failed or was killed, and its processes are lost. */
	END_LOST,
	END_KEEP,      /* as requested: stopped, or suspended if it has saved memory */
	END_ROLL_BACK, /* like END_KEEP, and the requesting tool then rolls it back */
	END_REMOVE,
};

struct supervisor {
	struct store store;
	struct sandbox sandbox;
	struct supervisor_limits limits;
	struct logfile log;
	int dir, owner_fd, slot, netns;
	enum start_mode mode;
	struct trial_start trial;
	struct json *warnings; /* for the next reply, or null */
	char *argv_id;	       /* the sandbox ID in argv, which a claim overwrites */
	struct loop *loop;
	struct vmm vmm;
	struct attachments volumes;
	bool root_needs_growing; /* the record has a new disk size, but the guest was paused */
	struct gateway gateway;
	const char *pause_reason; /* why a request or a timer paused the VM, or null */
	bool paused_for_disk_space, paused_for_memory;
	/* suspended under memory pressure, and would otherwise be running */
	bool suspended_for_memory;
	bool unsynced; /* the guest did not answer the last request to sync */
	char disk_error[sizeof((struct status_report){ 0 }.disk_error)];
	bool clock_needs_sync; /* the guest's clock is due to be corrected, as after a pause */
	struct idle_state idle;
	struct timers timers;
	struct rate_limit_state rates;
	struct reclaim reclaim;
	struct disk_watch disk_watch;
	struct memory_pressure pressure;
	deadline_t refill_at; /* when to request a refill of the pools, or NEVER */

	/* Setting end_reason ends the main loop, and then the VM. */
	char *end_reason;
	enum end_action end_action;
	bool ended_by_timer;
	bool gave_up_waiting;	   /* a wait for the guest or the VMM was aborted to end the VM */
	bool removing;		   /* the guest is flushing its volumes, and will then be removed */
	enum reason start_failure; /* the reason code for a start that has failed */
	bool guest_failed;	   /* the start failed, and not because of the host */
	/* The status of a stopped sandbox whose boot has changed nothing yet, or null. */
	struct status_report *status_before_boot;
};

/* main.c */
/* Whether a request that is yet to be served would end the VM without involving the guest. A
 * removal counts only with WITH_REMOVALS. */
bool loop_has_pending_kill(struct loop *loop, bool with_removals);

/* vm.c */
/*
 * Whether the creator has confirmed the sandbox through CONFIRM_FD. An unconfirmed sandbox is
 * removed when its creator exits.
 */
bool is_confirmed(void);
/* Appends a line to supervisor.log. A pre-warmed VM logs nothing. */
void log_message(struct supervisor *self, const char *format, ...) PRINTF(2, 3);
/* Adds a warning to the reply to the request that is being served. */
void add_reply_warning(struct supervisor *self, enum reason reason, const char *format, ...)
	PRINTF(3, 4);
/* Sends a reply with the accumulated warnings, and clears them. FAILURE is null for success. */
void send_reply(struct supervisor *self, int connection, const struct error *failure, int fd);
/*
 * Returns false once a wait has lasted 5 seconds and something wants the VM ended regardless: a
 * pending kill request, a stop signal, or an expired TTL that deletes the sandbox.
 */
bool vm_should_keep_waiting(struct supervisor *self, deadline_t started_at);
/* From now on, a request to the VMM may take as long as the host's disk needs. */
void vm_disable_vmm_timeout(struct supervisor *self);
/* Records that the disk has failed. Only the first error is kept, and a null MEANING is ignored. */
void vm_record_disk_error(struct supervisor *self, const char *meaning);
void vm_report_out_of_memory(struct supervisor *self);
/* Sets the origin of the next events, unless the VM is already ending for another cause. */
void vm_set_origin(const struct supervisor *self, enum event_cause cause, const char *actor);
/* Pauses or resumes the VMM without changing the published state. Ends the VM on failure. */
int vm_set_vmm_paused(struct supervisor *self, bool paused, struct error *err);
/*
 * Pauses or resumes the VM to match pause_reason and the paused_for_* fields, and publishes its
 * status.
 */
int vm_apply_pause_state(struct supervisor *self, bool was_paused, struct error *err);
void vm_publish_status(const struct supervisor *self);
bool vm_paused(const struct supervisor *self);
/* Syncs and pauses the guest for REASON, which is borrowed. A null REASON clears that pause. */
int vm_set_paused(struct supervisor *self, const char *reason, struct error *err);
/* Makes the main loop end the VM. The first REASON and the highest ACTION take effect. */
void vm_request_end(struct supervisor *self, const char *reason, enum end_action action);
/*
 * The quick part of a removal: afterwards nothing keeps running, and nobody can find the sandbox.
 */
int vm_kill_and_unpublish(struct supervisor *self, struct error *err);
/* Stops the VM and records why, or removes the sandbox. */
int vm_end(struct supervisor *self, struct error *err);

/* start.c */
int vm_start(struct supervisor *self, struct error *err);
/* Resumes a paused, pre-warmed VM as self->sandbox. */
int vm_resume_claimed(struct supervisor *self, struct error *err);

/* drives.c */
#define GROWS_AT_NEXT_BOOT_FORMAT "the disk will grow only when the sandbox next boots: %s"
/* Fills in the drives of the VMM's configuration, and creates their files. */
int drives_configure(struct supervisor *self, struct error *err);
/*
 * Extends the root disk to the size in the record, and notifies a VMM that has been started.
 * Returns 1 if the disk was smaller. vmm_can_resize_root() must allow it.
 */
int drives_extend_root(struct supervisor *self, struct error *err);
/* Grows the root disk and its filesystem. For a paused guest, drives_run() does that later. */
int drives_grow_root(struct supervisor *self, struct error *err);
void drives_run(struct supervisor *self);

/* restart.c */
/* Moves the guest to a new VMM process, and calls drives_extend_root() before the guest runs. */
int vm_restart_vmm(struct supervisor *self, struct error *err);

/* volumes.c */
/* Loads self->volumes, and marks their drives in the VMM's configuration. */
int volumes_reload(struct supervisor *self, struct error *err);
int volumes_mount_all(struct supervisor *self, struct error *err);
/* These serve the requests "attach", "detach" and "grow-volume". */
int volumes_attach(struct supervisor *self, const struct json *request, int image,
		   struct error *err);
int volumes_detach(struct supervisor *self, const struct json *request, struct error *err);
int volumes_grow(struct supervisor *self, const struct json *request, struct error *err);

/* trial_start.c */
int trial_begin(struct supervisor *self, bool restoring, struct error *err);
/* Makes the trial copy the sandbox's state, and syncs it to disk. */
int trial_commit(struct supervisor *self, bool restored, struct error *err);
/* Discards the backup of the state from before the wake. */
void trial_discard_previous(struct supervisor *self);
/*
 * Whether the VM was woken only to be stopped, from a state that has files which the disk lacks. If
 * trial.undo is then set, trial_end() leaves the sandbox suspended in that state.
 */
bool trial_can_undo(const struct supervisor *self);
/* Call once the VMM has ended. */
void trial_end(struct supervisor *self);

/* agent_client.c */
int agent_handshake(struct supervisor *self, bool booted, uint64_t flags, deadline_t deadline,
		    struct error *err);
/*
 * Sends a request and waits up to TIMEOUT_MS. ANSWER receives the reply's FLAGS, and may be null.
 */
int agent_request(struct supervisor *self, enum frame_type type, uint64_t timeout_ms,
		  uint64_t *answer, struct error *err);
/* Sends and empties REQUEST, and waits until the agent accepts it. */
int agent_send(struct supervisor *self, struct buf *request, deadline_t deadline,
	       struct error *err);
/*
 * How long a guest gets to write back its files: usual_ms, or up to max_ms while its disk is busy.
 */
struct flush_timeout {
	uint64_t usual_ms, max_ms;
};
#define LONG_FLUSH_TIMEOUT ((struct flush_timeout){ SECONDS(30), SECONDS(600) })
#define SHORT_FLUSH_TIMEOUT ((struct flush_timeout){ SECONDS(2), SECONDS(30) })
/* Like agent_send(), for a request that makes the guest write back files. */
int agent_send_flush(struct supervisor *self, struct buf *request, struct flush_timeout timeout,
		     struct error *err);
/* Like agent_send_flush(), for a request with no fields. On success, also calls reclaim_now(). */
int agent_request_flush(struct supervisor *self, enum frame_type type, struct flush_timeout timeout,
			struct error *err);
/* Makes the guest sync its file systems, and sets self->unsynced. Skips a paused guest. */
void agent_sync(struct supervisor *self, struct flush_timeout timeout);
/* Returns once the root file system fills a disk that has just been extended. */
int agent_grow_disk(struct supervisor *self, deadline_t deadline, struct error *err);
/* Starts the sandbox's init system or start command. It does not wait until that is ready. */
int agent_begin_startup(struct supervisor *self, deadline_t deadline, struct error *err);
void agent_correct_clock(struct supervisor *self);
/*
 * Call ten times a second while waiting for the guest. It also enforces the limits on disk space,
 * disk rate and memory.
 */
bool agent_should_keep_waiting(struct supervisor *self, deadline_t started_at);

/* save.c */
int save_snapshot(struct supervisor *self, int to, enum save_kind kind, enum durability durability,
		  struct flush_timeout timeout, struct error *err);
int save_checkpoint(struct supervisor *self, const char *name, struct error *err);
int refuse_if_ephemeral(const struct supervisor *self, struct error *err);
/* Saves the VM as a suspend does. The VM is left paused, and must not run in this VMM again. */
int save_in_place(struct supervisor *self, struct error *err);
/* Each of these ends the VM if it succeeds. */
int suspend_and_end(struct supervisor *self, const char *reason, enum suspend_mode mode,
		    struct error *err);
int suspend_for_memory(struct supervisor *self, const char *reason, struct error *err);
int end_immediately(struct supervisor *self, const char *reason, struct error *err);
/* Suspends the VM if its state is to be KEPT, and otherwise just ends it. */
int end_for_rollback(struct supervisor *self, bool kept, struct error *err);

/* shutdown.c */
/*
 * Both shut the guest down and end the VM. The first fails with STATUS_NO_CAPACITY, and leaves the
 * guest's programs alone, if the host cannot let the guest write back its files now.
 */
int shut_down_and_end(struct supervisor *self, const char *reason, struct error *err);
int shut_down_with_host(struct supervisor *self, const char *reason, struct error *err);
/* Lets the guest flush its volumes in rw mode, and then ends the VM and removes the sandbox. */
void remove_and_end(struct supervisor *self, const char *reason);
/* These stop a VM that was woken only to be stopped, if nothing else has. */
deadline_t shutdown_due(const struct supervisor *self);
void shutdown_run(struct supervisor *self);

/* timers.c: the idle policy, the TTL and rolling checkpoints. */
#define TIMER_RETRY SECONDS(30)
int timers_apply_action(struct supervisor *self, enum lifecycle_action action, const char *reason);
void timers_restart(struct supervisor *self);
deadline_t timers_due(const struct supervisor *self);
void timers_run(struct supervisor *self);

/* idle.c */
/* Call idle_load_previous() before the VM is started, and idle_begin() once it has started. */
void idle_load_previous(struct supervisor *self);
void idle_begin(struct supervisor *self);
/* Counts this instant as a use. */
void idle_restart(struct supervisor *self);
void idle_add_connection(struct supervisor *self);
void idle_remove_connection(struct supervisor *self);
/*
 * idle_query_before_pause() asks the guest how long it has been idle, because the idle stages that
 * follow a pause or a suspend can no longer ask. Call idle_assume_busy() if the guest cannot be
 * asked.
 */
void idle_query_before_pause(struct supervisor *self);
void idle_assume_busy(struct supervisor *self);
/* Whether the sandbox can be suspended, and has had no connection or command for IDLE_MS. */
bool idle_confirm(struct supervisor *self, uint64_t idle_ms);
struct last_use idle_last_use(const struct supervisor *self);
deadline_t idle_due(const struct supervisor *self);
void idle_run(struct supervisor *self);

/* gateway.c */
void gateway_init(struct supervisor *self);
/* Call when traffic from the guest is waiting on the tproxy sockets. */
void gateway_start(struct supervisor *self);
/* Returns once the policy file, and the secrets in the sandbox record, are in force. */
void gateway_reload(struct supervisor *self);
void gateway_read_log(struct supervisor *self);
void gateway_kill(const struct supervisor *self);
void gateway_stop(struct supervisor *self);

/* disk_space.c: keeps the guest from filling the store. */
int disk_space_begin(struct supervisor *self, struct error *err);
/*
 * Schedules a check for after the current request, so that the watchdog gets the limits of the
 * sandbox's scope.
 */
void disk_space_check_soon(struct supervisor *self);
/*
 * Call disk_space_on_write() on SIGIO, and disk_space_check_if_written() once disk_watch.next_check
 * has passed.
 */
void disk_space_on_write(struct supervisor *self);
void disk_space_check_if_written(struct supervisor *self);
/* Measures the disk space left to the scope, and pauses or resumes the guest accordingly. */
void disk_space_check(struct supervisor *self);
/* Call while waiting for the VMM, which the watchdog may have stopped. */
void disk_space_unblock_vmm(struct supervisor *self);
/*
 * From the next check on, lets a guest whose scope is out of disk space write a little more for
 * PURPOSE.
 */
void disk_space_grant_exception(struct supervisor *self, enum write_purpose purpose);
/* Sets ERR to the reason why the guest is paused, and returns -1. */
int disk_space_paused_error(const struct supervisor *self, bool suggest_wake, struct error *err);
bool disk_space_can_add(const struct supervisor *self, uint64_t bytes);
/* Claims the disk space for the next save, and returns the lock from free_space_claim(). */
int disk_space_claim_for_save(const struct supervisor *self, enum write_purpose purpose,
			      struct error *err);

/* reclaim.c: returns the blocks that the guest has freed to the store. */
void reclaim_on_write(struct supervisor *self);
deadline_t reclaim_due(const struct supervisor *self);
void reclaim_run(struct supervisor *self);
/*
 * Call this for a guest that has just synced. Unless ALWAYS is set, it skips a disk that has not
 * been written since the last run, and a disk that hardly differs from its template.
 */
void reclaim_now(struct supervisor *self, bool always);

/* rate_limit.c: the sandbox's rate limits, and its share of a busy disk. */
/*
 * Call rate_limit_allow_handshake() before the handshake with a guest that has just started. Call
 * rate_limit_enforce() after the handshake, and whenever the limits change.
 */
void rate_limit_allow_handshake(struct supervisor *self);
int rate_limit_enforce(struct supervisor *self, struct error *err);
/*
 * Lifts the sandbox's own disk limits, for a guest that is about to write back its files and end.
 */
void rate_limit_exempt(struct supervisor *self, bool exempt);
int rate_limit_begin(struct supervisor *self, struct error *err);
/*
 * Returns a descriptor, or -1. Call rate_limit_run() when it is readable, and at rates.next_update.
 */
int rate_limit_event_fd(const struct supervisor *self);
void rate_limit_run(struct supervisor *self);
void rate_limit_end(struct supervisor *self);

/* memory_pressure.c: keeps the guest from using up the host's memory. */
#define PRESSURE_SIGNAL SIGALRM
void memory_pressure_begin(struct supervisor *self);
/*
 * Call on PRESSURE_SIGNAL, and while waiting for the guest. It may pause the guest, but never
 * suspends it.
 */
void memory_pressure_check_growth(struct supervisor *self);
/*
 * Once pressure.next_check has passed, resumes or suspends the guest, or asks other supervisors to
 * free memory.
 */
void memory_pressure_run(struct supervisor *self);
/* Serves the request "relieve". */
void memory_pressure_relieve(struct supervisor *self, bool if_idle);
/*
 * Lets the guest run until memory is critical, because its shutdown will free all of its memory.
 * Returns whether the guest could use that much.
 */
bool memory_pressure_allow_shutdown(struct supervisor *self, bool may_stay_paused);

/* prewarmed.c: a pre-warmed VM's time in the pool, and its claim. */
int prewarmed_become_sandbox(struct supervisor *self, const struct json *request, int slot,
			     struct error *err);
bool prewarmed_is_in_pool(const struct supervisor *self);
/* Ends a pre-warmed VM that was taken out of the pool by a claimer that has since gone. */
void prewarmed_abandon(struct supervisor *self);
/* Takes a pre-warmed VM that is ending out of the pool. */
void prewarmed_leave_pool(const struct supervisor *self);
/*
 * Every start triggers a refill of the pools, because it may have taken a pre-warmed VM or the
 * capacity for one.
 */
void refill_schedule(struct supervisor *self);
void refill_run(struct supervisor *self);

/* requests.c */
enum request_outcome {
	REQUEST_DONE,
	REQUEST_USES_GUEST,   /* the tool goes on to call the guest */
	REQUEST_REPLY_AT_END, /* the request ends the VM, and is answered once the VM has ended */
	REQUEST_CLAIMED,      /* the connection becomes owner_fd */
	REQUEST_CLOSED,
};

enum request_outcome request_serve(struct supervisor *self, int connection);
/* Peeks at the next request, and returns whether it is an immediate stop or, with WITH_REMOVALS, a
 * removal. */
bool request_would_kill(int connection, bool with_removals);
