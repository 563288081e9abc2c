/*
 * A sandbox's run state. The supervisor publishes it in status.json. That file can outlive a
 * supervisor that was killed, so a claim that there is a VM is believed only while the supervisor
 * holds its lock.
 */
#pragma once

#include <sys/types.h>

#include "record/record.h"
#include "store/events.h"

#define DISK_FAILED_FORMAT \
	"the sandbox's disk has failed (%s); run space-stop, and the next boot will try a repair"

enum state {
	STATE_RUNNING,
	STATE_PAUSED,
	STATE_SUSPENDED,
	STATE_STOPPED,
	STATES,
};

enum event {
	EVENT_PAUSE,
	EVENT_SUSPEND,
	EVENT_STOP,
	EVENT_WAKE,
	EVENTS,
};

extern const char *const state_names[STATES], *const event_names[EVENTS];

/*
 * Sets *AFTER to the state that EVENT leads to from STATE. Fails with STATUS_CONFLICT if the event
 * is not allowed in that state.
 */
int state_transition(enum state state, enum event event, enum state *after, struct error *err);

/*
 * When the sandbox was last used, in Unix milliseconds. For a sandbox with a VM, 0 means "in use
 * now". For a sandbox without a VM, state_publish() replaces 0 with the current time.
 */
struct last_use {
	uint64_t used_at;
	uint64_t connected_at; /* like used_at, but running commands do not count */
};

/* The reason for a state that a user has asked for. It is stored, and compared. */
#define ON_REQUEST "on request"

/* The contents of status.json. */
struct status_report {
	enum state state;
	char reason[512];		/* why the sandbox is not running */
	bool lost;			/* stopped, although nobody asked for that */
	bool automatic;			/* stopped by an idle stage or by its TTL */
	bool paused_for_disk_space;	/* paused until the store has free disk space */
	bool for_low_memory;		/* not running only because the host is low on memory */
	bool synced;			/* the guest synced its disk before the suspend */
	bool rescue;			/* the VM runs the rescue system */
	char disk_error[256];		/* how the disk has failed since the boot, or empty */
	pid_t supervisor, vmm, gateway; /* each is 0 if there is no such process */
	uint64_t since;			/* when this state began; set by state_publish() */
	uint64_t evictable_at; /* when it may first be asked to free its memory; 0 for never */
	struct last_use use;
	bool stopping;		    /* about to be woken only to be stopped, which is not a use */
	struct event_origin origin; /* of the last change; set by state_publish() */
};

/*
 * Called by the supervisor. The sandbox counts as having a supervisor until the returned descriptor
 * is closed.
 */
int state_mark_supervised(int dir, struct error *err);
/*
 * A sandbox is resident, and counts against memory and CPU quotas, while it has a VM. A sandbox
 * that is about to get a VM is also resident from state_reserve() until state_release() or the last
 * close of LOCK, which is the descriptor that holds the sandbox lock.
 */
int state_reserve(int lock, struct error *err);
void state_release(int lock);
bool state_is_resident(int dir);
/*
 * Replaces status.json. The file is synced to disk only for a stopped sandbox. If DIR is in
 * sandboxes/, a change of state or a new disk error also becomes an event.
 */
int state_publish(const struct store *store, int dir, const struct status_report *report,
		  struct error *err);

/* Returns the actual state. Without a live supervisor, it is derived from the sandbox's files. */
struct status_report state_read(int dir);
/* For a tool that holds the sandbox lock: records the current time as the last use. */
int state_record_use(const struct store *store, int dir, struct error *err);
/*
 * For a tool that holds the sandbox lock: corrects status.json if the previous holder of the lock
 * exited without updating it.
 */
void state_reconcile(const struct store *store, int dir);

/* Writes an event about the sandbox, and takes ownership of FIELDS. DETAIL and FIELDS may be null.
 */
void sandbox_event(const struct store *store, const struct sandbox *sandbox, const char *type,
		   struct event_origin origin, const char *detail, struct json *fields);

/*
 * Returns a new JSON object that describes the sandbox as the tools print it. A sandbox whose
 * record is damaged is still described.
 */
struct json *sandbox_describe(int dir, const char *id);
