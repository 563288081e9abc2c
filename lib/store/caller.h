/*
 * The identity that this process acts for. $SPACE_SCOPE confines the process to a scope and its
 * sub-scopes, and everything outside them appears not to exist. $SPACE_ACTOR is the caller's name
 * in the audit log.
 */
#pragma once

#include "store/scope.h"

#define MAX_ACTOR 127

/* Fails if either environment variable is malformed. store_open() calls this first. */
int caller_check(struct error *err);

/* Returns the caller's scope. A malformed $SPACE_SCOPE gives a scope that contains nothing. */
struct scope caller_scope(void);
/* Returns true if the caller's scope is not "/". */
bool caller_is_confined(void);
/* Returns true if SCOPE is the caller's scope or one of its sub-scopes. */
bool caller_can_see(const char *scope);
/* Returns $SPACE_ACTOR, or NULL if it is unset or empty. */
const char *caller_actor(void);

/* Fails with STATUS_DENIED unless the caller can see SCOPE. */
int caller_require_scope(const struct scope *scope, struct error *err);
/*
 * Fails with STATUS_DENIED for a confined caller, and for any client of the server. Use this for
 * operations on the whole store.
 */
int caller_require_unconfined(struct error *err);
