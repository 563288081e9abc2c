/* E2B's snapshots are committed templates, which are named as api/scoped_template.h describes. */
#include "control.h"

#include <string.h>

#include "store/template.h"

static char *scope_suffix(const struct request *request)
{
	return scoped_template_suffix(json_string(request->caller, "scope", ""));
}

static char *snapshot_template(const struct request *request, const char *name)
{
	return scoped_template_reference(json_string(request->caller, "scope", ""), name);
}

/*
 * The snapshot's ID is the template reference. Its name is that reference without the scope's
 * suffix.
 */
static struct json *snapshot_view(const struct request *request, const char *reference)
{
	autofree char *suffix = scope_suffix(request);
	const char *at = strstr(reference, suffix);
	autofree char *name =
		format_string("%.*s%s", (int)(at - reference), reference, strchr(at, ':'));

	return OBJECT({ "snapshotID", json_of_string(reference) }, { "names", STRING_ARRAY(name) });
}

/*
 * With an Idempotency-Key, a retry commits under the same name if the first attempt was cut short.
 */
static int save_snapshot_progress(struct request *request, const char *name, bool done)
{
	if (!request->key_record)
		return 0;
	return (done ? idempotency_save_after_effect : idempotency_save)(
		request,
		OBJECT({ "snapshot", json_of_string(name) }, { "done", json_of_bool(done) }),
		API_RECORD_TTL);
}

static int commit(struct request *request, const char *reference)
{
	const bool with_memory = !field_is_false(request->body, "memory");
	autojson struct json *row = inspect_sandbox(request);

	if (!row || (with_memory && e2b_require_processes(request, row) < 0))
		return -1;

	struct json *call = call_new(request, "commit");

	call_add_operand(call, reference);
	if (with_memory)
		call_add_option(call, "live");
	return tool_run(request, call) < 0 || fleet_sync_shared(request, true) < 0 ? -1 : 0;
}

int e2b_snapshot(struct request *request)
{
	char id[ID_SIZE];

	id_generate(id, "");

	const char *name = json_string(request->key_record, "snapshot",
				       json_string(request->body, "name", id));
	autofree char *reference = snapshot_template(request, name);

	if (template_check_reference(reference, NULL) < 0 || strchr(reference, '/') ||
	    *reference == '-')
		return refuse(request, FAULT_INVALID,
			      "invalid snapshot name; use letters, digits, '.', '_' and '-', "
			      "with an optional :TAG");
	if (!json_true(request->key_record, "done") &&
	    (save_snapshot_progress(request, name, false) < 0 || commit(request, reference) < 0 ||
	     save_snapshot_progress(request, name, true) < 0))
		return -1;
	return reply_json(request, 201, snapshot_view(request, reference));
}

int e2b_list_snapshots(struct request *request)
{
	autofree char *sandbox = query_value(request, "sandboxID");
	autofree char *name = query_value(request, "name");
	autofree char *wanted = name ? snapshot_template(request, name) : NULL;
	autofree char *suffix = scope_suffix(request);
	autojson struct json *rows = tool_run_rows(request, call_new(request, "templates"));
	autojson struct json *views = json_new(JSON_ARRAY);
	autopage struct page page = { 0 };

	if (!rows || e2b_page_open(request, &page, "e2b snapshots", false) < 0)
		return -1;
	/* A name without a tag matches all of its tags. */
	if (wanted && !strchr(name, ':'))
		*strchr(wanted, ':') = '\0';
	json_each(row, rows) {
		const char *reference = json_string(row, "reference", ""),
			   *base_name = json_string(row, "name", "");

		if (ends_with(base_name, suffix) && json_string(row, "sandbox", NULL) &&
		    (!wanted || same(wanted, base_name) || same(wanted, reference)) &&
		    (!sandbox || same(sandbox, e2b_id(json_string(row, "sandbox", "sbx_")))))
			json_add(views, NULL, snapshot_view(request, reference));
	}
	page_offer_all(&page, views, "snapshotID", NULL);
	return e2b_page_reply(request, &page);
}
