#include "control.h"

#define SBX "/sandboxes/{id}"
#define OPTIONAL (AT_ROOT | BODY_OPTIONAL)

static int refuse_builds(struct request *request)
{
	return refuse(request, FAULT_INVALID,
		      "templates are built on the host here, by space-template");
}

const struct route e2b_control_routes[] = {
	{ "POST", "/sandboxes", e2b_create, .flags = AT_ROOT | KEY_OPTIONAL | CREATES,
	  .schema = "E2bCreate" },
	{ "POST", "/v2/sandboxes", e2b_create, .flags = AT_ROOT | KEY_OPTIONAL | CREATES,
	  .schema = "E2bCreate" },
	{ "GET", "/sandboxes", e2b_list, .flags = AT_ROOT, .detail = "running" },
	{ "GET", "/v2/sandboxes", e2b_list, .flags = AT_ROOT, .detail = "running,paused" },
	{ "GET", SBX, e2b_get, .flags = AT_ROOT },
	{ "DELETE", SBX, e2b_kill, .flags = AT_ROOT },
	{ "POST", SBX "/connect", e2b_resume, .flags = OPTIONAL, .schema = "E2bConnect" },
	{ "POST", "/v2" SBX "/connect", e2b_resume, .flags = OPTIONAL, .schema = "E2bConnect" },
	{ "POST", SBX "/resume", e2b_resume, .flags = OPTIONAL, .schema = "E2bConnect",
	  .detail = "paused" },
	{ "POST", SBX "/pause", e2b_pause, .flags = OPTIONAL, .schema = "E2bPause" },
	{ "POST", SBX "/timeout", e2b_set_timeout, .flags = AT_ROOT, .schema = "E2bTimeout" },
	{ "POST", SBX "/fork", e2b_fork, .flags = OPTIONAL | KEY_OPTIONAL, .schema = "E2bFork" },
	{ "GET", SBX "/metrics", e2b_metrics, .flags = AT_ROOT },
	{ "PUT", SBX "/network", e2b_set_network, .flags = AT_ROOT, .schema = "E2bNetworkUpdate" },
	{ "POST", SBX "/snapshots", e2b_snapshot, .flags = OPTIONAL, .schema = "E2bSnapshot" },
	{ "GET", "/snapshots", e2b_list_snapshots, .flags = AT_ROOT },
	{ "DELETE", "/templates/{template}", e2b_remove_snapshot, .flags = AT_ROOT },
	{ "POST", "/v3/templates", refuse_builds, .flags = AT_ROOT },
	{ 0 },
};
