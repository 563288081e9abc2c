/* Where a path from an archive leads, if it stays inside the root. */
#pragma once

#include "base/own.h"

struct spot {
	int dir;    /* the directory that it is in */
	char *path; /* from the root, through no link: "/usr/lib/name", or "" for the root */
	char *name; /* its last part, which is not followed and need not exist; or "." */
};

#define autospot CLEANUP(spot_close)

enum missing {
	MISSING_FAILS,
	MISSING_MADE,	  /* the directories that PATH names, but none that a link does */
	MISSING_ALL_MADE, /* and those */
};

/*
 * Links lead where they would in the guest. A ".." in PATH, a link that climbs above ROOT and one
 * that leads to nothing are STATUS_INVALID. Where a directory is missing, the cause is ENOENT.
 */
int spot_find(struct spot *spot, int root, const char *path, enum missing missing,
	      struct error *err);
/* All zeros can be closed. */
void spot_close(struct spot *spot);
