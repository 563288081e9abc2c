#include "credentials.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/text.h"
#include "cli/host_set.h"
#include "net/url.h"
#include "tools.h"
#include "vault/value.h"

#define LOGINS_DIR "logins"

#define each_credential(credential, profile) \
	items_each(credential, (profile)->credentials, (profile)->credential_count)

/* The names differ from the variables', so that no secret of the user's own is ever replaced. */
static char *secret_name(const struct profile *profile, const struct credential *credential)
{
	char *name = format_string("AGENT_%s_%s%s", profile->name,
				   credential->login_field ? "LOGIN_" : "", credential->variable);

	upper_case(name);
	for (char *other = name; (other = strpbrk(other, ".-"));)
		*other = '_';
	return name;
}

bool credentials_include(const struct profile *profile, const char *secret)
{
	each_credential(credential, profile) {
		autofree char *name = secret_name(profile, credential);

		if (same(secret, name) || same(secret, credential->variable))
			return true;
	}
	return false;
}

static int store(const struct profile *profile, const struct credential *credential,
		 const char *value, struct error *err)
{
	autolist struct list argv = { 0 };
	CLEANUP(buf_wipe) struct buf input = { 0 };

	buf_add_string(&input, value);
	list_add_all(&argv, "space-secret", "set");
	list_adopt(&argv, secret_name(profile, credential));
	add_options(&argv, "--host", &credential->hosts);
	add_option(&argv, "--oauth", credential->token_url);
	list_append(&argv, &credential->options);
	return tool_run(LIST_ARGV(argv), &input, NULL, err) < 0
		       ? fail_context(err, "cannot store %s", credential->variable)
		       : 0;
}

/* The gateway itself calls the token endpoint, and answers the guest's requests for it. */
static int allow_token_endpoint(struct policy *policy, const char *token_url, struct error *err)
{
	autourl struct url url = { 0 };
	autorule struct rule rule = { 0 };

	if (url_parse(token_url, &url, err) < 0 || rule_parse(url.authority, &rule, err) < 0 ||
	    methods_add(&rule.methods, "POST", err) < 0)
		return -1;
	rule.path_prefix = copy_bytes(url.target, strcspn(url.target, "?"));
	return rules_add(&policy->allow, &rule, err);
}

static int grant(struct access *access, const struct credential *credential, const char *secret,
		 struct error *err)
{
	list_add(&access->secrets, secret);
	list_adopt(&access->env, format_string("%s=" SECRET_PLACEHOLDER_PREFIX "%s",
					       credential->variable, secret));
	items_each(host, credential->hosts.items, credential->hosts.count)
		if (policy_allow_host(&access->policy, *host, err) < 0)
			return -1;
	return credential->token_url
		       ? allow_token_endpoint(&access->policy, credential->token_url, err)
		       : 0;
}

/* Returns the file with the details of a login that are not secret, or NULL if there is no home. */
static char *login_details_path(const struct profile *profile)
{
	autofree char *relative = format_string(LOGINS_DIR "/%s.json", profile->name);

	return user_config_path(relative);
}

static int grant_own(struct access *access, const struct profile *profile,
		     const struct credential *credential, struct error *err)
{
	autofree char *secret = secret_name(profile, credential);
	autofree char *path = credential->login_env.count ? login_details_path(profile) : NULL;
	autojson struct json *details = path ? json_load(AT_FDCWD, path, NULL) : NULL;

	if (credential->login_env.count && !details)
		return fail(
			err, STATUS_NOT_FOUND,
			"the login of %s was stored from another machine; run `space-agent login` here",
			profile->name);
	json_pairs(details, "env", &access->env);
	return grant(access, credential, secret, err);
}

/* Returns the row of the secret called NAME that a sandbox in SCOPE can use, or NULL. */
static const struct json *find_secret(const struct json *rows, const char *name, const char *scope)
{
	struct scope owner;

	json_each(row, rows)
		if (same(json_string(row, "name", ""), name) &&
		    same(json_string(row, "state", ""), "ready") &&
		    scope_parse(json_string(row, "scope", ""), &owner, NULL) == 0 &&
		    (same(scope_text(&owner), scope) ||
		     (json_true(row, "inherit") && scope_contains(&owner, scope))))
			return row;
	return NULL;
}

/* Returns 1 if there is a stored credential, and 0 if there is none. */
static int grant_stored(struct access *access, const struct profile *profile, const char *scope,
			struct error *err)
{
	autobuf struct buf output = { 0 };
	autojson struct json *rows = json_new(JSON_ARRAY);
	const struct credential *newest = NULL;
	uint64_t newest_time = 0;

	/* The tool also fails if it lists a secret that is unusable, which need not be ours. */
	if (tool_run(ARGV("space-secret", "ls"), NULL, &output, err) < 0 && !output.size)
		return -1;
	for (struct json *row; (row = json_next_line(&output));)
		json_add(rows, NULL, row);
	each_credential(credential, profile) {
		autofree char *name = secret_name(profile, credential);
		const uint64_t time = json_time(find_secret(rows, name, scope), "updated_at");

		if (time > newest_time) {
			newest = credential;
			newest_time = time;
		}
	}
	if (newest)
		return grant_own(access, profile, newest, err) < 0 ? -1 : 1;
	each_credential(credential, profile)
		if (!credential->login_field && find_secret(rows, credential->variable, scope))
			return grant(access, credential, credential->variable, err) < 0 ? -1 : 1;
	return 0;
}

