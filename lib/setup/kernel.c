/*
 * Creates the kernel asset, a directory with these files:
 *
 *   kernel     the kernel as ELF, which every VMM can boot
 *   modules    an ext4 disk image with all of its modules
 *   drivers/   the modules that the initramfs needs, numbered in load order
 *   release    the kernel's version
 */
#include <elf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/ext4.h"
#include "setup/bundled.h"
#include "setup/common.h"
#include "setup/deb.h"

#define MAX_IMAGE GIB

/* Offsets in a bzImage, from the x86 boot protocol. */
#define SETUP_SECTORS 0x1f1
#define HEADER_MAGIC 0x202
#define PAYLOAD_OFFSET 0x248
#define PAYLOAD_LENGTH 0x24c

static const char *const boot_drivers[] = { "virtio_mmio", "virtio_blk", "virtio_net", "ext4",
					    "tcp_diag" };

static uint32_t little_u32(const char *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof value);
	return value;
}

static int extract_elf(const struct buf *image, struct buf *elf, struct error *err)
{
	if (image->size >= SELFMAG && memcmp(image->data, ELFMAG, SELFMAG) == 0) {
		buf_add(elf, image->data, image->size);
		return 0;
	}
	if (image->size < PAYLOAD_LENGTH + 4 || memcmp(image->data + HEADER_MAGIC, "HdrS", 4) != 0)
		return fail(err, STATUS_INVALID, "not a Linux kernel: neither ELF nor a bzImage");

	const size_t start = ((size_t)(uint8_t)image->data[SETUP_SECTORS] + 1) * 512 +
			     little_u32(image->data + PAYLOAD_OFFSET);
	const size_t length = little_u32(image->data + PAYLOAD_LENGTH);

	if (length <= 4 || start + length > image->size)
		return fail(err, STATUS_INVALID, "the kernel image is truncated");

	/* The payload ends in its own size, which only gzip counts as part of the stream. */
	const bool gzip = (uint8_t)image->data[start] == 0x1f;

	return decompress(image->data + start, length - (gzip ? 0 : 4), elf, err);
}

static char *release_of(struct buf *elf)
{
	static const char banner[] = "Linux version ";
	const char *end = buf_string(elf) + elf->size;

	for (const char *at = elf->data;
	     (at = memmem(at, (size_t)(end - at), banner, strlen(banner)));) {
		at += strlen(banner);
		if (strspn(at, DIGITS))
			return copy_bytes(at, strspn(at, ALPHANUMERICS ".+-_~"));
	}
	return NULL;
}

/*
 * Copies the kernel's modules to WORK/lib/modules/RELEASE. They are looked for relative to IMAGE,
 * as /lib/modules is relative to /boot.
 */
static int gather_modules(const char *image, const char *release, const char *work,
			  struct error *err)
{
	static const char *const places[] = { "lib", "usr/lib" };
	autofree char *target = format_string("%s/lib/modules/%s", work, release);
	autofree char *usr = format_string("%s/usr", work);
	const int prefix = (int)(strrchr(image, '/') - image);

	if (dir_create(AT_FDCWD, target, 0755, err) < 0)
		return -1;
	/* Some distributions build kmod to look in usr/lib/modules. */
	if (symlink(".", usr) < 0)
		return fail_errno(err, "cannot create %s", usr);
	for (size_t i = 0; i < COUNT(places); i++) {
		autofree char *source =
			format_string("%.*s/../%s/modules/%s/.", prefix, image, places[i], release);

		if (!file_exists(AT_FDCWD, source))
			continue;
		if (process_run(ARGV("cp", "-a", "--reflink=auto", source, target), NULL, err) < 0)
			return -1;
		return process_run(ARGV("depmod", "-b", work, release), NULL, err);
	}
	return 0;
}

static int copy_driver(const char *path, size_t load_order, int staging, struct error *err)
{
	const char *name = basename(path);
	autofree char *target = format_string(KERNEL_DRIVERS_DIR "/%02zu-%.*s.ko", load_order,
					      (int)strcspn(name, "."), name);
	autobuf struct buf compressed = { 0 };
	autobuf struct buf module = { 0 };

	if (file_read(AT_FDCWD, path, 64 * MIB, &compressed, err) < 0)
		return -1;
	if (decompress(compressed.data, compressed.size, &module, err) < 0)
		return fail_context(err, "%s", name);
	return write_file_with_mode(staging, target, &module, 0444, err);
}

static int copy_drivers(const char *work, const char *release, int staging, struct error *err)
{
	autolist struct list lines = { 0 };
	autolist struct list paths = { 0 };
	autobuf struct buf plan = { 0 };

	/*
	 * Ignore failures: a driver may be built in. If it is missing, the first boot reports that.
	 */
	for (size_t i = 0; i < COUNT(boot_drivers); i++)
		process_run(ARGV("modprobe", "-C", "/dev/null", "-d", work, "-S", release,
				 "--show-depends", boot_drivers[i]),
			    &plan, NULL);
	list_split(&lines, buf_string(&plan), "\n");
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = trim(lines.items[i]);

		if (starts_with(line, "insmod ") && !list_has(&paths, strchr(line, ' ') + 1))
			list_add(&paths, strchr(line, ' ') + 1);
	}
	if (dir_create(staging, KERNEL_DRIVERS_DIR, 0755, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++)
		if (copy_driver(paths.items[i], i, staging, err) < 0)
			return -1;
	return 0;
}

static int build_from_image(const char *path, const char *work, const struct staging *staging,
			    struct error *err)
{
	autobuf struct buf image = { 0 };
	autobuf struct buf elf = { 0 };
	autobuf struct buf line = { 0 };
	struct stat info;

