/* space-fs: file calls that need no program in the guest. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "chunks.h"
#include "cli/each.h"
#include "cli/listing.h"
#include "rows.h"
#include "sandbox/errand.h"
#include "tracking.h"
#include "tree/tree.h"

#define UNSET UINT64_MAX
/* A table is held until it is whole, so a longer list becomes several. */
#define MAX_TABLE (16 * MIB)
#define ROW_COST 256

struct job {
	const struct verb *verb;
	char **paths;
	const char *user;
	bool recursive, follow, append, at_home, override, describe, entries, new, local, chunked;
	struct list xattrs;
	const char *dropped;
	bool described;	   /* this path */
	unsigned brackets; /* the frames around its data */
	uint64_t offset, size, depth, limit, timeout_ms;
	uint64_t printed; /* bytes or entries, of this path */
	struct listing listing;
	size_t table_size;
	int status;
};

typedef int frame_function(struct job *job, const struct frame *frame, struct error *err);

struct verb {
	struct verb_spec spec;
	enum service service;
	const char *known, *usual; /* the fields of its list */
	frame_function *print;	   /* for each frame before the last; null if there is none */
};

/* The guest is not trusted to keep to a limit. */
static int count(struct job *job, uint64_t more, uint64_t most, struct error *err)
{
	job->printed += more;
	return job->printed > most ? protocol_broken(err) : 0;
}

static void add_row(struct job *job, const struct frame *frame, const struct json *row)
{
	job->table_size += frame->size + ROW_COST;
	if (job->table_size > MAX_TABLE) {
		listing_end(&job->listing);
		listing_begin(&job->listing);
		job->table_size = 0;
	}
	listing_add(&job->listing, row);
}

static int print_data(struct job *job, const struct frame *frame, struct error *err)
{
	if (job->describe && !job->described) {
		job->described = true;
		return print_description(frame, err);
	}
	/* The file comes as a tree of one entry. */
	if (frame->type == FRAME_ENTRY || frame->type == FRAME_LEAVE)
		return ++job->brackets > 2 ? protocol_broken(err) : 0;
	if (frame->type != FRAME_DATA)
		return protocol_broken(err);
	if (count(job, frame->size, job->size, err) < 0)
		return -1;
	if (write_all(STDOUT_FILENO, frame->data, frame->size) < 0)
		return fail_errno(err, "standard output");
	return 0;
}

static int print_entry(struct job *job, const struct frame *frame, struct error *err)
{
	if (count(job, 1, job->verb->service == SERVICE_LIST ? job->limit : 1, err) < 0)
		return -1;
	if (job->describe)
		return print_description(frame, err);

	autojson struct json *row = entry_row(frame, err);

	if (row && job->verb->known)
		add_row(job, frame, row);
	return row ? 0 : -1;
}

static int print_event(struct job *job, const struct frame *frame, struct error *err)
{
	autojson struct json *row = event_row(frame, job->describe);

	if (frame->type != FRAME_EVENT)
		return protocol_broken(err);
	if (job->verb->service == SERVICE_READ_WATCHER &&
	    count(job, frame_span(frame), MAX_KEPT_EVENTS, err) < 0)
		return -1;
	if (job->describe)
		print_json_line(row);
	else
		add_row(job, frame, row);
	return fflush(stdout) == 0 ? 0 : fail_errno(err, "standard output");
}

static int print_watcher(struct job *job, const struct frame *frame, struct error *err)
{
	autofree char *id = format_string("%" PRIu64, field_number(frame, FIELD_ID));
	autojson struct json *row = json_new(JSON_OBJECT);

	if (frame->type != FRAME_EVENT || job->printed++)
		return protocol_broken(err);
	json_add_string(row, "id", id);
	listing_add(&job->listing, row);
	return 0;
}

#define ENTRY_FIELDS \
	"name,type,mode,uid,gid,size_bytes,modified_at,target,links", \
		"type,mode,uid,gid,size_bytes,modified_at,name"
