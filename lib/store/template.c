/* Finding templates. */
#include "store/template.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

#define NAME_LETTERS ALPHANUMERICS "._-"

char *release_path(const char *digest)
{
	return format_string("releases/%s", digest);
}

void release_free(struct release *release)
{
	free_pointer(&release->reference);
	json_release(&release->config);
}

static int load_release(const struct store *store, struct release *release, struct error *err)
{
	autofree char *path = release_path(release->digest);
	autoclose int dir = dir_open(store->dir, path, err);
	struct stat disk;

	if (dir < 0)
		return -1;
	if (fstatat(dir, "disk", &disk, 0) < 0)
		return fail_errno(err, "%s/disk", path);
	release->disk_bytes = (uint64_t)disk.st_size;
	release->config = json_load(dir, "release.json", err);
	return release->config ? 0 : -1;
}

char *template_link(const char *reference, struct error *err)
{
	const char *colon = strchr(reference, ':');
	const char *tag = colon ? colon + 1 : "latest";
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));

	if (made_of(name, NAME_LETTERS, 255) && !same(name, ".") && !same(name, "..") &&
	    made_of(tag, NAME_LETTERS, 128) && !strchr(".-", *tag))
		return format_string("templates/%s/%s", name, tag);
	error_set(err, STATUS_INVALID,
		  "'%s' is not a template's NAME or NAME:TAG (letters, digits, '.', '_' and '-')",
		  reference);
	return NULL;
}

int template_find(const struct store *store, const char *reference, struct release *release,
		  struct error *err)
{
	autofree char *link = template_link(reference, err);
	autofree char *target = link ? link_target(store->dir, link) : NULL;

	*release = (struct release){ .reference = format_string(
					     "%s%s", reference,
					     strchr(reference, ':') ? "" : ":latest") };
	if (!link)
		return -1;
	if (!target)
		return fail(err, STATUS_NOT_FOUND,
			    "%s: no such template; space-template ls lists them", reference);
	COPY_INTO(release->digest, basename(target));
	return load_release(store, release, err) < 0 ? fail_in(err, "template %s", reference) : 0;
}

int template_list(const struct store *store, struct list *references, struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(store->dir, "templates", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *path = format_string("templates/%s", names.items[i]);
		autolist struct list tags = { 0 };

		if (dir_list(store->dir, path, &tags, err) < 0)
			return -1;
		for (size_t at = 0; at < tags.count; at++)
			if (*tags.items[at] != '.')
				list_adopt(references,
					   format_string("%s:%s", names.items[i], tags.items[at]));
	}
	return 0;
}
