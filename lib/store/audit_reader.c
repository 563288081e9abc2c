#include "store/audit_reader.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define READ_SIZE (64 << 10)
/*
 * A file whose descriptor is above this number is closed after each read, so that any number of
 * logs can be merged without running out of descriptors.
 */
#define MAX_KEPT_FD 128

/*
 * The read position in the files of one kind in one log. A round is one call of
 * audit_reader_read_new().
 */
struct position {
	struct audit_log log;
	enum audit_kind kind;
	bool reads_drop_file; /* reads only the record of what retention has deleted */
	struct list done;     /* the rotated files that have been read completely */
	char *rotated;	      /* the name of the file being read, or null for the current file */
	uint64_t inode;	      /* identifies that file after it has been rotated */
	off_t offset;	      /* the bytes read from that file */
	int file;	      /* or -1 */
	bool caught_up;	      /* this round has reached the end of the current file */
	struct buf pending;   /* read but not yet parsed */
	struct json *next;    /* the next record to pass to the visitor */
};

static int compare_positions(const void *one, const void *other)
{
	const struct position *a = one, *b = other;
	const int budgets = strcmp(a->log.budget.path, b->log.budget.path);
	const int scopes = strcmp(a->log.scope.path, b->log.scope.path);

	if (a->reads_drop_file != b->reads_drop_file)
		return a->reads_drop_file ? -1 : 1;
	return scopes ? scopes : budgets ? budgets : (int)a->kind - (int)b->kind;
}

static void position_free(void *pointer)
{
	struct position *position = pointer;

	list_free(&position->done);
	free(position->rotated);
	close_fd(&position->file);
	buf_free(&position->pending);
	json_free(&position->next);
	free(position);
}

void audit_reader_free(struct audit_reader *reader)
{
	tdestroy(take(reader->positions), position_free);
}

static struct position *find_position(struct audit_reader *reader, const struct audit_log *log,
				      enum audit_kind kind, bool reads_drop_file)
{
	struct position *fresh = allocate(sizeof *fresh);

	*fresh = (struct position){
		.log = *log, .kind = kind, .reads_drop_file = reads_drop_file, .file = -1
	};

	struct position *found = *(struct position **)or_abort(
		tsearch(fresh, &reader->positions, compare_positions));

	if (found != fresh)
		free(fresh);
	return found;
}

/* Leaves *FILE at -1 if there is no such file. */
static int open_file(const struct audit_reader *reader, const struct position *position,
		     const char *name, int *file, struct error *err)
{
	autofree char *path = audit_log_path(&position->log, name);

	*file = file_open(reader->store->dir, path, O_RDONLY, err);
	return *file < 0 && err->cause != ENOENT ? -1 : 0;
}

static void finish_file(struct position *position)
{
	close_fd(&position->file);
	if (position->rotated)
		list_add(&position->done, position->rotated);
	else
		position->caught_up = true;
}

/* Opens the oldest rotated file that has not been read, or else the current file. */
static int open_next(const struct audit_reader *reader, struct position *position,
		     struct error *err)
{
	const struct audit_file_names *files = &audit_file_names[position->kind];
	const char *current = position->reads_drop_file ? files->dropped : files->current;
	autolist struct list names = { 0 };
	autoclose int latest = -1;

	/* Open the current file before listing, so that a rotation in between is not missed. */
	if (open_file(reader, position, current, &latest, err) < 0 ||
	    (!position->reads_drop_file &&
	     audit_list_rotated(reader->store, &position->log, position->kind, &names, err) < 0))
		return -1;
	free_pointer(&position->rotated);
	/* The time in a rotated file's name is later than all of its records. */
	for (size_t i = 0; i < names.count && !position->rotated; i++)
		if (strcmp(audit_rotation_time(names.items[i]), reader->since.text) >= 0 &&
		    !list_has(&position->done, names.items[i]))
			position->rotated = copy_string(names.items[i]);
	if (!position->rotated)
		position->file = take_fd(&latest);
	else if (open_file(reader, position, position->rotated, &position->file, err) < 0)
		return -1;
	if (position->file < 0) {
		finish_file(position);
	} else if (file_inode(position->file) != position->inode) {
		position->inode = file_inode(position->file);
		position->offset = 0;
		buf_free(&position->pending);
	}
	return 0;
}

