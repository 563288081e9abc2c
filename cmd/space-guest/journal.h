/* The paths that have changed, and how and when. Past its limits, the stalest are dropped. */
#pragma once

#include <sys/queue.h>

#include "guest/protocol.h"
#include "guest/service.h"

/* Changes are numbered from 1. */
struct moment {
	uint64_t number, time_ns;
};

struct journal {
	void *by_path; /* for tsearch(3) */
	TAILQ_HEAD(, record) by_age;
	size_t count, bytes;
	uint64_t began_ns, changes;
	struct moment loss; /* the latest change that is missing */
};

void journal_begin(struct journal *journal);
/* The first ROOT_SIZE bytes of PATH are its root. */
void journal_note(struct journal *journal, enum change change, const char *path, size_t root_size);
/* Some change may just have been missed. */
void journal_note_loss(struct journal *journal);

/*
 * Appends the frames that answer a QUESTION, as for SERVICE_CHANGES. With BLIND, some changes go
 * unseen all the time.
 */
void journal_answer(const struct journal *journal, const struct frame *question, bool blind,
		    struct buf *out);
