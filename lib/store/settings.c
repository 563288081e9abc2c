#include "store/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "net/url.h"
#include "policy/guardrail.h"

static int read_text(void *field, const char *value, struct error *err)
{
	*(char **)field = copy_string(value);
	return 0;
}

static int read_path(void *field, const char *value, struct error *err)
{
	if (*value != '/')
		return fail(err, STATUS_INVALID, "'%s' is not an absolute path", value);
	return read_text(field, value, err);
}

/* Checks access now, for a file that is first used by a gateway, which has no user to report to. */
static int read_readable_path(void *field, const char *value, struct error *err)
{
	if (*value == '/' && access(value, R_OK) < 0)
		return fail(err, STATUS_INVALID, "%s: %s", value, strerror(errno));
	return read_path(field, value, err);
}

static int read_choice(void *field, const char *value, const char *one, const char *other,
		       struct error *err)
{
	if (strcasecmp(value, one) == 0 || strcasecmp(value, other) == 0)
		return read_text(field, strcasecmp(value, one) == 0 ? one : other, err);
	if (strcasecmp(value, "auto") == 0)
		return 0;
	return fail(err, STATUS_INVALID, "'%s' is not auto, %s or %s", value, one, other);
}

static int read_vmm(void *field, const char *value, struct error *err)
{
	return read_choice(field, value, "firecracker", "qemu", err);
}

static int read_emulation(void *field, const char *value, struct error *err)
{
	autofree char *choice = NULL;

	if (read_choice(&choice, value, "yes", "no", err) < 0)
		return -1;
	if (choice)
		*(enum emulation *)field = same(choice, "yes") ? EMULATION_YES : EMULATION_NO;
	return 0;
}

static int read_digest(void *field, const char *value, struct error *err)
{
	autofree char *digest = copy_string(value);

	lower_case(digest);
	if (!is_hex(digest, 64))
		return fail(err, STATUS_INVALID,
			    "'%s' is not a SHA-256 digest of 64 hexadecimal digits", value);
	return read_text(field, digest, err);
}

static int read_ranges(void *field, const char *value, struct error *err)
{
	struct open_ranges openings;

	return open_ranges_parse(value, &openings, err) < 0 ? -1 : read_text(field, value, err);
}

static int read_resolver(void *field, const char *value, struct error *err)
{
	uint16_t port;
	autofree char *host = split_host_port(value, &port);
	struct address address;

	if (!host || !address_parse(host, &address))
		return fail(err, STATUS_INVALID, "'%s' is not ADDRESS or ADDRESS:PORT", value);
	return read_text(field, value, err);
}

/* The value may contain a password, so the error message does not quote it. */
static int read_proxy(void *field, const char *value, struct error *err)
{
	autourl struct url url;

	if (url_parse(value, &url, NULL) < 0 || !same(url.scheme, "http") || !same(url.target, "/"))
		return fail(err, STATUS_INVALID, "expected http://[USER:PASSWORD@]HOST[:PORT]");
	return read_text(field, value, err);
}

static int read_size(void *field, const char *value, struct error *err)
{
	return parse_size(value, field, err);
}

static int read_audit_size(void *field, const char *value, struct error *err)
{
	if (parse_size(value, field, err) < 0)
		return -1;
	if (*(const uint64_t *)field < 64 * KIB)
		return fail(err, STATUS_INVALID, "'%s' is less than the minimum of 64K", value);
	return 0;
}

static int read_count(void *field, const char *value, struct error *err)
{
	return parse_number(value, 1, 65536, field, err);
}

static int read_duration(void *field, const char *value, struct error *err)
{
	return parse_duration(value, field, err);
}

