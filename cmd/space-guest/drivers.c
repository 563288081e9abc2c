#include "drivers.h"

#include <elf.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define DRIVERS_DIR "/drivers"

/*
 * Removes a module's exit function, because the kernel will not unload a module without one. The
 * ELF file needs no validation: it comes with our own kernel.
 */
static void drop_exit_function(char *module)
{
	const Elf64_Ehdr *header = (const void *)module;
	const Elf64_Shdr *sections = (const void *)(module + header->e_shoff);
	const char *section_names = module + sections[header->e_shstrndx].sh_offset;

	for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum;
	     section++) {
		if (!same(section_names + section->sh_name, ".rela.gnu.linkonce.this_module"))
			continue;

		const Elf64_Shdr *table = &sections[section->sh_link];
		const Elf64_Sym *symbols = (const void *)(module + table->sh_offset);
		const char *names = module + sections[table->sh_link].sh_offset;
		Elf64_Rela *relocations = (void *)(module + section->sh_offset);

		for (size_t i = 0; i < section->sh_size / sizeof *relocations; i++)
			if (same(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name,
				 "cleanup_module"))
				relocations[i].r_info = R_X86_64_NONE;
	}
}

static int load(const char *name, struct error *err)
{
	autofree char *path = format_string(DRIVERS_DIR "/%s", name);
	autoclose int file = file_open(AT_FDCWD, path, O_RDONLY, err);
	autobuf struct buf module = { 0 };

	if (file < 0 || fd_read(file, 64 * MIB, &module, err) < 0)
		return -1;
	unlink(path); /* the file would occupy the guest's memory forever */
	drop_exit_function(buf_string(&module));
	/*
	 * The edit has invalidated the signature. An extra trailing byte hides it from the kernel.
	 */
	if (syscall(SYS_init_module, module.data, module.size + 1, "") == 0)
		return 0;
	/*
	 * If the kernel requires signatures, load the unmodified file. ENODEV comes from a helper
	 * module for a different CPU.
	 */
	if (syscall(SYS_finit_module, file, "", 0) < 0 && errno != ENODEV)
		return fail_errno(err, "cannot load the kernel module %s", name);
	return 0;
}

int drivers_load(struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(AT_FDCWD, DRIVERS_DIR, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (load(names.items[i], err) < 0)
			return -1;
	return 0;
}

void drivers_forbid_unbinding(void)
{
	/* In sysfs, the file mode applies even to root. */
	chmod("/sys/bus/virtio/drivers/virtio_net/unbind", 0);
	chmod("/sys/bus/virtio/drivers/virtio_blk/unbind", 0);
	chmod("/sys/bus/platform/drivers/virtio-mmio/unbind", 0);
}
