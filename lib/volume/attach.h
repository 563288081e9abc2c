/*
 * Attaches and detaches volumes in a sandbox's directory DIR. The caller must hold the sandbox
 * lock, and is responsible for the VM if there is one.
 */
#pragma once

#include "volume/attachment.h"

/*
 * Adds ATTACHMENT and sets its drive. In ro and cow mode, IMAGE is the open file to attach. In rw
 * mode, IMAGE is not used: the sandbox becomes the volume's writer, and ATTACHMENT gets the
 * volume's current version and size.
 */
int volume_attach(const struct store *store, int dir, const char *sandbox_id,
		  struct attachment *attachment, int image, enum durability durability,
		  struct error *err);
/* Makes all attachments durable, after volume_attach() with UNSYNCED. */
int volume_sync_attachments(const struct store *store, int dir, struct error *err);

/* Sets ATTACHMENT to what attachments_find() finds in DIR, or fails with STATUS_NOT_FOUND. */
int volume_find_attached(int dir, const char *reference, struct attachment *attachment,
			 struct error *err);
/* Checks a volume in rw mode in, and then removes ATTACHMENT and empties its drive. */
int volume_detach(const struct store *store, int dir, const char *sandbox_id,
		  const struct attachment *attachment, bool has_vm, struct error *err);
/* Extends the drive of a writable volume to at least BYTES, and sets ATTACHMENT to the result. */
int volume_extend_attached(int dir, const char *reference, uint64_t bytes,
			   struct attachment *attachment, struct error *err);

/* Checks in every volume in rw mode, for a sandbox that has no VM and is about to be removed. */
int volume_check_in_all(const struct store *store, int dir, const char *sandbox_id,
			struct error *err);
/*
 * Turns each attachment in rw mode into a private copy, in a snapshot that nothing uses yet. Each
 * causes a warning that it is a private copy in OWNER, such as "the fork", unless OWNER is null.
 */
int volume_make_private(int dir, const char *owner, struct error *err);
