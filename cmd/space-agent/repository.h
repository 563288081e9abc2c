/*
 * A git repository on the host, and the git commands that are run on it. None of them runs a hook,
 * or changes the user's index or files.
 */
#pragma once

#include "base/child.h"
#include "base/list.h"
#include "base/process.h"

/* In the guest, each repository is in this directory. */
#define WORKSPACE_DIR "/workspace"

/* The environment for the commits that are ours. The user may have no identity configured. */
#define OUR_IDENTITY \
	"GIT_AUTHOR_NAME=space-agent", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=space-agent", \
		"GIT_COMMITTER_EMAIL="

struct repository {
	char *top; /* of the working tree */
	char *git_dir, *objects_dir;
	char *guest_dir;
	bool is_private; /* the directory is not a repository, so this one is kept elsewhere */
};

#define autorepository CLEANUP(repository_free)

/* Finds the repository that contains DIR, or else creates a private one for DIR. */
int repository_open(const char *dir, struct repository *repository, struct error *err);
/*
 * Opens the submodule, or other repository, at PATH within PARENT. Returns 1, or 0 if it is not
 * checked out.
 */
int repository_open_nested(const struct repository *parent, const char *path,
			   struct repository *repository, struct error *err);
void repository_free(struct repository *repository);

/* Returns a short hash of the repository's path, for the caller to free. */
char *repository_key(const struct repository *repository);

/* Runs git with the ARGUMENTS. OPTIONS and OUTPUT may be null. */
int git_run(const struct repository *repository, const char *const *arguments,
	    const struct child_options *options, struct buf *output, struct error *err);
/* Returns what git prints, without the last newline, or NULL. The caller frees the result. */
char *git_output(const struct repository *repository, const char *const *arguments,
		 const struct child_options *options, struct error *err);
/* Returns the object ID of REVISION, or NULL if there is none. The caller frees the result. */
char *git_resolve(const struct repository *repository, const char *revision);
bool git_is_ancestor(const struct repository *repository, const char *older, const char *newer);
/* Adds the paths at which the commit or tree has a submodule or a nested repository. */
int git_list_nested(const struct repository *repository, const char *tree, struct list *paths,
		    struct error *err);

/* A directory for temporary files, on the file system of the repository's objects. */
char *scratch_create(const struct repository *repository, struct error *err);
void scratch_remove(char **path);
#define autoscratch CLEANUP(scratch_remove)

/*
 * Returns the name of a ref that keeps the state of one sandbox, for the caller to free. BASE_REF
 * is what was last sent to it. For the branch with a given suffix, PULLED_REF and that suffix is
 * the guest's commit that was last pulled, and BRANCH_REF and that suffix is what the branch
 * became.
 */
char *state_ref(const char *sandbox_id, const char *name);
#define BASE_REF "base"
#define PULLED_REF "pulled"
#define BRANCH_REF "branch"
