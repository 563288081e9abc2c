/* The option --secret, whose values RUN --mount=type=secret gives to a command. */
#include "build.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "dockerfile/run_mount.h"
#include "remote/user.h"
#include "vault/secret.h"

#define MAX_BUILD_SECRET (500 * KIB)
#define USAGE "expected NAME, id=ID,src=FILE or id=ID,env=VARIABLE"

static struct build_secret *find_secret(const struct build *build, const char *id)
{
	items_each(secret, build->secrets, build->secret_count)
		if (same(secret->id, id))
			return secret;
	return NULL;
}

static int add_secret(struct build *build, const char *id, const struct buf *value,
		      bool is_placeholder, struct error *err)
{
	const struct build_secret *earlier = find_secret(build, id);

	if (earlier)
		return earlier->is_placeholder && is_placeholder
			       ? 0
			       : fail(err, STATUS_INVALID, "this ID is given twice");

	const int memfd = memfd_from_buf(value, err);

	if (memfd < 0)
		return -1;
	build->secrets[build->secret_count++] =
		(struct build_secret){ copy_string(id), memfd, is_placeholder, false };
	return 0;
}

/* The gateway adds the value to requests, and a mount gives the command only the placeholder. */
static int add_stored_secret(struct build *build, const char *name, struct error *err)
{
	autobuf struct buf placeholder = { 0 };

	list_add(&build->job->vm_options.changes.secrets, name);
	buf_printf(&placeholder, SECRET_PLACEHOLDER_PREFIX "%s", name);
	return add_secret(build, name, &placeholder, true, err);
}

/* No message repeats the text, which would be the secret itself if a user has mistaken the form. */
static int parse_options(const char *text, struct list *pairs, struct error *err)
{
	static const char *const keys[] = { "id", "type", "env", "src", "source" };
	size_t known = 0;

	run_mount_split(text, pairs);
	for (size_t i = 0; i < COUNT(keys); i++)
		known += pairs_get(pairs, keys[i]) != NULL;

	const char *id = pairs_get(pairs, "id"), *type = pairs_get(pairs, "type");

	if (known != pairs->count || !id || !*id ||
	    (type && !same(type, "file") && !same(type, "env")))
		return fail(err, STATUS_INVALID, "--secret: " USAGE);
	return 0;
}

/* Adds the name of the environment variable that it reads, if any, to VARIABLES. */
static int read_value(const struct list *pairs, struct buf *value, struct list *variables,
		      struct error *err)
{
	const char *id = pairs_get(pairs, "id"), *type = pairs_get(pairs, "type");
	const char *variable = pairs_get(pairs, "env");
	const char *source = pairs_get(pairs, pairs_get(pairs, "src") ? "src" : "source");

	if (variable && (source || same_or_null(type, "file")))
		return fail(err, STATUS_INVALID, USAGE);
	if (!variable && (type ? same(type, "env") : !source && getenv(id)))
		variable = source ? source : id;
	if (!variable) {
		if (file_read(AT_FDCWD, source ? source : id, MAX_BUILD_SECRET, value, err) == 0)
			return 0;
		error_set_status(err, STATUS_INVALID);
		return -1;
	}

	const char *text = getenv(variable);

	if (!text)
		return fail(err, STATUS_INVALID, "the environment variable is not set");
	list_add(variables, variable);
	buf_add_string(value, text);
	return 0;
}

/* A served tool gets the value that its client has read. */
static int obtain_value(const struct list *pairs, struct buf *value, struct list *variables,
			struct error *err)
{
	autofree char *name = format_string("build secret %s", pairs_get(pairs, "id"));
	const struct buf *recorded = user_recorded(name);

	if (!user_is_served()) {
		if (read_value(pairs, value, variables, err) < 0)
			return -1;
		user_record(name, value);
		return 0;
	}
	if (!recorded || recorded->size > MAX_BUILD_SECRET)
		return remote_violation(err);
	buf_add(value, recorded->data, recorded->size);
	user_forget(name);
	return 0;
}

static int add_given_secret(struct build *build, const char *text, struct list *variables,
			    struct error *err)
{
	autolist struct list pairs = { 0 };
	CLEANUP(buf_wipe) struct buf value = { 0 };

	if (parse_options(text, &pairs, err) < 0)
		return -1;
	/* A buffer that grows would leave copies of the value in freed memory. */
	buf_reserve(&value, 2 * MAX_BUILD_SECRET);
	if (obtain_value(&pairs, &value, variables, err) < 0 ||
	    add_secret(build, pairs_get(&pairs, "id"), &value, false, err) < 0)
		return fail_context(err, "--secret id=%.60s", pairs_get(&pairs, "id"));
	return 0;
}

int secrets_load(struct build *build, struct error *err)
{
	const struct list *given = &build->job->secrets;
	autolist struct list variables = { 0 };

	build->secrets = allocate((given->count + 1) * sizeof *build->secrets);
	items_each(text, given->items, given->count)
		if ((strchr(*text, '=') ? add_given_secret(build, *text, &variables, err)
					: add_stored_secret(build, *text, err)) < 0)
			return -1;
	/* Neither skopeo nor the processes of a VM may inherit the values. */
	items_each(name, variables.items, variables.count) {
		char *text = getenv(*name);

		if (text)
			explicit_bzero(text, strlen(text));
		unsetenv(*name);
	}
	return 0;
}

void secrets_free(struct build *build)
{
	items_each(secret, build->secrets, build->secret_count) {
		free(secret->id);
		close_fd(&secret->value);
	}
	free_pointer(&build->secrets);
	build->secret_count = 0;
}

const struct build_secret *secret_use(struct build *build, const char *id)
{
	struct build_secret *secret = find_secret(build, id);

	if (secret)
		secret->is_used = true;
	return secret;
}

int secret_read(const struct build_secret *secret, struct buf *value, struct error *err)
{
	const ssize_t size =
		pread(secret->value, buf_reserve(value, MAX_BUILD_SECRET), MAX_BUILD_SECRET, 0);

	if (size < 0)
		return fail_errno(err, "cannot read the secret %s", secret->id);
	value->size += (size_t)size;
	return 0;
}
