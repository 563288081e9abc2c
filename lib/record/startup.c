#include "record/startup.h"

#include "base/sha1.h"
#include "base/text.h"
#include "guest/protocol.h"

#define STARTUP(member) JSON_MEMBER(struct startup, member)

static const struct json_mapping mapping[] = {
	{ "argv", &json_as_list, STARTUP(argv) },
	{ "init", &json_as_optional_string, STARTUP(init) },
	{ "ready", &json_as_optional_string, STARTUP(ready) },
	{ "env", &json_as_pairs, STARTUP(env) },
	{ "user", &json_as_optional_string, STARTUP(user) },
	{ "workdir", &json_as_optional_string, STARTUP(workdir) },
	{ 0 },
};

const struct json_codec json_as_startup = JSON_NESTED(struct startup, mapping);

void startup_free(struct startup *startup)
{
	json_release(mapping, startup);
}

struct startup startup_copy(const struct startup *startup)
{
	struct startup copy = { .init = copy_optional(startup->init),
				.ready = copy_optional(startup->ready),
				.user = copy_optional(startup->user),
				.workdir = copy_optional(startup->workdir) };

	list_append(&copy.argv, &startup->argv);
	list_append(&copy.env, &startup->env);
	return copy;
}

bool startup_is_set(const struct startup *startup)
{
	return startup->argv.count || startup->init;
}

struct json *startup_to_json(const struct startup *startup)
{
	return json_encode(mapping, startup, json_new(JSON_OBJECT));
}

static char *copy_unless_empty(const struct json *object, const char *key)
{
	const char *text = json_string(object, key, "");

	return *text ? copy_string(text) : NULL;
}

/* As in Docker, CMD is appended to ENTRYPOINT. */
static int use_entrypoint(const struct template_release *release, struct list *argv,
			  struct error *err)
{
	json_list(release->config, "entrypoint", argv);
	json_list(release->config, "cmd", argv);
	if (!argv->count)
		json_list(json_get(release->config, "startup"), "argv", argv);
	if (!argv->count)
		return fail(
			err, STATUS_INVALID,
			"template %s has no ENTRYPOINT or CMD to start; import or build it again, "
			"or name a command with space-template set --start",
			release->reference);
	return 0;
}

int startup_plan(const struct template_release *release, struct startup *startup, struct error *err)
{
	const struct json *settings = json_get(release->defaults, "startup");
	const struct json *committed = json_get(release->config, "startup");
	const char *command = json_string(settings, "start", "");

	*startup = (struct startup){ 0 };
	if (!settings)
		return committed && json_decode(mapping, committed, startup, err) < 0
			       ? fail_context(err, "template %s is damaged: startup",
					      release->reference)
			       : 0;
	if (*command)
		list_add_all(&startup->argv, "/bin/sh", "-c", command);
	else if (json_true(settings, "entrypoint") &&
		 use_entrypoint(release, &startup->argv, err) < 0)
		return -1;
	startup->init = copy_unless_empty(settings, "init");
	if (!startup_is_set(startup))
		return 0;
	startup->ready = copy_unless_empty(settings, "ready");
	startup->user = json_copy_string(release->config, "user");
	startup->workdir = json_copy_string(release->config, "workdir");
	json_pairs(release->config, "env", &startup->env);
	return 0;
}

void startup_key(const struct startup *startup, char key[STARTUP_KEY_SIZE])
{
	autojson struct json *object = startup_to_json(startup);
	autobuf struct buf text = { 0 };
	uint8_t digest[SHA1_SIZE];

	json_write(&text, object);
	sha1(text.data, text.size, digest);
	hex_encode(key, digest, STARTUP_KEY_SIZE / 2);
}

void startup_add_context(const struct startup *startup, struct buf *request)
{
	field_add_string(request, FIELD_USER, startup->user);
	field_add_string(request, FIELD_DIRECTORY, startup->workdir);
	field_add_list(request, FIELD_ENV, &startup->env);
}
