#include "guest_work.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"
#include "tools.h"

#define MAX_LISTING (64 * KIB)
#define MAX_SUFFIX 100
#define LEFT_OUT "left-out "
#define MISSING "missing\n"
#define GIT_MEMORY (2 * GIB)
#define GIT_CPU_SECONDS 600
/* A small pack can hold a tree that repeats itself into billions of files. */
#define MAX_PATH_LIST (256 * MIB)

void limit_resources(void)
{
	ignore_hangup();
	setrlimit(RLIMIT_DATA, &(struct rlimit){ GIT_MEMORY, GIT_MEMORY });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ GIT_CPU_SECONDS, GIT_CPU_SECONDS });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
}

static bool is_object_id(const char *text)
{
	return is_hex(text, 40) || is_hex(text, 64);
}

/* A line is a commit's ID, followed on all but the first line by a space and a name. */
static bool read_line(char *line, struct guest_work *work)
{
	char *name = line;
	const char *commit = strsep(&name, " ");

	if (!is_object_id(commit) || work->commits.count == MAX_WORK_ITEMS ||
	    (work->commits.count ? !name || !consists_of(name, ALPHANUMERICS "_+-", MAX_SUFFIX)
				 : name != NULL))
		return false;
	list_add(&work->commits, commit);
	list_adopt(&work->suffixes, name ? format_string("+%s", name) : copy_string(""));
	return true;
}

int guest_work_list(const struct attempt *attempt, const struct repository *repository,
		    struct guest_work *work, struct error *err)
{
	autobuf struct buf output = { 0 };
	autolist struct list lines = { 0 };

	if (attempt_run_script(attempt, repository, ARGV("list"),
			       &(struct child_options){ .max_output = MAX_LISTING }, &output,
			       err) < 0)
		return -1;
	if (same(buf_string(&output), MISSING))
		return repository == attempt->repository
			       ? fail(err, STATUS_FAILED, "%s/.git has been removed",
				      repository->guest_dir)
			       : 0;
	list_split(&lines, buf_string(&output), "\n");
	items_each(line, lines.items, lines.count) {
		if (starts_with(*line, LEFT_OUT))
			work->left_out = work->left_out ? work->left_out
							: copy_string(*line + strlen(LEFT_OUT));
		else if (!read_line(*line, work))
			return fail(err, STATUS_FAILED,
				    "the guest's list of commits is invalid, or has more than %d",
				    MAX_WORK_ITEMS);
	}
	return work->commits.count
		       ? 0
		       : fail(err, STATUS_FAILED, "the guest's list of commits is empty");
}

void guest_work_free(struct guest_work *work)
{
	list_free(&work->commits);
	list_free(&work->suffixes);
	free_pointer(&work->left_out);
}

static int download_pack(const struct attempt *attempt, const struct repository *repository,
			 const struct list *wanted, const struct list *known, const char *path,
			 struct error *err)
{
	autoclose int file = file_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, err);
	autolist struct list arguments = { 0 };

	list_add(&arguments, "pack");
	list_append(&arguments, wanted);
	items_each(commit, known->items, known->count)
		list_adopt(&arguments, format_string("^%s", *commit));
	if (file < 0 || attempt_run_script(attempt, repository, LIST_ARGV(arguments),
					   &(struct child_options){
						   .output_file = &file,
						   .max_output = json_number(attempt->sandbox,
									     "disk_bytes", 0) },
					   NULL, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, path, err);
}

static int check_commit(const struct repository *repository, const char *commit,
			const struct child_options *quarantine, struct error *err)
{
	autofree char *type =
		git_output(repository, ARGV("cat-file", "-t", commit), quarantine, NULL);
	autoclose int nothing = file_open(AT_FDCWD, "/dev/null", O_WRONLY, err);
	struct child_options discarding = *quarantine;

	discarding.output_file = &nothing;
	discarding.max_output = MAX_PATH_LIST;
	if (!same_or_null(type, "commit"))
		return fail(err, STATUS_FAILED, "%s is missing, or is not a commit", commit);
	if (nothing < 0 ||
	    git_run(repository, ARGV("rev-list", "--objects", "--quiet", commit, "--not", "--all"),
		    quarantine, NULL, err) < 0)
		return -1;
	return git_run(repository, ARGV("ls-tree", "-r", "-t", commit), &discarding, NULL, err) < 0
		       ? fail_context(err, "the commit has too many files")
		       : 0;
}

static int move_into_repository(const struct repository *repository, const char *scratch,
				const char *pack_id, struct error *err)
{
	/* A pack counts once its index is there, so that comes last. */
	static const char *const suffixes[] = { "pack", "idx" };
	autofree char *pack_dir = format_string("%s/pack", repository->objects_dir);

	if (dir_create(AT_FDCWD, pack_dir, 0777, err) < 0)
		return -1;
	items_each(suffix, &suffixes[0], COUNT(suffixes)) {
		autofree char *from = format_string("%s/pack/guest.%s", scratch, *suffix);
		autofree char *to = format_string("%s/pack-%s.%s", pack_dir, pack_id, *suffix);

		/* Other users of a shared repository must be able to read it, as they can the rest.
		 */
		if (chmod(from, 0444) < 0 || rename(from, to) < 0)
			return fail_errno(err, "cannot create %s", to);
	}
	return file_sync(AT_FDCWD, pack_dir, err);
}

static int fetch_commits(const struct attempt *attempt, const struct repository *repository,
			 const struct list *wanted, const struct list *known, struct error *err)
{
	autoscratch char *scratch = scratch_create(repository, err);

	if (!scratch)
		return -1;

	autofree char *pack_dir = format_string("%s/pack", scratch);
	autofree char *pack = format_string("%s/guest.pack", pack_dir);
	autofree char *alternate = format_string("GIT_ALTERNATE_OBJECT_DIRECTORIES=%s", scratch);
	/* In a partial clone, git would ask a remote for any missing object that the guest names.
	 */
	const struct child_options limited = { .environment = ARGV("GIT_NO_LAZY_FETCH=1"),
					       .prepare = limit_resources };
	const struct child_options quarantine = { .environment =
							  ARGV("GIT_NO_LAZY_FETCH=1", alternate),
						  .prepare = limit_resources };

	if (dir_create(AT_FDCWD, pack_dir, 0700, err) < 0 ||
	    download_pack(attempt, repository, wanted, known, pack, err) < 0)
		return -1;

	autofree char *pack_id =
		git_output(repository, ARGV("index-pack", "--strict", pack), &limited, err);

	if (!pack_id)
		return fail_context(err, "git refuses the guest's objects");
	items_each(commit, wanted->items, wanted->count)
		if (check_commit(repository, *commit, &quarantine, err) < 0)
			return fail_context(err, "git refuses the guest's objects");
	return move_into_repository(repository, scratch, pack_id, err);
}

int guest_work_fetch(const struct attempt *attempt, const struct repository *repository,
		     const struct guest_work *work, struct error *err)
{
	autofree char *prefix = state_ref(attempt_id(attempt), "");
	autofree char *recorded = git_output(
		repository, ARGV("for-each-ref", "--format=%(objectname)", prefix), NULL, err);
	autolist struct list known = { 0 };
	autolist struct list wanted = { 0 };

	if (!recorded)
		return -1;
	list_split(&known, recorded, "\n");
	items_each(commit, work->commits.items, work->commits.count)
		if (!list_has(&known, *commit))
			list_add(&wanted, *commit);
	return wanted.count ? fetch_commits(attempt, repository, &wanted, &known, err) : 0;
}
