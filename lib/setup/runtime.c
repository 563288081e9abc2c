#include "setup/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "setup/common.h"
#include "vmm/paths.h"

#define DISK_SPACE_TO_COPY (128 * MIB)

void runtime_free(struct runtime *runtime)
{
	list_free(&runtime->sources);
	list_free(&runtime->targets);
}

/* TARGET is an absolute path in the jail. The first existing SOURCE for a TARGET wins. */
static void add_file(struct runtime *runtime, const char *source, const char *target)
{
	if (list_has(&runtime->targets, target + 1) || !file_exists(AT_FDCWD, source))
		return;
	list_add(&runtime->sources, source);
	list_add(&runtime->targets, target + 1);
}

void runtime_add_program(struct runtime *runtime, const char *program, const char *target)
{
	autobuf struct buf output = { 0 };
	autolist struct list words = { 0 };

	add_file(runtime, program, target);
	/* ldd fails for a static program, which needs no libraries. */
	process_run(ARGV("ldd", program), &output, NULL);
	list_split(&words, buf_string(&output), " \t\n");
	for (size_t i = 0; i < words.count; i++)
		if (*words.items[i] == '/')
			add_file(runtime, words.items[i], words.items[i]);
}

static void add_from(struct runtime *runtime, const char *dir, const char *name,
		     const char *dir_path)
{
	autofree char *source = format_string("%s/%s", dir, name);
	autofree char *target = format_string("%s/%s", dir_path, name);

	add_file(runtime, source, target);
}

/*
 * QEMU 10 loads the initrd at the very top of memory, over the ACPI tables that SeaBIOS keeps
 * there, and the guest hangs. qboot keeps the tables low, so it replaces SeaBIOS on any QEMU after
 * 7.
 */
static void replace_seabios(struct runtime *runtime, const struct list *dirs)
{
	if (strtoul(runtime->version, NULL, 10) <= 7)
		return;
	for (size_t i = 0; i < dirs->count; i++) {
		autofree char *qboot = format_string("%s/qboot.rom", dirs->items[i]);

		add_file(runtime, qboot, JAILED_FIRMWARE "/bios-microvm.bin");
	}
}

/*
 * QEMU has no option that prints where its modules are. They are below its own prefix, or below
 * /usr if the program is a copy of the distribution's.
 */
static void add_qemu_module(struct runtime *runtime, const char *program, const char *name)
{
	static const char *const library_dirs[] = { "lib/x86_64-linux-gnu", "lib64", "lib" };
	autofree char *path = path_resolve(program);
	autofree char *own_prefix = format_string("%.*s..", (int)(basename(path) - path), path);

	for (const char *const *prefix = ARGV(own_prefix, "/usr"); *prefix; prefix++)
		for (size_t i = 0; i < COUNT(library_dirs); i++) {
			autofree char *dir = format_string("%s/%s/qemu", *prefix, library_dirs[i]);

			add_from(runtime, dir, name, JAILED_PLUGINS);
		}
}

static int add_qemu_parts(struct runtime *runtime, const char *program, struct error *err)
{
	static const char *const firmware[] = { "bios-microvm.bin", "qboot.rom", "pvh.bin",
						"kvmvapic.bin" };
	autobuf struct buf output = { 0 };
	autolist struct list dirs = { 0 };
	autofree char *preload = installed_path("libexec/space/qemu-preload.so");

	if (process_run(ARGV(program, "-L", "help"), &output, err) < 0)
		return -1;
	add_file(runtime, preload, JAILED_PRELOAD);
	list_split(&dirs, buf_string(&output), "\n");
	replace_seabios(runtime, &dirs);
	for (size_t i = 0; i < COUNT(firmware); i++)
		for (size_t at = 0; at < dirs.count; at++)
			add_from(runtime, dirs.items[at], firmware[i], JAILED_FIRMWARE);
	add_qemu_module(runtime, program, "accel-tcg-x86_64.so");
	return 0;
}

/* The version is the first word of --version that starts with a digit, after an optional 'v'. */
static int read_version(struct runtime *runtime, const char *program, struct error *err)
{
	autobuf struct buf output = { 0 };
	autolist struct list words = { 0 };

	if (process_run(ARGV(program, "--version"), &output, err) < 0)
		return -1;
	list_split(&words, buf_string(&output), " \n");
	for (size_t i = 0; i < words.count; i++) {
		const char *word = words.items[i] + (*words.items[i] == 'v');

		if (strspn(word, DIGITS) && COPY_INTO(runtime->version, word))
			return 0;
	}
	return fail(err, STATUS_FAILED, "%s --version printed no version number", program);
}

