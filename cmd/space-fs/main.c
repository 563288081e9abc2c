/* space-fs: file calls that need no program in the guest. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/each.h"
#include "cli/listing.h"
#include "sandbox/errand.h"
#include "tracking.h"
#include "tree/tree.h"

#define UNSET UINT64_MAX

struct job {
	const struct verb *verb;
	char **paths;
	const char *user;
	bool recursive, follow, append;
	uint64_t offset, size, depth, limit;
	uint64_t printed; /* bytes or entries, of this path */
	struct listing listing;
	int status;
};

typedef int frame_function(struct job *job, const struct frame *frame, struct error *err);

struct verb {
	struct verb_spec spec;
	enum service service;
	const char *known, *usual; /* the fields of its list */
	frame_function *print;	   /* for each frame before the last; may be null */
};

/* The guest is not trusted to keep to a limit. */
static int count(struct job *job, uint64_t more, uint64_t most, struct error *err)
{
	job->printed += more;
	return job->printed > most ? fail(err, STATUS_FAILED, "the guest agent broke the protocol")
				   : 0;
}

static int print_data(struct job *job, const struct frame *frame, struct error *err)
{
	if (frame->type != FRAME_DATA)
		return 0;
	if (count(job, frame->size, job->size, err) < 0)
		return -1;
	if (write_all(STDOUT_FILENO, frame->data, frame->size) < 0)
		return fail_errno(err, "standard output");
	return 0;
}

static int print_entry(struct job *job, const struct frame *frame, struct error *err)
{
	autotreeentry struct tree_entry entry = { 0 };

	if (tree_entry_read(frame, true, &entry, err) < 0 || count(job, 1, job->limit, err) < 0)
		return -1;

	autojson struct json *row = json_new(JSON_OBJECT);
	autofree char *mode = format_string("%04o", entry.mode & 07777);

	json_add_optional(row, "name", entry.name);
	json_add_string(row, "type",
			S_ISREG(entry.mode)   ? "file"
			: S_ISDIR(entry.mode) ? "directory"
			: S_ISLNK(entry.mode) ? "symlink"
					      : "other");
	json_add_string(row, "mode", mode);
	json_add_number(row, "uid", entry.uid);
	json_add_number(row, "gid", entry.gid);
	json_add_number(row, "size_bytes", entry.size);
	json_add_optional(row, "modified_at", timestamp_of(entry.time_ns / 1000000).text);
	json_add_optional(row, "target", entry.target);
	json_add_number(row, "links", entry.links);
	listing_add(&job->listing, row);
	return 0;
}

static int print_event(struct job *job, const struct frame *frame, struct error *err)
{
	static const char *const names[CHANGES] = { "ready",	  "create",   "write", "remove",
						    "attributes", "overflow", "rename" };
	const uint64_t change = field_number(frame, FIELD_FLAGS);
	autofree char *path = field_string(frame, FIELD_NAME);
	autojson struct json *row = json_new(JSON_OBJECT);

	json_add_optional(row, "path", path);
	json_add_optional(row, "event", change < CHANGES ? names[change] : NULL);
	listing_add(&job->listing, row);
	return fflush(stdout) == 0 ? 0 : fail_errno(err, "standard output");
}

#define ENTRY_FIELDS \
	"name,type,mode,uid,gid,size_bytes,modified_at,target,links", \
		"type,mode,uid,gid,size_bytes,modified_at,name"
#define NO_FIELDS NULL, NULL

