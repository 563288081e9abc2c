#include "rootfs/ext4_update.h"

#include <linux/limits.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "rootfs/confine.h"
#include "rootfs/ext4.h"
#include "rootfs/scan.h"

/* The commands for debugfs, and the values of extended attributes, are files in this directory. */
#define INPUT_DIR "debugfs"
#define SCRIPT_FILE "script"
#define MAX_COMMAND 8000 /* debugfs would split a longer line */

struct update {
	int tree, input_dir;
	struct buf script;
	size_t value_count;
	uint64_t bytes; /* what the new files need */
	void *linked;	/* a tsearch(3) tree of the new files that have several names */
	bool has_bad_name;
};

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct file_state *)a)->path, ((const struct file_state *)b)->path);
}

static int compare_inodes(const void *a, const void *b)
{
	const ino_t first = ((const struct file_state *)a)->info.st_ino;
	const ino_t second = ((const struct file_state *)b)->info.st_ino;

	return (first > second) - (first < second);
}

static void keep_node(void *node)
{
}

static char *host_path(int tree, const char *path)
{
	return format_string("%s%s", fd_path(tree).text, path);
}

static int list_xattrs(int tree, const char *path, struct list *names, struct error *err)
{
	static char all[XATTR_LIST_MAX];
	autofree char *full_path = host_path(tree, path);
	const ssize_t size = llistxattr(full_path, all, sizeof all);

	if (size < 0)
		return fail_errno(err, "%.200s", path);
	for (const char *name = all; name < all + size; name += strlen(name) + 1)
		if (xattr_is_portable(name))
			list_add(names, name);
	return 0;
}

static void add_file_state(const char *path, const struct stat *info, void *context)
{
	struct tree_state *state = context;

	/* The array doubles whenever its length is a power of two. */
	if (!(state->count & (state->count - 1)))
		state->files = reallocate(state->files, 2 * state->count + 1, sizeof *state->files);
	state->files[state->count++] = (struct file_state){ copy_string(path), *info, { 0 } };
}

int tree_state_read(struct tree_state *state, int tree, struct error *err)
{
	tree_state_free(state);
	if (scan_each(tree, add_file_state, state, err) < 0)
		return -1;
	if (state->count)
		qsort(state->files, state->count, sizeof *state->files, compare_paths);
	items_each(file, state->files, state->count)
		if (S_ISDIR(file->info.st_mode) &&
		    list_xattrs(tree, file->path, &file->xattr_names, err) < 0)
			return -1;
	/* A change within the same clock tick would leave the same ctime. */
	poll(NULL, 0, LONGEST_TICK_MS);
	return 0;
}

void tree_state_free(struct tree_state *state)
{
	items_each(file, state->files, state->count) {
		free(file->path);
		list_free(&file->xattr_names);
	}
	free(state->files);
	*state = (struct tree_state){ 0 };
}

/* Returns FILE as it is in STATE, or NULL if it is another file there, or must be written anew. */
static const struct file_state *find_same(const struct tree_state *state,
					  const struct file_state *file)
{
	const struct file_state *other = state->count ? bsearch(file, state->files, state->count,
								sizeof *file, compare_paths)
						      : NULL;

	if (!other || other->info.st_ino != file->info.st_ino ||
	    (other->info.st_mode & S_IFMT) != (file->info.st_mode & S_IFMT))
		return NULL;
	return S_ISDIR(file->info.st_mode) || !memcmp(&other->info.st_ctim, &file->info.st_ctim,
						      sizeof file->info.st_ctim)
		       ? other
		       : NULL;
}

/* Adds a line to the script. Each of the WORDS is quoted, and so remains one argument. */
static void add_command(struct update *update, const char *const *words)
{
	struct buf *script = &update->script;
	const size_t start = script->size;

	buf_add_string(script, *words);
	while (*++words) {
		buf_add_string(script, " \"");
		for (const char *next = *words; *next; next++) {
			update->has_bad_name |= *next == '\n' || *next == '\r';
			buf_add(script, next, 1);
			buf_add_string(script, *next == '"' ? "\"" : "");
		}
		buf_add_string(script, "\"");
	}
	update->has_bad_name |= script->size - start > MAX_COMMAND;
	buf_add_string(script, "\n");
}

static void set_field(struct update *update, const char *path, const char *field, uintmax_t value)
{
	autofree char *text = format_string("%s%ju", ends_with(field, "time") ? "@" : "", value);

	add_command(update, ARGV("set_inode_field", path, field, text));
}

