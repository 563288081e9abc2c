/*
 * A volume's writer: the one sandbox that has it attached in rw mode. The current contents of the
 * volume are then the file of that sandbox's drive, which is checked in as the volume's next
 * version before the attachment ends.
 *
 * The volume's symbolic link `writer` names a sandbox and an attachment. The link counts only while
 * that sandbox lists that attachment, so a volume becomes free in the same rename that removes the
 * attachment or the sandbox. A volume in rw mode always has the scope of its sandbox.
 *
 * The caller of every function must hold volumes_lock().
 */
#pragma once

#include "volume/attachment.h"

struct volume_writer {
	int dir; /* the sandbox's directory, or -1 if the volume has no writer */
	char sandbox_id[ID_SIZE];
	struct attachment attachment;
};

#define autovolumewriter CLEANUP(volume_writer_close)
#define VOLUME_WRITER_INIT \
	{ \
		.dir = -1 \
	}

int volume_writer_find(const struct store *store, const struct volume *volume,
		       struct volume_writer *writer, struct error *err);
void volume_writer_close(struct volume_writer *writer);
/* Fails with STATUS_CONFLICT and the name of the writer. */
int volume_writer_refuse(const struct volume_writer *writer, struct error *err);
/* Fails as volume_writer_refuse() does if the volume has a writer. */
int volume_writer_require_none(const struct store *store, const struct volume *volume,
			       struct error *err);

/* Sets the link. It takes effect once the sandbox lists ATTACHMENT. */
int volume_writer_set(const struct store *store, const char *sandbox_id,
		      const struct attachment *attachment, struct error *err);
/* Returns true if the link names ATTACHMENT, so that nothing else has changed the volume since. */
bool volume_writer_is_set(const struct store *store, const char *sandbox_id,
			  const struct attachment *attachment);
/* Removes the link. A checkpoint can then no longer make its sandbox the writer again. */
void volume_writer_clear(const struct store *store, const char *name, const struct scope *scope);
/* Syncs the link to disk. */
int volume_writer_sync(const struct store *store, const struct attachment *attachment,
		       struct error *err);

/*
 * Makes the drive of ATTACHMENT, in the sandbox's directory DIR, the volume's next version. Does
 * nothing unless the sandbox is the volume's writer. Unless HAS_VM is set, this needs no reflink.
 */
int volume_writer_check_in(const struct store *store, int dir, const char *sandbox_id,
			   const struct attachment *attachment, bool has_vm, struct error *err);
