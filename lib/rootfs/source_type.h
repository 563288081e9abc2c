/* The operations that differ between the types of source. Private to lib/rootfs. */
#pragma once

#include "rootfs/source.h"

#define OCI_LAYOUT_PREFIX "oci:"
#define OCI_ARCHIVE_PREFIX "oci-archive:"

struct unpack_params {
	int tree; /* an empty directory to fill; unpack() may substitute another descriptor */
	struct json *config;
	progress_function *progress;
	int to;	       /* the directory for the disk image */
	bool has_disk; /* output: unpack() has created the disk image too */
};

struct source_type {
	const char *name; /* sources with the same name and content_digest are identical */
	const char *prefix;
	bool accepts_tag; /* a :TAG may follow its path */
	/* Sets the source's content_digest. */
	int (*identify)(struct source *source, struct error *err);
	int (*unpack)(struct source *source, struct unpack_params *params, struct error *err);
	/* For a source that is read in place; called once the disk image exists. May be null. */
	int (*check_unchanged)(struct source *source, struct error *err);
};

/* Sets the source's type, location and tag from TEXT. In source_type.c. */
void source_classify(struct source *source, const char *text);
/* Fails if TREE holds a container image, and not a root filesystem. In source_type.c. */
int source_check_not_image(int tree, bool archived, struct error *err);
/* Returns the type of archive that has this PREFIX, or NULL. In source_type.c. */
const struct source_type *source_archive_type(const char *prefix);

/* For a served tool: receives the source TEXT from the client, and identifies it. In
 * source_client.c. */
int source_receive(struct source *source, const char *text, struct error *err);

/* source_input.c */

int source_open_staging(struct source *source, struct error *err);
/* Creates the directory NAME in the source's staging directory, and returns its descriptor. */
int source_create_work_dir(struct source *source, const char *name, struct error *err);
/* Opens the source's location read-only, with these additional flags of open(2). */
int source_open_location(struct source *source, int flags, struct error *err);
/* The identify() operation for archives. */
int source_identify_file(struct source *source, struct error *err);
/* Sets the content_digest of an archive that is open. */
int source_digest_file(struct source *source, struct error *err);
/* Extracts into TREE the same file that was identified. Fails if the file has changed. */
int source_extract_file(struct source *source, int tree, struct error *err);
int source_fail_changed(struct error *err);
int source_fail_terminal(struct error *err);
