#include "send.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "tools.h"

#define SHA256_DIGITS 64

static int write_file(int dir, const char *name, const char *text, struct error *err)
{
	autobuf struct buf contents = { 0 };

	buf_add_string(&contents, text);
	return file_replace(dir, name, &contents, UNSYNCED, err);
}

static void add_setting(struct buf *config, const struct repository *repository, const char *key,
			const char *fallback)
{
	autofree char *name = format_string("user.%s", key);
	autofree char *value = git_output(repository, ARGV("config", name), NULL, NULL);

	buf_printf(config, "\t%s = \"", key);
	for (const char *at = value && *value ? value : fallback; *at && *at != '\n'; at++)
		buf_printf(config, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
	buf_add_string(config, "\"\n");
}

static int write_config(int git_dir, const struct snapshot *snapshot, struct error *err)
{
	const bool is_sha256 = strlen(snapshot->commit) == SHA256_DIGITS;
	autobuf struct buf config = { 0 };

	buf_printf(&config, "[core]\n\trepositoryformatversion = %d\n%s", is_sha256,
		   is_sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
	buf_add_string(&config, "[submodule]\n\tactive = .\n[user]\n");
	add_setting(&config, &snapshot->repository, "name", "space-agent");
	add_setting(&config, &snapshot->repository, "email", "space-agent@localhost");
	return file_replace(git_dir, "config", &config, UNSYNCED, err);
}

/* Writes the branches and the tags, and adds their objects to REVISIONS. */
static int write_refs(int git_dir, const struct snapshot *snapshot, struct buf *revisions,
		      struct error *err)
{
	const struct repository *repository = &snapshot->repository;
	autofree char *branch =
		git_output(repository, ARGV("symbolic-ref", "--quiet", "HEAD"), NULL, NULL);
	autofree char *all = git_output(repository,
					ARGV("for-each-ref", "--format=%(objectname) %(refname)",
					     "refs/heads", "refs/tags"),
					NULL, err);
	autofree char *head =
		branch ? format_string("ref: %s\n", branch) : format_string("%s\n", snapshot->head);
	autolist struct list lines = { 0 };
	autobuf struct buf refs = { 0 };

	if (!all)
		return -1;
	list_split(&lines, all, "\n");
	items_each(line, lines.items, lines.count) {
		const int id_length = (int)strcspn(*line, " ");
		const char *name = *line + id_length + 1;

		/* An agent has no business with the work of other attempts. */
		if (starts_with(name, "refs/heads/" BRANCH_PREFIX) && !same_or_null(name, branch))
			continue;
		buf_printf(&refs, "%s\n", *line);
		buf_printf(revisions, "%.*s\n", id_length, *line);
	}
	if (dir_create(git_dir, "refs", 0755, err) < 0 ||
	    write_file(git_dir, "HEAD", head, err) < 0 ||
	    file_replace(git_dir, "space-sent-refs", &refs, UNSYNCED, err) < 0)
		return -1;
	return file_replace(git_dir, "packed-refs", &refs, UNSYNCED, err);
}

/* A shallow clone has a file that lists the commits whose parents it lacks. */
static int copy_shallow_file(int git_dir, const struct repository *repository, struct error *err)
{
	autofree char *path = format_string("%s/../shallow", repository->objects_dir);
	autobuf struct buf commits = { 0 };

	if (!file_exists(AT_FDCWD, path))
		return 0;
	return file_read(AT_FDCWD, path, 64 * MIB, &commits, err) < 0
		       ? -1
		       : file_replace(git_dir, "shallow", &commits, UNSYNCED, err);
}

/*
 * Lays out the guest's .git directory on the host, and copies that. The host has then indexed the
 * objects too, which is much faster than in a guest. OLD_BASE is null if the guest has nothing yet.
 */
static int copy_objects(const struct attempt *attempt, const struct snapshot *snapshot,
			const char *old_base, struct error *err)
{
	const struct repository *repository = &snapshot->repository;
	autoscratch char *scratch = scratch_create(repository, err);

	if (!scratch)
		return -1;

	autofree char *source = format_string("%s" WORKSPACE_DIR, scratch);
	autofree char *destination = format_string("%s:/", attempt_id(attempt));
	autofree char *path = format_string("%s%s/.git", scratch, repository->guest_dir);
	autofree char *pack_dir = format_string("%s/objects/pack", path);
	autofree char *pack = format_string("%s/pack", pack_dir);
	autoclose int git_dir =
		dir_create(AT_FDCWD, pack_dir, 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);
	autobuf struct buf revisions = { 0 };

	buf_printf(&revisions, "%s\n%s\n", snapshot->commit, snapshot->staged);
	if (old_base)
		buf_printf(&revisions, "^%s\n", old_base);
	if (git_dir < 0 || copy_shallow_file(git_dir, repository, err) < 0 ||
	    (!old_base && (write_config(git_dir, snapshot, err) < 0 ||
			   write_refs(git_dir, snapshot, &revisions, err) < 0)) ||
	    git_run(repository,
		    ARGV("pack-objects", "--quiet", "--revs", "--delta-base-offset", pack),
		    &(struct child_options){ .input = &revisions }, NULL, err) < 0)
		return -1;
	return tool_run(ARGV("space-cp", "--user=root", "--", source, destination), NULL, NULL,
			err);
}

static int record_base(const struct attempt *attempt, const struct snapshot *snapshot,
		       struct error *err)
{
	autofree char *ref = state_ref(attempt_id(attempt), BASE_REF);

	return git_run(&snapshot->repository, ARGV("update-ref", ref, snapshot->commit), NULL, NULL,
		       err);
}

static int send_one(const struct attempt *attempt, const struct snapshot *snapshot,
		    struct error *err)
{
	autofree char *ref = state_ref(attempt_id(attempt), BASE_REF);
	autofree char *old_base = git_resolve(&snapshot->repository, ref);

	if (copy_objects(attempt, snapshot, old_base, err) < 0 ||
	    attempt_run_script(attempt, &snapshot->repository,
			       ARGV(old_base ? "merge" : "checkout", snapshot->commit,
				    snapshot->head ? snapshot->head : "", snapshot->staged),
			       NULL, NULL, err) < 0)
		return -1;
	return record_base(attempt, snapshot, err);
}

int send_snapshots(const struct attempt *attempt, const struct snapshot *snapshots,
		   struct error *err)
{
	for (const struct snapshot *snapshot = snapshots; snapshot; snapshot = snapshot->next)
		if (send_one(attempt, snapshot, err) < 0)
			return fail_context(err, "cannot send %s", snapshot->repository.top);
	return 0;
}

int send_record(const struct attempt *attempt, const struct snapshot *snapshots, struct error *err)
{
	for (const struct snapshot *snapshot = snapshots; snapshot; snapshot = snapshot->next)
		if (record_base(attempt, snapshot, err) < 0)
			return -1;
	return 0;
}
