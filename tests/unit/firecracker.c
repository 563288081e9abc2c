/* Tests which versions of Firecracker are refused, and which features its CPU template hides. */
#include "unit.h"

#include <stdbool.h>
#include <string.h>

#include "setup/firecracker_version.h"
#include "vmm/cpu_template.h"

static bool has_problem(const char *version, const char *words)
{
	const char *problem = firecracker_version_problem(version);

	return problem && strstr(problem, words);
}

TEST(old_versions_are_refused_for_their_worst_fault)
{
	assert_true(has_problem("1.14.0", "corrupts"));
	assert_true(has_problem("1.14.1", "corrupts"));
	assert_true(has_problem("1.14.2", "crash"));
	assert_true(has_problem("1.9.1", "crash"));
	assert_true(has_problem("0.25.2", "crash"));
	assert_true(has_problem("1.15.1", "crash"));
	assert_true(has_problem("1.16.0", "crash"));
	assert_string_equal(firecracker_version_problem("1.16.2"), "is no longer supported");
}

TEST(the_pinned_version_and_later_ones_are_accepted)
{
	assert_null(firecracker_version_problem(FIRECRACKER_PINNED));
	assert_null(firecracker_version_problem(FIRECRACKER_PINNED "-dev"));
	assert_null(firecracker_version_problem("1.100.0"));
	assert_null(firecracker_version_problem("2.0.0"));
}

TEST(the_template_names_only_entries_that_the_host_has_and_keeps_their_flags)
{
	const struct kvm_cpuid_entry2 entries[] = {
		{ .function = 0x1 },
		{ .function = 0x2 },
		{ .function = 0xd, .index = 0, .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX },
		{ .function = 0xd, .index = 2, .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX },
	};
	autojson struct json *template = cpu_template_for(entries, COUNT(entries));
	autobuf struct buf text = { 0 };

	json_write(&text, template);
	assert_string_equal(
		buf_string(&text),
		"{\"cpuid_modifiers\":["
		"{\"leaf\":\"0x1\",\"subleaf\":\"0x0\",\"flags\":0,\"modifiers\":[{\"register\":\"ecx\","
		"\"bitmap\":\"0bxxxxxxxxxxxxxxxxxxxxxxxxxx0xxxxx\"}]},"
		"{\"leaf\":\"0xd\",\"subleaf\":\"0x0\",\"flags\":1,\"modifiers\":[{\"register\":\"eax\","
		"\"bitmap\":\"0bxxxxxxxxxxxxx00xxxxxxxxxxxxxxxxx\"}]}]}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(old_versions_are_refused_for_their_worst_fault),
		cmocka_unit_test(the_pinned_version_and_later_ones_are_accepted),
		cmocka_unit_test(
			the_template_names_only_entries_that_the_host_has_and_keeps_their_flags),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
