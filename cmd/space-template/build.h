/*
 * Declarations that the files of `space-template build` share.
 *
 * A Dockerfile is divided into build stages. RUN, COPY and ADD change the stage's disk, so each of
 * them is a step: it is carried out in a VM, and the resulting disk is saved in the build cache.
 * The other instructions only change the stage's settings.
 *
 * The instructions are first evaluated without running any step, to find all that is wrong with
 * them. The check and the build share their code, so the check accepts exactly what can be built.
 */
#pragma once

#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"
#include "filestream/client_files.h"
#include "rootfs/registry.h"
#include "sandbox/batch.h"
#include "sandbox/guest_service.h"
#include "verbs.h"

/* One stage of a Dockerfile, as far as it has been built. */
struct build_stage {
	const struct instruction *from, *end;
	char *name; /* after AS, or null */
	bool built;
	bool has_unknown_base; /* in a check: the settings that it inherits are not known */

	char *path;	      /* where its disk is in the store: a release or a step */
	char id[DIGEST_SIZE]; /* the ID of that release or step */
	struct resources size;
	struct list env, arguments;
	struct list shell;    /* empty unless SHELL has set it */
	struct list triggers; /* its ONBUILD instructions, for builds that start from it */
	struct list ignored;  /* the names of its settings that have no effect */
	struct list entrypoint, cmd;
	bool has_own_cmd; /* a CMD of this stage has replaced that of its base */
	char *user, *workdir;
	/* WORKDIR directories for the next step to create, as pairs of items: owner, path. */
	struct list pending_dirs;
};

/* A VM that has booted from a build stage's disk. */
struct build_vm {
	struct sandbox_batch batch;
	struct sandbox_ref target;
	char step_id[DIGEST_SIZE]; /* the step that its disk matches; empty without a VM */
};

/* The operand CONTEXT, or a --build-context. It is a directory unless `image` is set. */
struct build_context {
	char *name; /* null for the operand */
	char *path; /* absolute, without symlinks, and empty for "/" */
	struct ignore ignore;
	char *image; /* a source as for `space-template import` */
	bool is_used;
	struct staging upload; /* holds `path` if the directory is a client's */
};

/* A value for RUN --mount=type=secret. */
struct build_secret {
	char *id;
	int value; /* a memfd, so that no child process inherits the value in its memory */
	bool is_placeholder, is_used;
};

enum build_pass {
	PASS_CHECK_OFFLINE, /* knows only the container images that are cached */
	PASS_CHECK,	    /* fetches container images */
	PASS_BUILD,
};

struct build {
	struct job *job;
	const struct store *store;
	struct template_target target;
	const char *dockerfile_name; /* for messages */
	struct dockerfile file;
	struct build_context context;
	struct build_context *named_contexts;
	size_t named_context_count;
	struct build_secret *secrets;
	size_t secret_count;

	enum build_pass pass;
	struct problems problems;
	bool lacks_image; /* PASS_CHECK_OFFLINE has met an image that must be fetched */
	struct list fetched_images;
	const struct registry_access *registry_access; /* null except for an API client's build */

	struct list globals;	    /* the ARG values before the first FROM */
	struct list used_arguments; /* the --build-arg names that have had an effect */
	struct list ignored;	    /* what has had no effect, in any stage */
	struct build_stage *stages;
	size_t stage_count;

	struct sandbox model; /* the record for each VM, except for its size */
	struct supervisor_limits limits;
	struct build_vm vm;
	struct list saved_caches; /* the keys of the cache mounts that this build has saved */
	bool error_has_line;	  /* the error message already has a line number */
};

/* build.c */

/* Prepares the sandbox record from which every VM of the build is created. */
int build_create_model(struct build *build, struct error *err);
void build_free(struct build *build);

/* build_release.c */

/*
 * Sets DIGEST to a pinned template release with the stage's disk and the settings in CONFIG. The
 * release of an identical earlier build is reused.
 */
int build_release_ensure(const struct build *build, const struct build_stage *stage,
			 struct json *config, char digest[DIGEST_SIZE], struct error *err);

/* build_stages.c */

/* Evaluates the target stage and those that it depends on, starting afresh. Returns that stage. */
struct build_stage *build_stages_run(struct build *build, enum build_pass pass, struct error *err);
void build_stages_free(struct build *build);
/* Returns the stage before LIMIT that has this name or number, or NULL. */
struct build_stage *build_stage_named(const struct build *build, const char *name,
				      const struct build_stage *limit);
/* Builds STAGE, and the stages that it depends on. Does nothing if STAGE is already built. */
int build_stage_run(struct build *build, struct build_stage *stage, struct error *err);
void build_stage_free(struct build_stage *stage);

/* build_base.c */

/*
 * Initializes STAGE from ORIGIN, the operand of FROM or of --from. ORIGIN names a --build-context
 * that is an image, a stage before LIMIT, `scratch`, a template or an OCI image.
 */
int build_stage_start(struct build *build, const char *origin, const struct build_stage *limit,
		      struct build_stage *stage, struct error *err);

/* build_task.c */

/* One instruction that is being carried out, with the variables that it can expand. */
struct task {
	struct build *build;
	struct build_stage *stage; /* null before the first FROM */
	const struct instruction *instruction;
	struct list variables;
	bool is_uncertain; /* it has used a variable that an unknown base may set */
};

