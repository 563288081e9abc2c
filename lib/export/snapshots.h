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

void lineage_free(struct lineage *lineage);

struct departure {
	struct writer writer;
	const struct store *store;
	struct lineage lineage;
	struct list kernels; /* as for kit_send() */
	bool skips_unreadable;
	bool memory_dropped;	/* from the last snapshot that was checked */
	struct skipped skipped; /* of the last disk that was sent */
};

#define autodeparture CLEANUP(departure_free)

void departure_free(struct departure *departure);

/*
 * Comes before snapshot_send(), so that damage is never passed on as good memory. Such memory is an
 * error; or, if what is unreadable may be skipped, it is dropped from SNAPSHOT with a warning.
 */
int snapshot_check_memory(struct departure *departure, int dir, const char *name,
			  struct snapshot *snapshot, struct error *err);
/* Of the images in DIR. NAME is a checkpoint's, or null. */
int snapshot_send(struct departure *departure, int dir, const char *name,
		  const struct snapshot *snapshot, struct error *err);

struct arrival {
	struct reader *reader;
	struct kits *kits;
	struct lineage lineage;
	struct resources size; /* a disk of 0 is of any size */
	bool cold;	       /* memory that cannot run here is given up, and not refused */
	bool memory_dropped;   /* from the last snapshot that was received, here or by the export */
};

/*
 * Reads the images that follow the description ABOUT into DIR, and fills in SNAPSHOT. Memory that
 * is dropped is reported as a warning.
 */
int snapshot_receive(struct arrival *arrival, const struct json *about, int dir,
		     struct snapshot *snapshot, struct error *err);
