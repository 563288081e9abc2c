#include "modules.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/module.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define IMAGE_MODPROBE "/sbin/modprobe"

char *modules_directory(void)
{
	struct utsname kernel;

	uname(&kernel);
	return format_string("/lib/modules/%s", kernel.release);
}

static void read_index(int dir, const char *name, struct list *lines)
{
	autobuf struct buf index = { 0 };

	if (file_read(dir, name, 16 * MIB, &index, NULL) == 0)
		list_split(lines, buf_string(&index), "\n");
}

static bool load_file(int dir, const char *path)
{
	autoclose int module = file_open(dir, path, O_RDONLY, NULL);
	const int flags = ends_with(path, ".ko") ? 0 : MODULE_INIT_COMPRESSED_FILE;

	return syscall(SYS_finit_module, module, "", flags) == 0 || errno == EEXIST;
}

/* Returns a pattern for the line of modules.dep, in which '-' and '_' are interchangeable. */
static char *dependency_pattern(const char *name)
{
	autobuf struct buf pattern = { 0 };

	buf_add_string(&pattern, "*/");
	for (; *name; name++)
		buf_printf(&pattern, strchr("-_", *name) ? "[-_]" : "\\%c", *name);
	buf_add_string(&pattern, ".ko*:*");
	return copy_string(buf_string(&pattern));
}

/* A line of modules.dep has a module's file, and then the files that it needs, last to first. */
static bool load_by_name(int dir, const char *name)
{
	autofree char *pattern = dependency_pattern(name);
	autolist struct list lines = { 0 };
	autolist struct list files = { 0 };
	bool loaded = false;

	read_index(dir, "modules.dep", &lines);
	for (size_t i = 0; i < lines.count && !files.count; i++)
		if (fnmatch(pattern, lines.items[i], 0) == 0)
			list_split(&files, lines.items[i], ": ");
	for (size_t i = files.count; i-- > 0;)
		loaded = load_file(dir, files.items[i]);
	return loaded;
}

/* A line of modules.alias is "alias PATTERN MODULE". Several modules may match. */
static bool load_by_alias(int dir, const char *alias)
{
	autolist struct list lines = { 0 };
	bool loaded = false;

	read_index(dir, "modules.alias", &lines);
	items_each(line, lines.items, lines.count) {
		char *module = strrchr(*line, ' ');

		if (!starts_with(*line, "alias ") || module == strchr(*line, ' '))
			continue;
		*module++ = '\0';
		if (fnmatch(*line + strlen("alias "), alias, 0) == 0)
			loaded |= load_by_name(dir, module);
	}
	return loaded;
}

bool modules_load(const char *name)
{
	autofree char *path = modules_directory();
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);

	return load_by_name(dir, name) || load_by_alias(dir, name);
}

int modules_modprobe_main(int argc, char **argv)
{
	/* The image's own modprobe takes precedence, because it honours /etc/modprobe.d. */
	*argv = (char *)IMAGE_MODPROBE;
	execv(IMAGE_MODPROBE, argv);
	return modules_load(argv[argc - 1]) ? STATUS_OK : STATUS_FAILED;
}