static const struct key {
	const char *name;
	int (*read)(void *field, const char *value, struct error *err);
	size_t offset;
} keys[] = {
	{ "audit_max_age", read_duration, offsetof(struct settings, audit_max_age_ms) },
	{ "audit_max_size", read_audit_size, offsetof(struct settings, audit_max_size) },
	{ "emulation", read_emulation, offsetof(struct settings, emulation) },
	{ "firecracker", read_path, offsetof(struct settings, firecracker) },
	{ "firecracker_sha256", read_digest, offsetof(struct settings, firecracker_sha256) },
	{ "firecracker_url", read_text, offsetof(struct settings, firecracker_url) },
	{ "kernel", read_path, offsetof(struct settings, kernel) },
	{ "kvm_timeout", read_duration, offsetof(struct settings, kvm_timeout_ms) },
	{ "max_memory", read_size, offsetof(struct settings, max_memory) },
	{ "max_sandboxes", read_count, offsetof(struct settings, max_sandboxes) },
	{ "min_free", read_size, offsetof(struct settings, min_free) },
	{ "mirror", read_text, offsetof(struct settings, mirror) },
	{ "open_addresses", read_ranges, offsetof(struct settings, open_addresses) },
	{ "removed_logs_max_age", read_duration,
	  offsetof(struct settings, removed_logs_max_age_ms) },
	{ "resolver", read_resolver, offsetof(struct settings, resolver) },
	{ "security_mirror", read_text, offsetof(struct settings, security_mirror) },
	{ "seed", read_path, offsetof(struct settings, seed) },
	{ "tenant_socket_memory", read_size, offsetof(struct settings, tenant_socket_memory) },
	{ "upstream_ca", read_readable_path, offsetof(struct settings, upstream_ca) },
	{ "upstream_proxy", read_proxy, offsetof(struct settings, upstream_proxy) },
	{ "vmm", read_vmm, offsetof(struct settings, vmm) },
};

static void cut_comment(char *line)
{
	for (char *hash = line; (hash = strchr(hash, '#')); hash++) {
		if (hash == line || hash[-1] == ' ' || hash[-1] == '\t') {
			*hash = '\0';
			return;
		}
	}
}

static int read_line(struct settings *settings, char *line, bool *seen, struct error *err)
{
	cut_comment(line);
	if (!*line)
		return 0;

	char *equals = strchr(line, '=');

	if (strstr(line, "\xc2\xa0"))
		return fail(
			err, STATUS_INVALID,
			"contains a no-break space (U+00A0); replace it with an ordinary space");
	if (!equals)
		return fail(err, STATUS_INVALID, "expected KEY = VALUE");
	*equals = '\0';

	const char *name = trim(line), *value = unquote(trim(equals + 1));

	for (size_t i = 0; i < COUNT(keys); i++) {
		if (!same(keys[i].name, name))
			continue;
		if (seen[i] || !*value)
			return fail(err, STATUS_INVALID, "%s %s", name,
				    seen[i] ? "is set twice" : "has no value");
		seen[i] = true;
		if (keys[i].read((char *)settings + keys[i].offset, value, err) < 0)
			return fail_context(err, "%s", name);
		return 0;
	}
	return fail(err, STATUS_INVALID, "unknown key '%s'; see space.conf(5)", name);
}

uint64_t host_memory(void)
{
	struct sysinfo host = { 0 };

	sysinfo(&host);
	return (uint64_t)host.totalram * host.mem_unit;
}

char *settings_dir(void)
{
	const char *dir = getenv("SPACE_ETC");
	autofree char *here = dir && *dir && *dir != '/' ? getcwd(NULL, 0) : NULL;

	return here ? format_string("%s/%s", here, dir)
		    : copy_string(dir && *dir ? dir : "/etc/space");
}

char *settings_path(void)
{
	autofree char *dir = settings_dir();

	return format_string("%s/space.conf", dir);
}

int settings_load(struct settings *settings, struct error *err)
{
	autofree char *path = settings_path();
	autolist struct list lines = { 0 };
	bool seen[COUNT(keys)] = { false };

	*settings = (struct settings){
		.min_free = GIB,
		.audit_max_size = 256 * MIB,
		.removed_logs_max_age_ms = SECONDS(86400),
		/* This is half the amount at which Linux starts to starve every TCP connection. */
		.tenant_socket_memory = host_memory() / 32,
		.kvm_timeout_ms = SECONDS(15),
		/*
		 * Guests share the pages that they have not written, and few touch all their
		 * memory.
		 */
		.max_memory = 2 * host_memory(),
		.max_sandboxes = 64 * (uint64_t)get_nprocs_conf()
	};
	if (file_read_lines(path, &lines, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	for (size_t i = 0; i < lines.count; i++)
		if (read_line(settings, lines.items[i], seen, err) < 0)
			return fail_context(err, "%s, line %zu", path, i + 1);
	return 0;
}

void settings_free(struct settings *settings)
{
	for (size_t i = 0; i < COUNT(keys); i++)
		if (keys[i].read != read_size && keys[i].read != read_count &&
		    keys[i].read != read_audit_size && keys[i].read != read_duration &&
		    keys[i].read != read_emulation)
			free_pointer((char *)settings + keys[i].offset);
}
