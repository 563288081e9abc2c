/*
 * space-secret: stores secrets that sandboxes can use but not read. The gateway adds them to
 * requests: see cmd/space-gateway/inject_secrets.c.
 */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/path_prefix.h"
#include "policy/policy.h"
#include "remote/user.h"
#include "verbs.h"

#define FIELD(member) offsetof(struct job, member)
#define MAX_PATHS 32
#define MAX_CLIENT_ID 1024
#define MAX_METADATA (16 * KIB)

static int add_host(void *field, const char *text, struct error *err)
{
	return secret_hosts_add(field, text, err);
}

static int add_method(void *field, const char *text, struct error *err)
{
	return methods_add(field, text, err);
}

static int add_path(void *field, const char *text, struct error *err)
{
	struct list *paths = field;

	if (paths->count == MAX_PATHS)
		return fail(err, STATUS_INVALID, "more than %d paths", MAX_PATHS);
	list_add(paths, text);
	return path_check_prefix(text, err);
}

static int set_user(void *field, const char *text, struct error *err)
{
	*(const char **)field = text; /* the user name may be empty */
	return 0;
}

static int set_token_url(void *field, const char *text, struct error *err)
{
	free_pointer(field);
	return (*(char **)field = secret_token_url_normalize(text, err)) ? 0 : -1;
}

static int set_client_id(void *field, const char *text, struct error *err)
{
	free_pointer(field);
	*(char **)field = copy_string(text);
	return secret_check_value(text, strlen(text), NULL) == 0 && strlen(text) <= MAX_CLIENT_ID
		       ? 0
		       : fail(err, STATUS_INVALID, "expected 1 to %d bytes of text", MAX_CLIENT_ID);
}

static int set_metadata(void *field, const char *text, struct error *err)
{
	struct json **metadata = field;

	json_free(metadata);
	*metadata = strlen(text) > MAX_METADATA ? NULL : json_parse(text, strlen(text), NULL);

	bool valid = *metadata && (*metadata)->type == JSON_OBJECT;

	json_each(value, *metadata)
		valid &= value->type == JSON_STRING;
	return valid ? 0
		     : fail(err, STATUS_INVALID,
			    "expected a JSON object of strings, of up to 16 KiB");
}

static int set_rate(void *field, const char *text, struct error *err)
{
	const char *slash = strchr(text, '/');
	struct secret_rate *rate = field;

	if (!slash)
		return fail(err, STATUS_INVALID, "'%.40s' is not COUNT/DURATION, such as 100/1m",
			    text);

	autofree char *count = copy_bytes(text, (size_t)(slash - text));
	autofree char *period =
		format_string("%s%s", strchr(DIGITS ".-", slash[1]) ? "" : "1", slash + 1);

	if (parse_number(count, 1, MAX_RATE, &rate->count, err) < 0)
		return -1;
	return parse_duration(period, &rate->period_ms, err);
}

static const struct option_spec specs[] = {
	{ 0, "scope", "PATH", set_scope, FIELD(secret.scope), "the secret's scope (default /)" },
	{ 0, "host", "NAME[:PORT]", add_host, FIELD(secret.hosts),
	  "set: send the secret to this host" },
	{ 0, "header", "NAME", set_text, FIELD(header),
	  "set: send the secret in this header (default Authorization)" },
	{ 0, "format", "TEXT", set_text, FIELD(format),
	  "set: header value; {} is the secret (Authorization default 'Bearer {}')" },
	{ 0, "basic", "USER", set_user, FIELD(user),
	  "set: send the secret as USER's password in HTTP basic authentication" },
	{ 0, "query", "KEY", set_text, FIELD(query),
	  "set: send the secret as the query parameter KEY" },
	{ 0, "aws", "REGION/SERVICE", set_text, FIELD(aws_scope),
	  "set: the value is an AWS key, with which requests are signed (SigV4)" },
	{ 0, "oauth", "URL", set_token_url, FIELD(secret.oauth.token_url),
	  "set: the value is a refresh token for this OAuth token endpoint" },
	{ 0, "oauth-client", "ID", set_client_id, FIELD(secret.oauth.client_id),
	  "set: the client ID to send to the token endpoint" },
	{ 0, "oauth-json", NULL, set_flag, FIELD(secret.oauth.uses_json),
	  "set: send the token endpoint JSON instead of a form" },
	{ 0, "method", "METHOD", add_method, FIELD(secret.methods),
	  "set: send the secret only with this HTTP method" },
	{ 0, "path", "PREFIX", add_path, FIELD(secret.paths),
	  "set: send the secret only to URL paths at or below PREFIX" },
	{ 0, "inherit", NULL, set_flag, FIELD(secret.inherit),
	  "set: let sandboxes in the scopes below use the secret" },
	{ 0, "rate", "COUNT/DURATION", set_rate, FIELD(secret.rate),
	  "set: allow COUNT requests per DURATION, across all sandboxes" },
	{ 0, "expires", "DURATION", set_duration, FIELD(ttl_ms),
	  "set: stop sending the secret after DURATION" },
	{ 0, "unbound", NULL, set_flag, FIELD(secret.unbound),
	  "set: give the secret no hosts, for use in a policy's header rules" },
	{ 0, "metadata", "JSON", set_metadata, FIELD(secret.metadata),
	  "set: keep this object of strings with the secret, unencrypted" },
	{ 0, "new", NULL, set_flag, FIELD(must_be_new), "set: fail if the secret exists" },
	{ 'f', "force", NULL, set_flag, FIELD(force), "rm: ignore a secret that does not exist" },
	{ 0 },
};

bool job_has_binding_options(const struct job *job)
{
	const struct secret *secret = &job->secret;

	return secret->hosts.count || secret->methods.count || secret->paths.count ||
	       secret->inherit || secret->rate.count || job->header || job->format || job->user ||
	       job->query || job->aws_scope || secret->oauth.token_url || secret->oauth.client_id ||
	       secret->oauth.uses_json;
}

static const struct verb {
	struct verb_spec spec;
	int (*run)(struct job *job);
} verbs[] = {
	{ { "set", "NAME, with the value on stdin", 1, 1,
	    "scope host header format basic query aws oauth oauth-client oauth-json method path inherit rate expires unbound metadata new" },
	  secret_set },
	{ { "ls", "", 0, 0, "scope quiet output" }, secret_ls },
	{ { "rm", "NAME...", 1, ANY_NUMBER, "scope force" }, secret_rm },
	{ { "rekey", "", 0, 0, "" }, secret_rekey },
};

int main(int argc, char **argv)
{
	static struct job
		job = { .listing = {
				.all_fields =
					"name,scope,state,reason,inherit,unbound,hosts,methods,paths,place,key,format,user,"
					"signing_scope,token_url,client_id,rate_count,rate_ms,metadata,version,"
					"created_at,updated_at,expires_at",
				.default_fields = "name,scope,state,hosts,place,expires_at",
			} };
	const struct cli_tool tool = {
		.name = "space-secret",
		.operands = "set NAME | ls | rm NAME... | rekey",
		.summary =
			"Manage secrets, which the gateway adds to a sandbox's HTTPS requests.\n"
			"The verb set reads the secret's value from stdin. Without --host or --unbound, it\n"
			"replaces the value of an existing secret and keeps its other settings.",
		.example = "space-secret set API_KEY --host api.example.com <key.txt",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.repeatable = "host method path",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	job.names = operands + 1;
	if (user_needs_server())
		return secret_run_on_server(verb->run == secret_set ? *job.names : NULL);
	return store_open(&job.store, NULL, &err) < 0 ? cli_report_error(&err)
						      : cli_finish(verb->run(&job));
}
