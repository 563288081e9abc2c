/* The routes of E2B's control API that manage volumes. */
#include "control.h"

#include "volume/volume.h"

/* The user of the base template. */
#define BASE_OWNER "1000:1000"

static struct json *volume_view(const struct json *row)
{
	return OBJECT({ "volumeID", json_copy_field(row, "id") },
		      { "name", json_copy_field(row, "name") });
}

/* Takes ownership of CALL, which prints one volume. */
static int reply_with_token(struct request *request, unsigned status, struct json *call)
{
	autojson struct json *row = tool_run_object(request, call);
	autojson struct json *grant =
		row ? monitor_call_or_refuse(request, VERB_VOLUME_TOKEN,
					     OBJECT({ "volume_id", json_copy_field(row, "id") }))
		    : NULL;

	if (!grant)
		return -1;

	struct json *view = volume_view(row);

	json_add(view, "token", json_copy_field(grant, "token"));
	json_add(view, "domain", e2b_domain(request));
	return reply_json(request, status, view);
}

int e2b_create_volume(struct request *request)
{
	const char *name = json_string(request->body, "name", "");
	struct error err;

	if (require_volumes(request) < 0)
		return -1;
	if (volume_check_name(name, &err) < 0)
		return refuse_with_error(request, &err);

	struct json *call = volume_call("volume-create", NULL);

	call_add_operand(call, name);
	call_add_option(call, "owner=" BASE_OWNER);
	return reply_with_token(request, 201, call);
}

int e2b_list_volumes(struct request *request)
{
	autojson struct json *rows = require_volumes(request) < 0
					     ? NULL
					     : tool_run_rows(request, volume_call("volumes", NULL));

	if (!rows)
		return -1;

	struct json *views = json_new(JSON_ARRAY);

	json_each(row, rows)
		json_add(views, NULL, volume_view(row));
	return reply_json(request, 200, views);
}

const char *e2b_volume_id(struct request *request)
{
	const char *id = route_argument(request, "volume");

	if (require_volumes(request) < 0)
		return NULL;
	if (id_valid(id, ""))
		return id;
	set_refusal(request, FAULT_NOT_FOUND, "there is no such volume");
	return NULL;
}

int e2b_get_volume(struct request *request)
{
	const char *id = e2b_volume_id(request);

	return id ? reply_with_token(request, 200, volume_call("volume-show", id)) : -1;
}

int e2b_remove_volume(struct request *request)
{
	const char *id = e2b_volume_id(request);

	return !id || tool_run(request, volume_call("volume-rm", id)) < 0
		       ? -1
		       : reply(request, 204, NULL, NULL);
}

int e2b_add_volume_mounts(struct request *request, struct json *spec)
{
	const struct json *mounts = json_get(request->body, "volumeMounts");

	if (!json_first(mounts))
		return 0;

	struct json *volumes = json_add(spec, "volumes", json_new(JSON_ARRAY));

	json_each(mount, mounts)
		json_add(volumes, NULL,
			 OBJECT({ "volume", json_copy_field(mount, "name") },
				{ "path", json_copy_field(mount, "path") }));
	return require_volumes(request);
}

struct json *e2b_volume_mounts_view(const struct json *row)
{
	struct json *mounts = json_new(JSON_ARRAY);

	json_each(attachment, json_get(row, "volumes"))
		json_add(mounts, NULL,
			 OBJECT({ "name", json_copy_field(attachment, "volume") },
				{ "path", json_copy_field(attachment, "path") }));
	return mounts;
}
