#include "store/template_name.h"

#include <string.h>

#include "base/text.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "store/caller.h"
#include "store/template.h"

/* Returns the scope of the user that SCOPE belongs to, or "/" if it belongs to none. */
static struct scope user_of(const struct scope *scope)
{
	struct scope user = *scope;

	if (!starts_with(scope->path, USERS_SCOPE "/"))
		return (struct scope){ "" };
	*strchrnul(user.path + strlen(USERS_SCOPE "/"), '/') = '\0';
	return user;
}

bool template_name_parse(const char *name, struct scope *user)
{
	const char *bare = basename(name);
	autofree char *prefix = copy_bytes(name, (size_t)(bare - name));

	*user = (struct scope){ "" };
	if (*prefix && (scope_parse(prefix, user, NULL) < 0 || !*user->path ||
			!same(user_of(user).path, user->path)))
		return false;
	return consists_of(bare, TEMPLATE_NAME_CHARACTERS, 255) && !same(bare, ".") &&
	       !same(bare, "..");
}

static char *path_of(const char *name, const struct scope *user)
{
	autofree char *file = scoped_name(basename(name), user);

	return format_string(TEMPLATES_DIR "/%s", file);
}

char *template_name_to_path(const struct store *store, const char *name)
{
	const struct scope caller = caller_scope(), own = user_of(&caller);
	struct scope user;

	template_name_parse(name, &user);

	autofree char *as_given = path_of(name, &user);

	if (*user.path || !*own.path)
		return take(as_given);

	autofree char *own_path = path_of(name, &own);

	/* The HTTP API keeps creating shared names, which its clients may know from other tokens.
	 */
	return file_exists(store->dir, own_path) ||
			       (user_is_served() && !template_is_visible(store, as_given))
		       ? take(own_path)
		       : take(as_given);
}

static bool has_release(const struct store *store, const char *path, const char *digest)
{
	autofree char *link = format_string("%s/" RELEASE_LINK_PREFIX "%s", path, digest);

	return file_exists(store->dir, link);
}

/* A template with damaged defaults counts as visible, so that the damage is reported. */
static bool is_visible_to(const struct store *store, const char *path, const struct scope *scope)
{
	autoclose int folder = dir_open(store->dir, path, NULL);
	struct template_scope template_scope;
	struct error err;

	return folder >= 0 && (template_read_scope(folder, &template_scope, &err) < 0 ||
			       template_scope_is_visible_to(&template_scope, scope));
}

char *template_name_to_path_for_sandbox(const struct store *store, const char *name,
					const char *digest, const struct scope *scope)
{
	const struct scope own = user_of(scope);
	struct scope user;

	if (!template_name_parse(name, &user))
		return NULL;

	autofree char *as_given = path_of(name, &user);
	autofree char *own_path = path_of(name, *user.path ? &user : &own);

	if (has_release(store, own_path, digest))
		return take(own_path);
	if (has_release(store, as_given, digest))
		return take(as_given);
	/* The template of an imported sandbox may be here without that release. */
	if (is_visible_to(store, own_path, scope))
		return take(own_path);
	return is_visible_to(store, as_given, scope) ? take(as_given) : NULL;
}

char *template_name_from_file(const struct store *store, const char *file)
{
	const struct scope caller = caller_scope();
	autofree char *name = copy_string(file);
	autofree char *path = format_string(TEMPLATES_DIR "/%s", file);
	struct scope user;

	if (!scoped_name_split(name, &user) || !template_is_visible(store, path))
		return NULL;
	if (*user.path && !same(user.path, user_of(&caller).path))
		return format_string("%s/%s", user.path, name);

	autofree char *meant = template_name_to_path(store, name);

	return same(meant, path) ? take(name) : NULL;
}
