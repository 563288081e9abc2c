#include "etc.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_FILE_SIZE (16 * MIB)

bool etc_has_contents(const char *path, const void *bytes, size_t size)
{
	autobuf struct buf old = { 0 };

	return file_read(AT_FDCWD, path, size, &old, NULL) == 0 && old.size == size &&
	       memcmp(buf_string(&old), bytes, size) == 0;
}

void etc_write(const char *path, const void *bytes, size_t size)
{
	if (etc_has_contents(path, bytes, size))
		return;

	autofree char *dir = copy_bytes(path, (size_t)(strrchr(path, '/') - path));

	dir_create(AT_FDCWD, dir, 0755, NULL);

	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	if (fd >= 0 && write_all(fd, bytes, size) == 0)
		(void)!ftruncate(fd, (off_t)size);
}

void etc_write_text(const char *path, const char *text)
{
	etc_write(path, text, strlen(text));
}

bool etc_append(const char *path, const char *text)
{
	autobuf struct buf old = { 0 };

	if (file_read(AT_FDCWD, path, MAX_FILE_SIZE, &old, NULL) < 0)
		return false;
	if (strstr(buf_string(&old), text))
		return true;

	autoclose int fd = file_open(AT_FDCWD, path, O_WRONLY | O_APPEND, NULL);
	autofree char *lines =
		format_string("%s%s", old.size && !ends_with(old.data, "\n") ? "\n" : "", text);

	write_all(fd, lines, strlen(lines));
	return true;
}
