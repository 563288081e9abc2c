/* How E2B's clients authenticate, and the formats in which they get errors. */
#include "e2b.h"

#include <string.h>
#include <strings.h>

#include "http/basic_auth.h"
#include "record/record.h"

const char *e2b_id(const char *sandbox)
{
	return sandbox + strlen(SANDBOX_ID_PREFIX);
}

bool e2b_select_sandbox(struct request *request, const char *id)
{
	autofree char *pair = format_string(
		"sandbox=%s%s", starts_with(id, SANDBOX_ID_PREFIX) ? "" : SANDBOX_ID_PREFIX, id);

	pairs_set(&request->arguments, pair);
	request->sandbox = route_argument(request, "sandbox");
	return id_valid(request->sandbox, SANDBOX_ID_PREFIX);
}

char *e2b_user(const struct request *request)
{
	const char *field = request_header(request, "authorization");
	char *user = query_value(request, "username");

	if (!user && field && !json_true(request->caller, "signed") &&
	    (user = basic_auth_decode(field)))
		*strchrnul(user, ':') = '\0';
	if (user && !*user)
		free_pointer(&user);
	return user;
}

/* For the first code, the SDKs raise a specific error that advises a resume with a reboot. */
static const char *error_code_of(const struct request *request)
{
	return needs_reboot(request->error.reason)  ? "sandbox_snapshot_guest_agent_unresponsive"
	       : request->fault == FAULT_KEY_REUSED ? "idempotency_request_mismatch"
						    : NULL;
}

static void refuse_with(struct request *request, unsigned status)
{
	const char *code = error_code_of(request), *reason = reason_name(request->error.reason);

	add_retry_after(request);
	reply_json(request, status,
		   OBJECT({ "code", json_of_number(status) },
			  { "error_code", code ? json_of_string(code) : NULL },
			  { "reason", reason ? json_of_string(reason) : NULL },
			  { "message",
			    json_of_string(fault_message(request->fault, &request->error)) }));
}

static unsigned status_for(const struct request *request)
{
	return request->fault == FAULT_UNPROCESSABLE ? 400 : fault_status(request->fault);
}

static void refuse_control(struct request *request)
{
	refuse_with(request, status_for(request));
}

/* The SDKs take a 502 to mean that the sandbox is not running. */
static void refuse_guest(struct request *request)
{
	refuse_with(request, request->sandbox_absent ? 502 : status_for(request));
}

/* In this API, an error's code is a word. */
static void refuse_volume_files(struct request *request)
{
	add_retry_after(request);
	reply_json(request, status_for(request),
		   OBJECT({ "code", json_of_string(fault_code(request->fault)) },
			  { "message",
			    json_of_string(fault_message(request->fault, &request->error)) }));
}

static int authenticate_api_key(struct request *request)
{
	const char *key = request_header(request, "x-api-key"), *id = route_argument(request, "id");

	if (!(request->route->flags & ROUTE_NO_API_TOKEN) &&
	    authenticate(request, key ? key : request_bearer_token(request)) < 0)
		return -1;
	return !id || e2b_select_sandbox(request, id)
		       ? 0
		       : refuse(request, FAULT_NOT_FOUND, "there is no such sandbox");
}

/* A signed URL names no sandbox. The monitor finds the sandbox whose token signed it. */
static struct json *signed_url_args(const struct request *request)
{
	static const char *const keys[] = { "signature", "signature_expiration", "path",
					    "username" };
	struct json *args = OBJECT({ "writes", json_of_bool(!same(request->head.method, "GET")) });

	for (size_t i = 0; i < COUNT(keys); i++) {
		autofree char *value = query_value(request, keys[i]);

		if (value)
			json_add_string(args, keys[i], value);
	}
	return args;
}

/*
 * If a malformed user were ignored, the call would run as the sandbox's default user, who may be
 * root.
 */
static int check_user(struct request *request)
{
	const char *field = request_header(request, "authorization");
	autofree char *credentials = field ? basic_auth_decode(field) : NULL;

	if (field && !credentials && strncasecmp(field, "Basic", strlen("Basic")) == 0)
		return refuse(request, FAULT_INVALID,
			      "the user in the Authorization header is not valid base64");
	return 0;
}

