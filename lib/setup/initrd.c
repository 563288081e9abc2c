/*
 * The initramfs asset. Each of its two archives has the guest agent as /init, the kernel's drivers
 * for the virtual devices, and the host's e2fsck. The second is the rescue system, and also has
 * BusyBox and debugfs.
 */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/units.h"
#include "guest/protocol.h"
#include "layout/layout.h"
#include "setup/common.h"
#include "setup/runtime.h"

#define AGENT "libexec/space/space-guest"

static const struct program {
	const char *target, *package;
	bool only_for_rescue;
} programs[] = {
	{ "/sbin/e2fsck", "e2fsprogs", false },
	{ "/sbin/debugfs", "e2fsprogs", true },
	{ "/bin/busybox", "busybox", true },
};

static const char *const rescue_files[][2] = {
	{ RESCUE_MARKER, "" },
	{ "etc/passwd", "root:x:0:0:root:/:/bin/sh\n" },
	{ "etc/group", "root:x:0:\n" },
};

static int find_programs(bool rescue, struct runtime *files, struct error *err)
{
	autofree char *agent = installed_path(AGENT);

	list_add(&files->sources, agent);
	list_add(&files->targets, "init");
	for (const struct program *program = programs; program < programs + COUNT(programs);
	     program++) {
		if (program->only_for_rescue && !rescue)
			continue;

		autofree char *path = process_find(basename(program->target));

		if (!path)
			return fail(err, STATUS_FAILED,
				    "guests need the program %s; install the package %s",
				    basename(program->target), program->package);
		runtime_add_program(files, path, program->target);
	}
	return 0;
}

int initrd_name(const struct vm_assets *vm_assets, char name[ASSET_NAME_SIZE], struct error *err)
{
	autoruntime struct runtime files = { 0 };

	if (find_programs(true, &files, err) < 0)
		return -1;
	return asset_name(INITRD_ASSET_PREFIX, vm_assets->kernel,
			  (const char *const *)files.sources.items, name, err);
}

struct cpio {
	struct archive *writer;
	struct list directories;
};

static void cpio_free(struct cpio *cpio)
{
	archive_write_free(cpio->writer);
	list_free(&cpio->directories);
}

static int cannot_write(struct archive *writer, struct error *err)
{
	return fail(err, STATUS_FAILED, "cannot write the initramfs: %s",
		    archive_error_string(writer));
}

static int add_entry(struct archive *writer, const char *name, mode_t type, const char *bytes,
		     size_t size, struct error *err)
{
	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, type | 0755);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)size);

	const bool written = archive_write_header(writer, entry) == ARCHIVE_OK &&
			     archive_write_data(writer, bytes, size) >= 0;

	archive_entry_free(entry);
	return written ? 0 : cannot_write(writer, err);
}

/*
 * Also adds the parent directories, because the kernel does not create those that the archive
 * lacks.
 */
static int add_file(struct cpio *cpio, const char *name, const char *bytes, size_t size,
		    struct error *err)
{
	for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
		autofree char *directory = copy_bytes(name, (size_t)(slash - name));

		if (list_has(&cpio->directories, directory))
			continue;
		if (add_entry(cpio->writer, directory, S_IFDIR, "", 0, err) < 0)
			return -1;
		list_add(&cpio->directories, directory);
	}
	return add_entry(cpio->writer, name, S_IFREG, bytes, size, err);
}

static int add_copy(struct cpio *cpio, const char *name, int dir, const char *source,
		    struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (file_read(dir, source, 64 * MIB, &contents, err) < 0)
		return -1;
	return add_file(cpio, name, buf_string(&contents), contents.size, err);
}

static int add_contents(struct cpio *cpio, int kernel, bool rescue, struct error *err)
{
	autoruntime struct runtime files = { 0 };
	autolist struct list drivers = { 0 };

	if (find_programs(rescue, &files, err) < 0 ||
	    dir_list(kernel, KERNEL_DRIVERS_DIR, &drivers, err) < 0 ||
	    add_entry(cpio->writer, "drivers", S_IFDIR, "", 0, err) < 0)
		return -1;
	list_add(&cpio->directories, "drivers");
	for (size_t i = 0; i < files.sources.count; i++)
		if (add_copy(cpio, files.targets.items[i], AT_FDCWD, files.sources.items[i], err) <
		    0)
			return -1;
	for (size_t i = 0; i < drivers.count; i++) {
		autofree char *path = format_string(KERNEL_DRIVERS_DIR "/%s", drivers.items[i]);

		if (add_copy(cpio, path, kernel, path, err) < 0)
			return -1;
	}
	for (size_t i = 0; rescue && i < COUNT(rescue_files); i++)
		if (add_file(cpio, rescue_files[i][0], rescue_files[i][1],
			     strlen(rescue_files[i][1]), err) < 0)
			return -1;
	return 0;
}

static int write_archive(int staging, int kernel, bool rescue, struct error *err)
{
	const char *name = rescue ? RESCUE_INITRD_FILE : DEFAULT_INITRD_FILE;
	autoclose int fd = file_open(staging, name, O_WRONLY | O_CREAT, err);
	CLEANUP(cpio_free) struct cpio cpio = { .writer = archive_write_new() };

	if (fd < 0)
		return -1;
	if (archive_write_set_format_cpio_newc(cpio.writer) != ARCHIVE_OK ||
	    archive_write_open_fd(cpio.writer, fd) != ARCHIVE_OK)
		return cannot_write(cpio.writer, err);
	if (add_contents(&cpio, kernel, rescue, err) < 0)
		return -1;
	if (archive_write_close(cpio.writer) != ARCHIVE_OK)
		return cannot_write(cpio.writer, err);
	return fchmod(fd, 0444) < 0 ? fail_errno(err, "%s", name) : 0;
}

int setup_initrd(const struct setup *setup, struct vm_assets *vm_assets, struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (initrd_name(vm_assets, vm_assets->initrd, err) < 0)
		return -1;
	vm_assets->volume_drives = true;
	if (asset_exists(setup->store, vm_assets->initrd))
		return 0;
	if (setup_open_staging(setup, 32 * MIB, &staging, err) < 0)
		return -1;

	autoclose int kernel = asset_open(setup->store, vm_assets->kernel, err);

	if (kernel < 0 || write_archive(staging.dir, kernel, false, err) < 0 ||
	    write_archive(staging.dir, kernel, true, err) < 0 ||
	    write_file_with_mode(staging.dir, GROWS_DISK_FILE, &(struct buf){ 0 }, 0444, err) < 0)
		return -1;
	return asset_publish(&staging, vm_assets->initrd, err);
}
