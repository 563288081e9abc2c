/*
 * The snapshots in an export: a sandbox's checkpoints and then its present, or a template's
 * release. Each is sent as it differs from the one before.
 */
#pragma once

#include "export/image.h"
#include "export/kit.h"
#include "sandbox/snapshot.h"

/* What the next disk and the next memory are like. It owns their descriptors. */
struct lineage {
	struct likeness disk, memory;
};

#define LIKE_RELEASE "release"
#define LIKE_BASE "base"
#define autolineage CLEANUP(lineage_free)

void lineage_free(struct lineage *lineage);

/* Of the images in DIR. NAME is a checkpoint's, or null. KERNELS is as for kit_send(). */
int snapshot_send(struct writer *writer, const struct store *store, int dir, const char *name,
		  const struct snapshot *snapshot, struct lineage *lineage, struct list *kernels,
		  struct error *err);

struct arrival {
	struct reader *reader;
	struct kits *kits;
	struct lineage lineage;
	struct resources size;	 /* a disk of 0 is of any size */
	bool cold;		 /* memory that cannot run here is given up, and not refused */
	progress_function *warn; /* of that */
};

/* Reads the images that follow the description ABOUT into DIR, and fills in SNAPSHOT. */
int snapshot_receive(struct arrival *arrival, const struct json *about, int dir,
		     struct snapshot *snapshot, struct error *err);