#define EVENT_FIELDS "path,event", "event,path"
#define NO_FIELDS NULL, NULL
#define WHO "timeout user home override"

static const struct verb verbs[] = {
	{ { "read", "PATH...", 1, ANY_NUMBER, WHO " describe offset length" },
	  SERVICE_READ,
	  NO_FIELDS,
	  print_data },
	{ { "write", "PATH", 1, 1, WHO " describe append parents size chunked xattr drop-xattrs" },
	  SERVICE_WRITE,
	  NO_FIELDS,
	  print_entry },
	{ { "stat", "PATH...", 1, ANY_NUMBER, WHO " describe follow-link quiet output" },
	  SERVICE_STAT,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "ls", "PATH...", 1, ANY_NUMBER, WHO " describe depth limit quiet output" },
	  SERVICE_LIST,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "mkdir", "PATH...", 1, ANY_NUMBER, WHO " describe recursive parents new" },
	  SERVICE_MAKE_DIR,
	  NO_FIELDS,
	  print_entry },
	{ { "mv", "PATH PATH", 2, 2, WHO " describe parents" },
	  SERVICE_MOVE,
	  NO_FIELDS,
	  print_entry },
	{ { "rm", "PATH...", 1, ANY_NUMBER, WHO " recursive" }, SERVICE_REMOVE, NO_FIELDS, NULL },
	{ { "watch", "PATH", 1, 1, WHO " describe entries local recursive quiet output" },
	  SERVICE_WATCH,
	  EVENT_FIELDS,
	  print_event },
	{ { "watch-start", "PATH", 1, 1, WHO " entries local recursive" },
	  SERVICE_START_WATCHER,
	  "id",
	  "id",
	  print_watcher },
	{ { "watch-read", "ID", 1, 1, "timeout describe quiet output" },
	  SERVICE_READ_WATCHER,
	  EVENT_FIELDS,
	  print_event },
	{ { "watch-stop", "ID", 1, 1, "timeout" }, SERVICE_STOP_WATCHER, NO_FIELDS, NULL },
	{ { "track", "[PATH]...", 0, ANY_NUMBER,
	    "timeout user include exclude no-default-excludes" },
	  SERVICE_TRACK,
	  NO_FIELDS,
	  NULL },
	{ { "untrack", "", 0, 0, "timeout user" }, SERVICE_UNTRACK, NO_FIELDS, NULL },
	{ { "changes", "", 0, 0, "timeout user since window cursor quiet output" },
	  SERVICE_CHANGES,
	  "path,root,last_modified_at,kinds",
	  "last_modified_at,kinds,root,path",
	  NULL },
};

static void add_if_set(struct buf *out, enum field_tag tag, uint64_t number)
{
	if (number != UNSET)
		field_add_number(out, tag, number);
}

static int begin(struct session *session, const struct target *target, const struct job *job,
		 const char *path, struct error *err)
{
	autobuf struct buf fields = { 0 };
	const bool by_id = job->verb->service > SERVICE_START_WATCHER;
	const struct errand_request request = {
		.service = job->verb->service,
		.flags = (job->recursive ? SERVICE_RECURSIVE : 0) |
			 (job->follow ? SERVICE_FOLLOW : 0) | (job->append ? SERVICE_APPEND : 0) |
			 (job->at_home ? SERVICE_AT_HOME : 0) |
			 (job->override ? SERVICE_OVERRIDE : 0) |
			 (job->describe ? SERVICE_DESCRIBE : 0) |
			 (job->entries ? SERVICE_ENTRIES : 0) | (job->new ? SERVICE_NEW : 0) |
			 (job->local ? SERVICE_LOCAL : 0),
		.user = job->user,
		.operands = { by_id ? NULL : path,
			      job->verb->service == SERVICE_MOVE ? job->paths[1] : NULL },
		.fields = &fields,
	};
	uint64_t id = UNSET;

	if (by_id && parse_number(path, 0, INT64_MAX, &id, NULL) < 0)
		return fail(err, STATUS_NOT_FOUND, "there is no such watcher");
	field_add_list(&fields, FIELD_XATTR, &job->xattrs);
	field_add_string(&fields, FIELD_EXCLUDE, job->dropped);
	add_if_set(&fields, FIELD_ID, id);
	add_if_set(&fields, FIELD_OFFSET, job->offset);
	add_if_set(&fields, FIELD_SIZE, job->size);
	add_if_set(&fields, FIELD_DEPTH, job->depth);
	add_if_set(&fields, FIELD_COUNT, job->limit);
	return errand_begin(session, target, &request, err);
}

