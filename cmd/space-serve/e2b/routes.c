/* The route table of E2B's control API. */
#include "control.h"

#define SBX "/sandboxes/{id}"
#define OPTIONAL (ROUTE_AT_ROOT | ROUTE_BODY_OPTIONAL)
#define SHARED (ROUTE_AT_ROOT | ROUTE_FLEET_SHARED)
#define LIST_QUERY .query = "metadata state* order startedAfter template nextToken limit"
#define UNSERVED(method, pattern, what) \
	{ \
		method, pattern, .flags = ROUTE_AT_ROOT, .detail = (what) \
	}
#define TEMPLATE "/templates/{template}"
#define BUILD TEMPLATE "/builds/{build}"
#define MANAGING "this way to manage templates; space-e2b(7) lists the routes that it has"

const struct route e2b_control_routes[] = {
	{ "POST", "/sandboxes", e2b_create,
	  .flags = ROUTE_AT_ROOT | ROUTE_KEY_OPTIONAL | ROUTE_CREATES_SANDBOX,
	  .schema = "E2bCreate" },
	{ "POST", "/v2/sandboxes", e2b_create,
	  .flags = ROUTE_AT_ROOT | ROUTE_KEY_OPTIONAL | ROUTE_CREATES_SANDBOX,
	  .schema = "E2bCreate" },
	{ "GET", "/sandboxes", e2b_list, .flags = ROUTE_AT_ROOT, .detail = "running", LIST_QUERY },
	{ "GET", "/v2/sandboxes", e2b_list, .flags = ROUTE_AT_ROOT, .detail = "running,paused",
	  LIST_QUERY },
	UNSERVED("GET", "/sandboxes/metrics", "the metrics of several sandboxes at once"),
	{ "GET", SBX, e2b_get, .flags = ROUTE_AT_ROOT },
	{ "DELETE", SBX, e2b_kill, .flags = ROUTE_AT_ROOT },
	{ "POST", SBX "/connect", e2b_resume, .flags = OPTIONAL, .schema = "E2bConnect" },
	{ "POST", "/v2" SBX "/connect", e2b_resume, .flags = OPTIONAL, .schema = "E2bConnect" },
	{ "POST", SBX "/resume", e2b_resume, .flags = OPTIONAL, .schema = "E2bResume",
	  .detail = "paused" },
	{ "POST", SBX "/pause", e2b_pause, .flags = OPTIONAL, .schema = "E2bPause" },
	{ "POST", SBX "/timeout", e2b_set_timeout, .flags = ROUTE_AT_ROOT, .schema = "E2bTimeout" },
	{ "POST", SBX "/refreshes", e2b_refresh, .flags = OPTIONAL, .schema = "E2bRefresh" },
	{ "GET", SBX "/logs", e2b_log_lines, .flags = ROUTE_AT_ROOT, .query = "start limit" },
	{ "GET", "/v2" SBX "/logs", e2b_logs, .flags = ROUTE_AT_ROOT,
	  .query = "cursor limit direction level search" },
	{ "POST", SBX "/fork", e2b_fork, .flags = OPTIONAL | ROUTE_KEY_OPTIONAL,
	  .schema = "E2bFork" },
	{ "GET", SBX "/metrics", e2b_metrics, .flags = ROUTE_AT_ROOT, .query = "start end" },
	{ "PUT", SBX "/network", e2b_set_network, .flags = ROUTE_AT_ROOT,
	  .schema = "E2bNetworkUpdate" },
	{ "POST", SBX "/snapshots", e2b_snapshot, .flags = OPTIONAL | ROUTE_KEY_OPTIONAL,
	  .schema = "E2bSnapshot" },
	{ "GET", "/snapshots", e2b_list_snapshots, .flags = ROUTE_AT_ROOT,
	  .query = "sandboxID name nextToken limit" },
	{ "GET", "/templates/aliases/{alias}", e2b_get_alias, .flags = ROUTE_AT_ROOT },
	{ "POST", "/templates/tags", e2b_add_tags, .flags = ROUTE_AT_ROOT, .schema = "E2bAddTags" },
	{ "DELETE", "/templates/tags", e2b_remove_tags, .flags = ROUTE_AT_ROOT,
	  .schema = "E2bRemoveTags" },
	{ "GET", "/templates", e2b_list_templates, .flags = ROUTE_AT_ROOT },
	{ "GET", "/v2/templates", e2b_list_templates, .flags = ROUTE_AT_ROOT, .detail = "paged",
	  .query = "nextToken limit" },
	{ "GET", "/v2" TEMPLATE, e2b_get_template, .flags = ROUTE_AT_ROOT },
	{ "DELETE", TEMPLATE, e2b_remove_template, .flags = ROUTE_AT_ROOT },
	{ "GET", TEMPLATE "/tags", e2b_list_tags, .flags = ROUTE_AT_ROOT },
	{ "GET", TEMPLATE "/builds", e2b_list_builds, .flags = ROUTE_AT_ROOT,
	  .query = "statuses* tags* nextToken limit" },
	{ "POST", "/v3/templates", e2b_create_build, .flags = ROUTE_AT_ROOT,
	  .schema = "E2bNewBuild" },
	{ "GET", TEMPLATE "/files/{hash}", e2b_upload_url, .flags = ROUTE_AT_ROOT },
	{ "POST", "/v2" BUILD, e2b_start_build, .flags = ROUTE_AT_ROOT, .schema = "E2bStartBuild" },
	{ "GET", BUILD "/status", e2b_build_status, .flags = ROUTE_AT_ROOT,
	  .query = "logsOffset limit level" },
	{ "GET", BUILD "/logs", e2b_build_logs, .flags = ROUTE_AT_ROOT,
	  .query = "cursor limit direction level source" },
	{ "POST", "/volumes", e2b_create_volume, .flags = ROUTE_AT_ROOT, .schema = "E2bNewVolume" },
	{ "GET", "/volumes", e2b_list_volumes, .flags = ROUTE_AT_ROOT },
	{ "GET", "/volumes/{volume}", e2b_get_volume, .flags = ROUTE_AT_ROOT },
	{ "DELETE", "/volumes/{volume}", e2b_remove_volume, .flags = ROUTE_AT_ROOT },
	{ "POST", "/secrets", e2b_create_secret, .flags = SHARED, .schema = "E2bNewSecret" },
	{ "GET", "/secrets", e2b_list_secrets, .flags = SHARED, .query = "nextToken limit" },
	{ "GET", "/secrets/{name}", e2b_get_secret, .flags = SHARED,
	  .query = "includePlaceholder" },
	{ "POST", "/secrets/{name}", e2b_update_secret, .flags = SHARED,
	  .schema = "E2bSecretUpdate" },
	{ "DELETE", "/secrets/{name}", e2b_remove_secret, .flags = SHARED },

	UNSERVED(NULL, "/templates/{rest}", MANAGING),
	UNSERVED(NULL, "/v2/templates/{rest}", MANAGING),
	UNSERVED(NULL, "/default-templates", MANAGING),
	UNSERVED(NULL, SBX "/paused-retention",
		 "a retention time for paused sandboxes, which are kept until they are killed"),
	UNSERVED(NULL, "/teams/{rest}", "teams"),
	UNSERVED(NULL, "/nodes/{rest}", "the operator API"),
	UNSERVED(NULL, "/api-keys/{rest}", "managing API keys"),
	UNSERVED(NULL, "/access-tokens/{rest}", "managing access tokens"),
	{ 0 },
};