/* Returns a new string: WORD with variables expanded and quotes removed. Returns NULL on error. */
char *task_expand(struct task *task, const char *word, struct error *err);
/*
 * Returns the expanded value of the flag NAME, which is empty if it was not given. NULL is an
 * error.
 */
char *task_flag(struct task *task, const char *name, struct error *err);
/* Leaves *VALUE unchanged if the flag was not given. */
int task_boolean_flag(struct task *task, const char *name, bool *value, struct error *err);
/* Returns the guest path PATH, resolved against WORKDIR and without "." or ".." components. */
char *task_path(const struct task *task, const char *path);
/*
 * Adds the instruction's line to ERR. A check then records the problem and returns 0, so that the
 * caller goes on to find more. A build returns -1.
 */
int task_fail(struct task *task, struct error *err);

typedef int instruction_function(struct task *task, struct error *err);

/* build_instructions.c */
instruction_function do_env, do_arg, do_workdir, do_user, do_shell, do_onbuild, do_metadata;
instruction_function do_cmd, do_entrypoint;
instruction_function do_run;  /* build_run.c */
instruction_function do_copy; /* build_copy.c */

/* build_steps.c */

/*
 * An operation that changes a disk. Its recipe is a text that describes all its inputs. Two steps
 * with the same recipe on the same disk are assumed to give the same result.
 */
struct step {
	struct buf recipe;
	bool runs_programs, offline;
	int (*work)(const struct sandbox_ref *target, void *context,
		    struct error *err); /* may be null */
	void *context;
};

/* Appends TEXT, which may be null, with a length prefix that keeps the recipe unambiguous. */
void recipe_add(struct buf *recipe, const char *text);
void recipe_add_list(struct buf *recipe, const struct list *texts);
/*
 * Computes the cache key of a recipe. The key includes the caller's scope, because a step can use
 * that scope's secrets and network.
 */
int recipe_key(const char *recipe, char key[DIGEST_SIZE], struct error *err);
void step_generate_id(char id[DIGEST_SIZE]);
/*
 * Applies STEP to the stage's disk, from the cache or in a VM. A check skips the step. Frees the
 * step's recipe.
 */
int step_run(struct build *build, struct build_stage *stage, struct step *step, struct error *err);
/* Creates the directories of any WORKDIR that no step has followed. */
int step_create_pending_dirs(struct build *build, struct build_stage *stage, struct error *err);
/*
 * Saves the file `disk` in the directory FROM as the step ID, and adds it to the cache under KEY.
 * CONFIG is saved with it, unless it is null.
 */
int step_save(const struct store *store, const char *key, const char *id, int from,
	      const struct json *config, struct error *err);

/* build_vm.c */

/* Boots a VM on a copy of the stage's disk, after closing any VM that is already in VM. */
int build_vm_start(struct build_vm *vm, const struct build *build, const struct build_stage *stage,
		   bool offline, struct error *err);
/* Makes the guest flush all its writes to its disk. SHUT_DOWN terminates every program first. */
int build_vm_sync(const struct build_vm *vm, bool shut_down, struct error *err);
/* Makes /run part of the disk, as it is in a container. */
int build_vm_expose_run(const struct sandbox_ref *target, struct error *err);
void build_vm_close(struct build_vm *vm);

struct copy_destination {
	const char *path, *name; /* as for SERVICE_RECEIVE */
	const char *owner, *mode;
};

/* Starts a copy into the guest. The caller then sends a tree on GUEST_CALL. */
int build_vm_begin_copy(struct guest_call *guest_call, const struct sandbox_ref *target,
			const struct copy_destination *location, struct error *err);
/* Waits for the guest to finish the copy. RESULT is what sending the tree returned. */
int build_vm_finish_copy(struct guest_call *guest_call, int result, struct error *err);

/* build_context.c */

/* Opens the build context at PATH and each --build-context, and reads their .dockerignore files. */
int contexts_open(struct build *build, const char *path, struct error *err);
/* For a client: offers the open contexts, and the images that the build may need. */
void contexts_offer(const struct build *build, struct file_offers *offers);
void contexts_free(struct build *build);
/* Returns the --build-context called NAME and marks it as used, or returns NULL. */
const struct build_context *context_use(struct build *build, const char *name);
/* Reads the file `Dockerfile` in the context, which is the default without --file. */
int context_read_dockerfile(const struct build *build, struct buf *text, struct error *err);
/*
 * Returns the host path for PATH, a clean path in the context. Symlinks cannot lead out of the
 * context. Returns NULL if the file is missing or is excluded by .dockerignore.
 */
char *context_locate(const struct build_context *context, const char *path, struct error *err);

/* build_secrets.c */

/* Reads the value of each --secret that has one, and gives the other secrets to the gateway. */
int secrets_load(struct build *build, struct error *err);
void secrets_free(struct build *build);
/* Returns the secret called ID and marks it as used, or returns NULL. */
const struct build_secret *secret_use(struct build *build, const char *id);
/* The caller wipes VALUE. */
int secret_read(const struct build_secret *secret, struct buf *value, struct error *err);

/* Writes the event for a build that has ended. FAILURE is null if it has succeeded. */
void build_report_event(const struct store *store, const char *reference,
			const struct error *failure);
