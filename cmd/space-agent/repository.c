#include "repository.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "filestream/gitignore.h"
#include "store/digest.h"
#include "tools.h"

#define KEY_DIGITS 12
#define MAX_GIT_OUTPUT (256 * MIB)
#define GITLINK_MODE "160000 "

int git_run(const struct repository *repository, const char *const *arguments,
	    const struct child_options *options, struct buf *output, struct error *err)
{
	struct child_options complete = options ? *options : (struct child_options){ 0 };
	autolist struct list argv = { 0 };
	autobuf struct buf unused = { 0 };

	list_add_all(&argv, "git", "-C", repository->top, "--no-replace-objects",
		     "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c",
		     "core.fsmonitor=false", "-c", "core.splitIndex=false", "-c",
		     "core.safecrlf=false");
	if (repository->is_private) {
		add_option(&argv, "--git-dir", repository->git_dir);
		add_option(&argv, "--work-tree", repository->top);
	}
	list_extend(&argv, arguments);
	complete.prepare = complete.prepare ? complete.prepare : ignore_hangup;
	complete.max_output = complete.max_output ? complete.max_output : MAX_GIT_OUTPUT;
	return child_run(LIST_ARGV(argv), &complete, output ? output : &unused, err);
}

char *git_output(const struct repository *repository, const char *const *arguments,
		 const struct child_options *options, struct error *err)
{
	autobuf struct buf output = { 0 };

	if (git_run(repository, arguments, options, &output, err) < 0)
		return NULL;
	return copy_bytes(buf_string(&output), output.size - ends_with(buf_string(&output), "\n"));
}

char *git_resolve(const struct repository *repository, const char *revision)
{
	return git_output(repository, ARGV("rev-parse", "--quiet", "--verify", revision), NULL,
			  NULL);
}

bool git_is_ancestor(const struct repository *repository, const char *older, const char *newer)
{
	return git_run(repository, ARGV("merge-base", "--is-ancestor", older, newer), NULL, NULL,
		       NULL) == 0;
}

int git_list_nested(const struct repository *repository, const char *tree, struct list *paths,
		    struct error *err)
{
	autobuf struct buf entries = { 0 };

	if (git_run(repository, ARGV("ls-tree", "-r", "-d", "-z", tree), NULL, &entries, err) < 0)
		return -1;
	for (const char *entry = buf_string(&entries); *entry; entry += strlen(entry) + 1)
		if (starts_with(entry, GITLINK_MODE) && strchr(entry, '\t'))
			list_add(paths, strchr(entry, '\t') + 1);
	return 0;
}

char *scratch_create(const struct repository *repository, struct error *err)
{
	/* If this process is killed, `git gc` removes a directory with such a name. */
	autofree char *path = format_string("%s/tmp_objdir-space-XXXXXX", repository->objects_dir);

	if (mkdtemp(path))
		return take(path);
	error_set_errno(err, "cannot create a directory in %s", repository->objects_dir);
	return NULL;
}

void scratch_remove(char **path)
{
	if (*path)
		tree_remove(AT_FDCWD, *path, NULL);
	free_pointer(path);
}

char *state_ref(const char *sandbox_id, const char *name)
{
	return format_string("refs/space-agent/%s/%s", sandbox_id, name);
}

char *repository_key(const struct repository *repository)
{
	char digest[DIGEST_SIZE] = "";

	digest_of_text(repository->top, digest, NULL);
	return copy_bytes(digest, KEY_DIGITS);
}

/* Replaces `top`, which is any directory in the working tree, and fills in the other host paths. */
static int locate(struct repository *repository, struct error *err)
{
	autofree char *output =
		git_output(repository,
			   ARGV("rev-parse", "--path-format=absolute", "--show-toplevel",
				"--git-dir", "--git-path", "objects"),
			   NULL, err);
	autolist struct list paths = { 0 };

	if (!output)
		return fail_context(err, "%s", repository->top);
	list_split(&paths, output, "\n");
	if (paths.count != 3)
		return fail(err, STATUS_INVALID,
			    "%s: this needs git 2.34 or later, and a path with no line break",
			    repository->top);
	free(repository->top);
	repository->top = copy_string(paths.items[0]);
	repository->git_dir = copy_string(paths.items[1]);
	repository->objects_dir = copy_string(paths.items[2]);
	return 0;
}

