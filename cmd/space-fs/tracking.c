#include "tracking.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "guest/stream.h"
#include "tool/for_each.h"

#define MAX_ROOTS 64
#define MAX_PATTERNS 256
#define MAX_PATTERN 1024
#define NS_PER_MS 1000000

#define FIELD(member) offsetof(struct tracking, member)

const struct option_spec tracking_options[] = {
	{ 0, "include", "GLOB", add_text, FIELD(includes),
	  "track: record only the paths that match GLOB" },
	{ 0, "exclude", "GLOB", add_text, FIELD(excludes),
	  "track: ignore the paths that match GLOB" },
	{ 0, "no-default-excludes", NULL, set_flag, FIELD(no_default_excludes),
	  "track: also track .git, node_modules and similar directories" },
	{ 0, "since", "TIME", set_text, FIELD(since),
	  "changes: list only changes since this RFC 3339 time" },
	{ 0, "window", "DURATION", set_duration, FIELD(window_ms),
	  "changes: list only changes within the last DURATION" },
	{ 0, "cursor", "CURSOR", set_text, FIELD(cursor),
	  "changes: list only changes since the call that returned CURSOR" },
	{ 0 },
};

static const char *const default_excludes[] = {
	".git",	 ".hg",		".svn",		 "node_modules", "__pycache__",
	".venv", ".mypy_cache", ".pytest_cache", ".cache",	 NULL,
};

static const char *const kind_names[CHANGES] = {
	[CHANGE_CREATE] = "created", [CHANGE_WRITE] = "modified",   [CHANGE_REMOVE] = "removed",
	[CHANGE_RENAME] = "renamed", [CHANGE_ATTRIBUTES] = "chmod",
};

/*
 * A position in the guest's list of changes: when tracking began, and how many changes there had
 * been. It is printed as the two numbers with a '-' between them.
 */
struct cursor {
	uint64_t began_ns, changes;
};

struct answer {
	struct cursor cursor; /* all zeros if nothing is tracked */
	uint64_t retained_ns;
	bool overflowed;
	struct json *object, *files;
	size_t count, bytes;
};

struct call_plan {
	const struct tracking *tracking;
	struct buf fields;
};

static void add_patterns(struct buf *out, enum field_tag tag, const struct list *patterns)
{
	if (patterns->count > MAX_PATTERNS)
		cli_usage_error("too many globs (the limit is %d)", MAX_PATTERNS);
	for (size_t i = 0; i < patterns->count; i++)
		if (!*patterns->items[i] || strlen(patterns->items[i]) > MAX_PATTERN)
			cli_usage_error("a glob must be 1 to %d bytes long", MAX_PATTERN);
	field_add_list(out, tag, patterns);
}

static void add_what_to_track(struct buf *out, const struct tracking *tracking)
{
	for (size_t i = 0; tracking->paths[i]; i++) {
		if (i == MAX_ROOTS)
			cli_usage_error("too many paths to track (the limit is %d)", MAX_ROOTS);
		field_add_string(out, FIELD_NAME, tracking->paths[i]);
	}
	field_add_string(out, FIELD_NAME, *tracking->paths ? NULL : ".");
	add_patterns(out, FIELD_INCLUDE, &tracking->includes);
	add_patterns(out, FIELD_EXCLUDE, &tracking->excludes);
	for (size_t i = 0; default_excludes[i] && !tracking->no_default_excludes; i++)
		field_add_string(out, FIELD_EXCLUDE, default_excludes[i]);
}

static struct cursor require_cursor(const char *text)
{
	const size_t size = strcspn(text, "-");
	autofree char *began = copy_bytes(text, size);
	struct cursor cursor;

	if (!text[size] || parse_number(began, 1, INT64_MAX, &cursor.began_ns, NULL) < 0 ||
	    parse_number(text + size + 1, 0, INT64_MAX, &cursor.changes, NULL) < 0)
		cli_usage_error("invalid cursor '%.60s'; use a cursor from changes --json", text);
	return cursor;
}

static void add_changes_query(struct buf *out, const struct tracking *tracking)
{
	const uint64_t now = realtime_ms();
	uint64_t since =
		tracking->window_ms && tracking->window_ms < now ? now - tracking->window_ms : 0;

	if (!!tracking->since + !!tracking->window_ms + !!tracking->cursor > 1)
		cli_usage_error("only one of --since, --window and --cursor can be used");
	if (tracking->since && !time_parse(tracking->since, &since))
		cli_usage_error("'%.60s' is not a time such as 2026-01-31T12:00:00Z",
				tracking->since);
	field_add_number(out, FIELD_TIME,
			 since < UINT64_MAX / NS_PER_MS ? since * NS_PER_MS : UINT64_MAX);
	if (tracking->cursor) {
		const struct cursor cursor = require_cursor(tracking->cursor);

		field_add_number(out, FIELD_ID, cursor.began_ns);
		field_add_number(out, FIELD_COUNT, cursor.changes);
	}
}

