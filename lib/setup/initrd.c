/* The initramfs asset: the guest agent as /init, and the kernel's drivers for the virtual devices.
 */
#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/units.h"
#include "setup/parts.h"

#define AGENT "libexec/space/space-guest"

int initrd_name(const struct machine *machine, char name[ASSET_NAME_SIZE], struct error *err)
{
	autofree char *agent = installed_path(AGENT);

	return asset_name("initrd", machine->kernel, ARGV(agent), name, err);
}

static void free_writer(struct archive **writer)
{
	archive_write_free(*writer);
}

static int cannot_write(struct archive *writer, struct error *err)
{
	return fail(err, STATUS_FAILED, "write the initramfs: %s", archive_error_string(writer));
}

/* A null SOURCE makes a directory. */
static int add_entry(struct archive *writer, const char *name, int dir, const char *source,
		     struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (source && file_read(dir, source, 64 * MIB, &contents, err) < 0)
		return -1;

	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, (source ? S_IFREG : S_IFDIR) | 0755);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)contents.size);

	const bool written = archive_write_header(writer, entry) == ARCHIVE_OK &&
			     archive_write_data(writer, buf_string(&contents), contents.size) >= 0;

	archive_entry_free(entry);
	return written ? 0 : cannot_write(writer, err);
}

static int write_archive(int fd, int kernel, struct error *err)
{
	CLEANUP(free_writer) struct archive *writer = archive_write_new();
	autofree char *agent = installed_path(AGENT);
	autolist struct list drivers = { 0 };

	if (archive_write_set_format_cpio_newc(writer) != ARCHIVE_OK ||
	    archive_write_open_fd(writer, fd) != ARCHIVE_OK)
		return cannot_write(writer, err);
	if (add_entry(writer, "init", AT_FDCWD, agent, err) < 0 ||
	    add_entry(writer, "drivers", -1, NULL, err) < 0 ||
	    dir_list(kernel, "drivers", &drivers, err) < 0)
		return -1;
	for (size_t i = 0; i < drivers.count; i++) {
		autofree char *path = format_string("drivers/%s", drivers.items[i]);

		if (add_entry(writer, path, kernel, path, err) < 0)
			return -1;
	}
	return archive_write_close(writer) == ARCHIVE_OK ? 0 : cannot_write(writer, err);
}

int setup_initrd(const struct setup *setup, struct machine *machine, struct error *err)
{
	autostage struct stage stage = { 0 };

	if (initrd_name(machine, machine->initrd, err) < 0)
		return -1;
	if (asset_exists(setup->store, machine->initrd))
		return 0;
	if (setup_stage(setup, 16 * MIB, &stage, err) < 0)
		return -1;

	autoclose int kernel = asset_open(setup->store, machine->kernel, err);
	autoclose int fd = file_open(stage.dir, "initrd", O_WRONLY | O_CREAT, err);

	if (kernel < 0 || fd < 0 || write_archive(fd, kernel, err) < 0)
		return -1;
	if (fchmod(fd, 0444) < 0)
		return fail_errno(err, "initrd");
	return asset_publish(&stage, machine->initrd, err);
}
