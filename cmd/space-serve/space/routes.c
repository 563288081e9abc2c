/* The route table of SPACE's API. http/route_match.c explains the patterns. */
#include "routes.h"

#include "remote/protocol.h"

#define SBX "/sandboxes/{sandbox}"
#define FILES SBX "/files:"
#define PAGED .query = "limit cursor"
#define KEYED_BODY_OPTIONAL (ROUTE_NEEDS_KEY | ROUTE_BODY_OPTIONAL)
/* Enough for 16 MiB and for 3 MiB of data in base64, plus the rest of each request. */
#define MAX_WRITE_BODY 23134210
#define MAX_BATCH_BODY 6553600

static const struct route routes[] = {
	{ "POST", "/sandboxes", create_sandbox, .flags = ROUTE_NEEDS_KEY | ROUTE_CREATES_SANDBOX,
	  .schema = "CreateSandboxRequest" },
	{ "GET", "/sandboxes", list_sandboxes, PAGED },
	{ "POST", SBX ":pause", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "pause" },
	{ "POST", SBX ":suspend", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "suspend" },
	{ "POST", SBX ":wake", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "wake" },
	{ "POST", SBX ":resume", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "resume" },
	{ "POST", SBX ":restore", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "restore" },
	{ "POST", SBX ":start", sandbox_action, .flags = KEYED_BODY_OPTIONAL,
	  .schema = "StartSandboxRequest", .detail = "start" },
	{ "POST", SBX ":stop", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "stop" },
	{ "POST", SBX ":kill", sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "kill" },
	{ "POST", SBX ":checkpoint", sandbox_action, .flags = ROUTE_NEEDS_KEY,
	  .detail = "checkpoint" },
	{ "POST", SBX ":enable_snapshots", sandbox_action, .flags = ROUTE_NEEDS_KEY,
	  .detail = "enable_snapshots" },
	{ "POST", SBX ":disable_snapshots", sandbox_action, .flags = ROUTE_NEEDS_KEY,
	  .detail = "disable_snapshots" },
	{ "POST", SBX ":rollback", roll_back, .flags = ROUTE_NEEDS_KEY,
	  .schema = "RollbackRequest" },
	{ "POST", SBX ":fork", fork_sandbox, .flags = KEYED_BODY_OPTIONAL,
	  .schema = "ForkSandboxRequest" },
	{ "POST", SBX ":set_timeout", set_timeout, .flags = ROUTE_NEEDS_KEY,
	  .schema = "SetTimeoutRequest" },
	{ "GET", SBX, .handle = get_sandbox },
	{ "PATCH", SBX, update_sandbox, .flags = ROUTE_NEEDS_KEY,
	  .schema = "UpdateSandboxRequest" },
	{ "DELETE", SBX, sandbox_action, .flags = ROUTE_NEEDS_KEY, .detail = "delete" },
	{ "GET", SBX "/stats", .handle = get_stats },
	{ "GET", SBX "/metrics-stream", .handle = stream_stats },
	{ "GET", SBX "/snapshots", list_snapshots, PAGED },
	{ "GET", SBX "/snapshots/{snapshot}", .handle = get_snapshot },

	{ "GET", "/operations/{operation}", .handle = get_operation },
	{ "GET", "/operations/{operation}/events", operation_events, PAGED },
	{ "GET", SBX "/lifecycle-events", .handle = lifecycle_events },

	{ "POST", SBX "/commands", create_command, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreateCommandRequest" },
	{ "GET", SBX "/processes", list_processes, PAGED },
	{ "POST", SBX "/processes/{process}:kill", .handle = signal_process },
	{ "POST", SBX "/processes/{process}:signal", signal_process,
	  .schema = "ProcessSignalRequest" },
	{ "GET", SBX "/processes/{process}", .handle = get_process },

	{ "POST", SBX "/process-sessions", create_process, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreateCommandRequest" },
	{ "POST", SBX "/terminal-sessions", create_terminal, .flags = KEYED_BODY_OPTIONAL,
	  .schema = "CreateTerminalSessionRequest" },
	{ "POST", SBX "/file-watch-sessions", create_watch, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreateFileWatchSessionRequest" },
	{ "POST", SBX "/port-sessions", create_port_session, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreatePortSessionRequest", .detail = "port" },
	{ "POST", SBX "/protocol-sessions", create_port_session, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreateProtocolSessionRequest", .detail = "protocol" },
	{ "GET", SBX "/sessions", list_sessions, .query = "limit cursor kind" },
	{ "GET", SBX "/sessions/{session}", .handle = get_session },
	{ "DELETE", SBX "/sessions/{session}", .handle = revoke_session },
	{ "GET", "/sessions/{session}/events", session_events, .flags = ROUTE_DATA_PLANE },
	{ "GET", "/sessions/{session}/attach", session_attach, .flags = ROUTE_DATA_PLANE },
	{ NULL, "/sessions/{session}/proxy/{rest}", session_proxy,
	  .flags = ROUTE_DATA_PLANE | ROUTE_READS_BODY | ROUTE_PROXIED },

	{ "POST", FILES "stat", file_stat, .schema = "FileStatRequest" },
	{ "POST", FILES "list", file_list, .schema = "FileListRequest" },
	{ "POST", FILES "read", file_read_part, .schema = "FileReadRequest" },
	{ "POST", FILES "write", file_write, .flags = ROUTE_NEEDS_SANDBOX_KEY,
	  .schema = "FileWriteRequest", .max_body_bytes = MAX_WRITE_BODY },
	{ "POST", FILES "write_batch", file_write_batch, .flags = ROUTE_NEEDS_SANDBOX_KEY,
	  .schema = "FileWriteBatchRequest", .max_body_bytes = MAX_BATCH_BODY },
	{ "POST", FILES "mkdir", file_mkdir_or_remove, .flags = ROUTE_NEEDS_SANDBOX_KEY,
	  .schema = "FileMkdirRequest", .detail = "mkdir" },
	{ "POST", FILES "remove", file_mkdir_or_remove,
	  .flags = ROUTE_NEEDS_SANDBOX_KEY | ROUTE_FREES_RESOURCES, .schema = "FileRemoveRequest",
	  .detail = "remove" },
	{ "POST", FILES "rename", file_rename, .flags = ROUTE_NEEDS_SANDBOX_KEY,
	  .schema = "FileRenameRequest" },
	{ "POST", FILES "changes_enable", changes_enable,
	  .flags = ROUTE_NEEDS_SANDBOX_KEY | ROUTE_BODY_OPTIONAL,
	  .schema = "FileChangesEnableRequest" },
	{ "POST", FILES "changes_disable", changes_disable,
	  .flags = ROUTE_NEEDS_SANDBOX_KEY | ROUTE_BODY_OPTIONAL,
	  .schema = "FileChangesDisableRequest" },
	{ "POST", FILES "modified", changes_list, .flags = ROUTE_BODY_OPTIONAL,
	  .schema = "FileModifiedRequest" },

	{ "GET", SBX "/ports", .handle = list_ports },
	{ "POST", SBX "/ports/{port}/open", change_port, .flags = KEYED_BODY_OPTIONAL,
	  .schema = "OpenPortRequest", .detail = "open" },
	{ "POST", SBX "/ports/{port}/close", change_port,
	  .flags = KEYED_BODY_OPTIONAL | ROUTE_FREES_RESOURCES, .schema = "ClosePortRequest",
	  .detail = "closed" },
	{ "POST", SBX "/ports/{port}/link", create_port_link, .flags = ROUTE_BODY_OPTIONAL,
	  .schema = "CreatePortLinkRequest" },

	{ "GET", SBX "/network-policy", .handle = get_policy },
	{ "GET", SBX "/egress-log", get_egress_log, PAGED },
	{ "GET", "/events", .handle = follow_events },
	{ "GET", "/audit-log", get_audit_log, .query = "limit cursor since sandbox_id secret" },
	{ "POST", "/credential-references", create_reference, .flags = ROUTE_FLEET_SHARED,
	  .schema = "CreateCredentialReferenceRequest" },
	{ "DELETE", "/credential-references/{reference}", remove_reference,
	  .flags = ROUTE_FLEET_SHARED },
	{ "GET", "/secrets", list_secrets, .flags = ROUTE_FLEET_SHARED, PAGED },
	{ "PUT", "/secrets/{secret}", put_secret, .flags = ROUTE_FLEET_SHARED,
	  .schema = "PutSecretRequest" },
	{ "DELETE", "/secrets/{secret}", remove_secret, .flags = ROUTE_FLEET_SHARED },
	{ "POST", "/volumes", create_volume, .flags = ROUTE_NEEDS_KEY,
	  .schema = "CreateVolumeRequest" },
	{ "GET", "/volumes", list_volumes, .query = "after" },
	{ "GET", "/volumes/{volume}", .handle = get_volume },
	{ "PATCH", "/volumes/{volume}", resize_volume, .flags = ROUTE_NEEDS_KEY,
	  .schema = "ResizeVolumeRequest" },
	{ "DELETE", "/volumes/{volume}", remove_volume,
	  .flags = ROUTE_NEEDS_KEY | ROUTE_FREES_RESOURCES },
	{ "GET", "/templates", list_templates, PAGED },
	{ "GET", "/templates/{template}", .handle = get_template },

	{ "GET", "/healthz", get_health, .flags = ROUTE_AT_ROOT | ROUTE_NO_API_TOKEN },
	{ "GET", "/fleet/rows", get_fleet_rows, .flags = ROUTE_AT_ROOT | ROUTE_NO_API_TOKEN },
	{ "GET", REMOTE_PATH, upgrade_to_commands, .flags = ROUTE_AT_ROOT },
	{ "GET", "/metrics", get_metrics, .flags = ROUTE_AT_ROOT },
	{ "GET", "/openapi-m1.json", get_openapi_document,
	  .flags = ROUTE_AT_ROOT | ROUTE_NO_API_TOKEN, .detail = "stable" },
	{ "GET", "/openapi.json", get_openapi_document, .flags = ROUTE_AT_ROOT | ROUTE_NO_API_TOKEN,
	  .detail = "public" },
	{ "GET", "/openapi-full.json", get_openapi_document, .flags = ROUTE_AT_ROOT,
	  .detail = "full" },

	{ NULL, "/auth/{rest}", .flags = ROUTE_AT_ROOT,
	  .detail = "logins; ask the administrator for an API token" },
	{ NULL, "/admin/{rest}", .flags = ROUTE_AT_ROOT, .detail = "the operator API" },
	{ "GET", SBX "/process-execution", .detail = "recovery mode" },
	{ "POST", SBX "/recovery-commands", .detail = "recovery mode" },
	{ 0 },
};

static int authenticate_request(struct request *request)
{
	if (!(request->route->flags & ROUTE_NO_API_TOKEN) &&
	    authenticate(request, request_bearer_token(request)) < 0)
		return -1;
	if ((request->route->flags & ROUTE_DATA_PLANE) == ROUTE_DATA_PLANE &&
	    forbid_token_in_query(request) < 0)
		return -1;
	return route_check_arguments(request);
}

const struct dialect space_dialect = { { routes },
				       authenticate_request,
				       reply_refusal,
				       "POST /v1/sandboxes/ID:start with {\"cold\": true}" };
