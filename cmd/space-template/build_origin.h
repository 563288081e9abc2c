/*
 * The files that COPY, ADD and RUN --mount read. They are in a build context on the host, or on
 * the disk of a build stage, a template or an image, which a VM of its own then serves.
 */
#pragma once

#include "build.h"
#include "filestream/selection.h"

#define MAX_SOURCES 100000

struct copy_origin {
	struct build *build;
	const struct build_context *context; /* null if the files are on the disk of `stage` */
	struct build_stage stage;
	struct build_vm vm; /* booted when it is first needed */
	size_t search_cost;
	struct buf described, copied; /* the context's files, before the step and after each copy */
};

/* A file or a tree in an origin. The patterns are those of struct tree_selection. */
struct origin_files {
	const char *path; /* clean */
	const char *only;
	const struct ignore *excluded;
	bool unpacks; /* a tar archive in a context is extracted */
};

struct copy_target {
	const struct sandbox_ref *vm;
	const char *path;	  /* absolute; ends in '/' if it must be a directory */
	const char *owner, *mode; /* either may be empty */
	bool is_exact;		  /* a new PATH gets the attributes of a source directory */
};

/* FROM is the value of --from, or empty for the build context. Close ORIGIN also after a failure.
 */
int origin_open(struct copy_origin *origin, struct task *task, const char *from, struct error *err);
void origin_close(struct copy_origin *origin);
/* Adds to PATHS what PATTERN matches, which may be nothing. A plain path is added as it is. */
int origin_match(struct copy_origin *origin, const char *pattern, struct list *paths,
		 struct error *err);
/* Makes the FILES in a context part of origin_identity(). Fails if they are missing. */
int origin_describe(struct copy_origin *origin, const struct origin_files *files,
		    struct error *err);
/* Returns a text for a recipe, which changes whenever the described files do. */
const char *origin_identity(struct copy_origin *origin);
int origin_copy(struct copy_origin *origin, const struct origin_files *files,
		const struct copy_target *target, struct error *err);
/*
 * Closes the VM. Fails unless the files were copied as they were described, because the step would
 * be cached under the key of other contents.
 */
int origin_finish(struct copy_origin *origin, struct error *err);

/* build_send.c */

/*
 * Starts the copy of one source. NAME is its name, or null for a directory or an archive, of which
 * only the contents are copied.
 */
int copy_begin(struct guest_call *guest_call, const struct copy_target *target, const char *name,
	       struct error *err);
/* Returns whether a source that is not a directory is excluded by its NAME. */
bool copy_excludes_file(const struct ignore *excluded, const char *name);
/* Copies the file or tree at the host path selection->top, under the name NAME. */
int copy_from_host(const struct tree_selection *selection, const char *name, bool unpacks,
		   const struct copy_target *target, struct error *err);
/* Adds to RECIPE a digest of all that copy_from_host() would send, except for times and owners. */
int copy_describe(const struct tree_selection *selection, struct buf *recipe, struct error *err);