static int authenticate_guest_call(struct request *request)
{
	const char *token = request_header(request, "x-access-token");
	const bool is_signed = !token && same(request->path, "/files");
	char id[ID_SIZE] = "";
	struct error err;
	uint64_t port;

	/* A web page that has a signed URL may use it. Browsers add no credentials of their own. */
	if (is_signed) {
		headers_add(&request->fields, "Access-Control-Allow-Origin", "*");
		headers_add(&request->fields, "Access-Control-Expose-Headers", "*");
	}
	if (request->route->flags & ROUTE_NO_API_TOKEN)
		return 0;
	if (!is_signed && !preview_target(request, &port, id))
		return refuse(
			request, FAULT_INVALID,
			"the E2b-Sandbox-Id or E2b-Sandbox-Port header is missing or invalid");
	request->caller =
		monitor_call(request, is_signed ? VERB_AUTH_SIGNED_URL : VERB_AUTH_ACCESS_TOKEN,
			     is_signed ? signed_url_args(request)
				       : OBJECT({ "sandbox_id", json_of_string(id) },
						{ "token", json_of_string(token) }),
			     NULL, &err);
	if (request->caller)
		return e2b_select_sandbox(request, json_string(request->caller, "sandbox_id", ""))
			       ? check_user(request)
			       : -1;
	request->sandbox_absent = err.status == STATUS_NOT_FOUND;
	return refuse_authentication(request, &err);
}

static int authenticate_connect(struct request *request)
{
	return authenticate_guest_call(request) < 0 ? -1 : connect_read_headers(request);
}

static int authenticate_volume_token(struct request *request)
{
	const char *id = e2b_volume_id(request);
	struct error err;

	if (!id)
		return -1;
	request->caller =
		monitor_call(request, VERB_AUTH_VOLUME_TOKEN,
			     OBJECT({ "volume_id", json_of_string(id) },
				    { "token", json_of_string(request_bearer_token(request)) }),
			     NULL, &err);
	return request->caller ? 0 : refuse_authentication(request, &err);
}

static int authenticate_upload_url(struct request *request)
{
	struct json *args = signed_url_args(request);
	struct error err;

	json_add_string(args, "hash", route_argument(request, "hash"));
	request->caller = monitor_call(request, VERB_AUTH_UPLOAD_URL, args, NULL, &err);
	return request->caller ? 0 : refuse_authentication(request, &err);
}

/* If the request names no sandbox, it asks for the server's own health and needs no token. */
static int authenticate_health(struct request *request)
{
	return preview_target(request, &(uint64_t){ 0 }, (char[ID_SIZE]){ 0 })
		       ? authenticate_guest_call(request)
		       : 0;
}

static int require_healthy_disk(struct request *request)
{
	autojson struct json *disk = monitor_call_or_refuse(request, VERB_DISK_STATUS, NULL);
	const char *problem = disk_problem(disk);

	request->sandbox_absent = !disk || problem;
	if (problem)
		return refuse(request, FAULT_CONFLICT, "the sandbox's disk is not healthy: %s",
			      problem);
	return disk ? 0 : -1;
}

static int get_guest_health(struct request *request)
{
	const int needs_wake = request->sandbox
				       ? require_running(request, false, false)
				       : monitor_do_or_refuse(request, VERB_CHECK_HEALTH, NULL);

	request->sandbox_absent |= needs_wake > 0;
	if (needs_wake > 0)
		return refuse(request, FAULT_CONFLICT, "the sandbox is paused");
	if (needs_wake < 0 || (request->sandbox && require_healthy_disk(request) < 0))
		return -1;
	return reply(request, 204, NULL, NULL);
}

static const struct route health_routes[] = {
	{ "GET", "/health", get_guest_health, .flags = ROUTE_AT_ROOT },
	{ 0 },
};

#define HOW_TO_REBOOT \
	"connect with the SDK's resume option set to reboot, or with {\"memory\": false}"

const struct dialect e2b_control = {
	{ e2b_control_routes }, authenticate_api_key, refuse_control, HOW_TO_REBOOT
};
const struct dialect e2b_health = {
	{ health_routes }, authenticate_health, refuse_guest, HOW_TO_REBOOT
};
const struct dialect e2b_guest = {
	{ e2b_file_routes }, authenticate_guest_call, refuse_guest, HOW_TO_REBOOT
};
const struct dialect e2b_connect = { { e2b_process_routes, e2b_filesystem_routes },
				     authenticate_connect,
				     connect_refuse,
				     HOW_TO_REBOOT };
const struct dialect e2b_volume_files = {
	{ e2b_volume_file_routes }, authenticate_volume_token, refuse_volume_files, HOW_TO_REBOOT
};
const struct dialect e2b_uploads = {
	{ e2b_upload_routes }, authenticate_upload_url, refuse_control, HOW_TO_REBOOT
};