static int add_xattr(struct update *update, const char *path, const char *name, struct error *err)
{
	autofree char *full_path = host_path(update->tree, path);
	autofree char *value_path = format_string("/" INPUT_DIR "/%zu", update->value_count++);
	autoclose int file =
		file_open(update->input_dir, basename(value_path), O_WRONLY | O_CREAT, err);
	char value[ROOTFS_BLOCK_SIZE];
	const ssize_t size = lgetxattr(full_path, name, value, sizeof value);

	if (size < 0 || write_all(file, value, (size_t)size) < 0)
		return fail_errno(err, "%.200s: cannot copy the extended attribute %s", path, name);
	add_command(update, ARGV("ea_set", "-f", value_path, path, name));
	return 0;
}

static int set_attributes(struct update *update, const struct file_state *file, struct error *err)
{
	autolist struct list names = { 0 };

	if (file->info.st_mtime < 0)
		return fail(err, STATUS_FAILED, "%.200s: its time is before 1970", file->path);
	set_field(update, file->path, "mode", file->info.st_mode);
	set_field(update, file->path, "uid", file->info.st_uid);
	set_field(update, file->path, "gid", file->info.st_gid);
	set_field(update, file->path, "mtime", (uintmax_t)file->info.st_mtime);
	if (list_xattrs(update->tree, file->path, &names, err) < 0)
		return -1;
	items_each(name, names.items, names.count)
		if (add_xattr(update, file->path, *name, err) < 0)
			return -1;
	return 0;
}

static char *parent_of(const char *path)
{
	return copy_bytes(path, (size_t)(basename(path) - path));
}

/* Returns false if this is the first name of the file. */
static bool add_hard_link(struct update *update, const struct file_state *file)
{
	if (S_ISDIR(file->info.st_mode) || file->info.st_nlink == 1)
		return false;

	const struct file_state *const *first =
		or_abort(tsearch(file, &update->linked, compare_inodes));
	autofree char *parent = parent_of(file->path);

	if (*first == file)
		return false;
	/* `link` neither makes room in the directory nor counts the link. */
	add_command(update, ARGV("expand_dir", parent));
	add_command(update, ARGV("link", (*first)->path, file->path));
	set_field(update, file->path, "links_count", file->info.st_nlink);
	return true;
}

/* `mknod` takes no path. */
static void add_node(struct update *update, const struct file_state *file)
{
	autofree char *parent = parent_of(file->path);
	autofree char *major_text = format_string("%u", major(file->info.st_rdev));
	autofree char *minor_text = format_string("%u", minor(file->info.st_rdev));

	add_command(update, ARGV("cd", parent));
	if (S_ISFIFO(file->info.st_mode))
		add_command(update, ARGV("mknod", basename(file->path), "p"));
	else
		add_command(update,
			    ARGV("mknod", basename(file->path),
				 S_ISCHR(file->info.st_mode) ? "c" : "b", major_text, minor_text));
	/* Other commands would take /NAME to be in the current directory. */
	add_command(update, ARGV("cd", "/"));
}

static int add_file(struct update *update, const struct file_state *file, struct error *err)
{
	const mode_t mode = file->info.st_mode;
	autofree char *source = format_string("/tree%s", file->path);
	autofree char *target = S_ISLNK(mode) ? link_target(update->tree, file->path + 1) : NULL;

	update->bytes += ROOTFS_BLOCK_SIZE;
	if (add_hard_link(update, file))
		return 0;
	update->bytes += (uint64_t)file->info.st_blocks * 512;
	if (S_ISLNK(mode) && !target)
		return fail_errno(err, "%.200s", file->path);
	if (S_ISREG(mode))
		add_command(update, ARGV("write", source, file->path));
	else if (S_ISDIR(mode))
		add_command(update, ARGV("mkdir", file->path));
	else if (S_ISLNK(mode))
		add_command(update, ARGV("symlink", file->path, target));
	else
		add_node(update, file);
	return set_attributes(update, file, err);
}

static int change_directory(struct update *update, const struct file_state *old,
			    const struct file_state *dir, struct error *err)
{
	if (!memcmp(&old->info.st_ctim, &dir->info.st_ctim, sizeof dir->info.st_ctim))
		return 0;
	items_each(name, old->xattr_names.items, old->xattr_names.count)
		add_command(update, ARGV("ea_rm", dir->path, *name));
	return set_attributes(update, dir, err);
}

