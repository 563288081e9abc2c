#include "vmm/cpu_template.h"

#include <sys/ioctl.h>

#include "base/file.h"
#include "json/build.h"

#define MAX_CPUID_ENTRIES 256 /* as in KVM */
#define REGISTER_BITS 32
#define BIT(number) (UINT32_C(1) << (number))

/*
 * VMX and SVM would let a guest reach the host kernel's code for nested virtualization. They, and
 * all the others, have state that Firecracker leaves out of a snapshot.
 */
static const struct hidden_feature {
	uint32_t leaf, subleaf;
	const char *register_name;
	uint32_t bits;
} hidden_features[] = {
	{ 0x1, 0, "ecx", BIT(5) },	      /* VMX */
	{ 0x80000001, 0, "ecx", BIT(2) },     /* SVM */
	{ 0x7, 0, "ecx", BIT(7) },	      /* CET: shadow stacks */
	{ 0x7, 0, "edx", BIT(20) },	      /* CET: indirect branch tracking */
	{ 0xd, 1, "ecx", BIT(11) | BIT(12) }, /* CET: its parts of the XSAVE area */
	{ 0x7, 0, "ebx", BIT(2) },	      /* SGX */
	{ 0x7, 0, "ecx", BIT(30) },	      /* SGX: launch control */
	{ 0x7, 0, "ebx", BIT(25) },	      /* Processor Trace */
	{ 0x7, 0, "edx", BIT(19) },	      /* last branch records */
	{ 0x7, 1, "eax", BIT(17) },	      /* FRED */
	{ 0x80000001, 0, "ecx", BIT(23) },    /* AMD's core performance counters */
	/* Without the IA32_XFD register, Linux does not notice when a program starts using AMX. */
	{ 0xd, 1, "eax", BIT(4) },			/* XFD */
	{ 0x7, 0, "edx", BIT(22) | BIT(24) | BIT(25) }, /* AMX */
	{ 0x7, 1, "eax", BIT(21) },			/* AMX: FP16 */
	{ 0x7, 1, "edx", BIT(8) },			/* AMX: complex numbers */
	{ 0xd, 0, "eax", BIT(17) | BIT(18) },		/* AMX: its parts of the XSAVE area */
};

static struct json *bitmap_that_clears(uint32_t bits)
{
	char digits[REGISTER_BITS + 1] = "";

	for (unsigned i = 0; i < REGISTER_BITS; i++)
		digits[i] = bits & BIT(REGISTER_BITS - 1 - i) ? '0' : 'x';
	return json_of_format("0b%s", digits);
}

/* Firecracker replaces the entry's flags with those given here. */
static struct json *modifier_for(const struct hidden_feature *feature, uint32_t flags)
{
	struct json *changes = json_new(JSON_ARRAY);

	json_add(changes, NULL,
		 OBJECT({ "register", json_of_string(feature->register_name) },
			{ "bitmap", bitmap_that_clears(feature->bits) }));
	return OBJECT({ "leaf", json_of_format("0x%x", feature->leaf) },
		      { "subleaf", json_of_format("0x%x", feature->subleaf) },
		      { "flags", json_of_number(flags) }, { "modifiers", changes });
}

/* Firecracker refuses a template that names an entry which the host lacks. */
struct json *cpu_template_for(const struct kvm_cpuid_entry2 *entries, size_t count)
{
	struct json *modifiers = json_new(JSON_ARRAY);

	for (const struct kvm_cpuid_entry2 *entry = entries; entry < entries + count; entry++)
		for (size_t i = 0; i < COUNT(hidden_features); i++)
			if (hidden_features[i].leaf == entry->function &&
			    hidden_features[i].subleaf == entry->index)
				json_add(modifiers, NULL,
					 modifier_for(&hidden_features[i], entry->flags));
	return OBJECT({ "cpuid_modifiers", modifiers });
}

struct json *cpu_template_for_host(struct error *err)
{
	autoclose int kvm = file_open(AT_FDCWD, "/dev/kvm", O_RDWR, err);
	autofree struct kvm_cpuid2 *cpuid =
		allocate(sizeof *cpuid + MAX_CPUID_ENTRIES * sizeof *cpuid->entries);

	if (kvm < 0)
		return NULL;
	cpuid->nent = MAX_CPUID_ENTRIES;
	if (ioctl(kvm, KVM_GET_SUPPORTED_CPUID, cpuid) == 0)
		return cpu_template_for(cpuid->entries, cpuid->nent);
	error_set_errno(err, "cannot get the supported CPU features from KVM");
	return NULL;
}
