/*
 * Everything in the store is built in a locked directory under tmp/ and renamed into place, and is
 * removed the other way round. So a directory there whose lock is free is rubbish.
 */
#pragma once

#include "base/id.h"
#include "store/store.h"

struct stage {
	const struct store *store; /* null until it is opened */
	int dir;		   /* holds the lock */
	char name[ID_SIZE];
	char *path; /* absolute, for other programs */
};

#define autostage CLEANUP(stage_close)

/* NAME is a sandbox's ID, or null for a new name. */
int stage_open(struct stage *stage, const struct store *store, const char *name, struct error *err);
/* The same with the directory at PATH, whose lock another holds. Of all who try, one succeeds. */
int stage_take(struct stage *stage, const struct store *store, const char *name, const char *path,
	       struct error *err);
/* Renames it to TARGET, relative to the store. If that exists, err->cause is EEXIST. */
int stage_publish(struct stage *stage, const char *target, struct error *err);
/* The same, on the disk when it returns. A TARGET that exists is taken to be as good. */
int stage_publish_durably(struct stage *stage, const char *target, struct error *err);
/* Removes it unless it was published. */
void stage_close(struct stage *stage);

/* Takes PATH out of the store at one stroke, to tmp/, and then removes it. */
int stage_retire(const struct store *store, const char *path, struct error *err);

/* Removes the rubbish. Before each directory goes, UNDO is called with its name. */
void stage_sweep(const struct store *store, void (*undo)(const struct store *, const char *));
