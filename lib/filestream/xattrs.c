/* Extended attributes, which only a build copies. */
#include "filestream/tree.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/text.h"

/* ext4 keeps all the attributes of a file in one block. */
#define MAX_XATTR_BYTES 4096

bool xattr_is_portable(const char *name)
{
	return starts_with(name, "user.") || same(name, "security.capability") ||
	       starts_with(name, "system.posix_acl_");
}

int xattrs_add(struct list *xattrs, const char *name, const void *value, size_t size)
{
	size_t total = strlen(name) + size;

	if (!xattr_is_portable(name))
		return 0;
	items_each(pair, xattrs->items, xattrs->count)
		total += strlen(*pair) - strlen(strrchr(*pair, '=')) / 2;
	errno = E2BIG;
	if (total > MAX_XATTR_BYTES)
		return -1;

	autofree char *digits = allocate(2 * size + 1);

	hex_encode(digits, value, size);
	list_adopt(xattrs, format_string("%s=%s", name, digits));
	return 0;
}

int xattrs_read(int fd, struct list *xattrs)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	const ssize_t size = flistxattr(fd, names, sizeof names);

	if (size < 0)
		return errno == ENOTSUP ? 0 : -1;
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		if (!xattr_is_portable(name))
			continue;

		const ssize_t length = fgetxattr(fd, name, value, sizeof value);

		if (length < 0 || xattrs_add(xattrs, name, value, (size_t)length) < 0)
			return -1;
	}
	list_sort(xattrs);
	return 0;
}

int xattrs_write(int fd, const struct list *xattrs)
{
	items_each(pair, xattrs->items, xattrs->count) {
		const char *equals = strrchr(*pair, '=');
		const size_t size = equals ? strlen(equals + 1) / 2 : 0;
		autofree uint8_t *value = allocate(size + 1);

		errno = EINVAL;
		if (!equals || !hex_decode(value, size, equals + 1))
			return -1;

		autofree char *name = copy_bytes(*pair, (size_t)(equals - *pair));

		if (fsetxattr(fd, name, value, size, 0) < 0)
			return -1;
	}
	return 0;
}

int xattrs_failure(const char *path, struct error *err)
{
	if (errno != E2BIG)
		return tree_failure(path, err);
	return fail(err, STATUS_INVALID,
		    "%.400s: the extended attributes exceed the limit of 4 KiB", path);
}
