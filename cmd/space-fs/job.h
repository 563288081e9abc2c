/* Carries out every verb of space-fs except those in tracking.h. */
#pragma once

#include "cli/cli.h"
#include "cli/listing.h"
#include "sandbox/guest_service.h"

#define UNSET UINT64_MAX

/* The command line, and the progress on the path that is being processed. */
struct job {
	const struct verb *verb;
	char **paths;
	const char *user;
	const struct attachment *volume; /* as in struct guest_service_request */
	bool recursive, follow, append, at_home, override, describe, entries, must_be_new, local,
		chunked;
	struct list xattrs;
	const char *drop_xattr_prefix;
	bool described;		/* the path's description has been printed */
	bool depth_truncated;	/* the listing hit MAX_LIST_DEPTH, and more was asked for */
	unsigned framing_count; /* how many frames have opened or closed the file */
	uint64_t offset, size, depth, limit, timeout_ms, uid, gid, mode;
	uint64_t printed; /* bytes or entries, for the current path */
	struct listing listing;
	size_t table_size;
	int status;
};

typedef int frame_function(struct job *job, const struct frame *frame, struct error *err);

struct verb {
	struct verb_spec spec;
	enum service service;
	const char *known_fields, *default_fields; /* null if the verb prints no listing */
	frame_function *print; /* for each frame before FRAME_DONE; null if none may come */
};

bool service_changes_files(enum service service);

frame_function print_data, print_entry, print_event, print_watcher;

/*
 * Runs the verb on each path of CONTEXT, which is a struct job. It reports each failure itself,
 * keeps the first exit status in the job's `status`, and always returns 0.
 */
int job_run(const struct sandbox_ref *target, void *context, struct error *err);
