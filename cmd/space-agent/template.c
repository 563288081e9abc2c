#include "template.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "devcontainer.h"
#include "store/digest.h"
#include "store/template.h"
#include "tools.h"

#define IMAGE_PREFIX "docker://"
#define HASH_DIGITS 12
#define BUILD_MEMORY "2G"

/* REFERENCE is NAME or NAME:TAG. Returns its row in the output of `space-template ls`, or NULL. */
static const struct json *find_template(const struct json *templates, const char *reference)
{
	autofree char *tagged =
		format_string("%s%s", reference, strchr(reference, ':') ? "" : ":latest");

	json_each(row, templates)
		if (same(json_string(row, "reference", ""), tagged))
			return row;
	return NULL;
}

/*
 * The name has a hash of everything that the template is made from, so that a change of the profile
 * or of the toolchain leads to a new build. The scope is in it because names are unique in a store.
 */
static char *name_template(const struct profile *profile, const char *base,
			   const struct json *base_row, const char *scope, struct error *err)
{
	autolist struct list names = { 0 };
	autolist struct list paths = { 0 };
	autofree char *origin =
		format_string("%s %s %s", scope, base, json_string(base_row, "digest", ""));
	char digest[DIGEST_SIZE];
	struct stat info;

	if (dir_list(AT_FDCWD, profile->dir, &names, err) < 0)
		return NULL;
	items_each(name, names.items, names.count) {
		autofree char *path = format_string("%s/%s", profile->dir, *name);

		if (!same(*name, PROFILE_FILE) && stat(path, &info) == 0 && S_ISREG(info.st_mode))
			list_adopt(&paths, take(path));
	}
	if (digest_of(origin, paths.count ? LIST_ARGV(paths) : (const char *const[]){ NULL },
		      digest, err) < 0)
		return NULL;
	return format_string("agent-%s-%.*s", profile->name, HASH_DIGITS, digest);
}

static bool is_hangup_ignored(void)
{
	struct sigaction action;

	return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* The user sees the progress and the errors of space-template as they are. */
static int run_visibly(const struct list *argv, struct error *err)
{
	autoclose int nothing = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	const pid_t child =
		nothing < 0
			? -1
			: child_start(LIST_ARGV(*argv),
				      (const int[]){ nothing, nothing, STDERR_FILENO },
				      &(struct child_options){ .prepare = is_hangup_ignored()
										  ? ignore_hangup
										  : NULL },
				      err);
	int status;

	if (child < 0)
		return -1;
	return waitpid(child, &status, 0) < 0 || status
		       ? fail(err, STATUS_FAILED, "cannot build the agent's template")
		       : 0;
}

static int build(const struct agent_options *options, const struct profile *profile,
		 bool has_dockerfile, const char *name, const char *base, struct error *err)
{
	autolist struct list argv = { 0 };

	cli_warn("building the template %s for %s from %s; later runs reuse it", name,
		 profile->name, base);
	list_adopt(&argv, sibling_path("space-template"));
	if (cli_wants_json())
		list_add(&argv, "--json");
	if (!has_dockerfile) {
		list_add_all(&argv, "import", "--private", name, base);
		return run_visibly(&argv, err);
	}
	list_add_all(&argv, "build", "--private", "--memory=" BUILD_MEMORY);
	list_adopt(&argv, format_string("--build-arg=BASE=%s", base));
	add_options(&argv, "--build-arg", &options->build_arguments);
	add_options(&argv, "--allow", &profile->build_allowed);
	if (options->rebuild)
		list_add_all(&argv, "--no-cache", "--pull");
	list_add_all(&argv, "--", name, profile->dir);
	return run_visibly(&argv, err);
}

/* Returns the template or the image that has the project's toolchain. */
static char *choose_base(const struct agent_options *options, const char *top, struct error *err)
{
	autofree char *image = NULL;

	if (options->template)
		return copy_string(options->template);
	if (devcontainer_find_image(top, &image, err) < 0)
		return NULL;
	return image ? format_string(IMAGE_PREFIX "%s", image) : copy_string(DEFAULT_TEMPLATE);
}

char *template_prepare(const struct agent_options *options, const struct profile *profile,
		       const char *top, const char *scope, struct error *err)
{
	autofree char *dockerfile = format_string("%s/Dockerfile", profile->dir);
	const bool has_dockerfile = file_exists(AT_FDCWD, dockerfile);
	autofree char *base = choose_base(options, top, err);
	const bool is_image = base && starts_with(base, IMAGE_PREFIX);

	if (base && !has_dockerfile && options->build_arguments.count) {
		error_set(err, STATUS_INVALID, "--build-arg: the profile %s has no Dockerfile",
			  profile->name);
		return NULL;
	}
	if (!base || (!has_dockerfile && !is_image))
		return take(base);

	autojson struct json *templates = tool_list(ARGV("space-template", "ls"), err);
	const struct json *base_row = find_template(templates, base);

	if (!templates)
		return NULL;
	/* A build would take a mistyped name for an image, and pull it from a public registry. */
	if (!base_row && !is_image && !strchr(base, '@')) {
		error_set(err, STATUS_NOT_FOUND,
			  "%s: no such template; for a container image, write " IMAGE_PREFIX "%s",
			  base, base);
		return NULL;
	}

	autofree char *name = name_template(profile, base, base_row, scope, err);
	const struct json *built = name ? find_template(templates, name) : NULL;

	/* A caller also sees the templates of the scopes below, which may have been planted. */
	if (built && !same(json_string(built, "scope", ""), scope)) {
		error_set(
			err, STATUS_CONFLICT,
			"the template %s belongs to the scope %s; remove it with space-template rm",
			name, json_string(built, "scope", ""));
		return NULL;
	}
	if (!name || ((!built || options->rebuild || options->build_arguments.count) &&
		      build(options, profile, has_dockerfile, name, base, err) < 0))
		return NULL;
	return take(name);
}