static bool contains(const char *dir, const char *path)
{
	autofree char *real = path_resolve(path);

	return same(dir, "/") || (starts_with(real, dir) && strchr("/", real[strlen(dir)]));
}

static int open_private(struct repository *repository, struct error *err)
{
	const char *home = getenv("HOME"), *state = getenv("XDG_STATE_HOME");
	autofree char *key = repository_key(repository);
	autofree char *head = format_string("%s/HEAD", repository->top);
	autofree char *objects = format_string("%s/objects", repository->top);
	autobuf struct buf ignored = { 0 };

	if (!home || *home != '/')
		return fail(err, STATUS_INVALID, "%s is not a repository, and HOME is not set",
			    repository->top);
	if (file_exists(AT_FDCWD, head) && file_exists(AT_FDCWD, objects))
		return fail(err, STATUS_INVALID, "%s is a bare repository; give a clone of it",
			    repository->top);
	repository->is_private = true;
	repository->git_dir =
		state && *state == '/'
			? format_string("%s/space/agents/%s.git", state, key)
			: format_string("%s/.local/state/space/agents/%s.git", home, key);
	repository->objects_dir = format_string("%s/objects", repository->git_dir);
	if (contains(repository->top, home) || contains(repository->top, repository->git_dir))
		return fail(
			err, STATUS_INVALID,
			"%s includes your home directory, with its keys; give the directory of a project",
			repository->top);

	autofree char *info = format_string("%s/info", repository->git_dir);
	autoclose int dir =
		dir_create(AT_FDCWD, info, 0700, err) < 0 ? -1 : dir_open(AT_FDCWD, info, err);

	if (dir < 0 || file_exists(dir, "exclude"))
		return dir < 0 ? -1 : 0;
	/* Such a directory may have no .gitignore to keep the usual file of credentials out. */
	buf_add_string(&ignored, ".env\n.env.*\n");
	if (git_run(repository, ARGV("init", "--quiet", "--template=", "--initial-branch=main"),
		    NULL, NULL, err) < 0)
		return -1;
	return file_replace(dir, "exclude", &ignored, DURABLE, err);
}

int repository_open(const char *dir, struct repository *repository, struct error *err)
{
	autoclose int exists = dir_open(AT_FDCWD, dir, err);
	autofree char *real = path_resolve(dir);
	const char *home = getenv("HOME");

	*repository = (struct repository){ .top = copy_string(real) };
	if (exists < 0)
		return -1;
	if (!utf8_valid(real))
		return fail(err, STATUS_INVALID, "%s: the path is not valid UTF-8", real);
	if (path_is_in_git_repository(real) && locate(repository, err) < 0)
		return -1;
	/* A repository for the settings in the home directory is not the project's. */
	if (repository->git_dir && home && contains(repository->top, home)) {
		repository_free(repository);
		repository->top = copy_string(real);
	}
	if (repository->git_dir && !same(repository->top, real) &&
	    git_run(repository, ARGV("check-ignore", "--quiet", real), NULL, NULL, NULL) == 0)
		return fail(
			err, STATUS_INVALID,
			"the repository %s ignores %s; to work on that directory, run `git init` in it",
			repository->top, real);
	if (!repository->git_dir && open_private(repository, err) < 0)
		return -1;
	repository->guest_dir = format_string(WORKSPACE_DIR "/%s", basename(repository->top));
	return 0;
}

int repository_open_nested(const struct repository *parent, const char *path,
			   struct repository *repository, struct error *err)
{
	autofree char *top = format_string("%s/%s", parent->top, path);
	autofree char *git_entry = format_string("%s/.git", top);

	*repository =
		(struct repository){ .top = copy_string(top),
				     .guest_dir = format_string("%s/%s", parent->guest_dir, path) };
	if (!file_exists(AT_FDCWD, git_entry))
		return 0;
	if (locate(repository, err) < 0)
		return -1;
	/* Otherwise the path has a symbolic link, or the entry .git is not a repository. */
	return same(repository->top, top);
}

void repository_free(struct repository *repository)
{
	free(repository->top);
	free(repository->git_dir);
	free(repository->objects_dir);
	free(repository->guest_dir);
	*repository = (struct repository){ 0 };
}
