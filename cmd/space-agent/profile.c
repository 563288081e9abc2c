#include "profile.h"

#include <stdlib.h>

#include "base/encoding.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/host_set.h"
#include "store/settings.h"
#include "vault/secret.h"
#include "json/mapping.h"

#define MAX_PROFILE_NAME 24
#define PROFILES_DIR "agents"

#define PROFILE(member) JSON_MEMBER(struct profile, member)
#define CREDENTIAL(member) JSON_MEMBER(struct credential, member)

static const struct json_mapping profile_mapping[] = {
	{ "command", &json_as_list, PROFILE(command), .flags = JSON_REQUIRED },
	{ "env", &json_as_pairs, PROFILE(env) },
	{ "allow", &json_as_list, PROFILE(allowed) },
	{ "build_allow", &json_as_list, PROFILE(build_allowed) },
	{ "cpus", &json_as_number, PROFILE(cpus), .min = 1, .max = 32 },
	{ "memory", &json_as_optional_string, PROFILE(memory) },
	{ "prompt", &json_as_optional_string, PROFILE(prompt) },
	{ "credentials", &json_as_array, PROFILE(credential_list) },
	{ 0 },
};

static const struct json_mapping credential_mapping[] = {
	{ "variable", &json_as_optional_string, CREDENTIAL(variable), .flags = JSON_REQUIRED },
	{ "hosts", &json_as_list, CREDENTIAL(hosts), .flags = JSON_REQUIRED },
	{ "options", &json_as_list, CREDENTIAL(options) },
	{ "prefix", &json_as_optional_string, CREDENTIAL(prefix) },
	{ "token_url", &json_as_optional_string, CREDENTIAL(token_url) },
	{ "login_field", &json_as_optional_string, CREDENTIAL(login_field) },
	{ "login_env", &json_as_pairs, CREDENTIAL(login_env) },
	{ 0 },
};

/* The user's profiles come first, then the administrator's, then our own. */
static void list_folders(struct list *folders)
{
	autofree char *own = user_config_path(PROFILES_DIR);
	autofree char *etc = settings_dir();

	if (own)
		list_add(folders, own);
	list_adopt(folders, format_string("%s/" PROFILES_DIR, etc));
	list_adopt(folders, installed_path("share/space/" PROFILES_DIR));
}

static char *find_profile(const char *name)
{
	autolist struct list folders = { 0 };

	list_folders(&folders);
	items_each(folder, folders.items, folders.count) {
		autofree char *path = format_string("%s/%s/" PROFILE_FILE, *folder, name);

		if (file_exists(AT_FDCWD, path))
			return format_string("%s/%s", *folder, name);
	}
	return NULL;
}

void profile_list(struct list *names)
{
	autolist struct list folders = { 0 };
	autolist struct list entries = { 0 };

	list_folders(&folders);
	items_each(folder, folders.items, folders.count)
		dir_list(AT_FDCWD, *folder, &entries, NULL);
	items_each(entry, entries.items, entries.count) {
		autofree char *dir = list_has(names, *entry) ? NULL : find_profile(*entry);

		if (dir)
			list_add(names, *entry);
	}
}

static int no_such_profile(const char *name, struct error *err)
{
	autolist struct list names = { 0 };
	autobuf struct buf text = { 0 };

	profile_list(&names);
	items_each(known, names.items, names.count)
		buf_printf(&text, "%s%s", text.size ? ", " : "", *known);
	return fail(err, STATUS_NOT_FOUND, "%.100s: no such profile (the profiles are %s)", name,
		    buf_string(&text));
}

static int read_credential(const struct json *object, struct credential *credential,
			   struct error *err)
{
	if (json_decode_strictly(credential_mapping, object, credential, err) < 0)
		return -1;
	if (secret_check_name(credential->variable ? credential->variable : "", NULL) < 0)
		return fail(err, STATUS_INVALID,
			    "variable: expected the name of an environment variable");
	if (!credential->hosts.count)
		return fail(err, STATUS_INVALID, "hosts: the list is empty");

	autofree char *given_url = take(credential->token_url);

	if (given_url && !(credential->token_url = secret_token_url_normalize(given_url, err)))
		return fail_context(err, "token_url");
	return 0;
}

static int read_profile(const char *path, struct profile *profile, struct error *err)
{
	autobuf struct buf contents = { 0 };
	autobuf struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, MAX_TEXT_FILE, &contents, err) < 0)
		return -1;

	autojson struct json *object = text_decode(&contents, &text, err) < 0
					       ? NULL
					       : json_parse(buf_string(&text), text.size, err);

	if (!object || json_decode_strictly(profile_mapping, object, profile, err) < 0)
		return fail_context(err, "%s", path);
	if (!profile->command.count)
		return fail(err, STATUS_INVALID, "%s: command: the list is empty", path);
	json_each(item, profile->credential_list) {
		const size_t index = profile->credential_count++;

		profile->credentials = reallocate(profile->credentials, profile->credential_count,
						  sizeof *profile->credentials);
		profile->credentials[index] = (struct credential){ 0 };
		if (read_credential(item, &profile->credentials[index], err) < 0)
			return fail_context(err, "%s: credentials[%zu]", path, index);
	}
	return 0;
}

int profile_load(const char *name, struct profile *profile, struct error *err)
{
	*profile = (struct profile){ .name = copy_string(name) };
	if (plain_name_check(name, MAX_PROFILE_NAME, "the name of a profile", err) < 0)
		return -1;
	profile->dir = find_profile(name);
	if (!profile->dir)
		return no_such_profile(name, err);

	autofree char *path = format_string("%s/" PROFILE_FILE, profile->dir);

	return read_profile(path, profile, err);
}

void profile_free(struct profile *profile)
{
	items_each(credential, profile->credentials, profile->credential_count)
		json_release(credential_mapping, credential);
	json_release(profile_mapping, profile);
	free(profile->credentials);
	free(profile->name);
	free(profile->dir);
	*profile = (struct profile){ 0 };
}
