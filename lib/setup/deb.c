#include "setup/deb.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "rootfs/extract.h"

#define DATA_MEMBER "data.tar"

static void free_reader(struct archive **reader)
{
	archive_read_free(*reader);
}

/* A package is an ar archive. One member is a tar archive of its files, usually compressed. */
static int copy_data_member(int package, int output, struct error *err)
{
	CLEANUP(free_reader) struct archive *reader = archive_read_new();
	struct archive_entry *entry;

	archive_read_support_format_ar(reader);
	if (archive_read_open_fd(reader, package, 64 * KIB) != ARCHIVE_OK)
		return fail(err, STATUS_INVALID, "not a Debian package");
	while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
		const char *name = archive_entry_pathname(entry);

		if (!name || !starts_with(name, DATA_MEMBER))
			continue;
		if (archive_read_data_into_fd(reader, output) != ARCHIVE_OK)
			return fail(err, STATUS_FAILED, "cannot unpack: %s",
				    archive_error_string(reader));
		return 0;
	}
	return fail(err, STATUS_INVALID, "incomplete Debian package: missing " DATA_MEMBER);
}

int deb_unpack(const char *package, const struct staging *work, const char *name, struct error *err)
{
	autoclose int input = file_open(AT_FDCWD, package, O_RDONLY, err);

	if (input < 0 || dir_create(work->dir, name, 0755, err) < 0)
		return -1;

	autoclose int data = file_open(work->dir, DATA_MEMBER, O_RDWR | O_CREAT | O_EXCL, err);
	autoclose int tree = data < 0 ? -1 : dir_open(work->dir, name, err);

	if (tree < 0 || copy_data_member(input, data, err) < 0 ||
	    extract_archive(work->store, &(struct extract_params){ data, tree, NULL }, err) < 0)
		return fail_context(err, "%s", package);
	return tree_remove(work->dir, DATA_MEMBER, err);
}