/* Returns false if the frame violates the protocol or exceeds the tracker's limits. */
static bool add_changed_file(struct answer *answer, const struct frame *frame)
{
	autofree char *path = field_string(frame, FIELD_NAME);
	const uint64_t root_size = field_number(frame, FIELD_SIZE);

	if (frame->type != FRAME_EVENT || !path || root_size > strlen(path) ||
	    ++answer->count > MAX_TRACKED_PATHS ||
	    (answer->bytes += strlen(path)) > MAX_TRACKED_BYTES)
		return false;

	autofree char *root = copy_bytes(path, root_size);
	const char *rest = path + root_size + (path[root_size] == '/');
	struct json *file = json_add(answer->files, NULL, json_new(JSON_OBJECT));

	json_add_string(file, "path", *rest ? rest : ".");
	json_add_string(file, "root", root);
	json_add_time(file, "last_modified_at", field_number(frame, FIELD_TIME) / NS_PER_MS);

	struct json *kinds = json_add(file, "kinds", json_new(JSON_ARRAY));

	for (enum change i = 0; i < CHANGES; i++)
		if (kind_names[i] && (field_number(frame, FIELD_FLAGS) >> i & 1))
			json_add_string(kinds, NULL, kind_names[i]);
	return true;
}

static int receive(struct guest_call *guest, struct answer *answer, struct error *err)
{
	const deadline_t deadline = deadline_in(AGENT_REPLY_TIMEOUT);
	struct frame frame = { 0 };

	for (bool first = true; stream_next(&guest->call, &frame, deadline, err) == 0;
	     first = false) {
		if (frame.type == FRAME_DONE)
			return 0;
		if (first && frame.type == FRAME_TRACKER) {
			answer->cursor = (struct cursor){ field_number(&frame, FIELD_ID),
							  field_number(&frame, FIELD_COUNT) };
			answer->retained_ns = field_number(&frame, FIELD_TIME);
			answer->overflowed = field_number(&frame, FIELD_FLAGS);
		} else if (!add_changed_file(answer, &frame)) {
			return protocol_violation(err);
		}
	}
	return guest_call_explain_error(guest, err);
}

static void print_object(const struct answer *answer, enum service service)
{
	const uint64_t began = answer->cursor.began_ns;
	autofree char *cursor =
		format_string("%" PRIu64 "-%" PRIu64, began, answer->cursor.changes);
	struct json *object = answer->object;

	json_add_bool(object, "monitoring_enabled", began);
	json_add_time(object, "observed_since", began / NS_PER_MS);
	if (service == SERVICE_CHANGES) {
		json_add_time(object, "retained_since", answer->retained_ns / NS_PER_MS);
		json_add_optional(object, "cursor", began ? cursor : NULL);
		json_add_bool(object, "overflowed", answer->overflowed);
	} else {
		json_remove(object, "files");
	}
	cli_print_json(object);
}

static void print_rows(const struct answer *answer, const struct tracking *tracking)
{
	if (!answer->cursor.began_ns)
		cli_warn("changes are not being tracked; start tracking with the verb track");
	if (answer->overflowed)
		cli_warn("the list of changes is not complete");
	if (tracking->service == SERVICE_CHANGES)
		json_each(file, answer->files)
			listing_add(tracking->listing, file);
}

static int call_tracker(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct call_plan *plan = context;
	const struct tracking *tracking = plan->tracking;
	struct guest_service_request request = { .service = tracking->service,
						 .user = tracking->user,
						 .fields = &plan->fields };
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	autojson struct json *object = json_new(JSON_OBJECT);
	struct answer answer = { .object = object,
				 .files = json_add(object, "files", json_new(JSON_ARRAY)) };

	guest.call.timeout_ms = tracking->timeout_ms;
	/*
	 * The first operand is written to the audit log. If it is a relative path, it also makes
	 * the service start in the directory where a command would, so a relative path is
	 * preferred.
	 */
	if (tracking->service == SERVICE_TRACK)
		request.operands[0] = *tracking->paths ? *tracking->paths : ".";
	for (char **path = tracking->paths; *path; path++)
		request.operands[0] = **path == '/' ? request.operands[0] : *path;
	if (guest_service_begin(&guest, target, &request, err) < 0 ||
	    receive(&guest, &answer, err) < 0)
		return -1;
	if (tracking->service != SERVICE_UNTRACK && cli_wants_json())
		print_object(&answer, tracking->service);
	else if (tracking->service != SERVICE_UNTRACK)
		print_rows(&answer, tracking);
	return 0;
}

int tracking_run(const char *sandbox, struct tracking *tracking)
{
	struct call_plan plan = { tracking, { 0 } };

	if (tracking->service == SERVICE_TRACK)
		add_what_to_track(&plan.fields, tracking);
	else
		add_changes_query(&plan.fields, tracking);

	const int status = for_one_sandbox(sandbox, call_tracker, &plan);

	buf_free(&plan.fields);
	return status;
}
