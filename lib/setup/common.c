#include "setup/common.h"

#include <archive.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/process.h"
#include "base/units.h"
#include "setup/mirror.h"
#include "store/digest.h"

#define MAX_DECOMPRESSED GIB

int asset_name(const char *kind, const char *text, const char *const *files,
	       char name[ASSET_NAME_SIZE], struct error *err)
{
	char digest[DIGEST_SIZE];

	if (digest_of(text, files, digest, err) < 0)
		return -1;
	snprintf(name, ASSET_NAME_SIZE, "%.14s-%.16s", kind, digest);
	return 0;
}

int asset_publish(struct staging *staging, const char *name, struct error *err)
{
	autofree char *path = asset_path(name);

	return staging_publish_durably(staging, path, err);
}

int setup_open_staging(const struct setup *setup, uint64_t needed_bytes, struct staging *staging,
		       struct error *err)
{
	if (store_ensure_free_space(setup->store, needed_bytes, setup->settings->min_free, err) < 0)
		return -1;
	return staging_open(staging, setup->store, NULL, err);
}

int setup_run_recipe(const struct setup *setup, const char *name, const char *output,
		     struct error *err)
{
	autofree char *recipes = installed_path("share/space/recipes");
	autofree char *recipe = format_string("%s/%s", recipes, name);
	autolist struct list argv = { 0 };

	list_add_all(&argv, recipe, output);
	if (mirror_add_arguments(setup->settings, &argv, err) < 0)
		return -1;
	if (process_run((const char *const *)argv.items, NULL, err) == 0)
		return 0;
	if (!setup->settings->mirror || setup->settings->security_mirror)
		return -1;

	const struct error cause = *err;

	return fail(err, cause.status,
		    "%s (if the mirror lacks the security suite, " SECURITY_MIRROR_ADVICE ")",
		    cause.text);
}

int write_file_with_mode(int dir, const char *name, const struct buf *contents, mode_t mode,
			 struct error *err)
{
	autoclose int fd = file_open(dir, name, O_WRONLY | O_CREAT | O_TRUNC, err);

	if (fd < 0)
		return -1;
	if (write_all(fd, contents->data, contents->size) < 0 || fchmod(fd, mode) < 0)
		return fail_errno(err, "cannot write %s", name);
	return 0;
}

int decompress(const char *bytes, size_t size, struct buf *out, struct error *err)
{
	struct archive *reader = archive_read_new();
	struct archive_entry *entry;
	la_ssize_t got = -1;

	archive_read_support_filter_all(reader);
	archive_read_support_format_raw(reader);
	if (archive_read_open_memory(reader, bytes, size) == ARCHIVE_OK &&
	    archive_read_next_header(reader, &entry) == ARCHIVE_OK)
		while (out->size < MAX_DECOMPRESSED &&
		       (got = archive_read_data(reader, buf_reserve(out, MIB), MIB)) > 0)
			out->size += (size_t)got;
	if (got)
		error_set(err, STATUS_FAILED, "cannot decompress: %s",
			  archive_error_string(reader) ? archive_error_string(reader)
						       : "too large");
	archive_read_free(reader);
	return got ? -1 : 0;
}
