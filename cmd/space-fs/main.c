/*
 * space-fs: reads, writes, lists and watches the files of a sandbox. Each verb calls a service of
 * the guest agent (guest/service.h), so the guest needs no programs of its own. The guest's replies
 * are not trusted.
 */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job.h"
#include "tool/for_each.h"
#include "tracking.h"

#define ENTRY_FIELDS \
	"name,type,mode,uid,gid,size_bytes,modified_at,target,links", \
		"type,mode,uid,gid,size_bytes,modified_at,name"
#define EVENT_FIELDS "path,event", "event,path"
#define NO_FIELDS NULL, NULL
#define COMMON_OPTIONS "timeout user home override"

static const struct verb verbs[] = {
	{ { "read", "PATH...", 1, ANY_NUMBER, COMMON_OPTIONS " describe offset length" },
	  SERVICE_READ,
	  NO_FIELDS,
	  print_data },
	{ { "write", "PATH", 1, 1,
	    COMMON_OPTIONS " describe append parents new mode size chunked xattr drop-xattrs" },
	  SERVICE_WRITE,
	  NO_FIELDS,
	  print_entry },
	{ { "stat", "PATH...", 1, ANY_NUMBER, COMMON_OPTIONS " describe follow-link quiet output" },
	  SERVICE_STAT,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "ls", "PATH...", 1, ANY_NUMBER, COMMON_OPTIONS " describe depth limit quiet output" },
	  SERVICE_LIST,
	  ENTRY_FIELDS,
	  print_entry },
	{ { "mkdir", "PATH...", 1, ANY_NUMBER,
	    COMMON_OPTIONS " describe recursive parents new mode" },
	  SERVICE_MAKE_DIR,
	  NO_FIELDS,
	  print_entry },
	{ { "set", "PATH...", 1, ANY_NUMBER, COMMON_OPTIONS " describe uid gid mode" },
	  SERVICE_SET_ATTRIBUTES,
	  NO_FIELDS,
	  print_entry },
	{ { "mv", "PATH PATH", 2, 2, COMMON_OPTIONS " describe parents" },
	  SERVICE_MOVE,
	  NO_FIELDS,
	  print_entry },
	{ { "rm", "PATH...", 1, ANY_NUMBER, COMMON_OPTIONS " recursive" },
	  SERVICE_REMOVE,
	  NO_FIELDS,
	  NULL },
	{ { "watch", "PATH", 1, 1,
	    COMMON_OPTIONS " describe entries local recursive quiet output" },
	  SERVICE_WATCH,
	  EVENT_FIELDS,
	  print_event },
	{ { "watch-start", "PATH", 1, 1, COMMON_OPTIONS " entries local recursive" },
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

static int set_count(void *field, const char *text, struct error *err)
{
	return parse_number(text, 0, INT64_MAX, field, err);
}

static int set_limit(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, INT64_MAX, field, err);
}

static int set_id(void *field, const char *text, struct error *err)
{
	return parse_number(text, 0, UINT32_MAX - 1, field, err);
}

static int set_mode(void *field, const char *text, struct error *err)
{
	if (!consists_of(text, "01234567", 5) || strtoul(text, NULL, 8) > 07777)
		return fail(err, STATUS_INVALID, "'%.60s' is not an octal mode such as 644", text);
	*(uint64_t *)field = strtoul(text, NULL, 8);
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
	  "guest user (default from the sandbox's spec or template, else root)" },
	{ 'r', "recursive", NULL, set_flag, offsetof(struct job, recursive),
	  "rm, watch: include everything below the path" },
	{ 'p', "parents", NULL, set_flag, offsetof(struct job, recursive),
	  "mkdir, mv, write: create missing parent directories" },
	{ 'L', "follow-link", NULL, set_flag, offsetof(struct job, follow),
	  "stat: describe the target of a symbolic link" },
	{ 0, "offset", "BYTES", set_count, offsetof(struct job, offset),
	  "read: skip this number of bytes first" },
	{ 0, "length", "BYTES", set_count, offsetof(struct job, size),
	  "read: copy at most this number of bytes" },
	{ 0, "append", NULL, set_flag, offsetof(struct job, append), "write: append to the file" },
	{ 0, "size", "BYTES", set_count, offsetof(struct job, size),
	  "write: fail unless stdin has exactly this number of bytes" },
	{ 0, "depth", "N", set_limit, offsetof(struct job, depth),
	  "ls: descend N directory levels (default 1)" },
	{ 0, "limit", "N", set_limit, offsetof(struct job, limit),
	  "ls: fail if a path has more than N entries" },
	{ 0, "home", NULL, set_flag, offsetof(struct job, at_home),
	  "resolve relative paths and ~ from the user's home directory" },
	{ 0, "override", NULL, set_flag, offsetof(struct job, override),
	  "give the user root's capabilities" },
	{ 0, "describe", NULL, set_flag, offsetof(struct job, describe),
	  "print entries and events as JSON lines with extra fields" },
	{ 0, "new", NULL, set_flag, offsetof(struct job, must_be_new),
	  "mkdir -p, write: fail if the path exists" },
	{ 0, "mode", "MODE", set_mode, offsetof(struct job, mode),
	  "set, mkdir, write: set this octal mode" },
	{ 0, "uid", "UID", set_id, offsetof(struct job, uid), "set: change the owner" },
	{ 0, "gid", "GID", set_id, offsetof(struct job, gid), "set: change the group" },
	{ 0, "chunked", NULL, set_flag, offsetof(struct job, chunked),
	  "write: read stdin in HTTP chunked transfer coding" },
	{ 0, "xattr", "NAME=VALUE", add_xattr, offsetof(struct job, xattrs),
	  "write: set this extended attribute" },
	{ 0, "drop-xattrs", "PREFIX", set_text, offsetof(struct job, drop_xattr_prefix),
	  "write: remove the extended attributes that start with PREFIX" },
	{ 0, "entries", NULL, set_flag, offsetof(struct job, entries),
	  "watch: record the file's entry with each event, for --describe" },
	{ 0, "local", NULL, set_flag, offsetof(struct job, local),
	  "watch: refuse a path on NFS, SMB or FUSE" },
	{ 0, "timeout", "DURATION", set_duration, offsetof(struct job, timeout_ms),
	  "exit 124 if a path is not finished within DURATION" },
	{ 0 },
};

