#include "dockerfile/run_mount.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"
#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"

#define SECRETS_PATH "/run/secrets/"

enum {
	BIND = 1 << RUN_MOUNT_BIND,
	CACHE = 1 << RUN_MOUNT_CACHE,
	TMPFS = 1 << RUN_MOUNT_TMPFS,
	SECRET = 1 << RUN_MOUNT_SECRET,
	SSH = 1 << RUN_MOUNT_SSH,
	ANY = (1 << RUN_MOUNT_TYPES) - 1,
};

static const char *const type_names[RUN_MOUNT_TYPES] = { "bind", "cache", "tmpfs", "secret",
							 "ssh" };

/* Each setter parses VALUE into FIELD, and returns false if VALUE is invalid. */

static bool set_string(void *field, const char *value)
{
	free_pointer(field);
	*(char **)field = copy_string(value);
	return true;
}

static bool set_boolean(void *field, const char *value)
{
	return boolean_parse(value, field);
}

static bool set_opposite(void *field, const char *value)
{
	const bool is_valid = boolean_parse(value, field);

	*(bool *)field = !*(bool *)field;
	return is_valid;
}

static bool set_locked(void *field, const char *value)
{
	*(bool *)field = strcasecmp(value, "locked") == 0;
	return *(bool *)field || strcasecmp(value, "shared") == 0 ||
	       strcasecmp(value, "private") == 0;
}

static bool set_mode(void *field, const char *value)
{
	*(uint64_t *)field = strtoul(value, NULL, 8);
	return consists_of(value, "01234567", 8) && *(uint64_t *)field <= ALLPERMS;
}

static bool set_id(void *field, const char *value)
{
	return parse_number(value, 0, UINT32_MAX - 1, field, NULL) == 0;
}

static bool set_bytes(void *field, const char *value)
{
	return parse_number(value, 0, INT64_MAX, field, NULL) == 0 ||
	       parse_size(value, field, NULL) == 0;
}

#define FIELD(member) offsetof(struct run_mount, member)
#define BOOLEAN "true or false"

static const struct mount_option {
	const char *name;
	unsigned types;
	bool (*set)(void *field, const char *value);
	size_t offset;
	const char *expected; /* describes the valid values */
} known_options[] = {
	{ "target", ANY, set_string, FIELD(target), NULL },
	{ "dst", ANY, set_string, FIELD(target), NULL },
	{ "destination", ANY, set_string, FIELD(target), NULL },
	{ "source", BIND | CACHE | SECRET, set_string, FIELD(source), NULL },
	{ "src", BIND | CACHE | SECRET, set_string, FIELD(source), NULL },
	{ "from", BIND | CACHE, set_string, FIELD(from), NULL },
	{ "id", ANY, set_string, FIELD(id), NULL },
	{ "env", SECRET, set_string, FIELD(env), NULL },
	{ "ro", ANY, set_boolean, FIELD(read_only), BOOLEAN },
	{ "readonly", ANY, set_boolean, FIELD(read_only), BOOLEAN },
	{ "rw", ANY, set_opposite, FIELD(read_only), BOOLEAN },
	{ "readwrite", ANY, set_opposite, FIELD(read_only), BOOLEAN },
	{ "required", SECRET | SSH, set_boolean, FIELD(required), BOOLEAN },
	{ "sharing", CACHE, set_locked, FIELD(locked), "shared, private or locked" },
	{ "mode", CACHE | SECRET | SSH, set_mode, FIELD(mode), "an octal mode such as 0755" },
	{ "uid", CACHE | SECRET | SSH, set_id, FIELD(uid), "a numeric user ID" },
	{ "gid", CACHE | SECRET | SSH, set_id, FIELD(gid), "a numeric group ID" },
	{ "size", TMPFS, set_bytes, FIELD(size), "a size such as 64M" },
};

void run_mount_split(const char *text, struct list *options)
{
	while (*(text += strspn(text, ","))) {
		autobuf struct buf option = { 0 };
		bool is_quoted = *text == '"';

		for (text += is_quoted; *text && (is_quoted || *text != ','); text++) {
			if (is_quoted && *text == '"' && text[1] != '"') {
				is_quoted = false;
				continue;
			}
			text += is_quoted && *text == '"';
			buf_add(&option, text, 1);
		}
		list_add(options, buf_string(&option));
	}
}

