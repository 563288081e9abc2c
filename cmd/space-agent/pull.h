/* Turns the work in a guest into branches on the host, in the repository and in its submodules. */
#pragma once

#include <stdio.h>

#include "attempt.h"

/* Prints a summary of each branch to SUMMARY, which is a standard stream. */
int pull_work(const struct attempt *attempt, FILE *summary, struct error *err);
/* Fails with STATUS_CONFLICT if the guest has work that has never been pulled. */
int pull_check_complete(const struct attempt *attempt, struct error *err);
/* Removes the refs that keep the sandbox's state. The branches stay. */
void pull_forget(const struct attempt *attempt);
/* Fails if a new attempt could not have its branch, because that branch has unmerged work. */
int pull_check_branch_free(const struct attempt *attempt, struct error *err);
