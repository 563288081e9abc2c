/* Accounts, read straight from /etc: a static program has no name service. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define MAX_GROUPS 256

/* The strings last until the next look-up. */
struct account {
	const char *name, *home, *shell;
	uid_t uid;
	gid_t gid;
	gid_t groups[MAX_GROUPS];
	size_t group_count;
};

/* SPEC is USER or USER:GROUP, each a name or a number. Numbers and root need no entry. */
int account_find(const char *spec, struct account *account, struct error *err);

/* NULL for a number with no entry. A name lasts until the next call of the same function. */
const char *account_user_name(uid_t uid);
const char *account_group_name(gid_t gid);