static bool is_type_option(const char *option)
{
	return strncasecmp(option, "type=", strlen("type=")) == 0;
}

static int set_type(struct run_mount *mount, const char *name, struct error *err)
{
	for (mount->type = 0; mount->type < RUN_MOUNT_TYPES; mount->type++)
		if (strcasecmp(name, type_names[mount->type]) == 0)
			return 0;
	return fail(err, STATUS_INVALID, "unknown type '%.40s'; use bind, cache, secret or tmpfs",
		    name);
}

static int set_option(struct run_mount *mount, const char *text, struct error *err)
{
	autofree char *name = copy_bytes(text, strcspn(text, "="));
	const char *equals = strchr(text, '='), *value = equals ? equals + 1 : "true";

	items_each(option, known_options, COUNT(known_options)) {
		if (strcasecmp(option->name, name) != 0 || !(option->types & 1U << mount->type))
			continue;
		if (!equals && !same_or_null(option->expected, BOOLEAN))
			return fail(err, STATUS_INVALID, "%s needs '=' and a value", name);
		return option->set((char *)mount + option->offset, value)
			       ? 0
			       : fail(err, STATUS_INVALID, "%s=%.40s is invalid; expected %s", name,
				      value, option->expected);
	}
	return fail(err, STATUS_INVALID, "type=%s has no option '%.40s'", type_names[mount->type],
		    name);
}

/* For a secret, `source` is another name for `id`. */
static int complete_secret(struct run_mount *mount, struct error *err)
{
	if (*mount->source && *mount->id)
		return fail(err, STATUS_INVALID, "a secret takes id or source, but not both");
	if (!*mount->id)
		set_string(&mount->id, *mount->source ? mount->source : basename(mount->target));
	if (!*mount->id)
		return fail(err, STATUS_INVALID, "a secret needs id=NAME or target=PATH");
	if (mount->env && !*mount->env)
		set_string(&mount->env, mount->id);
	if (mount->env && strchr(mount->env, '='))
		return fail(err, STATUS_INVALID, "invalid variable name '%.60s'", mount->env);
	if (!*mount->target && !mount->env) {
		free(mount->target);
		mount->target = format_string(SECRETS_PATH "%s", basename(mount->id));
	}
	*mount->source = '\0';
	return 0;
}

int run_mount_parse(const struct list *options, struct run_mount *mount, struct error *err)
{
	*mount = (struct run_mount){ .target = copy_string(""),
				     .from = copy_string(""),
				     .source = copy_string(""),
				     .id = copy_string("") };
	items_each(option, options->items, options->count)
		if (is_type_option(*option) && set_type(mount, strchr(*option, '=') + 1, err) < 0)
			return -1;
	mount->read_only = mount->type != RUN_MOUNT_CACHE && mount->type != RUN_MOUNT_TMPFS;
	mount->mode = mount->type == RUN_MOUNT_SECRET ? 0400 : 0755;
	items_each(option, options->items, options->count)
		if (!is_type_option(*option) && set_option(mount, *option, err) < 0)
			return -1;
	if (mount->type == RUN_MOUNT_SECRET && complete_secret(mount, err) < 0)
		return -1;
	if (!mount->env)
		mount->env = copy_string("");
	if (!*mount->target && mount->type != RUN_MOUNT_SECRET && mount->type != RUN_MOUNT_SSH)
		set_string(&mount->target, ".");
	if (mount->type == RUN_MOUNT_CACHE && !*mount->id) {
		autofree char *clean = path_clean(mount->target);

		free(mount->id);
		mount->id = format_string("%s%s", *mount->target == '/' ? "/" : "", clean);
	}
	return 0;
}

void run_mount_free(struct run_mount *mount)
{
	free(mount->target);
	free(mount->from);
	free(mount->source);
	free(mount->id);
	free(mount->env);
	*mount = (struct run_mount){ 0 };
}