/* A directory sorts before its contents, so it is removed after them and is created before them. */
static int write_script(struct update *update, const struct tree_state *before,
			const struct tree_state *after, struct error *err)
{
	int result = 0;

	for (size_t i = before->count; i-- > 0;) {
		const struct file_state *file = &before->files[i];

		if (!find_same(after, file))
			add_command(update,
				    ARGV(S_ISDIR(file->info.st_mode) ? "rmdir" : "rm", file->path));
	}
	for (size_t i = 0; i < after->count && result == 0; i++) {
		const struct file_state *file = &after->files[i], *old = find_same(before, file);

		if (!old)
			result = add_file(update, file, err);
		else if (S_ISDIR(file->info.st_mode))
			result = change_directory(update, old, file, err);
	}
	tdestroy(take(update->linked), keep_node);
	if (result == 0 && update->has_bad_name)
		return fail(err, STATUS_FAILED, "a name is very long, or has a line break in it");
	return result;
}

/* The exit status of debugfs says nothing. It prints its version on stderr, and then any error. */
static int run_debugfs(struct error *err)
{
	static const char script[] = "/" INPUT_DIR "/" SCRIPT_FILE;
	autofree char *program = process_find("debugfs");
	autobuf struct buf messages = { 0 };

	if (!program)
		return fail(err, STATUS_FAILED, "debugfs is not installed");
	if (process_run(ARGV("sh", "-c", "exec \"$@\" 2>&1 >/dev/null", "sh", program, "-w", "-f",
			     script, "/disk"),
			&messages, err) < 0)
		return -1;

	const char *errors = strchrnul(buf_string(&messages), '\n');

	return errors[strspn(errors, "\n")]
		       ? fail(err, STATUS_FAILED, "debugfs: %.200s", errors + 1)
		       : 0;
}

static int update_in_child(const void *has_grown, struct error *err)
{
	setenv("EXT2FS_NO_MTAB_OK", "1", 1);
	setenv("RESIZE2FS_FORCE_LAZY_ITABLE_INIT", "1", 1);
	if ((*(const bool *)has_grown &&
	     process_run(ARGV("resize2fs", "-f", "/disk"), NULL, err) < 0) ||
	    run_debugfs(err) < 0)
		return -1;
	/* This fails if anything needed a repair, and otherwise turns free blocks into holes. */
	return process_run(ARGV("e2fsck", "-f", "-y", "-E", "discard", "/disk"), NULL, err);
}

static int apply(const struct store *store, const struct update *update, int dir, struct error *err)
{
	autoclose int disk = file_open(dir, DISK_FILE, O_RDWR, err);
	const struct confinement confinement = {
		.store = store,
		.access = CONFINED_WITH_PROGRAMS,
		.mounts = { { "tree", update->tree, false },
			    { "disk", disk, true },
			    { INPUT_DIR, update->input_dir, false } },
		.capabilities = CAPABILITY(CAP_DAC_OVERRIDE),
	};
	uint64_t bytes = 0, files = 0;

	if (disk < 0 || scan_size(update->tree, &bytes, &files, err) < 0 ||
	    require_free_space(store, update->bytes + update->script.size, err) < 0 ||
	    file_replace(update->input_dir, SCRIPT_FILE, &update->script, UNSYNCED, err) < 0)
		return -1;

	const uint64_t size = ext4_size(bytes, true);
	const bool grows = size > (uint64_t)lseek(disk, 0, SEEK_END);

	if (grows && extent_resize(dir, DISK_FILE, size, err) < 0)
		return -1;
	return confined_run(&confinement, update_in_child, &grows, err);
}

int ext4_update(const struct store *store, int tree, struct tree_state *state, int dir,
		struct error *err)
{
	CLEANUP(tree_state_free) struct tree_state before = *state;
	autoclose int input_dir =
		dir_create(dir, INPUT_DIR, 0700, err) < 0 ? -1 : dir_open(dir, INPUT_DIR, err);
	struct update update = { .tree = tree, .input_dir = input_dir };

	*state = (struct tree_state){ 0 };

	const bool failed = input_dir < 0 || tree_state_read(state, tree, err) < 0 ||
			    write_script(&update, &before, state, err) < 0 ||
			    (update.script.size && apply(store, &update, dir, err) < 0);

	buf_free(&update.script);
	return failed ? -1 : tree_remove(dir, INPUT_DIR, err);
}
