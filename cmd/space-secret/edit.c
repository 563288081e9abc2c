/* space-secret set and rm. */
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/on_server.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "store/audit.h"
#include "store/caller.h"
#include "store/tenant.h"
#include "vault/value.h"
#include "verbs.h"
#include "json/build.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TYPED_VALUE "typed secret"
#define SHORT_VALUE 8
/* A terminal silently truncates a longer line. */
#define MAX_TERMINAL_LINE 4095

static int choose_placement(const struct job *job, struct secret_placement *placement,
			    struct error *err)
{
	const char *header = job->header ? job->header : "Authorization";
	const char *default_format = strcasecmp(header, "Authorization") == 0 ? "Bearer {}" : "{}";
	const struct secret_oauth *oauth = &job->secret.oauth;

	if ((job->header || job->format) + (job->user != NULL) + (job->query != NULL) +
		    (job->aws_scope != NULL) >
	    1)
		return fail(err, STATUS_INVALID,
			    "use only one of --header (or --format), --basic, --query and --aws");
	if (job->aws_scope && oauth->token_url)
		return fail(err, STATUS_INVALID, "--aws and --oauth cannot be used together");
	if (!oauth->token_url && (oauth->client_id || oauth->uses_json))
		return fail(err, STATUS_INVALID, "--oauth-client and --oauth-json need --oauth");
	placement->kind = job->query	   ? PLACEMENT_QUERY
			  : job->user	   ? PLACEMENT_BASIC_AUTH
			  : job->aws_scope ? PLACEMENT_AWS_SIGV4
					   : PLACEMENT_HEADER;
	placement->key = copy_string(job->query ? job->query : header);
	placement->format_or_user = copy_string(job->query	 ? ""
						: job->user	 ? job->user
						: job->aws_scope ? job->aws_scope
						: job->format	 ? job->format
								 : default_format);
	return secret_placement_check(placement, err);
}

static int prompt_for_value(const char *name, struct buf *value, struct error *err)
{
	autofree char *prompt = format_string("Value of %s: ", name);
	char *typed = getpass(prompt);

	if (!typed)
		return fail_errno(err, "cannot read the secret's value");
	buf_add_string(value, typed);
	explicit_bzero(typed, value->size);
	return value->size < MAX_TERMINAL_LINE
		       ? 0
		       : fail(err, STATUS_INVALID,
			      "the value is too long for a terminal; use a pipe");
}

static int read_typed_value(const char *name, struct buf *value, struct error *err)
{
	const struct buf *typed = user_recorded(TYPED_VALUE);

	if (!user_is_served())
		return prompt_for_value(name, value, err);
	if (typed)
		buf_add(value, typed->data, typed->size);
	user_forget(TYPED_VALUE);
	return 0;
}

static int read_value(const char *name, struct buf *value, struct error *err)
{
	const size_t limit = MAX_SECRET_VALUE + strlen(BYTE_ORDER_MARK "\r\n");

	/*
	 * Reserve enough now, so that no reallocation leaves a copy of the secret in freed memory.
	 */
	buf_reserve(value, 4 * limit);
	if (user_has_terminal(STDIN_FILENO)
		    ? read_typed_value(name, value, err) < 0
		    : fd_read(user_input(), limit, value, err) < 0 && value->size <= limit)
		return -1;
	if (starts_with(buf_string(value), BYTE_ORDER_MARK))
		buf_consume(value, strlen(BYTE_ORDER_MARK));
	for (const char *end = "\n\r"; *end; end++)
		value->size -= value->size && value->data[value->size - 1] == *end;
	return 0;
}

/*
 * Keeps the existing secret's hosts, placement and limits. They are trusted only after decryption
 * has authenticated them.
 */
static int load_existing_binding(struct job *job, const struct vault_key *key, struct error *err)
{
	autovaultentry struct vault_entry old = { 0 };
	CLEANUP(buf_wipe) struct buf value = { 0 };

	if (vault_load(&job->store, job->secret.name, &job->secret.scope, &old, err) < 0 ||
	    vault_decrypt(key, &old, &value, err) < 0)
		return fail(err, err->status == STATUS_NOT_FOUND ? STATUS_INVALID : err->status,
			    "%s; give --host to create the secret", err->text);
	if (job->secret.metadata) {
		json_free(&old.secret.metadata);
		old.secret.metadata = job->secret.metadata;
	}
	job->secret = old.secret;
	old.secret = (struct secret){ 0 };
	return 0;
}

/*
 * Limits the number of a tenant's secrets. Every tenant's changes list the vault under one lock, so
 * no tenant may make that list long.
 */
static int check_new_secret(const struct store *store, const struct secret *secret,
			    struct error *err)
{
	const struct scope tenant = tenant_find(store, &secret->scope);
	autofree char *path = vault_path(secret->name, &secret->scope, SECRET_SUFFIX);
	autolist struct list names = { 0 };
	struct scope scope;
	size_t count = 0;

