/*
 * Base snapshots. Each release is booted once for each size and machine, and saved under bases/.
 * Sandboxes are restored from that. A base is a cache: any can be deleted at any time.
 */
#pragma once

#include "sandbox/record.h"
#include "sandbox/supervisor.h"

/* Where the base for sandboxes like MODEL is, relative to the store. */
char *base_path(const struct sandbox *model);

/* Makes it, unless it exists or someone else does so first. */
int base_make(const struct store *store, const struct sandbox *model,
	      const struct supervisor_limits *limits, struct error *err);
/*
 * Returns the directory of the base, whose memory is checked for damage once in each boot of the
 * host and after any change. A damaged base is dropped, and then, as for a missing one, the cause
 * is ENOENT.
 */
int base_open(const struct store *store, const struct sandbox *model, struct error *err);
void base_drop(const struct store *store, const struct sandbox *model);

/* Returns an array with the `name`, the sizes and the `size_bytes` of each base of a release. */
struct json *bases_describe(const struct store *store, const char *digest);
