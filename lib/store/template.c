/* Looking up templates and their releases. */
#include "store/template.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "layout/layout.h"
#include "store/caller.h"
#include "store/template_name.h"

const char *const template_release_defaults[] = { "policy", "cpus", "memory_bytes", NULL };

char *template_release_path(const char *digest)
{
	return format_string(RELEASES_DIR "/%s", digest);
}

void template_release_free(struct template_release *release)
{
	free_pointer(&release->reference);
	json_free(&release->config);
	json_free(&release->defaults);
}

static int load_release(const struct store *store, struct template_release *release,
			struct error *err)
{
	autofree char *path = template_release_path(release->digest);
	autoclose int dir = dir_open(store->dir, path, err);
	struct stat disk;

	if (dir < 0)
		return -1;
	if (fstatat(dir, DISK_FILE, &disk, 0) < 0)
		return fail_errno(err, "%s/disk", path);
	release->disk_bytes = (uint64_t)disk.st_size;
	release->config = json_load(dir, RELEASE_CONFIG_FILE, err);
	return release->config ? 0 : -1;
}

int template_check_reference(const char *reference, struct error *err)
{
	const char *colon = strchr(reference, ':');
	const char *tag = colon ? colon + 1 : "latest";
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	struct scope user;

	if (template_name_parse(name, &user) && consists_of(tag, TEMPLATE_NAME_CHARACTERS, 128) &&
	    !strchr(".-", *tag))
		return 0;
	return fail(
		err, STATUS_INVALID,
		"'%.400s' is not a valid template NAME or NAME:TAG; use letters, digits, '.', '_' and '-', up to 255 for NAME and 128 for TAG, and do not start with '.' or '-'",
		reference);
}

char *template_link(const struct store *store, const char *reference, struct error *err)
{
	const char *colon = strchr(reference, ':');
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	autofree char *path = template_check_reference(reference, err) < 0
				      ? NULL
				      : template_name_to_path(store, name);

	return path ? format_string("%s/%s", path, colon ? colon + 1 : "latest") : NULL;
}

static int not_found(const char *reference, struct error *err)
{
	return fail(err, STATUS_NOT_FOUND,
		    "%s: no such template; space-template ls lists the templates", reference);
}

/* A template with damaged defaults might belong to any scope, so no confined caller sees it. */
bool template_is_visible(const struct store *store, const char *path)
{
	if (!caller_is_confined())
		return true;

	autoclose int folder = dir_open(store->dir, path, NULL);
	const struct scope caller = caller_scope();
	struct template_scope scope;

	return folder >= 0 && template_read_scope(folder, &scope, NULL) == 0 &&
	       template_scope_is_visible_to(&scope, &caller);
}

int template_open(const struct store *store, const char *name, struct error *err)
{
	struct scope user;

	if (!template_name_parse(name, &user))
		return fail(
			err, STATUS_INVALID,
			"'%.300s' is not a valid template name; use up to 255 letters, digits, '.', '_' and '-'",
			name);

	autofree char *path = template_name_to_path(store, name);

	if (!template_is_visible(store, path))
		return not_found(name, err);

	const int folder = dir_open(store->dir, path, err);

	return folder < 0 && errno == ENOENT ? not_found(name, err) : folder;
}

struct json *template_defaults(int folder, struct error *err)
{
	return file_exists(folder, TEMPLATE_DEFAULTS_FILE)
		       ? json_load(folder, TEMPLATE_DEFAULTS_FILE, err)
		       : json_new(JSON_OBJECT);
}

int template_read_scope(int folder, struct template_scope *scope, struct error *err)
{
	autojson struct json *defaults = template_defaults(folder, err);

	return defaults ? template_scope_load(defaults, scope, err) : -1;
}

int template_require_writable(int folder, struct error *err)
{
	if (!caller_is_confined())
		return 0;

	autojson struct json *defaults = template_defaults(folder, NULL);

	return caller_can_see(json_string(defaults, "scope", "/"))
		       ? 0
		       : fail(err, STATUS_DENIED, "the template is not in the caller's scope, %s",
			      caller_scope().path);
}

