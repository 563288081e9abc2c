/*
 * A library that is loaded into QEMU. QEMU opens a memory file for writing even to map it
 * privately, which would force a copy on each VM, with page cache of its own to fill. This makes
 * that one open read-only, so that all share the saved file. It guards nothing: the jail's mount of
 * the file is read-only.
 */
#include <linux/fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vmm/paths.h"

/* Not from <fcntl.h>, which redirects these names. A fortified build calls the second. */
int open64(const char *path, int flags, ...);
int fortified_open64(const char *path, int flags) __asm__("__open64_2");

static int open_file(const char *path, int flags, unsigned mode)
{
	if (strcmp(path, JAILED_MEMORY) == 0)
		flags &= ~O_ACCMODE;
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...)
{
	va_list args;

	va_start(args, flags);

	const unsigned mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(args, unsigned) : 0;

	va_end(args);
	return open_file(path, flags, mode);
}

int fortified_open64(const char *path, int flags)
{
	return open_file(path, flags, 0);
}
