/*
 * SPACE's volume routes. A change is carried out before the reply, so its operation has always
 * ended. SPACE's volumes have no names, so they get generated ones.
 */
#include "routes.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "volume/attachment.h"

#define PAGE_SIZE 100

static const char *const permission_names[VOLUME_MODES] = {
	[VOLUME_RW] = "read_write", [VOLUME_RO] = "read_only", [VOLUME_COW] = "copy_on_write"
};

static const char *translate(const char *word, const char *const *from, const char *const *to)
{
	for (size_t i = 0; i < VOLUME_MODES; i++)
		if (same(word, from[i]))
			return to[i];
	return to[VOLUME_RW];
}

static struct json *permissions_of(const struct json *attachment)
{
	return json_of_string(translate(json_string(attachment, "mode", ""), volume_mode_names,
					permission_names));
}

static struct json *size_of(const struct json *row)
{
	return json_of_number(round_up(json_number(row, "size_bytes", 0), GIB) / GIB);
}

int require_volumes(struct request *request)
{
	return request->server->in_fleet ? refuse(request, FAULT_NOT_IMPLEMENTED,
						  "this server does not support volumes in a fleet")
					 : 0;
}

struct json *volume_call(const char *form, const char *id)
{
	return OBJECT({ "form", json_of_string(form) }, { "volume", json_of_string(id) },
		      { "options", json_new(JSON_ARRAY) }, { "operands", json_new(JSON_ARRAY) },
		      { "wake", json_of_bool(true) });
}

/* SPACE's volume has one sandbox at most. That is the writer if there is one. */
static struct json *volume_view(const struct json *row)
{
	const struct json *shown = json_first(json_get(row, "attachments"));

	json_each(attachment, json_get(row, "attachments"))
		if (same(json_string(attachment, "mode", ""), volume_mode_names[VOLUME_RW]))
			shown = attachment;
	return OBJECT({ "volume_id", json_copy_field(row, "id") },
		      { "name", json_copy_field(row, "name") }, { "type", json_of_string("ebs") },
		      { "size_gib", size_of(row) },
		      { "sandbox_id", json_copy_field(shown, "sandbox") },
		      { "mount", json_copy_field(shown, "path") },
		      { "permissions", permissions_of(shown) }, { "retained", json_of_bool(true) },
		      { "state", json_of_string(shown ? "attached" : "available") },
		      { "delete_requested", json_of_bool(false) },
		      { "created_at", json_copy_field(row, "created_at") });
}

struct json *volume_mounts_view(const struct json *row)
{
	struct json *mounts = json_new(JSON_ARRAY);

	json_each(attachment, json_get(row, "volumes"))
		json_add(mounts, NULL,
			 OBJECT({ "volume_id", json_copy_field(attachment, "volume_id") },
				{ "type", json_of_string("ebs") },
				{ "size_gib", size_of(attachment) },
				{ "permissions", permissions_of(attachment) },
				{ "mount", json_copy_field(attachment, "path") },
				{ "state", json_of_string("attached") }));
	return mounts;
}

static int compare_ids(const struct json *a, const struct json *b)
{
	return strcmp(json_string(a, "id", ""), json_string(b, "id", ""));
}

int list_volumes(struct request *request)
{
	autofree char *after = query_value(request, "after");

	if (after)
		lower_case(after);
	if (after && !id_valid(after, ""))
		return refuse(request, FAULT_INVALID, "after must be the ID of a volume");

	autojson struct json *rows = require_volumes(request) < 0
					     ? NULL
					     : tool_run_rows(request, volume_call("volumes", NULL));
	const char *last = NULL, *next_after = NULL;
	size_t count = 0;

	if (!rows)
		return -1;

	struct json *views = json_new(JSON_ARRAY);

	json_sort(rows, compare_ids);
	json_each(row, rows) {
		const char *id = json_string(row, "id", "");

		if (after && strcmp(id, after) <= 0)
			continue;
		if (count++ == PAGE_SIZE) {
			next_after = last;
			break;
		}
		json_add(views, NULL, volume_view(row));
		last = id;
	}
	return reply_json(
		request, 200,
		OBJECT({ "volumes", views }, { "next_after", json_of_string(next_after) }));
}

static bool was_removed(struct request *request, const char *id)
{
	struct error err;
	autojson struct json *answer =
		monitor_call(request, VERB_VOLUME_WAS_REMOVED,
			     OBJECT({ "volume_id", json_of_string(id) }), NULL, &err);

	return json_true(answer, "removed");
}

int get_volume(struct request *request)
{
	const char *id = route_argument(request, "volume");

	if (require_volumes(request) < 0)
		return -1;

	autojson struct json *row = tool_run_object(request, volume_call("volume-show", id));

	if (row)
		return reply_json(request, 200, volume_view(row));
	if (request->fault != FAULT_NOT_FOUND || !was_removed(request, id))
		return -1;
	return reply_json(
		request, 200,
		OBJECT({ "volume_id", json_of_string(id) }, { "sandbox_id", json_of_string(NULL) },
		       { "mount", json_of_string(NULL) }, { "permissions", permissions_of(NULL) },
		       { "retained", json_of_bool(false) }, { "state", json_of_string("deleted") },
		       { "delete_requested", json_of_bool(true) }));
}

