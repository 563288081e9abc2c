/* Starting the VM of a sandbox that exists. Private to lib/sandbox. */
#pragma once

#include "sandbox/lifecycle.h"
#include "sandbox/supervisor.h"

struct wake {
	enum start_mode mode;
	bool only_to_stop; /* which needs no capacity, and leaves its lifetime as it is */
};

/* For its owner: hands *LOCK over to a new supervisor, and returns once the guest answers. */
int sandbox_start_again(const struct target *target, struct wake wake, int *lock,
			struct error *err);
/* Whether a sandbox that has no VM is past its end. */
bool sandbox_is_to_be_removed(const struct sandbox *sandbox);
