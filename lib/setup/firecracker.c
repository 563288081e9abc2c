/* Finds a suitable Firecracker on the host, or downloads the pinned release. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "setup/common.h"
#include "setup/firecracker_probe.h"
#include "setup/firecracker_version.h"
#include "setup/runtime.h"
#include "store/digest.h"

#define PINNED "v" FIRECRACKER_PINNED
#define PINNED_URL \
	"https://github.com/firecracker-microvm/firecracker/releases/download/" PINNED \
	"/firecracker-" PINNED "-x86_64.tgz"
#define PINNED_SHA256 "06094a1108ae9e82aa4c23a775aa92758f53f1175d422270d9d6162cb9ade558"
#define MAX_ARCHIVE (128 * MIB)
#define MAX_PROGRAM (128 * MIB)

static const char *wanted_digest(const struct settings *settings)
{
	return settings->firecracker_sha256 ? settings->firecracker_sha256 : PINNED_SHA256;
}

static char *download_name(const struct settings *settings)
{
	return format_string(DOWNLOAD_ASSET_PREFIX "-%.16s", wanted_digest(settings));
}

/* Fails with a sentence about PROGRAM, unless it is suitable for running hostile guests. */
static int check_suitable(const char *program, struct error *err)
{
	autoruntime struct runtime runtime = { 0 };
	struct error cause;

	if (runtime_discover("firecracker", program, &runtime, err) < 0)
		return -1;
	if (firecracker_version_problem(runtime.version))
		return fail(err, STATUS_FAILED, "%s is Firecracker %s, which %s", program,
			    runtime.version, firecracker_version_problem(runtime.version));

	const int has_filter = firecracker_has_filter(program, &cause);

	if (has_filter <= 0)
		return fail(err, STATUS_FAILED, "%s %s", program,
			    has_filter < 0 ? cause.text : "was built without a seccomp filter");
	return 0;
}

/* If a Firecracker in PATH is skipped as unsuitable, REJECTION says why. */
static char *find_existing(const struct store *store, const struct settings *settings,
			   struct error *rejection)
{
	if (settings->firecracker)
		return copy_string(settings->firecracker);

	autofree char *installed = process_find("firecracker");
	autofree char *name = download_name(settings);

	if (installed && check_suitable(installed, rejection) == 0)
		return take(installed);
	return asset_exists(store, name)
		       ? format_string("%s/" ASSETS_DIR "/%s/" FIRECRACKER_FILE, store->path, name)
		       : NULL;
}

char *firecracker_find(const struct store *store, const struct settings *settings)
{
	struct error rejection;

	return find_existing(store, settings, &rejection);
}

static void free_reader(struct archive **reader)
{
	archive_read_free(*reader);
}

/*
 * The archive names the program firecracker-VERSION-x86_64, among other programs and debug files.
 */
static bool is_the_program(struct archive_entry *entry)
{
	const char *path = archive_entry_pathname(entry);

	return path && archive_entry_filetype(entry) == AE_IFREG &&
	       starts_with(basename(path), "firecracker-v") && ends_with(path, "-x86_64") &&
	       archive_entry_size(entry) <= (la_int64_t)MAX_PROGRAM;
}

static int extract_program(const char *archive, int dir, struct error *err)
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
		return write_file_with_mode(dir, FIRECRACKER_FILE, &program, 0555, err);
	}
	return fail(err, STATUS_FAILED, "the archive contains no Firecracker binary");
}

/*
 * Before 8.4, curl enforces --max-filesize only if the server sends the length. RLIMIT_FSIZE makes
 * the kernel enforce the limit too.
 */
static int fetch(const char *url, const char *archive, struct error *err)
{
	struct rlimit original, limited;
	struct stat info;

	if (getrlimit(RLIMIT_FSIZE, &original) < 0)
		return fail_errno(err, "cannot read the file size limit");
	limited = original;
	if (limited.rlim_cur > MAX_ARCHIVE)
		limited.rlim_cur = MAX_ARCHIVE + 1;
	if (setrlimit(RLIMIT_FSIZE, &limited) < 0)
		return fail_errno(err, "cannot set the file size limit");

	const int result = process_run(
		ARGV("curl", "--disable", "--fail", "--silent", "--show-error", "--location",
		     "--proto", "=https,http,file", "--connect-timeout", "10", "--speed-limit",
		     "1000", "--speed-time", "30", "--max-filesize", format_size(MAX_ARCHIVE).text,
		     "--output", archive, "--url", url),
		NULL, err);

	setrlimit(RLIMIT_FSIZE, &original);
	if (stat(archive, &info) == 0 && (uint64_t)info.st_size > MAX_ARCHIVE)
		return fail(err, STATUS_FAILED, "larger than the limit of %s",
			    format_size(MAX_ARCHIVE).text);
	return result;
}

static int download(const struct setup *setup, const char *url, struct error *err)
{
	const char *wanted = wanted_digest(setup->settings);
	autofree char *name = download_name(setup->settings);
	autostaging struct staging staging = { 0 };
	char digest[DIGEST_SIZE];

	if (setup_open_staging(setup, 2 * MAX_PROGRAM, &staging, err) < 0)
		return -1;

	autofree char *archive = format_string("%s/" FIRECRACKER_ARCHIVE_FILE, staging.path);

	if (fetch(url, archive, err) < 0 || digest_of("", ARGV(archive), digest, err) < 0)
		return -1;
	/* Verify the digest before any byte of the archive is parsed. */
	if (!same(digest, wanted))
		return fail(err, STATUS_FAILED,
			    "the file's SHA-256 digest is %s, not the expected %s", digest, wanted);
	if (extract_program(archive, staging.dir, err) < 0 ||
	    tree_remove(staging.dir, FIRECRACKER_ARCHIVE_FILE, err) < 0)
		return -1;
	return asset_publish(&staging, name, err);
}

static char *find_or_download(const struct setup *setup, struct error *err)
{
	const char *url =
		setup->settings->firecracker_url ? setup->settings->firecracker_url : PINNED_URL;
	struct error rejection = { 0 };
	char *program = find_existing(setup->store, setup->settings, &rejection);

	if (program)
		return program;
	if (*rejection.text)
		warning_report(REASON_VMM_UNFIT,
			       "%s; to use it anyway, set 'firecracker' in space.conf to its path",
			       rejection.text);
	setup->progress("downloading %s", url);
	if (download(setup, url, err) == 0)
		return firecracker_find(setup->store, setup->settings);
	error_prefix(err, "cannot download %s", url);
	return NULL;
}

char *firecracker_provide(const struct setup *setup, struct error *err)
{
	const struct settings *settings = setup->settings;
	char *program = find_or_download(setup, err);
	struct error problem;

	if (program && (settings->firecracker || settings->firecracker_sha256) &&
	    file_exists(AT_FDCWD, program) && check_suitable(program, &problem) < 0)
		warning_report(REASON_VMM_UNFIT, "%s; it is tried only because space.conf names it",
			       problem.text);
	return program;
}
