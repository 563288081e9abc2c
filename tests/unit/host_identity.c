/* Tests the recorded identity of the host that saved a VM, and its comparison with another host. */
#include "unit.h"

#include <string.h>

#include "base/text.h"
#include "store/vm_assets.h"
#include "json/build.h"

#define BIT(number) (UINT32_C(1) << (number))

static const struct host_identity skylake = { "6.1.0-30", "GenuineIntel",
					      "family 6 model 85 stepping 7",
					      "aes avx2 rtm avx512f" };

static void expect(const struct host_identity *saved, const struct host_identity *current,
		   enum host_match match, const char *text)
{
	autobuf struct buf difference = { 0 };

	assert_int_equal(host_identity_compare(saved, current, &difference), match);
	assert_string_equal(buf_string(&difference), text);
}

static struct cpu_identity cpu_with_everything(void)
{
	struct cpu_identity cpu = { .xcr0 = UINT64_MAX };

	memset(cpu.registers, 0xff, sizeof cpu.registers);
	return cpu;
}

TEST(the_same_host_and_a_missing_record_raise_no_objection)
{
	expect(&skylake, &skylake, HOST_SAME, "");
	expect(&(struct host_identity){ 0 }, &skylake, HOST_SAME, "");
}

TEST(another_kernel_or_a_richer_model_is_only_a_change)
{
	struct host_identity current = skylake;

	COPY_INTO(current.kernel, "6.1.0-31");
	expect(&skylake, &current, HOST_CHANGED,
	       "the host's kernel has changed since the VM was saved");
	current = skylake;
	COPY_INTO(current.cpu_features, "aes avx2 rtm avx512f sha_ni");
	expect(&skylake, &current, HOST_SAME, "");
	COPY_INTO(current.cpu_model, "family 6 model 106 stepping 6");
	expect(&skylake, &current, HOST_CHANGED,
	       "the VM was saved on CPU GenuineIntel family 6 model 85 stepping 7, but this "
	       "host has GenuineIntel family 6 model 106 stepping 6");
}

TEST(missing_features_and_another_vendor_are_incompatible)
{
	struct host_identity current = skylake;

	COPY_INTO(current.kernel, "6.1.0-31");
	COPY_INTO(current.cpu_features, "vaes avx2 avx512f");
	expect(&skylake, &current, HOST_INCOMPATIBLE,
	       "this host's CPU lacks features that the guest was shown: aes rtm");
	current = skylake;
	COPY_INTO(current.cpu_vendor, "AuthenticAMD");
	expect(&skylake, &current, HOST_INCOMPATIBLE,
	       "the VM was saved on CPU GenuineIntel family 6 model 85 stepping 7, but this "
	       "host has AuthenticAMD family 6 model 85 stepping 7");
}

TEST(a_kernel_that_hides_rdseed_on_the_same_cpu_is_only_a_change)
{
	struct host_identity saved = skylake, current = skylake;

	COPY_INTO(saved.cpu_features, "aes rdseed");
	COPY_INTO(current.kernel, "6.12.77");
	expect(&saved, &current, HOST_CHANGED,
	       "the host's kernel has changed since the VM was saved");
	COPY_INTO(current.cpu_model, "family 6 model 63 stepping 2");
	expect(&saved, &current, HOST_INCOMPATIBLE,
	       "this host's CPU lacks features that the guest was shown: rdseed");
}

TEST(every_feature_fits_the_record_and_the_message_stays_short)
{
	const struct cpu_identity cpu = cpu_with_everything();
	autobuf struct buf difference = { 0 };
	struct host_identity saved = skylake;

	cpu_features_format(&cpu, saved.cpu_features);
	assert_true(starts_with(saved.cpu_features, "pni ") &&
		    ends_with(saved.cpu_features, " amd_ssbd"));
	assert_int_equal(host_identity_compare(&saved, &skylake, &difference), HOST_INCOMPATIBLE);
	assert_true(ends_with(buf_string(&difference), " more"));
	assert_in_range(difference.size, 100, 400);
}

TEST(hidden_and_meaningless_bits_are_no_features)
{
	const struct cpu_identity cpu = {
		.xcr0 = UINT64_MAX,
		.registers = { [CPUID_1_ECX] =
				       BIT(5) | BIT(27) | BIT(31),  /* VMX, OSXSAVE, hypervisor */
			       [CPUID_7_0_EBX] = BIT(2) | BIT(25),  /* SGX, Intel PT */
			       [CPUID_7_0_ECX] = BIT(4) | BIT(7),   /* OSPKE, shadow stacks */
			       [CPUID_7_0_EDX] = BIT(15) | BIT(20), /* hybrid, branch tracking */
			       [CPUID_80000001_ECX] = BIT(2) },	    /* SVM */
	};
	struct host_identity saved = skylake;

	cpu_features_format(&cpu, saved.cpu_features);
	assert_string_equal(saved.cpu_features, "");
	COPY_INTO(saved.cpu_features, "aes vmx svm ibt feature_of_a_later_release");
	expect(&saved, &skylake, HOST_SAME, "");
}

