/*
 * E2B's snapshots are committed templates. Names of templates are the whole store's, so each has a
 * mark of its scope after its own.
 */
#include "control.h"

#include <inttypes.h>
#include <string.h>

#include "store/template.h"

#define USUAL_TAG "default"

static char *mark_of(const struct request *request)
{
	return format_string(".snapshot-%016" PRIx64,
			     text_hash(json_string(request->caller, "scope", "")));
}

char *snapshot_template(const struct request *request, const char *name)
{
	autofree char *mark = mark_of(request);
	autofree char *own = copy_bytes(name, strcspn(name, ":"));
	const char *tag = strchr(name, ':');

	return format_string("%s%s:%s", own, ends_with(own, mark) ? "" : mark,
			     tag ? tag + 1 : USUAL_TAG);
}

/* With a name that was given, it has that name too. */
static struct json *snapshot_view(const struct request *request, const char *reference)
{
	autofree char *mark = mark_of(request);
	const char *at = strstr(reference, mark);
	autofree char *name =
		format_string("%.*s%s", (int)(at - reference), reference, strchr(at, ':'));

	return OBJECT({ "snapshotID", json_of_text(reference) }, { "names", TEXTS(name) });
}

int e2b_snapshot(struct request *request)
{
	char id[ID_SIZE];

	id_generate(id, "");

	autofree char *reference =
		snapshot_template(request, json_string(request->body, "name", id));
	autofree char *link = template_link(reference, NULL);

	if (!link || *reference == '-')
		return refuse(request, FAULT_INVALID,
			      "a name has letters, digits, '.', '_' and '-', and perhaps a :TAG");

	struct json *call = call_new(request, "commit");

	call_operand(call, reference);
	if (!is_false(request->body, "memory"))
		call_option(call, "live");
	if (tool_do(request, call) < 0 || fleet_share(request, true) < 0)
		return -1;
	return reply_json(request, 201, snapshot_view(request, reference));
}

int e2b_list_snapshots(struct request *request)
{
	autofree char *sandbox = query_value(request, "sandboxID");
	autofree char *name = query_value(request, "name");
	autofree char *wanted = name ? snapshot_template(request, name) : NULL;
	autofree char *mark = mark_of(request);
	autojson struct json *rows = tool_rows(request, call_new(request, "templates"));
	autojson struct json *views = json_new(JSON_ARRAY);
	autopage struct page page = { 0 };

	if (!rows || e2b_page_open(request, &page, "e2b snapshots", false) < 0)
		return -1;
	/* A name with no tag is that of all its tags. */
	if (wanted && !strchr(name, ':'))
		*strchr(wanted, ':') = '\0';
	json_each(row, rows) {
		const char *reference = json_string(row, "reference", ""),
			   *own = json_string(row, "name", "");

		if (ends_with(own, mark) &&
		    (!wanted || same(wanted, own) || same(wanted, reference)) &&
		    (!sandbox || same(sandbox, e2b_id(json_string(row, "sandbox", "sbx_")))))
			json_add(views, NULL, snapshot_view(request, reference));
	}
	page_offer_all(&page, views, "snapshotID", NULL);
	return e2b_page_reply(request, &page);
}

int e2b_remove_snapshot(struct request *request)
{
	autofree char *reference = snapshot_template(request, argument(request, "template"));

	if (fleet_provide(request, reference) < 0)
		return -1;

	struct json *call = call_new(request, "untag");

	call_operand(call, reference);
	if (tool_do(request, call) < 0)
		return request->fault == FAULT_INVALID
			       ? refuse(request, FAULT_NOT_FOUND, "there is no such snapshot")
			       : -1;
	return fleet_share(request, true) < 0 ? -1 : reply(request, 204, NULL, NULL);
}
