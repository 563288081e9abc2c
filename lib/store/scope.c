#include "store/scope.h"

#include <string.h>

#include "base/text.h"
#include "layout/layout.h"
#include "json/build.h"

int scope_parse(const char *text, struct scope *scope, struct error *err)
{
	autofree char *path = copy_bytes(text, strlen(text) - ends_with(text, "/"));
	bool valid = *text == '/' && (!*path || consists_of(path, ALPHANUMERICS "._-/", MAX_SCOPE));

	for (const char *slash = path; valid && (slash = strchr(slash, '/')); slash++)
		valid = slash[1] && strchr(ALPHANUMERICS, slash[1]);
	if (!valid)
		return fail(
			err, STATUS_INVALID,
			"'%.100s' is not a valid scope; use an absolute path such as /acme/web, of up to %d "
			"letters, digits, '.', '_' and '-'",
			text, MAX_SCOPE);
	COPY_INTO(scope->path, path);
	return 0;
}

const char *scope_text(const struct scope *scope)
{
	return *scope->path ? scope->path : "/";
}

bool scope_contains(const struct scope *outer, const char *inner)
{
	return starts_with(inner, outer->path) && strchr("/", inner[strlen(outer->path)]);
}

bool scope_to_parent(struct scope *scope)
{
	char *slash = strrchr(scope->path, '/');

	if (slash)
		*slash = '\0';
	return slash != NULL;
}

static void replace_all(char *text, char old, char new)
{
	while ((text = strchr(text, old)))
		*text = new;
}

char *scoped_name(const char *name, const struct scope *scope)
{
	char *file = format_string("%s%s", name, scope->path);

	replace_all(file, '/', '+');
	return file;
}

bool scoped_name_split(char *file, struct scope *scope)
{
	char *path = strchrnul(file, '+');

	replace_all(path, '+', '/');

	const bool valid = scope_parse(*path ? path : "/", scope, NULL) == 0;

	*path = '\0';
	return valid;
}

char *scope_limits_path(const struct scope *scope)
{
	autofree char *file = scoped_name(SCOPE_LIMITS_PREFIX, scope);

	return format_string(SCOPES_DIR "/%s" SCOPE_LIMITS_SUFFIX, file);
}

static int decode_scope(const struct json *value, void *member, size_t size, struct error *err)
{
	return scope_parse(value->text, member, err);
}

static struct json *encode_scope(const void *member)
{
	return json_of_string(scope_text(member));
}

const struct json_codec json_as_scope = {
	.type = JSON_STRING,
	.size = sizeof(struct scope),
	.decode = decode_scope,
	.encode = encode_scope,
};
