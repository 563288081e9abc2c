#include "devices.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "modules.h"

static const char *const public_devices[] = { "/dev/fuse", "/dev/net/tun", "/dev/vsock" };

/* A line of modules.devname has a module, a path under /dev, and a number such as "c10:200". */
static void create_node(const char *line)
{
	autolist struct list words = { 0 };
	char *colon;

	list_split(&words, line, " ");
	if (words.count != 3 || *line == '#')
		return;

	const mode_t type = *words.items[2] == 'b' ? S_IFBLK : S_IFCHR;
	const unsigned major = (unsigned)strtoul(words.items[2] + 1, &colon, 10);
	autofree char *path = format_string("/dev/%s", words.items[1]);
	autofree char *parent = copy_bytes(path, (size_t)(strrchr(path, '/') - path));

	if (*colon == ':' && dir_create(AT_FDCWD, parent, 0755, NULL) == 0)
		mknod(path, type | 0600, makedev(major, (unsigned)strtoul(colon + 1, NULL, 10)));
}

void devices_set_up(void)
{
	autofree char *modules = modules_directory();
	autofree char *index = format_string("%s/modules.devname", modules);
	autolist struct list lines = { 0 };

	file_read_lines(index, &lines, NULL);
	items_each(line, lines.items, lines.count)
		create_node(*line);
	items_each(path, public_devices, COUNT(public_devices))
		chmod(*path, 0666);
}
