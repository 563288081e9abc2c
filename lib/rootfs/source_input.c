/* Opens the file or directory that a source is read from, and the source's staging directory. */
#include "rootfs/source_type.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/extract.h"

#define SPOOL_STEP (32 * MIB)

int source_open_staging(struct source *source, struct error *err)
{
	return source->staging.store ? 0 : staging_open(&source->staging, source->store, NULL, err);
}

int source_create_work_dir(struct source *source, const char *name, struct error *err)
{
	if (source_open_staging(source, err) < 0 ||
	    dir_create(source->staging.dir, name, 0755, err) < 0)
		return -1;
	return dir_open(source->staging.dir, name, err);
}

int source_open_location(struct source *source, int flags, struct error *err)
{
	source->fd = open(source->location, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
	if (source->fd < 0)
		return fail(err, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID, "%s",
			    strerror(errno));
	return fstat(source->fd, &source->file_info) < 0 ? fail_errno(err, "cannot stat the source")
							 : 0;
}

/* Copies a stream into the store, because it is read twice: for its digest, and to extract it. */
static int spool(struct source *source, int input, struct error *err)
{
	autofree char *chunk = allocate(MIB);
	uint64_t size = 0, reserved = 0;

	if (isatty(input))
		return source_fail_terminal(err);
	if (source_open_staging(source, err) < 0)
		return -1;

	autoclose int copy =
		file_open(source->staging.dir, IMPORT_INPUT_FILE, O_RDWR | O_CREAT, err);

	for (ssize_t got; copy >= 0 && (got = read(input, chunk, MIB)); size += (uint64_t)got) {
		if (got < 0)
			return fail_errno(err, "cannot read the archive");
		if (size + (uint64_t)got > reserved) {
			if (require_free_space(source->store, SPOOL_STEP, err) < 0)
				return -1;
			reserved += SPOOL_STEP;
		}
		if (write_all(copy, chunk, (size_t)got) < 0)
			return fail_errno(err, "cannot copy the archive into the store");
	}
	close_fd(&source->fd);
	source->fd = take_fd(&copy);
	if (source->fd >= 0 && fstat(source->fd, &source->file_info) < 0)
		return fail_errno(err, "cannot stat the copy of the archive");
	return source->fd < 0 ? -1 : 0;
}

/*
 * A file with no name, such as a shell's here-document, cannot be mounted for the confined child.
 */
static bool is_mountable_file(const struct stat *info)
{
	return S_ISREG(info->st_mode) && info->st_nlink;
}

int source_identify_file(struct source *source, struct error *err)
{
	const bool piped = same(source->location, "-");

	if (!piped && source_open_location(source, 0, err) < 0)
		return -1;
	if (!is_mountable_file(&source->file_info) &&
	    spool(source, piped ? STDIN_FILENO : source->fd, err) < 0)
		return -1;
	return source_digest_file(source, err);
}

int source_digest_file(struct source *source, struct error *err)
{
	const struct fd_path path = fd_path(source->fd);

	return digest_of_sparse_files("", AT_FDCWD, (const char *[]){ path.text, NULL },
				      source->content_digest, err);
}

int source_fail_terminal(struct error *err)
{
	return fail(err, STATUS_INVALID,
		    "cannot read an archive from a terminal; use a file or a pipe");
}

int source_fail_changed(struct error *err)
{
	return fail(err, STATUS_CONFLICT, "the source changed while it was being read");
}

int source_extract_file(struct source *source, int tree, struct error *err)
{
	struct stat now;

	/*
	 * Another file may have replaced this one since it was opened, leaving it without a name.
	 */
	if (fstat(source->fd, &now) == 0 && !is_mountable_file(&now) &&
	    spool(source, source->fd, err) < 0)
		return -1;
	if (extract_archive(source->store, &(struct extract_params){ source->fd, tree, NULL },
			    err) < 0)
		return -1;
	if (fstat(source->fd, &now) < 0 || now.st_size != source->file_info.st_size ||
	    memcmp(&now.st_mtim, &source->file_info.st_mtim, sizeof now.st_mtim) != 0)
		return source_fail_changed(err);
	close_fd(&source->fd);
	return tree_remove(source->staging.dir, IMPORT_INPUT_FILE, err);
}