static const struct verb verbs[] = {
	{ { "read", "PATH...", 1, ANY_NUMBER, "user offset length" },
	  SERVICE_READ,
	  NO_FIELDS,
	  print_data },
	{ { "write", "PATH", 1, 1, "user append parents size" }, SERVICE_WRITE, NO_FIELDS, NULL },
	{ { "stat", "PATH...", 1, ANY_NUMBER, "user follow-link quiet output" },
	  SERVICE_STAT,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "ls", "PATH...", 1, ANY_NUMBER, "user depth limit quiet output" },
	  SERVICE_LIST,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "mkdir", "PATH...", 1, ANY_NUMBER, "user recursive parents" },
	  SERVICE_MAKE_DIR,
	  NO_FIELDS,
	  NULL },
	{ { "mv", "PATH PATH", 2, 2, "user" }, SERVICE_MOVE, NO_FIELDS, NULL },
	{ { "rm", "PATH...", 1, ANY_NUMBER, "user recursive" }, SERVICE_REMOVE, NO_FIELDS, NULL },
	{ { "watch", "PATH", 1, 1, "user recursive quiet output" },
	  SERVICE_WATCH,
	  "path,event",
	  "event,path",
	  print_event },
	{ { "track", "[PATH]...", 0, ANY_NUMBER, "user include exclude no-default-excludes" },
	  SERVICE_TRACK,
	  NO_FIELDS,
	  NULL },
	{ { "untrack", "", 0, 0, "user" }, SERVICE_UNTRACK, NO_FIELDS, NULL },
	{ { "changes", "", 0, 0, "user since window cursor quiet output" },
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
	const struct errand_request request = {
		.service = job->verb->service,
		.flags = (job->recursive ? SERVICE_RECURSIVE : 0) |
			 (job->follow ? SERVICE_FOLLOW : 0) | (job->append ? SERVICE_APPEND : 0),
		.user = job->user,
		.operands = { path, job->verb->service == SERVICE_MOVE ? job->paths[1] : NULL },
		.fields = &fields,
	};

	add_if_set(&fields, FIELD_OFFSET, job->offset);
	add_if_set(&fields, FIELD_SIZE, job->size);
	add_if_set(&fields, FIELD_DEPTH, job->depth);
	add_if_set(&fields, FIELD_COUNT, job->limit);
	return errand_begin(session, target, &request, err);
}

static int run_once(const struct target *target, struct job *job, const char *path,
		    struct error *err)
{
	const struct verb *verb = job->verb;
	autosession struct session session = SESSION_INIT;
	struct frame frame = { 0 };

	job->printed = 0;
	if (begin(&session, target, job, path, err) < 0)
		return -1;
	if (verb->service == SERVICE_WRITE &&
	    tree_send_stream(&session.call, STDIN_FILENO, UINT64_MAX, "standard input", err) < 0)
		return session_explain(&session, err);
	while (stream_next(&session.call, &frame, NEVER, err) == 0) {
		if (frame.type == FRAME_DONE && field_number(&frame, FIELD_COUNT))
			tool_warn("%s: %" PRIu64 " of the directories in it could not be read",
				  path, field_number(&frame, FIELD_COUNT));
		if (frame.type == FRAME_DONE)
			return 0;
		if (verb->print && verb->print(job, &frame, err) < 0)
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

static const struct option_spec specs[] = {
	{ 'u', "user", "USER[:GROUP]", set_text, offsetof(struct job, user),
	  "as this user (root)" },
	{ 'r', "recursive", NULL, set_flag, offsetof(struct job, recursive),
	  "rm, watch: all that is below too" },
	{ 'p', "parents", NULL, set_flag, offsetof(struct job, recursive),
	  "mkdir, write: make the parents too" },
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
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct job job = { .offset = UNSET, .size = UNSET, .depth = UNSET, .limit = UNSET };
	static struct tracking tracking;
	const struct tool tool = {
		.name = "space-fs",
		.operands =
			"SANDBOX read|write|stat|ls|mkdir|mv|rm|watch|track|untrack|changes [PATH]...",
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
	if (verb->known)
		listing_begin(&job.listing);
	tracking.service = verb->service;
	tracking.user = job.user;
	tracking.paths = job.paths;
	tracking.listing = &job.listing;

	const int status = verb->service < SERVICE_TRACK ? one_sandbox(operands[0], run_each, &job)
							 : tracking_run(operands[0], &tracking);

	listing_end(&job.listing);
	return tool_finish(status ? status : job.status);
}