	if (!caller_is_confined() || file_exists(store->dir, path))
		return 0;
	if (vault_list(store, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		count += scoped_name_split(names.items[i], &scope) &&
			 tenant_owns(store, &tenant, &scope);
	if (tenant_check_count(&tenant, count, "secrets", err) < 0)
		return -1;
	return require_free_space_for(store, &secret->scope, 0, err);
}

static int store_secret(struct job *job, const struct buf *input, struct error *err)
{
	struct secret *secret = &job->secret;
	const bool has_binding = secret->hosts.count || secret->unbound;
	autofree char *path = vault_path(secret->name, &secret->scope, SECRET_SUFFIX);
	CLEANUP(buf_wipe) struct buf value = { 0 };

	if (has_binding && secret_value_from_input(secret, input, &value, err) < 0)
		return -1;

	/* Check before taking the lock, as freeing disk space can take a long time. */
	autoclose int vault =
		check_new_secret(&job->store, secret, err) < 0 ? -1 : vault_lock(&job->store, err);
	autovaultkey struct vault_key key = { 0 };

	if (vault >= 0 && job->must_be_new && file_exists(job->store.dir, path))
		return fail(err, STATUS_CONFLICT, "the secret %s already exists", secret->name);
	if (vault < 0 || vault_key_load_or_create(&job->store, &key, err) < 0 ||
	    (!has_binding && (load_existing_binding(job, &key, err) < 0 ||
			      secret_value_from_input(secret, input, &value, err) < 0)))
		return -1;
	secret->updated_at = realtime_ms();
	if (!secret->version++)
		secret->created_at = secret->updated_at;
	if (job->ttl_ms)
		secret->expires_at = secret->updated_at + job->ttl_ms;
	else if (secret_has_expired(secret))
		return fail(
			err, STATUS_CONFLICT,
			"secret %s has expired; give --expires to renew it, or --host to replace it",
			secret->name);

	autojson struct json *file = vault_encrypt(&key, secret, &value, err);
	autojson struct json *record =
		audit_record_new("secret.set", scope_text(&secret->scope), NULL, secret->name);

	json_remove(json_add(record, "binding", secret_to_json(secret)), "metadata");
	if (!file || audit_write(&job->store, record, err) < 0)
		return -1;
	return json_save(vault, basename(path), file, DURABLE, err);
}

int secret_run_on_server(const char *name_to_set)
{
	CLEANUP(buf_wipe) struct buf value = { 0 };
	struct error err;

	prctl(PR_SET_DUMPABLE, 0);
	if (name_to_set && user_has_terminal(STDIN_FILENO)) {
		if (secret_check_unbound_name(name_to_set, &err) < 0 ||
		    prompt_for_value(name_to_set, &value, &err) < 0)
			return cli_report_error(&err);
		user_record(TYPED_VALUE, &value);
	}
	return on_server_run(NULL);
}

int secret_set(struct job *job)
{
	CLEANUP(buf_wipe) struct buf value = { 0 };
	struct error err;

	if (job_has_binding_options(job) && job->secret.unbound)
		cli_usage_error(
			"--unbound can be used only with --scope, --expires, --metadata and --new");
	if (job_has_binding_options(job) && !job->secret.hosts.count)
		cli_usage_error(
			"without --host, only a secret's value, expiry time and metadata can change");
	prctl(PR_SET_DUMPABLE, 0);
	COPY_INTO(job->secret.name, *job->names);
	if ((job->secret.hosts.count ? secret_check_name : secret_check_unbound_name)(*job->names,
										      &err) < 0 ||
	    (job_has_binding_options(job) &&
	     choose_placement(job, &job->secret.placement, &err) < 0) ||
	    read_value(*job->names, &value, &err) < 0 || store_secret(job, &value, &err) < 0)
		return cli_report_error(&err);
	if (value.size < SHORT_VALUE)
		cli_progress(
			"the value is so short that unrelated text in responses may be redacted too");
	return 0;
}

static int remove_one(const struct job *job, const char *name, struct error *err)
{
	const struct scope *scope = &job->secret.scope;
	autoclose int vault =
		secret_check_unbound_name(name, err) < 0 ? -1 : vault_lock(&job->store, err);

	if (vault < 0 || vault_remove(&job->store, name, scope, err) < 0)
		return -1;

	autojson struct json *record =
		audit_record_new("secret.remove", scope_text(scope), NULL, name);

	/* A failure to write the audit log must not prevent the removal of a secret. */
	if (audit_write(&job->store, record, err) < 0)
		cli_warn("secret %s was removed, but the removal was not audited: %s", name,
			 err->text);
	return 0;
}

int secret_rm(struct job *job)
{
	struct error err;
	int status = 0;

	for (char *const *name = job->names; *name; name++) {
		if (remove_one(job, *name, &err) == 0 ||
		    (job->force && err.status == STATUS_NOT_FOUND))
			continue;

		const int failure = cli_report_error(&err);

		status = status ? status : failure;
	}
	return status;
}