static int read_more(struct position *position, struct error *err)
{
	const ssize_t got = pread(position->file, buf_reserve(&position->pending, READ_SIZE),
				  READ_SIZE, position->offset);

	if (got < 0)
		return fail_errno(err, "cannot read the audit log of scope %s",
				  scope_text(&position->log.scope));
	position->pending.size += (size_t)got;
	position->offset += got;
	if (got < READ_SIZE)
		finish_file(position);
	else if (position->file > MAX_KEPT_FD)
		close_fd(&position->file);
	return 0;
}

/* Sets position->next to the next record, or to null at the end of the current file. */
static int advance(const struct audit_reader *reader, struct position *position, struct error *err)
{
	json_free(&position->next);
	while (!(position->next = json_next_line(&position->pending))) {
		if (position->caught_up) {
			/* A line that is still being written is read again in the next round. */
			position->offset -= (off_t)position->pending.size;
			buf_free(&position->pending);
			return 0;
		}
		if ((position->file < 0 ? open_next(reader, position, err)
					: read_more(position, err)) < 0)
			return -1;
	}
	return 0;
}

static int compare_newest_first(const void *one, const void *other)
{
	const struct position *a = *(struct position *const *)one;
	const struct position *b = *(struct position *const *)other;
	const int times =
		strcmp(json_string(b->next, "time", ""), json_string(a->next, "time", ""));

	return times ? times : compare_positions(b, a);
}

/*
 * Moves the last of the COUNT positions, which has a new record, to its place in the otherwise
 * sorted QUEUE. The position with the oldest record ends up last.
 */
static void move_into_order(struct position **queue, size_t count)
{
	struct position *moved = queue[count - 1];
	size_t low = 0, high = count - 1;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (compare_newest_first(&queue[middle], &moved) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	memmove(queue + low + 1, queue + low, (count - 1 - low) * sizeof(struct position *));
	queue[low] = moved;
}

/* Adds POSITION to QUEUE and increments *COUNT, if the position has a new record. */
static int start_round(const struct audit_reader *reader, struct position *position,
		       struct position **queue, size_t *count, struct error *err)
{
	position->caught_up = false;
	if (advance(reader, position, err) < 0)
		return -1;
	if (position->next) {
		queue[(*count)++] = position;
		move_into_order(queue, *count);
	}
	return 0;
}

int audit_reader_read_new(struct audit_reader *reader, audit_visitor *visit, void *context,
			  struct error *err)
{
	autoauditlogs struct audit_logs logs = { 0 };
	size_t count = 0;

	if (audit_logs_for_scope(reader->store, &reader->scope, &logs, err) < 0)
		return -1;

	autofree struct position **queue =
		allocate(logs.count * AUDIT_KINDS * 2 * sizeof(struct position *));

	items_each(log, logs.items, logs.count) {
		for (enum audit_kind kind = 0; kind < AUDIT_KINDS; kind++) {
			/* The use records of "/" never concern another scope, and may be many. */
			if (kind == AUDIT_USES && !*log->scope.path && *reader->scope.path)
				continue;
			if (start_round(reader, find_position(reader, log, kind, true), queue,
					&count, err) < 0 ||
			    start_round(reader, find_position(reader, log, kind, false), queue,
					&count, err) < 0)
				return -1;
		}
	}
	while (count) {
		struct position *oldest = queue[count - 1];

		visit(oldest->next, &oldest->log, context);
		if (advance(reader, oldest, err) < 0)
			return -1;
		if (oldest->next)
			move_into_order(queue, count);
		else
			count--;
	}
	return 0;
}
