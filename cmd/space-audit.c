/* space-audit: prints who did what, and every use of a secret. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/listing.h"
#include "jail/privilege.h"
#include "store/audit.h"
#include "store/scope.h"

#define FOLLOW_MS 200
#define SHORTEST_ENDING 8

struct reader {
	bool follow;
	uint64_t since_ms;
	struct scope scope;
	const char *sandbox, *secret;
	struct listing listing;

	struct timestamp since;
	int dir;
	struct list done; /* the rotated files that have been read */
	int current;	  /* what was the current file when it was opened, or -1 */
	struct buf pending;
};

#define FIELD(member) offsetof(struct reader, member)

static const struct option_spec specs[] = {
	{ 'f', "follow", NULL, set_flag, FIELD(follow), "go on printing" },
	{ 0, "since", "DURATION", set_duration, FIELD(since_ms), "only what is that recent" },
	{ 0, "scope", "PATH", set_scope, FIELD(scope), "only about this scope and those below" },
	{ 0, "sandbox", "SANDBOX", set_text, FIELD(sandbox),
	  "only about this sandbox, which may be gone" },
	{ 0, "secret", "NAME", set_text, FIELD(secret), "only about this secret" },
	{ 0 },
};

static bool is_about_sandbox(const struct json *record, const char *reference)
{
	const char *name = json_string(record, "name", ""),
		   *scope = json_string(record, "scope", "");
	autofree char *full = format_string("%s/%s", same(scope, "/") ? "" : scope, name);

	return same(reference, name) || (*name && same(reference, full)) ||
	       (strlen(reference) >= SHORTEST_ENDING &&
		ends_with(json_string(record, "sandbox", ""), reference));
}

static bool is_about_secret(const struct json *record, const char *name)
{
	autolist struct list given = { 0 };

	json_list(record, "secrets", &given);
	return same(json_string(record, "secret", ""), name) || list_has(&given, name);
}

static bool matches(const struct reader *reader, const struct json *record)
{
	return strcmp(json_string(record, "time", ""), reader->since.text) >= 0 &&
	       scope_contains(&reader->scope, json_string(record, "scope", "/")) &&
	       (!reader->sandbox || is_about_sandbox(record, reader->sandbox)) &&
	       (!reader->secret || is_about_secret(record, reader->secret));
}

static int read_to_end(struct reader *reader, int file, struct error *err)
{
	ssize_t got;

	while ((got = buf_read(&reader->pending, file, 64 << 10)) > 0)
		for (struct json *record; (record = json_next_line(&reader->pending));
		     json_release(&record))
			if (matches(reader, record))
				listing_add(&reader->listing, record);
	return got < 0 ? fail_errno(err, "read the audit log") : 0;
}

static int read_rotated(struct reader *reader, const char *name, struct error *err)
{
	autoclose int file = file_is(reader->dir, name, reader->current)
				     ? take_fd(&reader->current)
				     : file_open(reader->dir, name, O_RDONLY, err);

	list_add(&reader->done, name);
	if (file < 0)
		return err->cause == ENOENT ? 0 : -1;

	/* Its name is a time after all of its records. */
	const int result =
		strcmp(name, reader->since.text) < 0 ? 0 : read_to_end(reader, file, err);

	buf_free(&reader->pending);
	return result;
}

/* Reads what is new, in order, however many rotations there have been. */
static int catch_up(struct reader *reader, struct error *err)
{
	/* Opened before the listing, so that no file can be rotated unseen between the two. */
	autoclose int latest = file_open(reader->dir, AUDIT_CURRENT, O_RDONLY, NULL);
	autolist struct list names = { 0 };

	if (dir_list(reader->dir, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if (!ends_with(name, "Z" AUDIT_SUFFIX) || list_has(&reader->done, name))
			continue;
		if (file_is(reader->dir, name, latest))
			close_fd(&latest);
		if (read_rotated(reader, name, err) < 0)
			return -1;
	}
	if (reader->current < 0)
		reader->current = take_fd(&latest);
	return reader->current < 0 ? 0 : read_to_end(reader, reader->current, err);
}

int main(int argc, char **argv)
{
	static struct reader
		reader = { .current = -1,
			   .listing = {
				   .known =
					   "time,action,actor,scope,sandbox,name,secret,secret_scope,secrets,host,port,"
					   "method,path,outcome,detail",
				   .usual =
					   "time,action,actor,scope,sandbox,secret,host,method,path,outcome,detail",
			   } };
	const struct tool tool = {
		.name = "space-audit",
		.operands = "",
		.summary = "Print who did what, and every use of a secret, oldest first.",
		.example = "space-audit --since 1d --secret API_KEY",
		.groups = { { specs, &reader }, { listing_options, &reader.listing } },
	};
	autostore struct store store = { 0 };
	struct error err;

	tool_start(&tool, argc, argv);
	reader.listing.streaming = reader.follow;
	listing_begin(&reader.listing);
	if (reader.since_ms)
		reader.since = timestamp_of(realtime_ms() - reader.since_ms);
	reader.dir = store_open(&store, NULL, &err) < 0 ? -1 : dir_open(store.dir, AUDIT_DIR, &err);
	if (reader.dir < 0 || privilege_drop_capabilities(&err) < 0)
		return tool_report(&err);
	/* Waiting on stdout notices a reader that has gone. */
	do {
		if (catch_up(&reader, &err) < 0)
			return tool_report(&err);
	} while (reader.follow && fflush(stdout) == 0 &&
		 poll(&(struct pollfd){ .fd = 1 }, 1, FOLLOW_MS) == 0);
	listing_end(&reader.listing);
	return tool_finish(0);
}
