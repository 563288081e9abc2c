/*
 * Sends and receives the snapshots in an export: a sandbox's checkpoints and then its current
 * state, or a template release. Each snapshot is sent as a delta against the previous one.
 */
#pragma once

#include "snapshot/snapshot.h"
#include "transfer/assets.h"
#include "transfer/sparse_file.h"
#include "volume/attachment.h"

/* The files that the next disk, memory and volumes are deltas against. Owns their descriptors. */
struct delta_references {
	struct delta_reference disk, memory, volumes[VOLUME_DRIVES];
};

#define REFERENCE_RELEASE "release"
#define REFERENCE_BASE_SNAPSHOT "base"

void delta_references_free(struct delta_references *references);

/* The state of an export in progress. */
struct exporter {
	struct writer writer;
	const struct store *store;
	struct delta_references references;
	struct resources size;	  /* of the sandbox or the live template */
	struct list sent_kernels; /* see assets_send_modules() */
	bool skips_unreadable;
	bool memory_dropped;	       /* from the last snapshot that was checked */
	struct skipped_ranges skipped; /* of the last disk that was sent */
	struct skipped_ranges skipped_in_volumes[VOLUME_DRIVES];
};

#define autoexporter CLEANUP(exporter_free)

void exporter_free(struct exporter *exporter);

/*
 * Must be called before snapshot_send(), so that damaged memory is never exported as good. Damaged
 * memory is an error, unless skips_unreadable is set: then it is dropped from SNAPSHOT with a
 * warning.
 */
int snapshot_check_memory(struct exporter *exporter, int dir, const char *name,
			  struct snapshot *snapshot, struct error *err);
/* Sends the snapshot whose files are in DIR. NAME is the name of the checkpoint, or null. */
int snapshot_send(struct exporter *exporter, int dir, const char *name,
		  const struct snapshot *snapshot, struct error *err);

/* The state of an import in progress. */
struct importer {
	struct reader *reader;
	struct received_assets *assets;
	struct delta_references references;
	struct resources size;	   /* a disk size of 0 means any size */
	const struct scope *scope; /* of the sandbox; null for a template */
	bool cold;		   /* drop memory that cannot run here, instead of failing */
	bool memory_dropped;	   /* from the last snapshot, by this import or by the export */
};

/*
 * Reads the files that follow DESCRIPTION into DIR, and fills in SNAPSHOT. Dropped memory is
 * reported as a warning.
 */
int snapshot_receive(struct importer *importer, const struct json *description, int dir,
		     struct snapshot *snapshot, struct error *err);
