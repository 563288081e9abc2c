/*
 * Changes the volumes of an existing sandbox. A paused or suspended sandbox is woken, because its
 * guest must take part. A stopped sandbox stays stopped.
 */
#pragma once

#include "record/record.h"

/* SPECS is an array of mount specs, and may be null; see volume/mount_spec.h. */
int sandbox_attach_volumes(const struct sandbox_ref *target, const struct json *specs,
			   struct error *err);
/* REFERENCE is as for attachments_find(). */
int sandbox_detach_volume(const struct sandbox_ref *target, const char *reference,
			  struct error *err);
/* Grows the sandbox's drive for a volume, and the filesystem on it. */
int sandbox_grow_volume(const struct sandbox_ref *target, const char *reference, uint64_t bytes,
			struct error *err);
