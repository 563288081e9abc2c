/* The MCP tool expose_port, which returns a preview link from space-port. */
#include <inttypes.h>

#include "api/preview.h"
#include "job.h"
#include "layout/layout.h"

struct json *do_expose(const struct job *job, struct error *err)
{
	const struct sandbox *sandbox = &job->sandbox;
	autofree char *port = format_string("%" PRIu64, json_number(job->arguments, "port", 0));
	autofree char *origin = api_value_load(&job->server->store, PREVIEW_ORIGIN_FILE);

	if (!origin) {
		error_set(err, STATUS_CONFLICT,
			  "this host has no preview domain, so there are no links; the user can "
			  "forward the port with: space-port --listen 0 %s/%s %s",
			  job->server->caller.scope.path, sandbox->name, port);
		return NULL;
	}

	autojson struct json *links = job_call_for_rows(
		job, CALL("link", sandbox->id, { "operands", STRING_ARRAY(port) }), err);

	return links ? OBJECT({ "url", json_copy_field(json_first(links), "url") },
			      { "expires_at", json_copy_field(json_first(links), "expires_at") })
		     : NULL;
}
