/* Finding Firecracker, or fetching the release that we are tested with. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "setup/parts.h"
#include "store/digest.h"

#define PINNED "v1.15.1"
#define PINNED_URL \
	"https://github.com/firecracker-microvm/firecracker/releases/download/" PINNED \
	"/firecracker-" PINNED "-x86_64.tgz"
#define PINNED_SHA256 "d4a32ab2322d887ca1bc4a4e7afa9cc35393e6362dfc2b3becb389d362e4275a"
#define MAX_ARCHIVE (128 * MIB)
#define MAX_PROGRAM (128 * MIB)

static const char *wanted_digest(const struct settings *settings)
{
	return settings->firecracker_sha256 ? settings->firecracker_sha256 : PINNED_SHA256;
}

static char *download_name(const struct settings *settings)
{
	return format_string("download-%.16s", wanted_digest(settings));
}

char *firecracker_find(const struct store *store, const struct settings *settings)
{
	if (settings->firecracker)
		return copy_string(settings->firecracker);

	char *installed = process_find("firecracker");
	autofree char *name = download_name(settings);

	if (installed || !asset_exists(store, name))
		return installed;
	return format_string("%s/assets/%s/firecracker", store->path, name);
}

static void free_reader(struct archive **reader)
{
	archive_read_free(*reader);
}

/* A release names it firecracker-VERSION-x86_64, among other programs and debugging files. */
static bool is_the_program(struct archive_entry *entry)
{
	const char *path = archive_entry_pathname(entry);

	return path && archive_entry_filetype(entry) == AE_IFREG &&
	       starts_with(basename(path), "firecracker-v") && ends_with(path, "-x86_64") &&
	       archive_entry_size(entry) <= (la_int64_t)MAX_PROGRAM;
}

static int extract(const char *archive, int dir, struct error *err)
{
	CLEANUP(free_reader) struct archive *reader = archive_read_new();
	autobuf struct buf program = { 0 };
	struct archive_entry *entry;

	archive_read_support_filter_gzip(reader);
	archive_read_support_format_tar(reader);
	if (archive_read_open_filename(reader, archive, 64 * KIB) != ARCHIVE_OK)
		return fail(err, STATUS_FAILED, "not a tar archive");
	while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
		if (!is_the_program(entry))
			continue;

		const size_t size = (size_t)archive_entry_size(entry);

		if (archive_read_data(reader, buf_reserve(&program, size), size) !=
		    (la_ssize_t)size)
			break;
		program.size = size;
		return write_readable(dir, "firecracker", &program, 0555, err);
	}
	return fail(err, STATUS_FAILED, "the archive holds no Firecracker");
}

/* Before 8.4, curl holds to its limit only if the server tells the length. So the kernel does too.
 */
static int fetch(const char *url, const char *archive, struct error *err)
{
	struct rlimit usual, bounded;
	struct stat about;

	if (getrlimit(RLIMIT_FSIZE, &usual) < 0)
		return fail_errno(err, "read the limit on files");
	bounded = usual;
	if (bounded.rlim_cur > MAX_ARCHIVE)
		bounded.rlim_cur = MAX_ARCHIVE + 1;
	if (setrlimit(RLIMIT_FSIZE, &bounded) < 0)
		return fail_errno(err, "limit its size");

	const int result = process_run(
		ARGV("curl", "--disable", "--fail", "--silent", "--show-error", "--location",
		     "--proto", "=https,http,file", "--connect-timeout", "10", "--speed-limit",
		     "1000", "--speed-time", "30", "--max-filesize", format_size(MAX_ARCHIVE).text,
		     "--output", archive, "--url", url),
		NULL, err);

	setrlimit(RLIMIT_FSIZE, &usual);
	if (stat(archive, &about) == 0 && (uint64_t)about.st_size > MAX_ARCHIVE)
		return fail(err, STATUS_FAILED, "longer than the limit of %s",
			    format_size(MAX_ARCHIVE).text);
	return result;
}

static int download(const struct setup *setup, const char *url, struct error *err)
{
	const char *wanted = wanted_digest(setup->settings);
	autofree char *name = download_name(setup->settings);
	autostage struct stage stage = { 0 };
	char digest[DIGEST_SIZE];

	if (setup_stage(setup, 2 * MAX_PROGRAM, &stage, err) < 0)
		return -1;

	autofree char *archive = format_string("%s/archive", stage.path);

	if (fetch(url, archive, err) < 0 || digest_of("", ARGV(archive), digest, err) < 0)
		return -1;
	/* Before a single byte of it is interpreted. */
	if (!same(digest, wanted))
		return fail(err, STATUS_FAILED, "its SHA-256 is %s, not the expected %s", digest,
			    wanted);
	if (extract(archive, stage.dir, err) < 0 || tree_remove(stage.dir, "archive", err) < 0)
		return -1;
	return asset_publish(&stage, name, err);
}

char *firecracker_provide(const struct setup *setup, struct error *err)
{
	const char *url =
		setup->settings->firecracker_url ? setup->settings->firecracker_url : PINNED_URL;
	char *program = firecracker_find(setup->store, setup->settings);

	if (program)
		return program;
	setup->progress("downloading %s", url);
	if (download(setup, url, err) == 0)
		return firecracker_find(setup->store, setup->settings);
	error_prefix(err, "download %s", url);
	return NULL;
}
