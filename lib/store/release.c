/* Making and removing releases and their tags. */
#include "store/template.h"

#include <btrfsutil.h>
#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/extent.h"
#include "store/stage.h"

static const char *const images[] = { "disk", "memory", "vmstate", "resolved", NULL };

/* The digest covers the configuration, less the time, and then the images. */
static int fill(int draft, int from, struct json *config, bool compact, char digest[DIGEST_SIZE],
		struct error *err)
{
	autobuf struct buf text = { 0 };

	json_write(&text, config);
	json_add_string(config, "created_at", timestamp_now().text);
	if (digest_of_images(buf_string(&text), from, images, digest, err) < 0)
		return -1;
	for (const char *const *image = images; *image; image++)
		if (file_exists(from, *image) &&
		    (compact ? extent_compact : extent_clone)(from, *image, draft, *image, err) < 0)
			return -1;
	return json_save(draft, "release.json", config, UNSYNCED, err);
}

static int point_tag(const struct store *store, const char *link, const char *digest,
		     struct error *err)
{
	autofree char *folder = copy_bytes(link, (size_t)(basename(link) - link));
	autofree char *target = format_string("../../" RELEASES "/%s", digest);
	autoclose int tags = dir_make(store->dir, folder, 0700, err) < 0
				     ? -1
				     : dir_open(store->dir, folder, err);

	if (tags < 0 || link_replace(tags, basename(link), target, err) < 0)
		return -1;
	return file_sync(tags, ".", err);
}

int template_publish(const struct store *store, const char *reference, int from,
		     struct json *config, bool compact, char digest[DIGEST_SIZE], struct error *err)
{
	autofree char *link = template_link(reference, err);
	autoclose int releases = link ? dir_lock(store->dir, RELEASES, LOCK_SH, err) : -1;
	autostage struct stage stage = { 0 };

	if (releases < 0 || stage_open(&stage, store, NULL, err) < 0)
		return -1;
	if (btrfs_util_create_subvolume_fd(stage.dir, "release", 0, NULL, NULL))
		return fail_errno(err, "make a subvolume in %s", stage.path);

	autoclose int draft = dir_open(stage.dir, "release", err);

	if (draft < 0 || fill(draft, from, config, compact, digest, err) < 0)
		return -1;
	/* A snapshot appears whole, and is on the disk when the call returns. */
	if (btrfs_util_create_snapshot_fd2(draft, releases, digest,
					   BTRFS_UTIL_CREATE_SNAPSHOT_READ_ONLY, NULL, NULL) &&
	    errno != EEXIST)
		return fail_errno(err, "make the release %s", digest);
	return point_tag(store, link, digest, err);
}

int template_tag(const struct store *store, const char *source, const char *reference,
		 struct error *err)
{
	autofree char *link = template_link(reference, err);
	autoclose int releases = link ? dir_lock(store->dir, RELEASES, LOCK_SH, err) : -1;
	autorelease struct release release = { 0 };

	if (releases < 0 || template_find(store, source, &release, err) < 0)
		return -1;
	return point_tag(store, link, release.digest, err);
}

int template_untag(const struct store *store, const char *reference, struct error *err)
{
	autofree char *link = template_link(reference, err);
	/* Not shared, as the folder may go. */
	autoclose int releases = link ? dir_lock(store->dir, RELEASES, LOCK_EX, err) : -1;

	if (releases < 0)
		return -1;
	if (unlinkat(store->dir, link, 0) < 0)
		return errno == ENOENT
			       ? fail(err, STATUS_NOT_FOUND, "%s: no such template", reference)
			       : fail_errno(err, "remove %s", link);
	*strrchr(link, '/') = '\0';
	return file_sync(store->dir,
			 unlinkat(store->dir, link, AT_REMOVEDIR) == 0 ? "templates" : link, err);
}

int releases_prune(const struct store *store, const struct list *kept, struct list *removed,
		   struct error *err)
{
	autoclose int releases = dir_open(store->dir, RELEASES, NULL);
	autolist struct list digests = { 0 };

	dir_list(releases, ".", &digests, NULL);
	for (size_t i = 0; i < digests.count; i++) {
		if (list_has(kept, digests.items[i]))
			continue;
		if (btrfs_util_delete_subvolume_fd(releases, digests.items[i], 0))
			return fail_errno(err, "remove the release %s", digests.items[i]);
		list_add(removed, digests.items[i]);
	}
	return 0;
}