/* Returns the credential with the longest prefix that KEY starts with, or NULL. */
static const struct credential *recognize(const struct profile *profile, const char *key)
{
	const struct credential *best = NULL;
	size_t best_length = 0;

	each_credential(credential, profile) {
		const char *prefix = credential->prefix ? credential->prefix : "";

		if (!credential->login_field && starts_with(key, prefix) &&
		    (!best || strlen(prefix) > best_length)) {
			best = credential;
			best_length = strlen(prefix);
		}
	}
	return best;
}

/* Reads a key from the terminal, or else from standard input. Returns what it was stored as. */
static const struct credential *store_typed_key(const struct profile *profile, struct error *err)
{
	autofree char *prompt =
		format_string("%s: ", profile->prompt ? profile->prompt : "API key");
	CLEANUP(buf_wipe) struct buf input = { 0 };
	CLEANUP(buf_wipe) struct buf text = { 0 };

	if (isatty(STDIN_FILENO)) {
		char *typed = getpass(prompt);

		buf_add_string(&input, typed ? typed : "");
		if (typed)
			explicit_bzero(typed, input.size);
	} else if (fd_read(STDIN_FILENO, MAX_SECRET_VALUE, &input, err) < 0) {
		return NULL;
	}
	if (text_decode(&input, &text, err) < 0)
		return NULL;

	const char *key = trim(buf_string(&text));
	const struct credential *credential = *key ? recognize(profile, key) : NULL;

	if (!credential)
		error_set(err, STATUS_INVALID,
			  *key ? "that is not a key that %s can use" : "no key was given for %s",
			  profile->name);
	return credential && store(profile, credential, key, err) == 0 ? credential : NULL;
}

int credentials_choose(const struct profile *profile, const char *scope, struct access *access,
		       struct error *err)
{
	each_credential(credential, profile) {
		const char *value = credential->login_field ? NULL : getenv(credential->variable);
		autofree char *copy = copy_string(value ? value : "");
		const char *key = trim(copy);

		if (*key)
			return store(profile, credential, key, err) < 0
				       ? -1
				       : grant_own(access, profile, credential, err);
	}

	const int found = profile->credential_count ? grant_stored(access, profile, scope, err) : 1;

	if (found)
		return found < 0 ? -1 : 0;
	if (!isatty(STDIN_FILENO))
		return fail(err, STATUS_NOT_FOUND,
			    "%s has no credential; set %s, or run `space-agent login %s`",
			    profile->name, profile->credentials->variable, profile->name);
	cli_warn("the key is stored as a secret on the host, and never enters the sandbox");

	const struct credential *typed = store_typed_key(profile, err);

	return typed ? grant_own(access, profile, typed, err) : -1;
}

void access_free(struct access *access)
{
	list_free(&access->secrets);
	list_free(&access->env);
	policy_free(&access->policy);
}

/* PATH consists of keys with dots between them. */
static const char *string_at(const struct json *value, const char *path)
{
	autolist struct list keys = { 0 };

	list_split(&keys, path, ".");
	items_each(key, keys.items, keys.count)
		value = json_get(value, *key);
	return value && value->type == JSON_STRING ? value->text : NULL;
}

static int save_login_details(const struct profile *profile, const struct list *env,
			      struct error *err)
{
	autofree char *folder = user_config_path(LOGINS_DIR);
	autofree char *path = login_details_path(profile);
	autojson struct json *details = json_new(JSON_OBJECT);

	if (!folder || !path)
		return fail(err, STATUS_FAILED, "cannot save the login, because HOME is not set");

	autoclose int dir =
		dir_create(AT_FDCWD, folder, 0700, err) < 0 ? -1 : dir_open(AT_FDCWD, folder, err);

	json_add_pairs(details, "env", env);
	return dir < 0 ? -1 : json_save(dir, basename(path), details, DURABLE, err);
}

static int store_login(const struct profile *profile, const struct credential *credential,
		       const char *path, struct error *err)
{
	CLEANUP(buf_wipe) struct buf contents = { 0 };
	CLEANUP(buf_wipe) struct buf text = { 0 };
	autolist struct list env = { 0 };

	if (file_read(AT_FDCWD, path, MAX_TEXT_FILE, &contents, err) < 0)
		return -1;

	autosecretjson struct json *login =
		text_decode(&contents, &text, NULL) < 0
			? NULL
			: json_parse(buf_string(&text), text.size, NULL);
	const char *token = string_at(login, credential->login_field);
	const char *missing = token ? NULL : credential->login_field;

	items_each(pair, credential->login_env.items, credential->login_env.count) {
		const int length = (int)strcspn(*pair, "=");
		const char *field = *pair + length + 1, *value = string_at(login, field);

		missing = missing || value ? missing : field;
		list_adopt(&env, format_string("%.*s=%s", length, *pair, value ? value : ""));
	}
	if (!token || missing)
		return fail(err, STATUS_INVALID,
			    "%s is not a login file of %s: expected JSON with the field %s", path,
			    profile->name, missing);
	if ((env.count && save_login_details(profile, &env, err) < 0) ||
	    store(profile, credential, token, err) < 0)
		return -1;
	cli_warn(
		"the login is stored as a secret; a refresh token may work only once, so do not use %s any more",
		path);
	return 0;
}

int credentials_log_in(const struct profile *profile, const char *login_path, struct error *err)
{
	if (!profile->credential_count)
		return fail(err, STATUS_INVALID, "%s needs no credential", profile->name);
	if (!login_path)
		return store_typed_key(profile, err) ? 0 : -1;
	each_credential(credential, profile)
		if (credential->login_field)
			return store_login(profile, credential, login_path, err);
	return fail(err, STATUS_INVALID, "%s takes no login file, but only a key on standard input",
		    profile->name);
}