TEST(a_feature_whose_registers_the_kernel_has_disabled_is_absent)
{
	struct cpu_identity cpu = { .xcr0 = 0x7, .registers[CPUID_1_ECX] = BIT(25) | BIT(28) };
	char features[CPU_FEATURES_SIZE];

	cpu_features_format(&cpu, features);
	assert_string_equal(features, "aes avx");
	cpu.xcr0 = 0x3;
	cpu_features_format(&cpu, features);
	assert_string_equal(features, "aes");
}

TEST(a_save_records_the_features_that_the_guest_has_been_shown)
{
	const struct host_identity richer = { "6.12.1", "GenuineIntel",
					      "family 6 model 143 stepping 8",
					      "aes avx2 rtm avx512f amx_tile sha_ni xfd" };
	struct vm_assets firecracker = { .vmm = "firecracker" }, qemu = { .vmm = "qemu" };
	struct vm_assets booted_on_richer = firecracker;

	vm_assets_record_host(&firecracker, &skylake);
	vm_assets_record_host(&firecracker, &richer);
	vm_assets_record_host(&firecracker, &richer);
	assert_string_equal(firecracker.host.kernel, richer.kernel);
	assert_string_equal(firecracker.host.cpu_features, skylake.cpu_features);
	vm_assets_record_host(&qemu, &skylake);
	vm_assets_record_host(&qemu, &richer);
	assert_true(host_identity_equal(&qemu.host, &richer));
	vm_assets_record_host(&booted_on_richer, &richer);
	assert_string_equal(booted_on_richer.host.cpu_features, "aes avx2 rtm avx512f sha_ni");
}

/* Decodes RECORD as the field of a larger record, which is missing if RECORD is null. */
static bool host_identity_from_json(struct host_identity *host, const struct json *record)
{
	static const struct json_mapping mapping[] = {
		{ "host", &json_as_host_identity, .size = sizeof *host },
		{ 0 },
	};
	autojson struct json *outer = OBJECT({ "host", json_copy(record) });

	*host = (struct host_identity){ 0 };
	return json_decode(mapping, outer, host, NULL) == 0;
}

TEST(a_record_is_read_back_and_a_malformed_one_is_refused)
{
	autojson struct json *record = host_identity_to_json(host_identity_current());
	autojson struct json *text = json_of_string("6.1");
	char too_long[CPU_FEATURES_SIZE + 1] = "";
	struct host_identity host;

	assert_true(host_identity_from_json(&host, record));
	assert_true(host_identity_equal(&host, host_identity_current()));
	assert_true(host_identity_from_json(&host, NULL));
	assert_false(host_identity_is_recorded(&host));
	assert_false(host_identity_from_json(&host, text));
	memset(too_long, 'a', CPU_FEATURES_SIZE);

	const char *const malformed[] = { "", "two\nlines", "\033[2J", too_long };

	json_each(field, record)
		items_each(value, malformed, COUNT(malformed)) {
			autojson struct json *forged = json_copy(record);

			json_remove(forged, field->key);
			json_add_string(forged, field->key, *value);
			assert_false(host_identity_from_json(&host, forged));
		}
}

TEST(only_under_kvm_does_the_fingerprint_depend_on_the_host)
{
	struct vm_assets assets = { .runtime = "qemu-0" };

	assert_int_equal(vm_assets_fingerprint(&assets), vm_assets_hash(&assets));
	assets.kvm = true;
	assert_int_not_equal(vm_assets_fingerprint(&assets), vm_assets_hash(&assets));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_same_host_and_a_missing_record_raise_no_objection),
		cmocka_unit_test(another_kernel_or_a_richer_model_is_only_a_change),
		cmocka_unit_test(missing_features_and_another_vendor_are_incompatible),
		cmocka_unit_test(a_kernel_that_hides_rdseed_on_the_same_cpu_is_only_a_change),
		cmocka_unit_test(every_feature_fits_the_record_and_the_message_stays_short),
		cmocka_unit_test(hidden_and_meaningless_bits_are_no_features),
		cmocka_unit_test(a_feature_whose_registers_the_kernel_has_disabled_is_absent),
		cmocka_unit_test(a_save_records_the_features_that_the_guest_has_been_shown),
		cmocka_unit_test(a_record_is_read_back_and_a_malformed_one_is_refused),
		cmocka_unit_test(only_under_kvm_does_the_fingerprint_depend_on_the_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
