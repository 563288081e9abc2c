#include "store/luks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "store/settings.h"

#define KEY_FILE "store.key"
#define MAGIC "LUKS\xba\xbe"
#define SECTOR_SIZE 512 /* the unit of --offset */

bool luks_is_encrypted(int image)
{
	char start[sizeof MAGIC - 1];

	return pread(image, start, sizeof start, 0) == sizeof start &&
	       memcmp(start, MAGIC, sizeof start) == 0;
}

/* A credential that systemd has passed comes before the file in the configuration directory. */
static char *key_path(void)
{
	const char *credentials = getenv("CREDENTIALS_DIRECTORY");
	autofree char *credential = credentials ? format_string("%s/" KEY_FILE, credentials) : NULL;
	autofree char *dir = settings_dir();

	return credential && file_exists(AT_FDCWD, credential) ? take(credential)
							       : format_string("%s/" KEY_FILE, dir);
}

int luks_require_key(struct error *err)
{
	autofree char *key = key_path();
	struct stat info;

	if (stat(key, &info) == 0 && info.st_size)
		return 0;
	return fail(err, STATUS_INVALID,
		    "--encrypt needs a key; put 64 random bytes in %s, and keep a copy elsewhere",
		    key);
}

/* Returns the kernel's name of the device that is stacked on LOOP, or NULL. */
static char *find_holder(int loop)
{
	autolist struct list names = { 0 };
	struct stat info = { 0 };

	fstat(loop, &info);

	autofree char *path = format_string("/sys/dev/block/%u:%u/holders", major(info.st_rdev),
					    minor(info.st_rdev));

	dir_list(AT_FDCWD, path, &names, NULL);
	return names.count ? copy_string(names.items[0]) : NULL;
}

/* Returns the name by which cryptsetup knows that device, or NULL. */
static char *find_mapping(int loop)
{
	autofree char *holder = find_holder(loop);
	autofree char *path = holder ? format_string("/sys/block/%s/dm/name", holder) : NULL;

	return path ? file_read_value(AT_FDCWD, path) : NULL;
}

char *luks_open(const char *root, int loop, struct error *err)
{
	autofree char *holder = find_holder(loop);
	autofree char *device = link_target(AT_FDCWD, fd_path(loop).text);
	autofree char *key = key_path();
	char name[ID_SIZE];

	if (holder)
		return take(holder);
	id_generate(name, "space-");
	if (!file_exists(AT_FDCWD, key))
		error_set(err, STATUS_DENIED, "there is no key in %s", key);
	/* With the key in the kernel's keyring, the image could not grow without the key's file. */
	else if (process_run(ARGV("cryptsetup", "open", "--disable-keyring", "--key-file", key,
				  device, name),
			     NULL, err) == 0 &&
		 !(holder = find_holder(loop)))
		error_set(err, STATUS_FAILED, "cryptsetup made no device");
	if (!holder)
		error_set(err, STATUS_DENIED,
			  "the store %s is encrypted and locked (%s); see space-operations(7)",
			  root, err->text);
	return take(holder);
}

void luks_close_when_unused(int loop)
{
	autofree char *name = find_mapping(loop);
	struct error err;

	if (name)
		process_run(ARGV("cryptsetup", "close", "--deferred", name), NULL, &err);
}

int luks_format(int loop, struct error *err)
{
	autofree char *device = link_target(AT_FDCWD, fd_path(loop).text);
	autofree char *key = key_path();
	autofree char *offset = format_string("%ju", (uintmax_t)(LUKS_HEADER_SIZE / SECTOR_SIZE));
	autofree char *holder =
		process_run(ARGV("cryptsetup", "luksFormat", "--batch-mode", "--type", "luks2",
				 "--offset", offset, "--key-file", key, device),
			    NULL, err) < 0
			? NULL
			: luks_open(device, loop, err);
	autofree char *name = holder ? find_mapping(loop) : NULL;
	autofree char *decrypted = format_string("/dev/mapper/%s", name ? name : "");
	const int result =
		holder ? process_run(ARGV("mkfs.btrfs", "-q", "-K", "-L", "space", decrypted), NULL,
				     err)
		       : -1;
	struct error ignored;

	/* A deferred close could take the device away from the mount that follows. */
	if (name &&
	    process_run(ARGV("cryptsetup", "close", name), NULL, result < 0 ? &ignored : err) < 0)
		return -1;
	return result;
}

int luks_resize(int loop, struct error *err)
{
	autofree char *name = find_mapping(loop);

	return name ? process_run(ARGV("cryptsetup", "resize", name), NULL, err) : 0;
}
