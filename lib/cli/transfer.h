/* Copying for space-cp and space-run, by the rules of space-cp(1). */
#pragma once

#include "sandbox/lifecycle.h"

struct transfer {
	const char *user, *workdir;
	bool follow;
	uint64_t timeout_ms, most_bytes; /* as in a struct call, but 0 bytes is the default limit */
	uint64_t left_out;		 /* added to */
};

/* The host's path "-" is an archive on stdin or stdout. */
int transfer_in(const struct target *target, const char *host_path, const char *path,
		struct transfer *transfer, struct error *err);
/* Fails if a copy to HOST_PATH is bound to, so that no work is done for nothing. */
int transfer_check_out(const char *host_path, struct error *err);
int transfer_out(const struct target *target, const char *path, const char *host_path,
		 struct transfer *transfer, struct error *err);