static int find_by_tag(const struct store *store, const char *reference,
		       struct template_release *release, struct error *err)
{
	autofree char *link = template_link(store, reference, err);
	autofree char *target = link ? link_target(store->dir, link) : NULL;
	autofree char *path = target ? copy_bytes(link, (size_t)(basename(link) - link)) : NULL;

	if (!target || !template_is_visible(store, path))
		return link ? not_found(reference, err) : -1;
	COPY_INTO(release->digest, basename(target));
	release->reference =
		format_string("%s%s", reference, strchr(reference, ':') ? "" : ":latest");
	return 0;
}

static int find_by_digest(const struct store *store, const char *reference, const char *name,
			  struct template_release *release, struct error *err)
{
	const char *given = reference + strlen(name) + 1;
	const char *digits = starts_with(given, DIGEST_PREFIX) ? given + strlen(DIGEST_PREFIX) : "";
	autofree char *start = format_string(RELEASE_LINK_PREFIX "%s", digits);
	autolist struct list links = { 0 };

	if (!consists_of(digits, HEX_DIGITS, DIGEST_SIZE - 1) || strlen(digits) < MIN_DIGEST_DIGITS)
		return fail(err, STATUS_INVALID,
			    "'%.400s' has an invalid digest; use " DIGEST_PREFIX
			    " and %d to %d hexadecimal digits",
			    reference, MIN_DIGEST_DIGITS, DIGEST_SIZE - 1);

	autoclose int folder = template_open(store, name, err);

	if (folder < 0 || dir_list(folder, ".", &links, err) < 0)
		return -1;
	for (size_t i = 0; i < links.count; i++) {
		if (!starts_with(links.items[i], start) || !file_exists(folder, links.items[i]))
			continue;
		if (*release->digest)
			return fail(err, STATUS_INVALID,
				    "%s: the digest prefix is ambiguous; give more digits",
				    reference);
		COPY_INTO(release->digest, links.items[i] + strlen(RELEASE_LINK_PREFIX));
	}
	release->reference = format_string("%s@" DIGEST_PREFIX "%s", name, release->digest);
	return *release->digest ? 0 : not_found(reference, err);
}

/* A template release that was committed with --private stays private in every template. */
static int find_scope(struct template_release *release, struct error *err)
{
	const char *owner = json_string(release->config, "private_to", NULL);
	struct template_scope own = { .private = true };

	if (template_scope_load(release->defaults, &release->scope, err) < 0 ||
	    (owner && scope_parse(owner, &own.owner, err) < 0))
		return -1;
	if (owner)
		template_scope_narrow(&release->scope, &own);
	return 0;
}

int template_find(const struct store *store, const char *reference,
		  struct template_release *release, struct error *err)
{
	autofree char *name = copy_bytes(reference, strcspn(reference, ":@"));

	*release = (struct template_release){ 0 };
	if ((reference[strlen(name)] == '@' ? find_by_digest(store, reference, name, release, err)
					    : find_by_tag(store, reference, release, err)) < 0)
		return -1;

	autoclose int folder = template_open(store, name, err);

	if (folder < 0)
		return -1;
	release->defaults = template_defaults(folder, err);
	if (!release->defaults || load_release(store, release, err) < 0 ||
	    find_scope(release, err) < 0)
		return fail_context(err, "template %s", reference);
	for (const char *const *key = template_release_defaults; *key; key++)
		if (!json_get(release->defaults, *key) && json_get(release->config, *key))
			json_add(release->defaults, *key,
				 json_copy(json_get(release->config, *key)));

	const struct scope caller = caller_scope();

	return template_scope_is_visible_to(&release->scope, &caller) ? 0
								      : not_found(reference, err);
}

int template_list(const struct store *store, struct list *references, struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(store->dir, TEMPLATES_DIR, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *path = format_string(TEMPLATES_DIR "/%s", names.items[i]);
		autofree char *name = template_name_from_file(store, names.items[i]);
		autolist struct list tags = { 0 };

		if (!name)
			continue;
		/*
		 * The template's last tag, and so its directory, may have been removed meanwhile.
		 */
		if (dir_list(store->dir, path, &tags, err) < 0 && err->cause != ENOENT)
			return -1;
		for (size_t at = 0; at < tags.count; at++)
			if (*tags.items[at] != '.')
				list_adopt(references,
					   format_string("%s:%s", name, tags.items[at]));
	}
	return 0;
}
