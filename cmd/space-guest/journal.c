#include "journal.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct record {
	char *path;
	size_t root_size;
	struct moment latest[CHANGES]; /* of each kind */
	struct moment last;
	TAILQ_ENTRY(record) link;
};

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct record *)a)->path, ((const struct record *)b)->path);
}

void journal_begin(struct journal *journal)
{
	*journal = (struct journal){ .began_ns = realtime_ns() };
	TAILQ_INIT(&journal->by_age);
}

static struct moment next_moment(struct journal *journal)
{
	return (struct moment){ ++journal->changes, realtime_ns() };
}

static void drop_stalest(struct journal *journal)
{
	struct record *record = TAILQ_FIRST(&journal->by_age);

	if (record->last.number > journal->loss.number)
		journal->loss = record->last;
	TAILQ_REMOVE(&journal->by_age, record, link);
	tdelete(record, &journal->by_path, compare);
	journal->count--;
	journal->bytes -= strlen(record->path);
	free(record->path);
	free(record);
}

void journal_note(struct journal *journal, enum change change, const char *path, size_t root_size)
{
	struct record *const *found =
		tfind(&(struct record){ .path = (char *)path }, &journal->by_path, compare);
	struct record *record = found ? *found : allocate(sizeof *record);

	if (found) {
		TAILQ_REMOVE(&journal->by_age, record, link);
	} else {
		*record = (struct record){ .path = copy_string(path), .root_size = root_size };
		if (!tsearch(record, &journal->by_path, compare))
			abort();
		journal->count++;
		journal->bytes += strlen(path);
	}
	record->last = record->latest[change] = next_moment(journal);
	TAILQ_INSERT_TAIL(&journal->by_age, record, link);
	while (journal->count > MAX_TRACKED_PATHS || journal->bytes > MAX_TRACKED_BYTES)
		drop_stalest(journal);
}

void journal_note_loss(struct journal *journal)
{
	journal->loss = next_moment(journal);
}

static bool is_since(struct moment moment, struct moment since)
{
	return moment.number > since.number && moment.time_ns >= since.time_ns;
}

static void add_record(const struct record *record, struct moment since, struct buf *out)
{
	uint64_t kinds = 0;

	for (enum change i = 0; i < CHANGES; i++)
		kinds |= (uint64_t)is_since(record->latest[i], since) << i;
	if (!kinds)
		return;

	const size_t begun = frame_begin(out, FRAME_EVENT);

	field_add_string(out, FIELD_NAME, record->path);
	field_add_number(out, FIELD_SIZE, record->root_size);
	field_add_number(out, FIELD_FLAGS, kinds);
	field_add_number(out, FIELD_TIME, record->last.time_ns);
	frame_end(out, begun);
}

void journal_answer(const struct journal *journal, const struct frame *question, bool blind,
		    struct buf *out)
{
	const uint64_t began = field_number(question, FIELD_ID);
	const uint64_t had = field_number(question, FIELD_COUNT);
	/* The cursor of an earlier tracker, or from before a rollback. */
	const bool foreign = (began && began != journal->began_ns) || had > journal->changes;
	const struct moment since = { foreign ? 0 : had, field_number(question, FIELD_TIME) };
	const size_t begun = frame_begin(out, FRAME_TRACKER);
	const struct record *record;

	field_add_number(out, FIELD_ID, journal->began_ns);
	field_add_number(out, FIELD_COUNT, journal->changes);
	field_add_number(out, FIELD_TIME,
			 journal->loss.number ? journal->loss.time_ns : journal->began_ns);
	field_add_number(out, FIELD_FLAGS, blind || foreign || is_since(journal->loss, since));
	frame_end(out, begun);
	TAILQ_FOREACH(record, &journal->by_age, link)
	add_record(record, since, out);
}
