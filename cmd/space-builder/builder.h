/*
 * Declarations that the files of space-builder share.
 *
 * A "name" here is what a client of E2B's API calls a template: NAME or NAME:TAG, without the
 * suffix of api/scoped_template.h. A template that has the caller's suffix is one of its "own"
 * templates.
 */
#pragma once

#include "../space-template/build.h"
#include "api/build_record.h"
#include "api/scoped_template.h"
#include "base/text.h"
#include "store/caller.h"
#include "json/build.h"

/* This field of a release's configuration holds the variables of its build's ENV steps. */
#define BUILD_ENV_FIELD "build_env"

struct builder {
	struct store store;
	struct scope scope; /* the caller's */
	const char *operand;
	struct json *input; /* from stdin, for the verbs that read it */
	int records;	    /* the tenant's directory of build records */
};

/* A verb prints its result as JSON. */
typedef int builder_verb(struct builder *builder, struct error *err);

/* names.c */

builder_verb verb_find;
/* Returns the reference of the caller's own template NAME, whether or not it exists. */
char *own_reference(const struct builder *builder, const char *name);
/* Returns NAME without any tag and suffix. The caller frees the results of both functions. */
char *bare_name(const struct builder *builder, const char *name);
bool release_was_built(const struct template_release *release);
/* Finds the template release from which a sandbox of the template NAME starts. */
int find_release(const struct builder *builder, const char *name, struct template_release *release,
		 struct error *err);
/* Sets ID to the build ID of a release that has no build record. */
void derive_build_id(const char *digest, char id[ID_SIZE]);

/* records.c */

builder_verb verb_create, verb_log;
/* Returns a descriptor that holds the lock on the tenant's records and on its own templates. */
int records_lock(const struct builder *builder, struct error *err);
/* Returns the name of the lock that is held while the build ID runs. The caller frees it. */
char *running_lock_name(const char *id);
/* Loads a record of the caller's scope, and adds its `status`. */
struct json *record_load(const struct builder *builder, const char *id, struct error *err);
/* Returns an array of such records, oldest first: those of the bare NAME, or all if it is null. */
struct json *records_load(const struct builder *builder, const char *name);
/* Merges CHANGES into the record, and takes ownership of them. Needs records_lock(). */
int record_change(const struct builder *builder, const char *id, struct json *changes,
		  struct error *err);

/* catalog.c */

builder_verb verb_ls, verb_show;
/* Sets ID to that of the newest of the RECORDS that has given the release DIGEST. */
void build_id_of(const struct json *records, const char *digest, char id[ID_SIZE]);

/* tags.c */

builder_verb verb_tag, verb_untag, verb_rm;
/* Prepares to set the TAG of the caller's own template NAME. *REFERENCE is for the caller to free.
 */
int own_target(const struct builder *builder, const char *name, const char *tag, char **reference,
	       struct template_target *target, struct error *err);

/* uploads.c */

builder_verb verb_upload, verb_uploaded;
/* Sets STEP_ID to the build step that holds the upload HASH, and pins it. */
bool upload_find(const struct store *store, const char *hash, char step_id[DIGEST_SIZE]);

/* worker.c */
builder_verb verb_start;

/* run_build.c: runs the build that builder->input describes, and records its outcome. */
void run_build(struct builder *builder, const struct json *record);

/* steps.c */

/* One build, which has a single stage. */
struct api_build {
	struct build engine;
	struct build_stage stage;
	struct list known_users; /* those that are known to exist on the stage's disk */
};

/* Installs the tools that E2B's clients expect, and makes `user` the stage's user. */
int steps_prepare_base(struct api_build *build, struct error *err);
/* Carries out one of the `steps` of E2B's request, which is described by LABEL in the log. */
int steps_run(struct api_build *build, const struct json *step, const char *label,
	      struct error *err);
/* Sets ARGV to run the shell COMMAND as E2B does. */
void login_shell_argv(const char *command, bool in_home, struct list *argv);
/* Returns the usual home directory of the stage's user. The caller frees it. */
char *stage_home(const struct build_stage *stage);

/* copy_step.c: ARGUMENTS are the source, the destination, and optionally an owner and a mode. */
int copy_step_run(struct api_build *build, const struct list *arguments, const char *hash,
		  struct error *err);