char *runtime_program(const struct store *store, const struct settings *settings, const char *vmm)
{
	return same(vmm, "qemu") ? copy_string("qemu-system-x86_64")
				 : firecracker_find(store, settings);
}

int runtime_discover(const char *vmm, const char *program, struct runtime *runtime,
		     struct error *err)
{
	autofree char *path = process_find(program);

	*runtime = (struct runtime){ 0 };
	if (!path)
		return fail(err, STATUS_FAILED, "%s is not installed, or cannot be run", program);
	runtime_add_program(runtime, path, JAILED_PROGRAM);
	if (read_version(runtime, path, err) < 0 ||
	    (same(vmm, "qemu") && add_qemu_parts(runtime, path, err) < 0))
		return -1;
	return asset_name(vmm, "", (const char *const *)runtime->sources.items, runtime->name, err);
}

static int create_parent_dir(int dir, const char *target, struct error *err)
{
	const char *slash = strrchr(target, '/');
	autofree char *dir_path =
		slash ? copy_bytes(target, (size_t)(slash - target)) : copy_string(".");

	return dir_create(dir, dir_path, 0755, err);
}

static int copy_file(const char *source, int dir, const char *target, struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (create_parent_dir(dir, target, err) < 0 ||
	    file_read(AT_FDCWD, source, GIB, &contents, err) < 0)
		return -1;
	return write_file_with_mode(dir, target, &contents, 0555, err);
}

static bool is_intact(int dir, const char *source, const char *target)
{
	autobuf struct buf original = { 0 }, copy = { 0 };
	struct stat info;

	return fstatat(dir, target, &info, 0) == 0 && (info.st_mode & S_IXOTH) &&
	       file_read(AT_FDCWD, source, GIB, &original, NULL) == 0 &&
	       file_read(dir, target, GIB, &copy, NULL) == 0 && copy.size == original.size &&
	       memcmp(buf_string(&copy), buf_string(&original), copy.size) == 0;
}

/* VMMs may be running in DIR, so the directory is kept and each file is replaced by a rename. */
static int replace_file(const struct setup *setup, const char *source, int dir, const char *target,
			struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (setup_open_staging(setup, DISK_SPACE_TO_COPY, &staging, err) < 0 ||
	    copy_file(source, staging.dir, RUNTIME_COPY_FILE, err) < 0 ||
	    file_sync(staging.dir, RUNTIME_COPY_FILE, err) < 0 ||
	    create_parent_dir(dir, target, err) < 0)
		return -1;
	return renameat(staging.dir, RUNTIME_COPY_FILE, dir, target) < 0
		       ? fail_errno(err, "cannot replace %s", target)
		       : 0;
}

static int create_mount_points(int dir, struct error *err)
{
	static const char *const mount_points[] = { "dev", "run", "vm" };

	items_each(name, mount_points, COUNT(mount_points))
		if (dir_create(dir, *name, 0755, err) < 0)
			return -1;
	return 0;
}

static int repair(const struct setup *setup, const struct runtime *runtime, struct error *err)
{
	autoclose int dir = asset_open(setup->store, runtime->name, err);

	if (dir < 0 || create_mount_points(dir, err) < 0)
		return -1;
	for (size_t i = 0; i < runtime->sources.count; i++) {
		const char *source = runtime->sources.items[i], *target = runtime->targets.items[i];

		if (is_intact(dir, source, target))
			continue;
		if (replace_file(setup, source, dir, target, err) < 0)
			return fail_context(err, "cannot repair assets/%s", runtime->name);
		warning_report(REASON_NONE, "assets/%s/%s was damaged, and has been copied again",
			       runtime->name, target);
	}
	return 0;
}

int runtime_install(const struct setup *setup, const struct runtime *runtime, struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (asset_exists(setup->store, runtime->name))
		return repair(setup, runtime, err);
	if (setup_open_staging(setup, DISK_SPACE_TO_COPY, &staging, err) < 0)
		return -1;
	if (fchmod(staging.dir, 0755) < 0)
		return fail_errno(err, "%s", staging.path);
	if (create_mount_points(staging.dir, err) < 0)
		return -1;
	for (size_t i = 0; i < runtime->sources.count; i++)
		if (copy_file(runtime->sources.items[i], staging.dir, runtime->targets.items[i],
			      err) < 0)
			return -1;
	return asset_publish(&staging, runtime->name, err);
}
