/* Checks that the files that a VM starts from exist. Only the CA's files are actually read. */
#include <sys/stat.h>

#include "base/process.h"
#include "base/units.h"
#include "doctor.h"
#include "layout/layout.h"
#include "tls/ca.h"
#include "vmm/paths.h"
#include "volume/attachment.h"

int require_files(const struct store *store, const char *directory, const char *const *names,
		  struct error *err)
{
	for (; *names; names++) {
		autofree char *path = format_string("%s/%s", directory, *names);
		struct stat info;

		if (fstatat(store->dir, path, &info, 0) < 0)
			return fail_errno(err, "%s", path);
		if (!info.st_size)
			return fail(err, STATUS_FAILED, "%s is empty", path);
	}
	return 0;
}

int require_volume_drives(const struct store *store, const char *directory, int dir,
			  struct error *err)
{
	struct attachments volumes;

	if (attachments_load(dir, &volumes, err) < 0)
		return -1;
	items_each(volume, &volumes.items[0], volumes.count)
		if (require_files(store, directory, ARGV(volume_drive_files[volume->drive]), err) <
		    0)
			return -1;
	return 0;
}

static int require_asset(const struct store *store, const char *asset, const char *const *names,
			 struct error *err)
{
	autofree char *path = asset_path(asset);

	return require_files(store, path, names, err);
}

static int require_ca(const struct store *store, const char *asset, struct error *err)
{
	if (require_asset(store, asset, ARGV(CA_CERTIFICATE_FILE, CA_KEY_FILE), err) < 0)
		return -1;

	autoclose int dir = asset_open(store, asset, err);
	autobuf struct buf certificate = { 0 };
	CLEANUP(buf_wipe) struct buf key = { 0 };
	CLEANUP(ca_free) struct ca ca = { 0 };

	if (dir < 0 || file_read(dir, CA_CERTIFICATE_FILE, MIB, &certificate, err) < 0 ||
	    file_read(dir, CA_KEY_FILE, MIB, &key, err) < 0 ||
	    ca_load(&ca, &certificate, &key, err) < 0)
		return fail_context(err, "assets/%s", asset);
	return 0;
}

int require_restore_assets(const struct store *store, const struct vm_assets *assets,
			   struct error *err)
{
	if (require_asset(store, assets->runtime, ARGV(&JAILED_PROGRAM[1]), err) < 0 ||
	    require_asset(store, assets->kernel, ARGV(KERNEL_MODULES_FILE), err) < 0 ||
	    require_asset(store, assets->initrd, ARGV(DEFAULT_INITRD_FILE), err) < 0 ||
	    require_asset(store, assets->authority, ARGV(CA_CERTIFICATE_FILE, CA_KEY_FILE), err) <
		    0)
		return -1;
	return 0;
}

int require_boot_assets(const struct store *store, const struct vm_assets *assets,
			struct error *err)
{
	if (require_restore_assets(store, assets, err) < 0 ||
	    require_asset(store, assets->kernel, ARGV(KERNEL_FILE), err) < 0)
		return -1;
	return require_ca(store, assets->authority, err);
}

int require_saved_vm(const struct store *store, const char *directory,
		     const struct vm_assets *assets, struct error *err)
{
	if (require_files(store, directory, ARGV(MEMORY_FILE, VMSTATE_FILE), err) < 0)
		return -1;
	return require_restore_assets(store, assets, err);
}
