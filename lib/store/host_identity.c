#include "store/host_identity.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"

/* More names would leave no space in the error message for the remedy. */
#define MAX_FEATURES_NAMED 24

static bool is_printable(char byte)
{
	return byte >= ' ' && byte <= '~';
}

/* Replaces unprintable bytes, so that check_printable() accepts whatever this host reports. */
static void copy_printable(char *array, size_t size, const char *text)
{
	snprintf(array, size, "%s", *text ? text : "unknown");
	for (char *byte = array; *byte; byte++)
		if (!is_printable(*byte))
			*byte = '?';
}

static void read_host(struct host_identity *host)
{
	const struct cpu_identity cpu = cpu_identify();
	const unsigned family = cpu.signature >> 8 & 0xf;
	struct utsname system = { 0 };

	uname(&system);
	copy_printable(host->kernel, sizeof host->kernel, system.release);
	copy_printable(host->cpu_vendor, sizeof host->cpu_vendor, cpu.vendor);
	snprintf(host->cpu_model, sizeof host->cpu_model, "family %u model %u stepping %u",
		 family + (family == 0xf ? cpu.signature >> 20 & 0xff : 0),
		 (cpu.signature >> 12 & 0xf0) | (cpu.signature >> 4 & 0xf), cpu.signature & 0xf);
	cpu_features_format(&cpu, host->cpu_features);
}

const struct host_identity *host_identity_current(void)
{
	static struct host_identity current;

	if (!host_identity_is_recorded(&current))
		read_host(&current);
	return &current;
}

bool host_identity_is_recorded(const struct host_identity *host)
{
	return *host->kernel;
}

bool host_identity_equal(const struct host_identity *one, const struct host_identity *other)
{
	return same(one->kernel, other->kernel) && same(one->cpu_vendor, other->cpu_vendor) &&
	       same(one->cpu_model, other->cpu_model) &&
	       same(one->cpu_features, other->cpu_features);
}

/* The JSON may come from an untrusted export, and these strings end up in messages. */
static int check_printable(const struct json *value, struct error *err)
{
	for (const char *byte = value->text; *byte; byte++)
		if (!is_printable(*byte))
			return fail(err, STATUS_INVALID,
				    "contains a character that is not printable ASCII");
	return 0;
}

#define PRINTABLE(member) \
	&json_as_text, JSON_MEMBER(struct host_identity, member), \
		.flags = JSON_REQUIRED | JSON_NOT_EMPTY, .check = check_printable

static const struct json_mapping host_mapping[] = {
	{ "kernel", PRINTABLE(kernel) },
	{ "cpu_vendor", PRINTABLE(cpu_vendor) },
	{ "cpu_model", PRINTABLE(cpu_model) },
	{ "cpu_features", PRINTABLE(cpu_features) },
	{ 0 },
};

const struct json_codec json_as_host_identity = JSON_NESTED(struct host_identity, host_mapping);

struct json *host_identity_to_json(const struct host_identity *host)
{
	return json_encode(host_mapping, host, json_new(JSON_OBJECT));
}

static void describe_cpus(const struct host_identity *saved, const struct host_identity *current,
			  struct buf *text)
{
	buf_printf(text, "the VM was saved on CPU %s %s, but this host has %s %s",
		   saved->cpu_vendor, saved->cpu_model, current->cpu_vendor, current->cpu_model);
}

static void describe_missing(const struct list *missing, struct buf *text)
{
	buf_add_string(text, "this host's CPU lacks features that the guest was shown:");
	for (size_t i = 0; i < missing->count && i < MAX_FEATURES_NAMED; i++)
		buf_printf(text, " %s", missing->items[i]);
	if (missing->count > MAX_FEATURES_NAMED)
		buf_printf(text, " and %zu more", missing->count - MAX_FEATURES_NAMED);
}

enum host_match host_identity_compare(const struct host_identity *saved,
				      const struct host_identity *current, struct buf *difference)
{
	autolist struct list missing = { 0 };

	if (!host_identity_is_recorded(saved))
		return HOST_SAME;
	if (!same(saved->cpu_vendor, current->cpu_vendor)) {
		describe_cpus(saved, current, difference);
		return HOST_INCOMPATIBLE;
	}

	/* Newer kernels hide RDSEED on some CPUs, although the instruction still runs as before. */
	autofree char *usable =
		format_string("%s %s", current->cpu_features,
			      same(saved->cpu_model, current->cpu_model) ? "rdseed" : "");

	cpu_features_missing(saved->cpu_features, usable, &missing);
	if (missing.count) {
		describe_missing(&missing, difference);
		return HOST_INCOMPATIBLE;
	}
	if (!same(saved->cpu_model, current->cpu_model)) {
		describe_cpus(saved, current, difference);
		return HOST_CHANGED;
	}
	if (same(saved->kernel, current->kernel))
		return HOST_SAME;
	/*
	 * API clients and language models see this message, and must not learn which kernel the
	 * host runs.
	 */
	buf_add_string(difference, "the host's kernel has changed since the VM was saved");
	return HOST_CHANGED;
}
