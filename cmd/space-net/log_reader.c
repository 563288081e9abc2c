#include "log_reader.h"

#include <poll.h>
#include <stdio.h>

#include "ipc/gateway.h"
#include "ipc/supervisor.h"
#include "jail/privilege.h"
#include "layout/layout.h"

#define FOLLOW_MS 200

struct reader {
	int dir, file;
	struct buf pending;
	record_function *handle;
	void *context;
};

static void read_to_end(struct reader *reader)
{
	struct buf *pending = &reader->pending;

	while (reader->file >= 0 && buf_read(pending, reader->file, 64 << 10) > 0)
		for (struct json *record; (record = json_next_line(pending)); json_free(&record))
			reader->handle(record, reader->context);
}

/* Reads the new records, following a rotation of the log. */
static void read_new_records(struct reader *reader)
{
	const bool current = file_matches_fd(reader->dir, EGRESS_LOG_FILE, reader->file);
	autoclose int latest =
		current ? -1 : file_open(reader->dir, EGRESS_LOG_FILE, O_RDONLY, NULL);

	read_to_end(reader);
	if (latest < 0)
		return;
	close_fd(&reader->file);
	reader->file = take_fd(&latest);
	read_to_end(reader);
}

int log_read(const struct job *job, record_function *handle, void *context, struct error *err)
{
	static bool has_dropped;
	autojson struct json *request = supervisor_new_request("flush");
	struct reader reader = { .dir = job->dir, .handle = handle, .context = context };

	/* If there is no supervisor, there is nothing to flush. */
	supervisor_ask(job->dir, request, -1, err);
	/* Dropping capabilities needs one, so it cannot be repeated. */
	if (!has_dropped && privilege_drop_capabilities(err) < 0)
		return -1;
	has_dropped = true;
	reader.file = file_open(job->dir, EGRESS_LOG_FILE OLDER_LOG_SUFFIX, O_RDONLY, NULL);
	read_new_records(&reader);
	while (job->follow && fflush(stdout) == 0 && file_exists(job->dir, SANDBOX_RECORD_FILE)) {
		/* Polling stdout detects that its reader has exited. */
		if (poll(&(struct pollfd){ .fd = 1 }, 1, FOLLOW_MS) > 0)
			break;
		read_new_records(&reader);
	}
	close_fd(&reader.file);
	buf_free(&reader.pending);
	return 0;
}
