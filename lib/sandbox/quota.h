/* Counting sandboxes against the quotas of their scopes. */
#pragma once

#include "sandbox/bounds.h"

/* Fills in the usage of each of COUNT scopes, with those below it and with what is being made. */
int quota_measure(const struct store *store, const struct bounds *bounds, size_t count,
		  struct usage *usages, struct error *err);

/*
 * Fails with STATUS_NO_CAPACITY and the cause EDQUOT unless there is room for MORE. If the chain
 * has a quota, *LOCK keeps the answer true until it is closed, by when the sandboxes must be
 * staged.
 */
int quota_check(const struct store *store, const struct chain *chain, struct usage more, int *lock,
		struct error *err);