/* The others have done their work by the time that they accept. */
static bool takes_time(enum service service)
{
	return service == SERVICE_READ || service == SERVICE_WRITE || service == SERVICE_LIST ||
	       service == SERVICE_WATCH;
}

static int conclude(const struct job *job, const char *path, uint64_t left_out, struct error *err)
{
	const enum service service = job->verb->service;
	const bool owes_row =
		service == SERVICE_STAT || service == SERVICE_START_WATCHER ||
		(job->describe && job->verb->print == print_entry && service != SERVICE_LIST);

	if ((owes_row && !job->printed) ||
	    (service == SERVICE_READ && job->describe && !job->described))
		return protocol_broken(err);
	if (left_out)
		tool_warn("%s: %" PRIu64 " of the directories in it could not be read", path,
			  left_out);
	return 0;
}

static int run_once(const struct target *target, struct job *job, const char *path,
		    struct error *err)
{
	const struct verb *verb = job->verb;
	autosession struct session session = SESSION_INIT;
	struct frame frame = { 0 };

	job->printed = 0;
	job->described = false;
	job->brackets = 0;
	session.call.timeout_ms = job->timeout_ms;
	if (begin(&session, target, job, path, err) < 0)
		return -1;
	if (verb->service == SERVICE_WRITE &&
	    (job->chunked ? send_chunks(&session.call, err)
			  : tree_send_stream(&session.call, STDIN_FILENO, UINT64_MAX,
					     "standard input", err)) < 0)
		return session_explain(&session, err);

	const deadline_t deadline = takes_time(verb->service) ? NEVER : deadline_in(REST_TIME);

	while (stream_next(&session.call, &frame, deadline, err) == 0) {
		if (frame.type == FRAME_DONE)
			return conclude(job, path, field_number(&frame, FIELD_COUNT), err);
		if ((verb->print ? verb->print(job, &frame, err) : protocol_broken(err)) < 0)
			return -1;
	}
	return session_explain(&session, err);
}

static int run_each(const struct target *target, void *context, struct error *err)
{
	struct job *job = context;

	for (char **path = job->paths; *path; path += job->verb->service == SERVICE_MOVE ? 2 : 1) {
		const int failure = run_once(target, job, *path, err) < 0 ? tool_report(err) : 0;

		job->status = job->status ? job->status : failure;
	}
	return 0;
}

static int set_count(void *field, const char *text, struct error *err)
{
	return parse_number(text, 0, INT64_MAX, field, err);
}

static int set_limit(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, INT64_MAX, field, err);
}

static int set_depth(void *field, const char *text, struct error *err)
{
	uint64_t *depth = field;

	if (set_limit(depth, text, err) < 0)
		return -1;
	*depth = *depth < MAX_LIST_DEPTH ? *depth : MAX_LIST_DEPTH;
	return 0;
}

static int add_xattr(void *field, const char *text, struct error *err)
{
	if (*text == '=' || !strchr(text, '='))
		return fail(err, STATUS_INVALID, "'%.60s' is not NAME=VALUE", text);
	return add_text(field, text, err);
}

