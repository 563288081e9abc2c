/*
 * The files behind a VM's volume drives; see attachment.h. DIR, FROM and TO are the directories of
 * sandboxes or snapshots.
 */
#pragma once

#include "volume/attachment.h"

/*
 * Creates the file of every drive, for a VMM that is about to start. drive_files_trim() removes
 * what only the VMM needed.
 */
int drive_files_prepare(int dir, struct error *err);
void drive_files_trim(int dir);

/* Reflinks the open file IMAGE into the attachment's drive, whether or not a VMM has that open. */
int drive_file_fill(int dir, const struct attachment *attachment, int image, struct error *err);
int drive_file_empty(int dir, uint64_t drive, struct error *err);
/* Returns a descriptor of a new, unnamed reflink of the attachment's drive. */
int drive_file_clone(const struct store *store, int dir, const struct attachment *attachment,
		     struct error *err);

/* These replace the attachments in TO with those in FROM, as reflinks or as hard links. */
int drive_files_clone(int from, int to, struct error *err);
int drive_files_link(int from, int to, struct error *err);
/*
 * Gives TO the attachments of FROM in one step. FROM must be about to be removed, because it may
 * get those of TO.
 */
int drive_files_move(int from, int to, struct error *err);
/* Syncs the list of attachments and the files of their drives to disk. */
int drive_files_sync(int dir, struct error *err);
/*
 * Returns when the files in a snapshot were taken from the guest, or 0. That can be long before the
 * snapshot was created.
 */
uint64_t drive_files_captured_at(int dir);
