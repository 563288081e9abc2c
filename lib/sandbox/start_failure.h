/*
 * Passes the failure of a template's service on to the creates that were waiting for its base
 * snapshot. Each would otherwise repeat the attempt in turn, while it holds one of its tenant's
 * few boot slots. Only a tenant's latest failure is kept.
 */
#pragma once

#include "store/scope.h"
#include "store/store.h"

/* BASE is the path of the base snapshot. */
void start_failure_record(const struct store *store, const struct scope *scope, const char *base,
			  const struct error *failure);
/* Fails with the recorded error, if it is for BASE and came after the Unix time SINCE_MS. */
int start_failure_check(const struct store *store, const struct scope *scope, const char *base,
			uint64_t since_ms, struct error *err);
