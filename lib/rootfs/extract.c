#include "rootfs/extract.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "rootfs/confine.h"
#include "rootfs/extract_entry.h"

/* In an OCI layer, ".wh.NAME" deletes NAME, and ".wh..wh..opq" empties its directory. */
#define WHITEOUT ".wh."
#define OPAQUE_WHITEOUT WHITEOUT WHITEOUT ".opq"
#define EXTRACT_CAPABILITIES \
	(CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | \
	 CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_SETFCAP) | CAPABILITY(CAP_MKNOD))

struct extractor {
	struct tarball tarball;
	int root;
	bool is_layer;
	void *written; /* a tsearch(3) tree of this layer's paths and their parents */
};

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void remember_path(struct extractor *extractor, const char *path)
{
	autofree char *rest = copy_string(path);

	for (; *rest && !tfind(rest, &extractor->written, compare_paths);
	     *strrchr(rest, '/') = '\0')
		if (!tsearch(copy_string(rest), &extractor->written, compare_paths))
			abort();
}

/*
 * A directory's times are saved and restored around each change in it, so that it keeps the times
 * that the archive gave it.
 */
struct times {
	struct timespec both[2];
};

static struct times times_of(int dir)
{
	struct stat info = { 0 };

	fstat(dir, &info);
	return (struct times){ { info.st_atim, info.st_mtim } };
}

static int remove_lower_contents(struct extractor *extractor, int dir, const char *path,
				 struct error *err);

/*
 * Removes NAME from DIR, whose path is PATH. A whiteout applies only to lower layers, wherever it
 * appears in its own layer, so whatever this layer has written is kept.
 */
static int remove_lower_entry(struct extractor *extractor, int dir, const char *path,
			      const char *name, struct error *err)
{
	autofree char *inner = format_string("%s/%s", path, name);

	if (!tfind(inner, &extractor->written, compare_paths))
		return tree_remove(dir, name, err);

	autoclose int below = file_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, err);

	if (below < 0)
		return errno == ENOTDIR || errno == ENOENT ? 0 : -1;
	return remove_lower_contents(extractor, below, inner, err);
}

static int remove_lower_contents(struct extractor *extractor, int dir, const char *path,
				 struct error *err)
{
	autolist struct list names = { 0 };
	const struct times times = times_of(dir);

	if (dir_list(dir, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (remove_lower_entry(extractor, dir, path, names.items[i], err) < 0)
			return -1;
	futimens(dir, times.both);
	return 0;
}

static int apply_whiteout(struct extractor *extractor, const struct resolved_path *resolved,
			  struct error *err)
{
	autofree char *path =
		copy_bytes(resolved->path, strlen(resolved->path) - strlen(resolved->name) - 1);
	const char *name = resolved->name + strlen(WHITEOUT);

	if (!*name || same(name, ".") || same(name, ".."))
		return fail(err, STATUS_INVALID,
			    "invalid whiteout: the name to delete is empty, '.' or '..'");
	remember_path(extractor, path);
	return same(resolved->name, OPAQUE_WHITEOUT)
		       ? remove_lower_contents(extractor, resolved->dir, path, err)
		       : remove_lower_entry(extractor, resolved->dir, path, name, err);
}

static bool is_whiteout(const struct extractor *extractor, const char *name)
{
	return extractor->is_layer && starts_with(name, WHITEOUT);
}

static int apply_entry(struct extractor *extractor, struct archive_entry *entry, const char *path,
		       struct error *err)
{
	autoresolvedpath struct resolved_path resolved = { 0 };

	/* Some builders add whiteouts for the contents of a directory that has become a file. */
	if (resolve_path_in_root(&resolved, extractor->root, path, MISSING_DIRS_CREATE, err) < 0)
		return is_whiteout(extractor, basename(path)) && err->cause == ENOTDIR ? 0 : -1;

	const bool whiteout = is_whiteout(extractor, resolved.name);
	const struct times times = times_of(resolved.dir);

	if ((whiteout ? apply_whiteout(extractor, &resolved, err)
		      : extract_entry(&extractor->tarball, entry, extractor->root, &resolved,
				      err)) < 0)
		return -1;
	if (extractor->is_layer && !whiteout)
		remember_path(extractor, resolved.path);
	futimens(resolved.dir, times.both);
	return 0;
}

static int unpack_entries(struct extractor *extractor, struct error *err)
{
	struct archive_entry *entry;
	int result;

	while ((result = tarball_next(&extractor->tarball, &entry, err)) > 0) {
		const char *path = archive_entry_pathname(entry);

		if (!path)
			return fail(err, STATUS_INVALID, "an archive entry has no name");
		if (apply_entry(extractor, entry, path, err) < 0)
			return fail_context(err, "%.200s", path);
	}
	return result;
}

static int extract_in_child(const void *context, struct error *err)
{
	const struct extract_params *params = context;
	/*
	 * Limit memory: a header can make a decompressor allocate any amount, and all the paths of
	 * a layer are remembered.
	 */
	const struct rlimit memory = { 4UL << 30, 4UL << 30 };
	autoclose int archive = file_open(AT_FDCWD, "/archive", O_RDONLY, err);
	autoclose int root = dir_open(AT_FDCWD, "/tree", err);
	struct extractor extractor = { .root = root, .is_layer = params->digest };
	int result = -1;

	setrlimit(RLIMIT_DATA, &memory);
	if (archive >= 0 && root >= 0 &&
	    tarball_open(&extractor.tarball, archive, params->digest, err) == 0)
		result = unpack_entries(&extractor, err);
	tarball_close(&extractor.tarball);
	tdestroy(extractor.written, free);
	return result;
}

int extract_archive(const struct store *store, const struct extract_params *params,
		    struct error *err)
{
	const struct confinement confinement = {
		.store = store,
		.mounts = { { "tree", params->tree, true }, { "archive", params->archive, false } },
		.capabilities = EXTRACT_CAPABILITIES,
	};

	return confined_run(&confinement, extract_in_child, params, err);
}

static int create_directory_in_child(const void *path, struct error *err)
{
	autoclose int root = dir_open(AT_FDCWD, "/tree", err);
	autofree char *within = format_string("%s/anything", (const char *)path);
	autoresolvedpath struct resolved_path resolved = { 0 };

	return root < 0 ? -1
			: resolve_path_in_root(&resolved, root, within, MISSING_DIRS_CREATE_ALL,
					       err);
}

int extract_directory(const struct store *store, int tree, const char *path, struct error *err)
{
	const struct confinement confinement = {
		.store = store,
		.mounts = { { "tree", tree, true } },
		.capabilities = CAPABILITY(CAP_DAC_OVERRIDE),
	};

	return confined_run(&confinement, create_directory_in_child, path, err);
}
