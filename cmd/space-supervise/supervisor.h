/* All that a supervisor holds, and what its parts do with it. */
#pragma once

#include "net/trap.h"
#include "sandbox/state.h"
#include "sandbox/supervisor.h"
#include "vmm/vmm.h"

struct gateway {
	struct trap trap;
	pid_t pid; /* 0 while there is none */
	int pidfd, control, decisions;
	int keeper;	   /* a pidfd, or -1 while the sandbox needs none */
	int keeper_socket; /* its end of the socket, until it is started */
	struct logfile log;
	deadline_t retry; /* after a failed start */
};

struct supervisor {
	struct store store;
	struct sandbox sandbox;
	struct supervisor_limits limits;
	struct logfile log;
	int dir, leash, netns;
	const char *settings_dir;
	struct vmm vmm;
	struct gateway gateway;
	bool paused_by_request, paused_for_room;
	deadline_t room_check; /* NEVER while we wait for the disk to be written */

	/* Set once the VM is to end. */
	char *ending;
	bool removing;
};

/* detach.c: sheds whatever was inherited from the tool that started us. */
void detach_from_caller(void);

/* vm.c */
void note(struct supervisor *self, const char *format, ...) PRINTF(2, 3);
int vm_start(struct supervisor *self, struct error *err);
/* Pauses or resumes as the two paused_* members say, and publishes the state. */
int vm_settle(struct supervisor *self, bool was_paused, struct error *err);
void vm_publish(const struct supervisor *self);
bool vm_paused(const struct supervisor *self);
/* The first reason counts. */
void vm_request_end(struct supervisor *self, const char *reason, bool removing);
/* Stops the VM and records why, or removes the sandbox. */
int vm_end(struct supervisor *self, struct error *err);

/* gateway.c */
void gateway_init(struct supervisor *self);
/* Call when something is waiting in the trap. */
void gateway_start(struct supervisor *self);
/* Returns once the policy file, and the secrets in the record, are in force. */
void gateway_reload(struct supervisor *self);
void gateway_read_log(struct supervisor *self);
void gateway_stop(struct supervisor *self);

/* room.c: keeps the guest from filling the store. */
void room_watch(struct supervisor *self);
void room_disk_written(struct supervisor *self);
void room_check(struct supervisor *self);

/* requests.c: returns false if the connection has ended. A removal is answered at the end. */
bool request_serve(struct supervisor *self, int connection, bool *awaits_removal);
