#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "chunked_input.h"
#include "filestream/tree.h"
#include "remote/user.h"
#include "rows.h"

/*
 * A table is kept in memory until it is complete, so a longer listing is split into several tables.
 * ROW_COST is the memory that is counted for each row, beyond the size of its frame.
 */
#define MAX_TABLE_SIZE (16 * MIB)
#define ROW_COST 256

/* The guest is not trusted to respect a limit, so the host also counts the output. */
static int count_output(struct job *job, uint64_t more, uint64_t limit, struct error *err)
{
	job->printed += more;
	return job->printed > limit ? protocol_violation(err) : 0;
}

static void add_row(struct job *job, const struct frame *frame, const struct json *row)
{
	job->table_size += frame->size + ROW_COST;
	if (job->table_size > MAX_TABLE_SIZE) {
		listing_end(&job->listing);
		listing_begin(&job->listing);
		job->table_size = 0;
	}
	listing_add(&job->listing, row);
}

int print_data(struct job *job, const struct frame *frame, struct error *err)
{
	if (job->describe && !job->described) {
		job->described = true;
		return print_description(frame, err);
	}
	/*
	 * The file arrives as a tree of one entry, so exactly these two frames surround its data.
	 */
	if (frame->type == FRAME_ENTRY || frame->type == FRAME_ENTRY_END)
		return ++job->framing_count > 2 ? protocol_violation(err) : 0;
	if (frame->type != FRAME_DATA)
		return protocol_violation(err);
	if (count_output(job, frame->size, job->size, err) < 0)
		return -1;
	if (write_all(STDOUT_FILENO, frame->data, frame->size) < 0)
		return fail_errno(err, "standard output");
	return 0;
}

static bool wants_more_levels(const struct job *job)
{
	return job->depth != UNSET && job->depth > MAX_LIST_DEPTH;
}

static bool is_deepest_directory(const struct frame *frame)
{
	autofree char *name = field_string(frame, FIELD_NAME);
	size_t levels = 1;

	for (const char *at = name; at && *at; at++)
		levels += *at == '/';
	return levels == MAX_LIST_DEPTH && S_ISDIR(field_number(frame, FIELD_MODE));
}

int print_entry(struct job *job, const struct frame *frame, struct error *err)
{
	if (count_output(job, 1, job->verb->service == SERVICE_LIST ? job->limit : 1, err) < 0)
		return -1;
	job->depth_truncated |= wants_more_levels(job) && is_deepest_directory(frame);
	if (job->describe)
		return print_description(frame, err);

	autojson struct json *row = entry_row(frame, err);

	if (row && job->verb->known_fields)
		add_row(job, frame, row);
	return row ? 0 : -1;
}

int print_event(struct job *job, const struct frame *frame, struct error *err)
{
	autojson struct json *row = event_row(frame, job->describe);

	if (frame->type != FRAME_EVENT)
		return protocol_violation(err);
	if (job->verb->service == SERVICE_READ_WATCHER &&
	    count_output(job, frame_total_size(frame), MAX_WATCHER_BUFFER, err) < 0)
		return -1;
	if (job->describe)
		cli_print_json(row);
	else
		add_row(job, frame, row);
	return fflush(stdout) == 0 ? 0 : fail_errno(err, "standard output");
}

int print_watcher(struct job *job, const struct frame *frame, struct error *err)
{
	autofree char *id = format_string("%" PRIu64, field_number(frame, FIELD_ID));
	autojson struct json *row = json_new(JSON_OBJECT);

	if (frame->type != FRAME_EVENT || job->printed++)
		return protocol_violation(err);
	json_add_string(row, "id", id);
	listing_add(&job->listing, row);
	return 0;
}

static void add_if_set(struct buf *out, enum field_tag tag, uint64_t number)
{
	if (number != UNSET)
		field_add_number(out, tag, number);
}

