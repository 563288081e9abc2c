/* Creating, moving and removing the tags of templates. */
#include "base/lock.h"
#include "store/template.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "layout/layout.h"
#include "store/staging.h"
#include "store/template_name.h"

/* A template's tags are added under a shared lock, and removed under an exclusive one. */
static int lock_templates(const struct store *store, int operation, struct error *err)
{
	return dir_lock(store->dir, TEMPLATES_DIR, operation, err);
}

static char *folder_of(const struct store *store, const char *reference)
{
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));

	return template_name_to_path(store, name);
}

static int check_folder(int folder, const struct template_target *target, struct error *err)
{
	struct template_scope existing;

	if (template_read_scope(folder, &existing, err) < 0)
		return fail_context(err, "template %s", target->reference);
	return template_target_check_scope(target, &existing, err);
}

int template_check_target(const struct store *store, const struct template_target *target,
			  struct error *err)
{
	autofree char *path = folder_of(store, target->reference);
	autoclose int folder = dir_open(store->dir, path, err);

	if (folder < 0 ? err->cause != ENOENT : check_folder(folder, target, err) < 0)
		return -1;
	return template_check_tag_limit(store, target, err);
}

/*
 * Creates a template's directory atomically with its defaults, so that the template never exists
 * without its scope. If another caller creates the template first, that caller's scope stays.
 */
static int create_folder(const struct store *store, const char *path,
			 const struct template_scope *scope, struct error *err)
{
	autojson struct json *defaults = json_new(JSON_OBJECT);
	autostaging struct staging staging = { 0 };

	template_scope_save(scope, defaults);
	if (!json_first(defaults) || file_exists(store->dir, path))
		return dir_create(store->dir, path, 0700, err);
	if (staging_open(&staging, store, NULL, err) < 0 ||
	    json_save(staging.dir, TEMPLATE_DEFAULTS_FILE, defaults, DURABLE, err) < 0)
		return -1;
	return staging_publish(&staging, path, err) < 0 && err->cause != EEXIST ? -1 : 0;
}

int template_open_target(const struct store *store, const struct template_target *target,
			 struct error *err)
{
	autofree char *path = folder_of(store, target->reference);
	autoclose int folder = create_folder(store, path, &target->scope, err) < 0
				       ? -1
				       : dir_open(store->dir, path, err);

	return folder < 0 || check_folder(folder, target, err) < 0 ? -1 : take_fd(&folder);
}

static int link_release(const struct store *store, const struct template_target *target,
			const char *digest, bool with_tag, struct error *err)
{
	autofree char *link = template_link(store, target->reference, err);
	autoclose int releases_lock = link ? template_releases_lock(store, err) : -1;
	autoclose int templates = releases_lock < 0 ? -1 : lock_templates(store, LOCK_SH, err);

	if (templates < 0)
		return -1;

	autofree char *release = format_string("../../" RELEASES_DIR "/%s", digest);
	autofree char *hidden = format_string(RELEASE_LINK_PREFIX "%s", digest);
	autoclose int tags = template_open_target(store, target, err);

	if (tags < 0 || link_replace(tags, hidden, release, err) < 0 ||
	    (with_tag && link_replace(tags, basename(link), release, err) < 0))
		return -1;
	return file_sync(tags, ".", err);
}

int template_add_release(const struct store *store, const struct template_target *target,
			 const char *digest, struct error *err)
{
	return link_release(store, target, digest, false, err);
}

int template_set_tag(const struct store *store, const struct template_target *target,
		     const char *digest, struct error *err)
{
	return link_release(store, target, digest, true, err);
}

int template_publish(const struct store *store, const struct template_target *target, int from,
		     struct json *config, bool compact, char digest[DIGEST_SIZE], struct error *err)
{
	if (template_release_create(store, from, config, compact, digest, err) < 0)
		return -1;
	return template_set_tag(store, target, digest, err);
}

int template_tag(const struct store *store, const char *source, struct template_target *target,
		 struct error *err)
{
	autorelease struct template_release release = { 0 };

	if (template_find_and_pin(store, source, &release, err) < 0)
		return -1;
	template_target_add_source(target, &release.scope);
	if (template_check_target(store, target, err) < 0)
		return -1;
	return template_set_tag(store, target, release.digest, err);
}

int template_untag(const struct store *store, const char *reference, struct error *err)
{
	autofree char *link = template_link(store, reference, err);
	autoclose int templates = link ? lock_templates(store, LOCK_EX, err) : -1;
	autofree char *target = templates < 0 ? NULL : link_target(store->dir, link);

	if (templates < 0)
		return -1;

	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	autofree char *folder = template_name_to_path(store, name);
	autoclose int tags = template_open(store, name, err);

	if (!target || (tags < 0 && err->status == STATUS_NOT_FOUND))
		return fail(err, STATUS_NOT_FOUND, "%s: no such template", reference);
	if (tags < 0 || template_require_writable(tags, err) < 0)
		return fail_context(err, "%s", reference);
	if (template_count_tags(store->dir, folder) > 1)
		return unlinkat(store->dir, link, 0) < 0 ? fail_errno(err, "cannot remove %s", link)
							 : file_sync(store->dir, folder, err);
	return staging_remove_atomically(store, folder, err) < 0 ? -1
								 : file_sync(templates, ".", err);
}

void template_remove_dangling_links(const struct store *store)
{
	autoclose int templates = lock_templates(store, LOCK_EX, NULL);
	autolist struct list names = { 0 };

	dir_list(templates, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autoclose int folder = dir_open(templates, names.items[i], NULL);
		autolist struct list links = { 0 };

		dir_list(folder, ".", &links, NULL);
		for (size_t at = 0; at < links.count; at++)
			if (starts_with(links.items[at], RELEASE_LINK_PREFIX) &&
			    !file_exists(folder, links.items[at]))
				unlinkat(folder, links.items[at], 0);
	}
}
