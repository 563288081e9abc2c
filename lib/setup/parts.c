#include "setup/parts.h"

#include <archive.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/process.h"
#include "base/units.h"
#include "store/digest.h"

#define BLOCK 4096
#define JOURNAL_MIB 64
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

int asset_publish(struct stage *stage, const char *name, struct error *err)
{
	autofree char *path = asset_path(name);

	return stage_publish_durably(stage, path, err);
}

int setup_stage(const struct setup *setup, uint64_t room, struct stage *stage, struct error *err)
{
	if (store_make_room(setup->store, room, setup->settings->min_free, err) < 0)
		return -1;
	return stage_open(stage, setup->store, NULL, err);
}

int run_recipe(const struct setup *setup, const char *name, const char *output, struct error *err)
{
	autofree char *recipes = installed_path("share/space/recipes");
	autofree char *recipe = format_string("%s/%s", recipes, name);

	return process_run(ARGV(recipe, output, setup->settings->mirror), NULL, err);
}

static int measure_tree(const char *tree, uint64_t *bytes, uint64_t *files, struct error *err)
{
	FTS *walk = fts_open((char *const *)ARGV(tree), FTS_PHYSICAL | FTS_NOCHDIR, NULL);

	if (!walk)
		return fail_errno(err, "%s", tree);
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS)
			continue;
		*bytes += round_up((uint64_t)entry->fts_statp->st_size + 1, BLOCK);
		++*files;
	}
	fts_close(walk);
	return 0;
}

int make_ext4(const char *tree, const char *image, bool writable, struct error *err)
{
	uint64_t bytes = 0, files = 0;

	if (measure_tree(tree, &bytes, &files, err) < 0)
		return -1;

	const uint64_t needed =
		round_up(bytes + bytes / 10 + (writable ? JOURNAL_MIB + 32 : 8) * MIB, MIB);
	/* The journal is sized for the grown disk, and may take at most half of this one. */
	const uint64_t least = writable ? JOURNAL_MIB * MIB * 5 / 2 : 0;
	const uint64_t size = needed > least ? needed : least;
	/* Growing keeps the ratio of inodes to bytes, and source trees have many small files. */
	const uint64_t inodes = size / (16 * KIB) > 2 * files ? size / (16 * KIB) : 2 * files;
	autofree char *count = format_string("%" PRIu64, inodes + 64);
	autofree char *journal = format_string("size=%d", JOURNAL_MIB);

	if (extent_resize(AT_FDCWD, image, size, err) < 0)
		return -1;
	return process_run(ARGV("mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-m",
				"0", "-N", count, writable ? "-J" : "-O",
				writable ? journal : "^has_journal", "-E",
				"lazy_itable_init=1,lazy_journal_init=1", "-d", tree, image),
			   NULL, err);
}

int write_readable(int dir, const char *name, const struct buf *contents, mode_t mode,
		   struct error *err)
{
	autoclose int fd = file_open(dir, name, O_WRONLY | O_CREAT | O_TRUNC, err);

	if (fd < 0)
		return -1;
	if (write_all(fd, contents->data, contents->size) < 0 || fchmod(fd, mode) < 0)
		return fail_errno(err, "write %s", name);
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
		error_set(err, STATUS_FAILED, "cannot be decompressed: %s",
			  archive_error_string(reader) ? archive_error_string(reader)
						       : "too large");
	archive_read_free(reader);
	return got ? -1 : 0;
}
