#include "import/import.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "import/confine.h"
#include "import/ext4.h"
#include "import/extract.h"
#include "import/layout.h"
#include "import/registry.h"
#include "import/survey.h"

/* Part of every key. It goes up whenever the same source would make another disk. */
#define RECIPE "import 1"
#define SPOOL_STEP (32 * MIB)

struct order {
	int tree; /* an empty directory to fill, or to replace */
	struct json *config;
	progress_function *progress;
};

struct source_kind {
	const char *prefix;
	/* Sets its `contents`. */
	int (*pin)(struct source *source, struct error *err);
	int (*unpack)(struct source *source, struct order *order, struct error *err);
};

static int open_work(struct source *source, struct error *err)
{
	return source->work.store ? 0 : stage_open(&source->work, source->store, NULL, err);
}

static int make_folder(const struct stage *work, const char *name, struct error *err)
{
	return dir_make(work->dir, name, 0755, err) < 0 ? -1 : dir_open(work->dir, name, err);
}

static int open_place(struct source *source, int flags, struct error *err)
{
	source->fd = open(source->place, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
	if (source->fd < 0)
		return fail(err, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID, "%s",
			    strerror(errno));
	return fstat(source->fd, &source->about) < 0 ? fail_errno(err, "stat") : 0;
}

/* A stream has to be read to be identified, and then again. */
static int spool(struct source *source, int input, struct error *err)
{
	autofree char *chunk = allocate(MIB);
	uint64_t size = 0, room = 0;

	if (isatty(input))
		return fail(err, STATUS_INVALID, "an archive cannot come from a terminal");
	if (open_work(source, err) < 0)
		return -1;

	autoclose int copy = file_open(source->work.dir, "input", O_RDWR | O_CREAT, err);

	for (ssize_t got; copy >= 0 && (got = read(input, chunk, MIB)); size += (uint64_t)got) {
		if (got < 0)
			return fail_errno(err, "read");
		if (size + (uint64_t)got > room) {
			if (require_room(source->store, SPOOL_STEP, err) < 0)
				return -1;
			room += SPOOL_STEP;
		}
		if (write_all(copy, chunk, (size_t)got) < 0)
			return fail_errno(err, "write to the store");
	}
	close_fd(&source->fd);
	source->fd = take_fd(&copy);
	return source->fd < 0 ? -1 : fstat(source->fd, &source->about);
}

/* One that has no name, such as a shell's here-document, cannot be mounted for the child. */
static bool can_stay(const struct stat *about)
{
	return S_ISREG(about->st_mode) && about->st_nlink;
}

static int pin_file(struct source *source, struct error *err)
{
	const bool piped = same(source->place, "-");

	if (!piped && open_place(source, 0, err) < 0)
		return -1;
	if (!can_stay(&source->about) && spool(source, piped ? STDIN_FILENO : source->fd, err) < 0)
		return -1;

	const struct fd_path path = fd_path(source->fd);

	return digest_of_images("", AT_FDCWD, (const char *[]){ path.text, NULL }, source->contents,
				err);
}

static int changed(struct error *err)
{
	return fail(err, STATUS_CONFLICT, "it changed while it was read");
}

static int extract_file(struct source *source, int tree, struct error *err)
{
	struct stat now;

	if (extract(source->store, &(struct extraction){ source->fd, tree, NULL }, err) < 0)
		return -1;
	if (fstat(source->fd, &now) < 0 || now.st_size != source->about.st_size ||
	    memcmp(&now.st_mtim, &source->about.st_mtim, sizeof now.st_mtim) != 0)
		return changed(err);
	close_fd(&source->fd);
	return tree_remove(source->work.dir, "input", err);
}

static bool has(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int accept_root(const struct order *order, bool archived, struct error *err)
{
	if (has(order->tree, "manifest.json") && has(order->tree, "repositories"))
		return fail(err, STATUS_INVALID,
			    "an image, not a root filesystem; use docker-archive:FILE");
	if (has(order->tree, "oci-layout"))
		return fail(err, STATUS_INVALID, "an image, not a root filesystem; use %s",
			    archived ? "oci-archive:FILE" : "oci:DIR");
	json_add(order->config, "env", json_new(JSON_OBJECT));
	return survey_architecture(order->tree, err);
}

static int unpack_tar(struct source *source, struct order *order, struct error *err)
{
	order->progress("unpacking %s", source->text);
	return extract_file(source, order->tree, err) < 0 ? -1 : accept_root(order, true, err);
}

static int pin_directory(struct source *source, struct error *err)
{
	return open_place(source, O_DIRECTORY, err) < 0
		       ? -1
		       : survey_stamp(source->fd, source->contents, err);
}

static int unpack_directory(struct source *source, struct order *order, struct error *err)
{
	order->tree = source->fd;
	return accept_root(order, false, err);
}

static int pin_layout(struct source *source, struct error *err)
{
	autoimage struct image image = { 0 };

	if (open_place(source, O_DIRECTORY, err) < 0)
		return -1;
	source->manifest = oci_manifest(source->fd, source->tag, source->contents, err);
	return source->manifest ? oci_image(source->fd, source->manifest, &image, err) : -1;
}

static int unpack_manifest(const struct source *source, int dir, const struct json *manifest,
			   const struct order *order, struct error *err)
{
	autoimage struct image image = { 0 };

	if (!manifest || oci_image(dir, manifest, &image, err) < 0)
		return -1;
	return image_unpack(source->store, dir, &image, order->tree, order->config, order->progress,
			    err);
}

static int unpack_layout(struct source *source, struct order *order, struct error *err)
{
	return unpack_manifest(source, source->fd, source->manifest, order, err);
}

static int unpack_only_image(const struct source *source, int dir, const struct order *order,
			     struct error *err)
{
	char digest[DIGEST_SIZE];
	autojson struct json *manifest = oci_manifest(dir, source->tag, digest, err);

	return unpack_manifest(source, dir, manifest, order, err);
}

static int unpack_oci_archive(struct source *source, struct order *order, struct error *err)
{
	autoclose int dir = make_folder(&source->work, "image", err);

	if (dir < 0 || extract_file(source, dir, err) < 0)
		return -1;
	return unpack_only_image(source, dir, order, err);
}

static int unpack_docker_archive(struct source *source, struct order *order, struct error *err)
{
	autoclose int dir = make_folder(&source->work, "image", err);
	autoimage struct image image = { 0 };

	if (dir < 0 || extract_file(source, dir, err) < 0 ||
	    docker_image(dir, source->tag, &image, err) < 0)
		return -1;
	return image_unpack(source->store, dir, &image, order->tree, order->config, order->progress,
			    err);
}

static int pin_remote(struct source *source, struct error *err)
{
	if (open_work(source, err) < 0)
		return -1;
	source->manifest = registry_manifest(&source->work, source->place, source->contents, err);
	return source->manifest ? 0 : -1;
}

static int unpack_remote(struct source *source, struct order *order, struct error *err)
{
	autoclose int dir = make_folder(&source->work, "image", err);

	order->progress("fetching %s", source->text);
	if (dir < 0 || registry_fetch(&source->work, source->place, source->contents,
				      source->manifest, "image", err) < 0)
		return -1;
	return unpack_only_image(source, dir, order, err);
}

static const struct source_kind remote = { "docker://", pin_remote, unpack_remote };
static const struct source_kind directory = { "", pin_directory, unpack_directory };
static const struct source_kind tar = { "", pin_file, unpack_tar };
static const struct source_kind tagged[] = {
	{ "oci:", pin_layout, unpack_layout },
	{ "oci-archive:", pin_file, unpack_oci_archive },
	{ "docker-archive:", pin_file, unpack_docker_archive },
};

static void classify(struct source *source, const char *text)
{
	struct stat about;

	source->kind = starts_with(text, remote.prefix) ? &remote
		       : !same(text, "-") && stat(text, &about) == 0 && S_ISDIR(about.st_mode)
			       ? &directory
			       : &tar;
	source->place = copy_string(text + strlen(source->kind->prefix));
	for (const struct source_kind *kind = tagged; kind < tagged + COUNT(tagged); kind++) {
		if (!starts_with(text, kind->prefix))
			continue;

		const char *rest = text + strlen(kind->prefix);
		const size_t length =
			file_exists(AT_FDCWD, rest) ? strlen(rest) : strcspn(rest, ":");

		source->kind = kind;
		free_pointer(&source->place);
		source->place = copy_bytes(rest, length);
		source->tag = rest[length] ? copy_string(rest + length + 1) : NULL;
	}
}

int source_open(struct source *source, const struct store *store, const char *text,
		struct error *err)
{
	*source = (struct source){ .store = store,
				   .text = copy_string(same(text, "-") ? "standard input" : text),
				   .fd = -1 };
	classify(source, text);
	if (source->kind->pin(source, err) < 0)
		return fail_in(err, "%s", source->text);

	/* A manifest is the same image wherever it was found. */
	autofree char *identity =
		source->manifest ? format_string(RECIPE " manifest %s", source->contents)
				 : format_string(RECIPE " %s %s %s",
						 source->kind == &directory ? "directory"
									    : source->kind->prefix,
						 source->contents, source->tag ? source->tag : "");

	return digest_of(identity, (const char *[]){ NULL }, source->key, err);
}

static int unpack(struct source *source, int to, struct order *order, struct error *err)
{
	char stamp[DIGEST_SIZE];

	if (source->kind->unpack(source, order, err) < 0 ||
	    tree_remove(source->work.dir, "image", err) < 0)
		return -1;
	order->progress("making the template's disk");
	if (make_ext4(source->store, order->tree, to, "disk", true, err) < 0)
		return -1;
	if (source->kind != &directory)
		return 0;
	if (survey_stamp(source->fd, stamp, err) < 0)
		return -1;
	return same(stamp, source->contents) ? 0 : changed(err);
}

int source_unpack(struct source *source, int to, struct json *config, progress_function *progress,
		  struct error *err)
{
	autoclose int tree =
		open_work(source, err) < 0 ? -1 : make_folder(&source->work, "root", err);
	struct stat disk;

	if (tree < 0 || unpack(source, to, &(struct order){ tree, config, progress }, err) < 0)
		return fail_in(err, "%s", source->text);
	if (tree_remove(source->work.dir, "root", err) < 0)
		return -1;
	/* For the copy that a release is made by. */
	return fstatat(to, "disk", &disk, 0) < 0
		       ? fail_errno(err, "disk")
		       : require_room(source->store, (uint64_t)disk.st_blocks * 512, err);
}

void source_close(struct source *source)
{
	if (!source->store)
		return;
	close_fd(&source->fd);
	stage_close(&source->work);
	json_release(&source->manifest);
	free_pointer(&source->text);
	free_pointer(&source->place);
	free_pointer(&source->tag);
}

int empty_disk(const struct store *store, int to, struct error *err)
{
	autostage struct stage nothing = { 0 };

	if (stage_open(&nothing, store, NULL, err) < 0)
		return -1;
	return make_ext4(store, nothing.dir, to, "disk", true, err);
}
