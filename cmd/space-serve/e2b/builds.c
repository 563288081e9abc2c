/* The routes of E2B's API that run a template build. space-builder does the work. */
#include "control.h"

#include <string.h>

#include "base/units.h"
#include "files.h"

#define UPLOAD_PATH "/template-files/"
#define MAX_HASH 128

/* A build and its uploads would be on one node, and the next request might reach another. */
static int require_builds(struct request *request)
{
	return request->server->in_fleet
		       ? refuse(request, FAULT_NOT_IMPLEMENTED,
				"this server does not support template builds in a fleet; "
				"ask the administrator to use space-template")
		       : 0;
}

static struct json *bytes_of(const struct json *body, const char *mebibytes_key)
{
	return json_of_number(json_number(body, mebibytes_key, 0) * MIB);
}

int e2b_create_build(struct request *request)
{
	const struct json *body = request->body;
	const char *given = json_string(body, "name", json_string(body, "alias", NULL));

	if (require_builds(request) < 0)
		return -1;
	if (!given)
		return refuse(request, FAULT_INVALID, "the template needs a name");

	autojson struct json *record = tool_run_object(
		request,
		builder_call(request, "build-create", given,
			     OBJECT({ "tags", json_copy(json_get(body, "tags")) },
				    { "cpus", json_copy(json_get(body, "cpuCount")) },
				    { "memory_bytes", bytes_of(body, "memoryMB") },
				    { "min_free_bytes", bytes_of(body, "minFreeDiskMb") })));
	const char *name = json_string(record, "name", "");

	if (!record)
		return -1;
	return reply_json(request, 202,
			  OBJECT({ "templateID", json_of_string(name) },
				 { "buildID", json_copy_field(record, "id") },
				 { "public", json_of_bool(false) }, { "names", STRING_ARRAY(name) },
				 { "aliases", STRING_ARRAY(name) },
				 { "tags", json_copy_field(record, "tags") }));
}

static const char *upload_hash(struct request *request)
{
	const char *hash = route_argument(request, "hash");

	if (consists_of(hash, ALPHANUMERICS, MAX_HASH))
		return hash;
	set_refusal(request, FAULT_INVALID, "a hash has up to %d letters and digits", MAX_HASH);
	return NULL;
}

/* The uploads of a scope are shared by all its templates. */
int e2b_upload_url(struct request *request)
{
	const char *hash = require_builds(request) < 0 ? NULL : upload_hash(request);
	autojson struct json *row =
		hash ? tool_run_object(request, builder_call(request, "build-uploaded", hash, NULL))
		     : NULL;
	autojson struct json *grant =
		row ? monitor_call_or_refuse(request, VERB_SIGN_UPLOAD_URL,
					     OBJECT({ "hash", json_of_string(hash) }))
		    : NULL;
	const bool has_tls = request->server->tls ||
			     same_or_null(request_header(request, "x-forwarded-proto"), "https");

	if (!grant)
		return -1;
	if (!request_header(request, "host"))
		return refuse(request, FAULT_INVALID, "this route needs the Host header");
	return reply_json(
		request, 201,
		OBJECT({ "present", json_copy_field(row, "present") },
		       { "url",
			 json_of_format("%s://%s" UPLOAD_PATH
					"%s?signature=%s&signature_expiration=%s",
					has_tls ? "https" : "http", request_header(request, "host"),
					hash, json_string(grant, "signature", ""),
					json_string(grant, "signature_expiration", "")) }));
}

static int receive_upload(struct request *request)
{
	const char *hash = upload_hash(request);
	autojson struct json *row =
		hash ? e2b_upload_body(request, builder_call(request, "build-upload", hash, NULL))
		     : NULL;

	return row ? reply(request, 200, NULL, NULL) : -1;
}

const struct route e2b_upload_routes[] = {
	{ "PUT", UPLOAD_PATH "{hash}", receive_upload, .flags = ROUTE_AT_ROOT | ROUTE_READS_BODY,
	  .query = "signature signature_expiration" },
	{ 0 },
};