	/* Check the size first, so that an oversized file is not read into memory. */
	if (stat(path, &info) == 0 && (uint64_t)info.st_size > MAX_IMAGE)
		return fail(err, STATUS_INVALID, "%s: larger than the limit of %s", path,
			    format_size(MAX_IMAGE).text);
	if (file_read(AT_FDCWD, path, MAX_IMAGE, &image, err) < 0)
		return -1;
	if (extract_elf(&image, &elf, err) < 0)
		return fail_context(err, "%s", path);

	autofree char *release = release_of(&elf);

	if (!release)
		return fail(err, STATUS_INVALID, "%s: not a Linux kernel: no version string found",
			    path);

	autofree char *tree = format_string("%s/lib/modules/%s", work, release);
	autofree char *disk = format_string("%s/" KERNEL_MODULES_FILE, staging->path);

	buf_printf(&line, "%s\n", release);
	if (write_file_with_mode(staging->dir, KERNEL_FILE, &elf, 0444, err) < 0 ||
	    write_file_with_mode(staging->dir, KERNEL_RELEASE_FILE, &line, 0444, err) < 0 ||
	    gather_modules(path, release, work, err) < 0 ||
	    copy_drivers(work, release, staging->dir, err) < 0)
		return -1;

	autoclose int modules = dir_open(AT_FDCWD, tree, err);

	if (modules < 0 ||
	    ext4_create(staging->store, modules, staging->dir, KERNEL_MODULES_FILE, false, err) < 0)
		return -1;
	return chmod(disk, 0444) < 0 ? fail_errno(err, "%s", disk) : 0;
}

/* Returns the path of the kernel image in a package, which is unpacked and never installed. */
static char *unpack_package(const char *package, const struct staging *work, struct error *err)
{
	autofree char *boot = format_string("%s/" KERNEL_PACKAGE_DIR "/boot", work->path);
	autolist struct list names = { 0 };

	if (deb_unpack(package, work, KERNEL_PACKAGE_DIR, err) < 0)
		return NULL;
	dir_list(AT_FDCWD, boot, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (starts_with(names.items[i], "vmlinuz"))
			return format_string("%s/%s", boot, names.items[i]);
	error_set(err, STATUS_INVALID, "%s: the package contains no kernel", package);
	return NULL;
}

static int build(const struct setup *setup, const char *source, bool is_bundled,
		 const struct staging *work, const char *name, struct error *err)
{
	autostaging struct staging staging = { 0 };

	setup->progress("unpacking the kernel");

	autofree char *image =
		ends_with(source, ".deb") ? unpack_package(source, work, err) : copy_string(source);

	if (!image || staging_open(&staging, setup->store, NULL, err) < 0 ||
	    build_from_image(image, work->path, &staging, err) < 0 ||
	    (is_bundled && write_file_with_mode(staging.dir, KERNEL_BUNDLED_FILE,
						&(struct buf){ 0 }, 0444, err) < 0))
		return -1;
	return asset_publish(&staging, name, err);
}

/* BUNDLED is the path of the kernel that came with the release archive, or null. */
static int install_kernel(const struct setup *setup, const char *bundled,
			  struct vm_assets *vm_assets, struct error *err)
{
	const char *given = bundled ? bundled : setup->settings->kernel;
	autostaging struct staging work = { 0 };

	if (setup_open_staging(setup, 256 * MIB, &work, err) < 0)
		return -1;

	autofree char *source =
		given ? copy_string(given) : format_string("%s/" KERNEL_PACKAGE_FILE, work.path);

	if (!given) {
		setup->progress("fetching Debian's cloud kernel");
		if (setup_run_recipe(setup, "kernel", source, err) < 0)
			return -1;
	}
	if (asset_name(KERNEL_ASSET_PREFIX, bundled ? KERNEL_BUNDLED_FILE : "", ARGV(source),
		       vm_assets->kernel, err) < 0)
		return -1;
	if (asset_exists(setup->store, vm_assets->kernel))
		return 0;
	return build(setup, source, bundled != NULL, &work, vm_assets->kernel, err);
}

static bool came_with_archive(const struct store *store, const char *kernel)
{
	autoclose int asset = asset_open(store, kernel, NULL);

	return asset >= 0 && file_exists(asset, KERNEL_BUNDLED_FILE);
}

int setup_kernel(const struct setup *setup, struct vm_assets *vm_assets, struct error *err)
{
	autofree char *bundled = bundled_file(setup->settings, BUNDLED_KERNEL);
	const struct vm_assets before = *vm_assets;

	/* A kernel from one release archive is replaced by the kernel of the next archive. */
	if ((setup->settings->kernel || setup->update ||
	     !asset_exists(setup->store, vm_assets->kernel) ||
	     (bundled && came_with_archive(setup->store, vm_assets->kernel))) &&
	    install_kernel(setup, bundled, vm_assets, err) < 0)
		return fail_context(err, "cannot install the guest kernel");

	autoclose int asset = asset_open(setup->store, vm_assets->kernel, NULL);
	autofree char *release = file_read_value(asset, KERNEL_RELEASE_FILE);

	if (!release || !COPY_INTO(vm_assets->kernel_release, release))
		return fail(err, STATUS_FAILED, "%s/assets/%s is damaged", setup->store->path,
			    vm_assets->kernel);
	if (bundled && asset_exists(setup->store, before.kernel) &&
	    strverscmp(release, before.kernel_release) < 0) {
		setup->progress("keeping Linux %s, which is newer than the release archive's %s",
				before.kernel_release, release);
		*vm_assets = before;
	}
	return 0;
}
