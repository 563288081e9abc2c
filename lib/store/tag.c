/* Making, moving and removing tags. */
#include "store/template.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "store/caller.h"
#include "store/stage.h"

/* A template's tags are added under a shared lock, and removed under an exclusive one. */
static int lock_templates(const struct store *store, int operation, struct error *err)
{
	return dir_lock(store->dir, "templates", operation, err);
}

/* What a confined caller makes is its scope's from the first instant. */
static int make_folder(const struct store *store, const char *folder, struct error *err)
{
	autojson struct json *defaults = json_new(JSON_OBJECT);
	autostage struct stage stage = { 0 };

	if (!caller_is_confined() || file_exists(store->dir, folder))
		return dir_make(store->dir, folder, 0700, err);
	json_add_string(defaults, "scope", caller_scope().path);
	if (stage_open(&stage, store, NULL, err) < 0 ||
	    json_save(stage.dir, TEMPLATE_DEFAULTS, defaults, DURABLE, err) < 0)
		return -1;
	return stage_publish(&stage, folder, err) < 0 && err->cause != EEXIST ? -1 : 0;
}

int template_point(const struct store *store, const char *reference, const char *digest,
		   struct error *err)
{
	autofree char *link = template_link(reference, err);
	autoclose int templates = link ? lock_templates(store, LOCK_SH, err) : -1;

	if (templates < 0)
		return -1;

	autofree char *folder = copy_bytes(link, (size_t)(basename(link) - link));
	autofree char *target = format_string("../../" RELEASES "/%s", digest);
	autofree char *hidden = format_string(FORMER_RELEASE "%s", digest);
	autoclose int tags =
		make_folder(store, folder, err) < 0 ? -1 : dir_open(store->dir, folder, err);

	if (tags < 0 || template_require_own(tags, err) < 0 ||
	    link_replace(tags, hidden, target, err) < 0 ||
	    link_replace(tags, basename(link), target, err) < 0)
		return -1;
	return file_sync(tags, ".", err);
}

int template_publish(const struct store *store, const char *reference, int from,
		     struct json *config, bool compact, char digest[DIGEST_SIZE], struct error *err)
{
	autoclose int hold = releases_hold(store, err);

	if (hold < 0 || release_make(store, from, config, compact, digest, err) < 0)
		return -1;
	return template_point(store, reference, digest, err);
}

int template_tag(const struct store *store, const char *source, const char *reference,
		 struct error *err)
{
	autoclose int hold = releases_hold(store, err);
	autorelease struct release release = { 0 };

	if (hold < 0 || template_find(store, source, &release, err) < 0)
		return -1;
	return template_point(store, reference, release.digest, err);
}

static size_t count_tags(int dir, const char *folder)
{
	autolist struct list names = { 0 };
	size_t count = 0;

	dir_list(dir, folder, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		count += *names.items[i] != '.';
	return count;
}

int template_untag(const struct store *store, const char *reference, struct error *err)
{
	autofree char *link = template_link(reference, err);
	autoclose int templates = link ? lock_templates(store, LOCK_EX, err) : -1;
	autofree char *target = templates < 0 ? NULL : link_target(store->dir, link);

	if (templates < 0)
		return -1;

	autofree char *folder = copy_bytes(link, (size_t)(basename(link) - link - 1));
	autoclose int tags = template_open(store, basename(folder), err);

	if (!target || (tags < 0 && err->status == STATUS_NOT_FOUND))
		return fail(err, STATUS_NOT_FOUND, "%s: no such template", reference);
	if (tags < 0 || template_require_own(tags, err) < 0)
		return fail_in(err, "%s", reference);
	if (count_tags(store->dir, folder) > 1)
		return unlinkat(store->dir, link, 0) < 0 ? fail_errno(err, "remove %s", link)
							 : file_sync(store->dir, folder, err);
	return stage_retire(store, folder, err) < 0 ? -1 : file_sync(templates, ".", err);
}

void templates_forget_pruned(const struct store *store)
{
	autoclose int templates = lock_templates(store, LOCK_EX, NULL);
	autolist struct list names = { 0 };

	dir_list(templates, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autoclose int folder = dir_open(templates, names.items[i], NULL);
		autolist struct list links = { 0 };

		dir_list(folder, ".", &links, NULL);
		for (size_t at = 0; at < links.count; at++)
			if (starts_with(links.items[at], FORMER_RELEASE) &&
			    !file_exists(folder, links.items[at]))
				unlinkat(folder, links.items[at], 0);
	}
}
