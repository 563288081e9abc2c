#include "cli/host_set.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "base/encoding.h"
#include "base/lock.h"
#include "base/text.h"
#include "policy/policy.h"
#include "remote/user.h"
#include "store/settings.h"

#define SETS_DIR "hosts"
#define MAX_SET_NAME 100

char *user_config_path(const char *relative)
{
	const char *config = user_getenv("XDG_CONFIG_HOME"), *home = user_getenv("HOME");

	if (config && *config == '/')
		return format_string("%s/space/%s", config, relative);
	return home && *home ? format_string("%s/.config/space/%s", home, relative) : NULL;
}

int host_set_check_name(const char *name, struct error *err)
{
	return plain_name_check(name, MAX_SET_NAME, "the name of a host set", err);
}

static char *own_set_path(const char *name)
{
	autofree char *relative = format_string(SETS_DIR "/%s", name);

	return user_config_path(relative);
}

/* Sets *PATH, which the caller frees, to the file that was read. */
static int read_set(const char *name, char **path, struct buf *text, struct error *err)
{
	if (host_set_check_name(name, err) < 0)
		return -1;

	autofree char *own = own_set_path(name);

	if (own && user_read_file(own, MAX_TEXT_FILE, text, err) == 0) {
		*path = take(own);
		return 0;
	}
	if (own && err->cause != ENOENT)
		return -1;

	autofree char *etc = settings_dir();

	*path = format_string("%s/" SETS_DIR "/%s", etc, name);
	if (file_read(AT_FDCWD, *path, MAX_TEXT_FILE, text, err) == 0)
		return 0;
	return err->cause != ENOENT ? -1
				    : fail(err, STATUS_NOT_FOUND,
					   "@%s: no such host set; list its hosts in the file %s",
					   name, own ? own : *path);
}

/* Removes a comment from LINE, and returns the host that is left, which may be empty. */
static char *host_on_line(char *line)
{
	*strchrnul(line, '#') = '\0';
	return trim(line);
}

static int add_set(const char *name, struct list *hosts, struct error *err)
{
	autofree char *path = NULL;
	autobuf struct buf text = { 0 };
	autolist struct list lines = { 0 };

	if (read_set(name, &path, &text, err) < 0)
		return -1;
	if (text_lines(&text, &lines, err) < 0)
		return fail_context(err, "%s", path);
	for (size_t i = 0, count = 0; i < lines.count; i++) {
		const char *host = host_on_line(lines.items[i]);
		autorule struct rule rule = { 0 };

		if (!*host)
			continue;
		if (++count > MAX_RULES)
			return fail(err, STATUS_INVALID, "%s: more than %d hosts", path, MAX_RULES);
		if (*host == '@' || strpbrk(host, " \t,"))
			return fail(err, STATUS_INVALID,
				    "%s:%zu: expected one host on a line, and no other set", path,
				    i + 1);
		if (rule_parse(host, &rule, err) < 0)
			return fail_context(err, "%s:%zu", path, i + 1);
		list_add(hosts, host);
	}
	return 0;
}

int add_host_or_set(void *field, const char *text, struct error *err)
{
	if (*text == '@' && user_needs_server() && host_set_check_name(text + 1, NULL) == 0) {
		autofree char *path = own_set_path(text + 1);
		autobuf struct buf contents = { 0 };

		/* The served tool reports a failure, as only it has the administrator's sets. */
		if (path)
			user_read_file(path, MAX_TEXT_FILE, &contents, NULL);
	}
	return add_text(field, text, err);
}

int host_sets_expand(const struct list *arguments, struct list *hosts, struct error *err)
{
	items_each(argument, arguments->items, arguments->count) {
		if (**argument != '@')
			list_add(hosts, *argument);
		else if (add_set(*argument + 1, hosts, err) < 0)
			return -1;
		if (hosts->count > 4 * (size_t)MAX_RULES)
			return fail(err, STATUS_INVALID, "more than %d rules in one list",
				    MAX_RULES);
	}
	return 0;
}

bool host_set_exists(const char *name)
{
	autofree char *path = own_set_path(name);

	return path && file_exists(AT_FDCWD, path);
}

int host_set_update(const char *name, const struct list *added, const struct list *removed,
		    struct error *err)
{
	autofree char *own = own_set_path(name);
	autolist struct list lines = { 0 };
	autolist struct list kept = { 0 };
	autobuf struct buf text = { 0 };

	if (!own)
		return fail(err, STATUS_FAILED, "cannot save @%s, because HOME is not set", name);

	/* The file may be a symbolic link into the user's own collection of settings. */
	autofree char *path = path_resolve(own);
	autofree char *for_dirname = copy_string(path);
	const char *folder = dirname(for_dirname);
	autoclose int dir = dir_create(AT_FDCWD, folder, 0700, err) < 0
				    ? -1
				    : dir_lock(AT_FDCWD, folder, LOCK_EX, err);

	if (dir < 0 || (file_exists(AT_FDCWD, path) && file_read_lines(path, &lines, err) < 0))
		return -1;
	for (size_t i = 0; i < lines.count; i++) {
		autofree char *copy = copy_string(lines.items[i]);
		const char *host = host_on_line(copy);

		if (list_has(removed, host) || (i + 1 == lines.count && !*lines.items[i]))
			continue;
		buf_printf(&text, "%s\n", lines.items[i]);
		list_add(&kept, host);
	}
	items_each(host, added->items, added->count) {
		if (!list_has(&kept, *host))
			buf_printf(&text, "%s\n", *host);
		list_add(&kept, *host);
	}
	return file_replace(dir, strrchr(path, '/') + 1, &text, DURABLE, err);
}
