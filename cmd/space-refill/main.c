/*
 * space-refill: fills the pools of pre-warmed VMs back to their counts, and exits. It is an
 * internal program, which pools_request_refill() starts in the background as `space-refill STORE
 * CONFIG_DIR`, with a lock open on REFILL_QUEUE_FD.
 */
#include <stdio.h>
#include <stdlib.h>

#include "jail/detach.h"
#include "pool/refill.h"
#include "store/audit.h"

int main(int argc, char **argv)
{
	autostore struct store store = { 0 };
	int queue_lock = REFILL_QUEUE_FD;
	struct error err;

	if (argc != 3 || fcntl(queue_lock, F_SETFD, FD_CLOEXEC) < 0) {
		fputs("space-refill: this program is not run by hand; see space-refill(8)\n",
		      stderr);
		return STATUS_INVALID;
	}
	detach_from_caller();
	audit_set_actor("space-refill");
	setenv("SPACE_ETC", argv[2], true);
	return store_open(&store, argv[1], &err) < 0 || pools_refill(&store, &queue_lock, &err) < 0
		       ? (int)err.status
		       : 0;
}