static int refuse_as_conflict(struct request *request, const char *reason)
{
	autofree char *message = copy_string(fault_message(request->fault, &request->error));

	set_refusal(request, FAULT_CONFLICT, "%s", message);
	return refusal_add_detail(request, "reason", reason);
}

static int reply_operation(struct request *request, const char *kind, const char *id)
{
	return operation_reply_accepted(
		request, VERB_VOLUME_RECORD_OPERATION,
		OBJECT({ "kind", json_of_string(kind) }, { "volume_id", json_of_string(id) },
		       { "removed", json_of_bool(same(request->head.method, "DELETE")) }));
}

/*
 * Returns the start of the names of the request's new volumes, for the caller to free. It is saved
 * under the idempotency key, so that a retry finds the volumes of an attempt that was cut short.
 */
static char *reserve_name(struct request *request)
{
	char id[ID_SIZE];

	if (json_string(request->key_record, "volume", NULL))
		return json_copy_string(request->key_record, "volume");
	id_generate(id, "");

	autofree char *name = format_string("api-%s", id);

	return idempotency_save(request, OBJECT({ "volume", json_of_string(name) }),
				API_RECORD_TTL) < 0
		       ? NULL
		       : take(name);
}

/* Returns the row of the volume NAME, which it creates as DESCRIPTION says unless it exists. */
static struct json *create_once(struct request *request, const char *name,
				const struct json *description)
{
	struct json *call = volume_call("volume-create", NULL);

	call_add_operand(call, name);
	call_add_option(call, "size=%" PRIu64 "G", json_number(description, "size_gib", 0));

	struct json *row = tool_run_object(request, call);

	if (!row && request->fault == FAULT_CONFLICT) {
		call = volume_call("volume-named", NULL);
		call_add_operand(call, name);
		return tool_run_object(request, call);
	}
	if (!row && (request->fault == FAULT_QUOTA || request->fault == FAULT_CAPACITY))
		refuse_as_conflict(request, "volume_capacity");
	return row;
}

int create_volume(struct request *request)
{
	autofree char *name = require_volumes(request) < 0 ? NULL : reserve_name(request);
	autojson struct json *row = name ? create_once(request, name, request->body) : NULL;

	return row ? reply_operation(request, "create_volume", json_string(row, "id", "")) : -1;
}

int resize_volume(struct request *request)
{
	const char *id = route_argument(request, "volume");

	if (require_volumes(request) < 0 || idempotency_check_limits(request) < 0)
		return -1;

	struct json *call = volume_call("volume-resize", id);

	call_add_option(call, "size=%" PRIu64 "G", json_number(request->body, "size_gib", 0));
	if (tool_run(request, call) == 0)
		return reply_operation(request, "resize_volume", id);
	return request->fault == FAULT_CONFLICT
		       ? refuse_as_conflict(request, "volume_resize_not_ready")
		       : -1;
}

int remove_volume(struct request *request)
{
	const char *id = route_argument(request, "volume");

	if (require_volumes(request) < 0 || idempotency_check_limits(request) < 0 ||
	    (tool_run(request, volume_call("volume-rm", id)) < 0 &&
	     (request->fault != FAULT_NOT_FOUND || !was_removed(request, id))))
		return -1;
	return reply_operation(request, "delete_volume", id);
}

static int check_mounts(struct request *request, const struct json *mounts)
{
	char path[MAX_MOUNT_PATH + 1];
	struct error err;

	json_each(mount, mounts) {
		if (!json_get(mount, "volume_id") == !json_get(mount, "size_gib"))
			set_refusal(
				request, FAULT_INVALID,
				"a volume mount needs either size_gib, for a new volume, or volume_id");
		else if (mount_path_parse(json_string(mount, "mount", ""), path, &err) < 0)
			set_refusal(request, FAULT_INVALID, "%s", err.text);
		else
			continue;
		return refusal_add_detail(request, "field", "volume_mounts");
	}
	return require_volumes(request);
}

int spec_add_volume_mounts(struct request *request, struct json *spec, struct list *created)
{
	const struct json *mounts = json_get(request->body, "volume_mounts");
	autofree char *stem = NULL;

	if (!json_first(mounts))
		return 0;
	if (check_mounts(request, mounts) < 0)
		return -1;

	struct json *volumes = json_add(spec, "volumes", json_new(JSON_ARRAY));

	json_each(mount, mounts) {
		const char *id = json_string(mount, "volume_id", NULL);

		if (!id) {
			if (!stem && !(stem = reserve_name(request)))
				return -1;

			autofree char *name = format_string("%s-%zu", stem, created->count + 1);
			autojson struct json *row = create_once(request, name, mount);

			if (!row)
				return -1;
			list_add(created, json_string(row, "id", ""));
			id = created->items[created->count - 1];
		}
		json_add(volumes, NULL,
			 OBJECT({ "volume", json_of_string(id) },
				{ "path", json_copy_field(mount, "mount") },
				{ "mode", json_of_string(translate(
						  json_string(mount, "permissions", ""),
						  permission_names, volume_mode_names)) }));
	}
	return 0;
}

void remove_unused_volumes(struct request *request, const struct list *ids)
{
	struct error err;

	items_each(id, ids->items, ids->count) {
		autojson struct json *started = monitor_call(
			request, VERB_TOOL_RUN, OBJECT({ "call", volume_call("volume-rm", *id) }),
			&request->tool.fd, &err);

		request->tool.ended = true;
		if (started)
			tool_end(request, &err);
	}
}
