/* space-fs: file calls that need no program in the guest. */
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/each.h"
#include "cli/listing.h"
#include "sandbox/errand.h"
#include "tree/tree.h"

struct job {
	const struct verb *verb;
	char **paths;
	const char *user;
	bool recursive, follow;
	struct listing listing;
	int status;
};

typedef int frame_function(struct job *job, const struct frame *frame, struct error *err);

struct verb {
	struct verb_spec spec;
	enum service service;
	uint64_t flags;
	frame_function *print; /* for each frame before the last; may be null */
};

static int print_data(struct job *job, const struct frame *frame, struct error *err)
{
	if (frame->type == FRAME_DATA && write_all(STDOUT_FILENO, frame->data, frame->size) < 0)
		return fail_errno(err, "standard output");
	return 0;
}

static int print_entry(struct job *job, const struct frame *frame, struct error *err)
{
	autotreeentry struct tree_entry entry = { 0 };

	if (tree_entry_read(frame, true, &entry, err) < 0)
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
	listing_add(&job->listing, row);
	return 0;
}

static int print_event(struct job *job, const struct frame *frame, struct error *err)
{
	static const char *const names[CHANGES] = { "ready",  "create",	    "write",
						    "remove", "attributes", "overflow" };
	const uint64_t change = field_number(frame, FIELD_FLAGS);
	autofree char *path = field_string(frame, FIELD_NAME);
	autojson struct json *row = json_new(JSON_OBJECT);

	json_add_optional(row, "path", path);
	json_add_optional(row, "event", change < CHANGES ? names[change] : NULL);
	listing_add(&job->listing, row);
	return fflush(stdout) == 0 ? 0 : fail_errno(err, "standard output");
}

static const struct verb verbs[] = {
	{ { "read", "PATH...", 1, ANY_NUMBER, "user" },
	  SERVICE_SEND,
	  SERVICE_FILE_ONLY,
	  print_data },
	{ { "write", "PATH", 1, 1, "user" }, SERVICE_RECEIVE, SERVICE_FILE_ONLY, NULL },
	{ { "stat", "PATH...", 1, ANY_NUMBER, "user follow-link quiet output" },
	  SERVICE_STAT,
	  0,
	  print_entry },
	{ { "ls", "PATH...", 1, ANY_NUMBER, "user quiet output" }, SERVICE_LIST, 0, print_entry },
	{ { "mkdir", "PATH...", 1, ANY_NUMBER, "user recursive parents" },
	  SERVICE_MAKE_DIR,
	  0,
	  NULL },
	{ { "mv", "PATH PATH", 2, 2, "user" }, SERVICE_MOVE, 0, NULL },
	{ { "rm", "PATH...", 1, ANY_NUMBER, "user recursive" }, SERVICE_REMOVE, 0, NULL },
	{ { "watch", "PATH", 1, 1, "user recursive quiet output" }, SERVICE_WATCH, 0, print_event },
};

static int run_once(const struct target *target, struct job *job, const char *path,
		    struct error *err)
{
	const struct verb *verb = job->verb;
	const bool writes = verb->service == SERVICE_RECEIVE;
	const struct errand_request request = {
		verb->service,
		verb->flags | (job->recursive ? SERVICE_RECURSIVE : 0) |
			(job->follow ? SERVICE_FOLLOW : 0),
		job->user,
		{ path, writes				? ""
			: verb->service == SERVICE_MOVE ? job->paths[1]
							: NULL },
		NULL,
	};
	autosession struct session session = SESSION_INIT;
	struct frame frame = { 0 };

	if (errand_begin(&session, target, &request, err) < 0)
		return -1;
	if (writes && tree_send_stream(&session.call, STDIN_FILENO, "standard input", err) < 0)
		return session_explain(&session, err);
	while (stream_next(&session.call, &frame, NEVER, err) == 0) {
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

static const struct option_spec specs[] = {
	{ 'u', "user", "USER[:GROUP]", set_text, offsetof(struct job, user),
	  "as this user (root)" },
	{ 'r', "recursive", NULL, set_flag, offsetof(struct job, recursive),
	  "rm, watch: all that is below too" },
	{ 'p', "parents", NULL, set_flag, offsetof(struct job, recursive),
	  "mkdir: with its parents, and it may exist" },
	{ 'L', "follow-link", NULL, set_flag, offsetof(struct job, follow),
	  "stat: of a symbolic link's target" },
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct job job = {
		.listing = { .known = "name,type,mode,uid,gid,size_bytes,modified_at,target",
			     .usual = "type,mode,uid,gid,size_bytes,modified_at,name" }
	};
	const struct tool tool = {
		.name = "space-fs",
		.operands = "SANDBOX read|write|stat|ls|mkdir|mv|rm|watch PATH...",
		.summary =
			"Work on a sandbox's files, whatever programs it has. read and write use stdio.",
		.example = "space-fs build write /work/notes.txt <notes.txt",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
		.least = 2,
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);

	job.verb = CHOOSE_VERB(verbs, operands + 1);
	job.paths = operands + 2;
	if (job.verb->service == SERVICE_WATCH) {
		job.listing.known = "path,event";
		job.listing.usual = "event,path";
	}
	job.listing.streaming = job.verb->print != print_entry;
	listing_begin(&job.listing);

	const int status = one_sandbox(operands[0], run_each, &job);

	listing_end(&job.listing);
	return tool_finish(status ? status : job.status);
}
