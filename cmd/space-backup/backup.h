/*
 * Declarations that the files of space-backup share. A "tree" is a directory that is laid out like
 * a store, and that nothing else changes. A backup is one tree; space-export(5) has its format.
 */
#pragma once

#include "base/file.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/staging.h"
#include "transfer/format.h"

/* capture.c */

/* The folders that a restore merges into the store entry by entry. The list ends with NULL. */
extern const char *const merged_folders[];
/* Fills the empty directory TREE with reflinks of everything that a backup holds. Adds the number
 * of damaged sandboxes to *LEFT_OUT. */
int capture_store(const struct store *store, int tree, size_t *left_out, struct error *err);
/* Reflinks NAME, which may be a directory, from FROM into TO. A NAME that has gone is no error. */
int clone_entry(int from, const char *name, int to, struct error *err);

/* send.c */

struct extent_index;

/* Sends TREE, and fills in INDEX. EARLIER is empty, or the index of the backup that this one needs.
 */
int send_tree(struct writer *writer, int tree, const struct extent_index *earlier,
	      struct extent_index *index, struct error *err);

/* receive.c */

struct received_backup {
	struct json *description;
	struct staging tree; /* not open if the stream was only verified */
	struct list files;   /* the paths of the regular files, in the order of the stream */
};

#define autoreceivedbackup CLEANUP(received_backup_free)

void received_backup_free(struct received_backup *backup);
/*
 * Reads and checks the whole stream in FD. Unless STORE is null, it also builds the backup's tree
 * there. EARLIER is the backup that was received before this one, and is zeroed if there is none.
 */
int receive_backup(const struct store *store, int fd, const struct received_backup *earlier,
		   struct received_backup *backup, struct error *err);

/* install.c: these move what they install out of TREE. */

/* Fails if the store is in use, and is not in the middle of a restore either. */
int install_check_store(const struct store *store, struct error *err);
int install_store(const struct store *store, const struct received_backup *backup,
		  struct error *err);
/* With a NAME, the sandbox also gets a new ID. Sets ID to the ID that it has in the store. */
int install_one_sandbox(const struct store *store, const struct staging *tree,
			const char *reference, const char *name, char id[ID_SIZE],
			struct error *err);