/* Brings the credentials of any kind of registry into the form of a user name and a password. */
static int convert_credentials(struct request *request, struct json *input)
{
	const struct json *given = json_get(request->body, "fromImageRegistry");
	const char *type = json_string(given, "type", NULL);
	const bool is_google = same_or_null(type, "gcp");
	const char *user = is_google ? "_json_key" : json_string(given, "username", NULL);
	const char *password =
		json_string(given, is_google ? "serviceAccountJson" : "password", NULL);

	if (!type)
		return 0;
	if (!is_google && !same(type, "registry"))
		return refuse(request, FAULT_INVALID,
			      "this server does not support registries of the type '%.40s'; give a "
			      "username and a password instead",
			      type);
	if (!user || !password || strchr(user, ':') || !json_string(input, "fromImage", NULL))
		return refuse(
			request, FAULT_INVALID,
			"fromImageRegistry needs fromImage, and valid credentials for its type");
	json_put(input, "fromImageRegistry",
		 OBJECT({ "username", json_of_string(user) },
			{ "password", json_of_string(password) }));
	return 0;
}

static const char *build_id(struct request *request)
{
	const char *id = route_argument(request, "build");

	if (id_valid(id, ""))
		return id;
	set_refusal(request, FAULT_NOT_FOUND, "there is no such build");
	return NULL;
}

int e2b_start_build(struct request *request)
{
	const char *id = require_builds(request) < 0 ? NULL : build_id(request);
	autojson struct json *input = json_copy(request->body);

	if (!id || convert_credentials(request, input) < 0)
		return -1;
	if (!json_string(input, "fromImage", NULL) == !json_string(input, "fromTemplate", NULL))
		return refuse(request, FAULT_INVALID, "give either fromImage or fromTemplate");
	json_add_string(input, "template", route_argument(request, "template"));
	return tool_run(request, builder_call(request, "build-start", id, take(input))) < 0
		       ? -1
		       : reply(request, 202, NULL, NULL);
}

/* Returns the build's record, with the wanted `entries` of its log, or NULL. */
static struct json *read_build(struct request *request, uint64_t skipped)
{
	const char *id = build_id(request);

	if (!id || tool_begin(request, builder_call(request, "build-log", id, NULL)) < 0)
		return NULL;

	autojson struct json *record = tool_next_row(request);
	autojson struct json *entries = e2b_select_log_entries(request, skipped);

	if (!entries)
		return NULL;
	if (!same(json_string(record, "name", ""), route_argument(request, "template"))) {
		set_refusal(request, FAULT_NOT_FOUND, "there is no such build");
		return NULL;
	}
	json_add(record, "entries", take(entries));
	return take(record);
}

int e2b_build_status(struct request *request)
{
	autofree char *offset = query_value(request, "logsOffset");
	uint64_t skipped = 0;

	if (offset && parse_number(offset, 0, INT32_MAX, &skipped, NULL) < 0)
		return refuse(request, FAULT_INVALID, "logsOffset must be a number of entries");

	autojson struct json *record = read_build(request, skipped);

	if (!record)
		return -1;

	const bool has_failed = same(json_string(record, "status", ""), "error");
	struct json *lines = json_new(JSON_ARRAY);

	json_each(entry, json_get(record, "entries"))
		json_add(lines, NULL,
			 json_of_format("[%s] %s\n", json_string(entry, "timestamp", ""),
					json_string(entry, "message", "")));
	return reply_json(
		request, 200,
		OBJECT({ "templateID", json_copy_field(record, "name") },
		       { "buildID", json_copy_field(record, "id") },
		       { "status", json_copy_field(record, "status") }, { "logs", lines },
		       { "logEntries", json_copy_field(record, "entries") },
		       { "reason", has_failed
					   ? OBJECT({ "message", json_copy_field(record, "error") },
						    { "step", json_copy(json_get(record, "step")) })
					   : NULL }));
}

/* A build has only one log, whichever source is asked for. */
int e2b_build_logs(struct request *request)
{
	autofree char *source = query_value(request, "source");

	if (source && !same(source, "temporary") && !same(source, "persistent"))
		return refuse(request, FAULT_INVALID, "source must be temporary or persistent");

	autojson struct json *record = read_build(request, 0);

	return record ? reply_json(request, 200,
				   OBJECT({ "logs", json_copy_field(record, "entries") }))
		      : -1;
}
