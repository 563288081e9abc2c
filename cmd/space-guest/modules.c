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
#define MAX_INDEX_SIZE (16 * MIB)

char *modules_directory(void)
{
	struct utsname kernel;

	uname(&kernel);
	return format_string("/lib/modules/%s", kernel.release);
}

static bool load_file(int dir, const char *path)
{
	autoclose int module = file_open(dir, path, O_RDONLY, NULL);
	const int flags = ends_with(path, ".ko") ? 0 : MODULE_INIT_COMPRESSED_FILE;

	return syscall(SYS_finit_module, module, "", flags) == 0 || errno == EEXIST;
}

/* In the name of a module, '-' and '_' are interchangeable. */
static bool is_file_of(const char *file, const char *name)
{
	for (; *name; name++, file++)
		if (*file != *name && !(*file && strchr("-_", *file) && strchr("-_", *name)))
			return false;
	return starts_with(file, ".ko");
}

/* A line of modules.dep has a module's file, and then the files that it needs, last to first. */
static void find_files(int dir, const char *name, struct list *files)
{
	autobuf struct buf index = { 0 };

	file_read(dir, "modules.dep", MAX_INDEX_SIZE, &index, NULL);
	for (char *rest = buf_string(&index), *line;
	     !files->count && (line = strsep(&rest, "\n"));) {
		const char *slash = memrchr(line, '/', (size_t)(strchrnul(line, ':') - line));

		if (is_file_of(slash ? slash + 1 : line, name))
			list_split(files, line, ": ");
	}
}

static bool load_by_name(int dir, const char *name)
{
	autolist struct list files = { 0 };
	bool loaded = false;

	find_files(dir, name, &files);
	for (size_t i = files.count; i-- > 0;)
		loaded = load_file(dir, files.items[i]);
	return loaded;
}

/* A line of modules.alias is "alias PATTERN MODULE". Several modules may match. */
static bool load_by_alias(int dir, const char *alias)
{
	autobuf struct buf index = { 0 };
	bool loaded = false;

	file_read(dir, "modules.alias", MAX_INDEX_SIZE, &index, NULL);
	for (char *rest = buf_string(&index), *line; (line = strsep(&rest, "\n"));) {
		const char *keyword = strsep(&line, " "), *pattern = strsep(&line, " ");

		if (line && same(keyword, "alias") && fnmatch(pattern, alias, 0) == 0)
			loaded |= load_by_name(dir, line);
	}
	return loaded;
}

static int open_modules_directory(void)
{
	autofree char *path = modules_directory();

	return dir_open(AT_FDCWD, path, NULL);
}

void modules_load(const char *name)
{
	autoclose int dir = open_modules_directory();

	load_by_name(dir, name);
}

int modules_modprobe_main(int argc, char **argv)
{
	/* The image's own modprobe takes precedence, because it honours /etc/modprobe.d. */
	*argv = (char *)IMAGE_MODPROBE;
	execv(IMAGE_MODPROBE, argv);

	autoclose int dir = open_modules_directory();
	const char *name = argv[argc - 1];

	return load_by_name(dir, name) || load_by_alias(dir, name) ? STATUS_OK : STATUS_FAILED;
}