static int run_on_volume(const char *reference, const struct verb *verb, struct job *job)
{
	const enum service service = verb->service;
	const bool writes = service_changes_files(service);
	static struct attachment volume;

	if (!writes && service != SERVICE_READ && service != SERVICE_STAT &&
	    service != SERVICE_LIST)
		cli_usage_error("%s works only on a sandbox", verb->spec.name);
	if (job->at_home)
		cli_usage_error("--home works only on a sandbox");
	job->volume = &volume;
	return for_one_volume(reference, writes, &volume, job_run, job);
}

int main(int argc, char **argv)
{
	static struct job job = { .offset = UNSET,
				  .size = UNSET,
				  .depth = UNSET,
				  .limit = UNSET,
				  .uid = UNSET,
				  .gid = UNSET,
				  .mode = UNSET };
	static struct tracking tracking;
	const struct cli_tool tool = {
		.name = "space-fs",
		.operands =
			"SANDBOX read|write|stat|ls|mkdir|set|mv|rm|watch|watch-start|watch-read|watch-stop|track|untrack|changes [PATH]...",
		.summary = "Read, write, list and watch files in a sandbox, and track changes. The "
			   "sandbox needs\n"
			   "no programs for this. The verb read prints to stdout, and write reads "
			   "from stdin.\n"
			   "With volume:NAME in place of SANDBOX, work on the files of a volume.",
		.example = "space-fs build write /work/notes.txt <notes.txt",
		.groups = { { specs, &job },
			    { tracking_options, &tracking },
			    { listing_options, &job.listing } },
		.repeatable = "xattr",
		.min_operands = 2,
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands + 1);

	job.verb = verb;
	job.paths = operands + 2;
	job.listing.all_fields = verb->known_fields;
	job.listing.default_fields = verb->default_fields;
	job.listing.streaming = verb->service == SERVICE_WATCH || !verb->known_fields;
	if (job.describe && (job.listing.chosen_fields || job.listing.quiet))
		cli_usage_error("--describe cannot be used with -o or -q");
	if (verb->service == SERVICE_CHANGES && cli_wants_json() &&
	    (job.listing.chosen_fields || job.listing.quiet))
		cli_usage_error("changes --json cannot be used with -o or -q");
	if (job.entries && !job.describe && verb->service == SERVICE_WATCH)
		cli_usage_error("watch --entries needs --describe");
	if (verb->service == SERVICE_SET_ATTRIBUTES && (job.uid & job.gid & job.mode) == UNSET)
		cli_usage_error("set needs --uid, --gid or --mode");
	job.listing.streaming |= job.describe;
	if (verb->known_fields && !job.describe)
		listing_begin(&job.listing);
	tracking.service = verb->service;
	tracking.user = job.user;
	tracking.timeout_ms = job.timeout_ms;
	tracking.paths = job.paths;
	tracking.listing = &job.listing;

	const bool tracks = verb->service >= SERVICE_TRACK && verb->service <= SERVICE_UNTRACK;
	const int status = starts_with(operands[0], VOLUME_PREFIX)
				   ? run_on_volume(operands[0] + strlen(VOLUME_PREFIX), verb, &job)
			   : tracks ? tracking_run(operands[0], &tracking)
				    : for_one_sandbox(operands[0], job_run, &job);

	listing_end(&job.listing);
	return cli_finish(status ? status : job.status);
}
