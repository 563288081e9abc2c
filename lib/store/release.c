/* Making and removing releases. */
#include "store/template.h"

#include <btrfsutil.h>
#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/extent.h"
#include "base/process.h"
#include "store/stage.h"

/* The digest covers the configuration, less the time, and then the disk. */
static int fill(int draft, const char *disk, const struct list *environment,
		char digest[DIGEST_SIZE], struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);
	autobuf struct buf text = { 0 };

	json_add_pairs(config, "env", environment);
	json_write(&text, config);
	json_add_string(config, "created_at", timestamp_now().text);
	if (digest_of(buf_string(&text), ARGV(disk), digest, err) < 0 ||
	    extent_compact(AT_FDCWD, disk, draft, "disk", err) < 0)
		return -1;
	return json_save(draft, "release.json", config, UNSYNCED, err);
}

static int make_release(const struct store *store, const char *disk, const struct list *environment,
			char digest[DIGEST_SIZE], struct error *err)
{
	autostage struct stage stage = { 0 };

	if (stage_open(&stage, store, NULL, err) < 0)
		return -1;
	if (btrfs_util_create_subvolume_fd(stage.dir, "release", 0, NULL, NULL))
		return fail_errno(err, "make a subvolume in %s", stage.path);

	autoclose int draft = dir_open(stage.dir, "release", err);
	autoclose int releases = dir_open(store->dir, "releases", err);

	if (draft < 0 || releases < 0 || fill(draft, disk, environment, digest, err) < 0)
		return -1;
	/* A snapshot appears whole, and is on the disk when the call returns. */
	if (btrfs_util_create_snapshot_fd2(draft, releases, digest,
					   BTRFS_UTIL_CREATE_SNAPSHOT_READ_ONLY, NULL, NULL) &&
	    errno != EEXIST)
		return fail_errno(err, "make the release %s", digest);
	return 0;
}

int template_publish(const struct store *store, const char *name, const char *tag, const char *disk,
		     const struct list *environment, struct error *err)
{
	autofree char *path = format_string("templates/%s", name);
	char digest[DIGEST_SIZE];

	if (make_release(store, disk, environment, digest, err) < 0 ||
	    dir_make(store->dir, path, 0700, err) < 0)
		return -1;

	autofree char *target = format_string("../../releases/%s", digest);
	autoclose int tags = dir_open(store->dir, path, err);

	if (tags < 0 || link_replace(tags, tag, target, err) < 0)
		return -1;
	return file_sync(tags, ".", err);
}

int releases_remove_all(const struct store *store, struct error *err)
{
	autoclose int releases = dir_open(store->dir, "releases", NULL);
	autolist struct list digests = { 0 };

	dir_list(releases, ".", &digests, NULL);
	for (size_t i = 0; i < digests.count; i++)
		if (btrfs_util_delete_subvolume_fd(releases, digests.items[i], 0))
			return fail_errno(err, "remove the release %s", digests.items[i]);
	return 0;
}
