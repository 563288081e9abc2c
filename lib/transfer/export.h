/* Exports and imports sandboxes and templates as streams. Both directions use constant memory. */
#pragma once

#include "sandbox/lifecycle.h"
#include "transfer/format.h"

/*
 * Root's export holds the key of the store's CA, and root's import is trusted, so neither is for a
 * confined caller. A client of the server may do both, and gets neither the key nor the trust.
 */
int transfer_check_caller(struct error *err);
/*
 * Whether a thin export or import may refer to the sandbox's template release and its base
 * snapshots. An imported record can name any release, so a confined caller must be able to see the
 * template.
 */
bool transfer_may_use_release(const struct store *store, const struct sandbox *sandbox);

enum export_mode {
	EXPORT_FULL,
	EXPORT_THIN_DISK, /* omits disk blocks that the template release has */
	EXPORT_THIN,	  /* also omits what the base snapshot has, and the kernel modules */
};

struct export_options {
	enum export_mode mode; /* for a sandbox */
	bool with_bases;       /* for a template: include its base snapshots */
	bool skips_unreadable; /* skip unreadable parts, with a warning for each */
};

/*
 * Exports a sandbox that has no VM, in the state that it has at the time of the call. The sandbox
 * is locked only while it is cloned, and not while the stream is written.
 */
int export_sandbox(const struct sandbox_ref *ref, const struct export_options *options, int fd,
		   struct error *err);
int export_template(const struct store *store, const char *reference,
		    const struct export_options *options, int fd, struct error *err);

struct import_params {
	const char *name;	   /* a sandbox name or NAME[:TAG]; null keeps the exported name */
	const struct scope *scope; /* null keeps the exported scope */
	bool new_id, cold;
	bool with_trial; /* first test saved memory, or a release that replaces another */
};

struct import_result {
	char id[ID_SIZE]; /* for a sandbox; the other fields are for a template */
	char reference[400], digest[DIGEST_SIZE];
};

/*
 * Imports the sandbox or template in the stream. On success, the result is synced to disk. On
 * failure, no sandbox or template has been created.
 */
int import_stream(const struct store *store, struct reader *reader,
		  const struct import_params *params, struct import_result *imported,
		  struct error *err);
