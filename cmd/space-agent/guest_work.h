/*
 * Brings commits from a guest into a repository on the host. Everything from the guest is hostile:
 * its git is never run as a server, and no object enters the repository before git has checked it,
 * with limited memory and CPU time.
 */
#pragma once

#include "attempt.h"

#define MAX_WORK_ITEMS 64

/* What the guest says that it has. For a submodule that it has removed, that is nothing. */
struct guest_work {
	/* Parallel lists. The first suffix is empty, and is for the guest's HEAD with its changes.
	 */
	struct list commits, suffixes;
	char *left_out; /* something that git could not record, or null */
};

#define autoguestwork CLEANUP(guest_work_free)

int guest_work_list(const struct attempt *attempt, const struct repository *repository,
		    struct guest_work *work, struct error *err);
void guest_work_free(struct guest_work *work);

/* Adds the objects of the commits to the repository, and changes no ref. */
int guest_work_fetch(const struct attempt *attempt, const struct repository *repository,
		     const struct guest_work *work, struct error *err);

/* For the field `prepare` of struct child_options, when git reads what a guest has made. */
void limit_resources(void);