static const struct option_spec specs[] = {
	{ 'u', "user", "USER[:GROUP]", set_text, offsetof(struct job, user),
	  "as this user (root)" },
	{ 'r', "recursive", NULL, set_flag, offsetof(struct job, recursive),
	  "rm, watch: all that is below too" },
	{ 'p', "parents", NULL, set_flag, offsetof(struct job, recursive),
	  "mkdir, mv, write: make the parents too" },
	{ 'L', "follow-link", NULL, set_flag, offsetof(struct job, follow),
	  "stat: of a symbolic link's target" },
	{ 0, "offset", "BYTES", set_count, offsetof(struct job, offset), "read: from here on" },
	{ 0, "length", "BYTES", set_count, offsetof(struct job, size), "read: no more than this" },
	{ 0, "append", NULL, set_flag, offsetof(struct job, append), "write: add to the end" },
	{ 0, "size", "BYTES", set_count, offsetof(struct job, size),
	  "write: only if stdin has exactly this" },
	{ 0, "depth", "N", set_depth, offsetof(struct job, depth), "ls: this many levels (1)" },
	{ 0, "limit", "N", set_limit, offsetof(struct job, limit),
	  "ls: fail if there are more entries" },
	{ 0, "home", NULL, set_flag, offsetof(struct job, at_home),
	  "relative paths and ~ start at the user's home" },
	{ 0, "override", NULL, set_flag, offsetof(struct job, override),
	  "the user may do all that root may" },
	{ 0, "describe", NULL, set_flag, offsetof(struct job, describe),
	  "print all about each entry, as JSON" },
	{ 0, "new", NULL, set_flag, offsetof(struct job, new), "mkdir -p: fail if it exists" },
	{ 0, "chunked", NULL, set_flag, offsetof(struct job, chunked),
	  "write: stdin is in HTTP's chunks" },
	{ 0, "xattr", "NAME=VALUE", add_xattr, offsetof(struct job, xattrs),
	  "write: set this extended attribute" },
	{ 0, "drop-xattrs", "PREFIX", set_text, offsetof(struct job, dropped),
	  "write: remove those that start so" },
	{ 0, "entries", NULL, set_flag, offsetof(struct job, entries),
	  "watch: note each event's entry, for --describe" },
	{ 0, "local", NULL, set_flag, offsetof(struct job, local),
	  "watch: refuse a network filesystem" },
	{ 0, "timeout", "DURATION", set_duration, offsetof(struct job, timeout_ms),
	  "then give up on a path" },
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct job job = { .offset = UNSET, .size = UNSET, .depth = UNSET, .limit = UNSET };
	static struct tracking tracking;
	const struct tool tool = {
		.name = "space-fs",
		.operands =
			"SANDBOX read|write|stat|ls|mkdir|mv|rm|watch|watch-start|watch-read|watch-stop|track|untrack|changes [PATH]...",
		.summary =
			"Work on a sandbox's files, whatever programs it has. read and write use stdio.",
		.example = "space-fs build write /work/notes.txt <notes.txt",
		.groups = { { specs, &job },
			    { tracking_options, &tracking },
			    { listing_options, &job.listing } },
		.least = 2,
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands + 1);

	job.verb = verb;
	job.paths = operands + 2;
	job.listing.known = verb->known;
	job.listing.usual = verb->usual;
	job.listing.streaming = verb->service == SERVICE_WATCH || !verb->known;
	if (job.describe && (job.listing.chosen || job.listing.quiet))
		tool_usage_error("--describe goes with neither -o nor -q");
	job.listing.streaming |= job.describe;
	if (verb->known && !job.describe)
		listing_begin(&job.listing);
	tracking.service = verb->service;
	tracking.user = job.user;
	tracking.timeout_ms = job.timeout_ms;
	tracking.paths = job.paths;
	tracking.listing = &job.listing;

	const bool tracks = verb->service >= SERVICE_TRACK && verb->service <= SERVICE_UNTRACK;
	const int status = !tracks ? one_sandbox(operands[0], run_each, &job)
				   : tracking_run(operands[0], &tracking);

	listing_end(&job.listing);
	return tool_finish(status ? status : job.status);
}