static int begin_service(struct guest_call *guest, const struct sandbox_ref *target,
			 const struct job *job, const char *path, struct error *err)
{
	autobuf struct buf fields = { 0 };
	const enum service service = job->verb->service;
	const bool by_id = service == SERVICE_READ_WATCHER || service == SERVICE_STOP_WATCHER;
	const struct guest_service_request request = {
		.service =
			service == SERVICE_WRITE && job->must_be_new ? SERVICE_WRITE_NEW : service,
		.flags = (job->recursive ? SERVICE_RECURSIVE : 0) |
			 (job->follow ? SERVICE_FOLLOW : 0) | (job->append ? SERVICE_APPEND : 0) |
			 (job->at_home ? SERVICE_HOME_RELATIVE : 0) |
			 (job->override ? SERVICE_KEEP_CAPABILITIES : 0) |
			 (job->describe ? SERVICE_DESCRIBE : 0) |
			 (job->entries ? SERVICE_ENTRIES : 0) |
			 (job->must_be_new ? SERVICE_EXCLUSIVE : 0) |
			 (job->local ? SERVICE_LOCAL_FS_ONLY : 0),
		.user = job->user,
		.operands = { by_id ? NULL : path, service == SERVICE_MOVE ? job->paths[1] : NULL },
		.fields = &fields,
		.volume = job->volume,
	};
	uint64_t id = UNSET;

	if (by_id && parse_number(path, 0, INT64_MAX, &id, NULL) < 0)
		return fail(err, STATUS_NOT_FOUND, "no such watcher");
	field_add_list(&fields, FIELD_XATTR, &job->xattrs);
	field_add_string(&fields, FIELD_EXCLUDE, job->drop_xattr_prefix);
	add_if_set(&fields, FIELD_ID, id);
	add_if_set(&fields, FIELD_UID, job->uid);
	add_if_set(&fields, FIELD_GID, job->gid);
	add_if_set(&fields, FIELD_MODE, job->mode);
	add_if_set(&fields, FIELD_OFFSET, job->offset);
	add_if_set(&fields, FIELD_SIZE, job->size);
	add_if_set(&fields, FIELD_DEPTH, wants_more_levels(job) ? MAX_LIST_DEPTH : job->depth);
	add_if_set(&fields, FIELD_COUNT, job->limit);
	return guest_service_begin(guest, target, &request, err);
}

/* The other services have finished their work by the time that they accept the request. */
static bool is_long_running(enum service service)
{
	return service == SERVICE_READ || service == SERVICE_WRITE || service == SERVICE_LIST ||
	       service == SERVICE_WATCH;
}

bool service_changes_files(enum service service)
{
	return service == SERVICE_WRITE || service == SERVICE_MAKE_DIR || service == SERVICE_MOVE ||
	       service == SERVICE_REMOVE || service == SERVICE_SET_ATTRIBUTES;
}

static int finish_path(const struct job *job, const char *path, uint64_t skipped, struct error *err)
{
	const enum service service = job->verb->service;
	const bool expects_row =
		service == SERVICE_STAT || service == SERVICE_START_WATCHER ||
		(job->describe && job->verb->print == print_entry && service != SERVICE_LIST);

	if ((expects_row && !job->printed) ||
	    (service == SERVICE_READ && job->describe && !job->described))
		return protocol_violation(err);
	if (job->depth_truncated)
		cli_warn("%s: only the first %d levels are listed", path, MAX_LIST_DEPTH);
	if (skipped)
		cli_warn("%s: %" PRIu64 " %s could not be read", path, skipped,
			 skipped == 1 ? "subdirectory" : "subdirectories");
	return 0;
}

static int run_on_path(const struct sandbox_ref *target, struct job *job, const char *path,
		       struct error *err)
{
	const struct verb *verb = job->verb;
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct frame frame = { 0 };

	job->printed = 0;
	job->described = job->depth_truncated = false;
	job->framing_count = 0;
	guest.call.timeout_ms = job->timeout_ms;
	if (begin_service(&guest, target, job, path, err) < 0)
		return -1;
	if (verb->service == SERVICE_WRITE &&
	    (job->chunked ? send_chunked_input(&guest.call, err)
			  : tree_send_stream(&guest.call, user_input(), UINT64_MAX,
					     "standard input", err)) < 0)
		return guest_call_explain_error(&guest, err);

	const deadline_t deadline =
		is_long_running(verb->service) ? NEVER : deadline_in(AGENT_REPLY_TIMEOUT);

	while (stream_next(&guest.call, &frame, deadline, err) == 0) {
		if (frame.type == FRAME_DONE && service_changes_files(verb->service) &&
		    guest_service_ensure_synced(&guest, target, &frame, err) < 0)
			return -1;
		if (frame.type == FRAME_DONE)
			return finish_path(job, path, field_number(&frame, FIELD_COUNT), err);
		if ((verb->print ? verb->print(job, &frame, err) : protocol_violation(err)) < 0)
			return -1;
	}
	return guest_call_explain_error(&guest, err);
}

/* For write and mkdir, a second request sets the mode, and only that one describes the result. */
static int run_and_set_mode(const struct sandbox_ref *target, struct job *job, const char *path,
			    struct error *err)
{
	static const struct verb set_mode = { .service = SERVICE_SET_ATTRIBUTES,
					      .print = print_entry };
	struct job first = *job, second = *job;

	if (job->mode == UNSET || job->verb->service == SERVICE_SET_ATTRIBUTES)
		return run_on_path(target, job, path, err);
	first.describe = false;
	second.verb = &set_mode;
	return run_on_path(target, &first, path, err) < 0 ? -1
							  : run_on_path(target, &second, path, err);
}

int job_run(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;

	for (char **path = job->paths; *path; path += job->verb->service == SERVICE_MOVE ? 2 : 1) {
		const int failure =
			run_and_set_mode(target, job, *path, err) < 0 ? cli_report_error(err) : 0;

		job->status = job->status ? job->status : failure;
	}
	return 0;
}
