#include "account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

static void close_stream(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}

static bool parse_id(const char *text, uint32_t *id)
{
	uint64_t number;

	if (parse_number(same(text, "root") ? "0" : text, 0, UINT32_MAX - 1, &number, NULL) < 0)
		return false;
	*id = (uint32_t)number;
	return true;
}

static bool find_user(const char *user, struct account *account)
{
	CLEANUP(close_stream) FILE *file = fopen("/etc/passwd", "re");
	const bool numeric = parse_id(user, &account->uid);
	const struct passwd *entry;

	while (file && (entry = fgetpwent(file))) {
		if (numeric ? entry->pw_uid != account->uid : !same(entry->pw_name, user))
			continue;
		account->name = entry->pw_name;
		account->uid = entry->pw_uid;
		account->gid = entry->pw_gid;
		account->home = *entry->pw_dir ? entry->pw_dir : account->home;
		account->shell = *entry->pw_shell ? entry->pw_shell : account->shell;
		return true;
	}
	account->gid = account->uid;
	return numeric;
}

/*
 * With a GROUP, that is the account's only group. Without one, the account also gets every group
 * that lists the user as a member.
 */
static bool find_groups(const char *group, struct account *account)
{
	CLEANUP(close_stream) FILE *file = fopen("/etc/group", "re");
	const struct group *entry;

	while (file && (entry = fgetgrent(file))) {
		if (group && same(entry->gr_name, group)) {
			account->gid = entry->gr_gid;
			return true;
		}
		for (char *const *member = entry->gr_mem; !group && account->name && *member;
		     member++)
			if (same(*member, account->name) && account->group_count < MAX_GROUPS)
				account->groups[account->group_count++] = entry->gr_gid;
	}
	return !group || parse_id(group, &account->gid);
}

int account_find(const char *spec, struct account *account, struct error *err)
{
	const char *colon = strchr(spec, ':');
	autofree char *user = copy_bytes(spec, strcspn(spec, ":"));

	*account = (struct account){ .home = "/", .shell = "/bin/sh" };
	if (!find_user(user, account))
		return fail_with_reason(err, REASON_NO_SUCH_USER, STATUS_CANNOT_RUN,
					"no user '%s' in the sandbox", user);
	if (!find_groups(colon ? colon + 1 : NULL, account))
		return fail(err, STATUS_CANNOT_RUN, "no group '%s' in the sandbox", colon + 1);
	return 0;
}

/* Caches the latest look-up, because the files of a tree mostly have the same owner. */
struct name_cache {
	uint32_t id;
	char *name;
};

static bool cache_lookup(struct name_cache *name_cache, uint32_t id)
{
	if (name_cache->id == id && name_cache->name)
		return true;
	free(name_cache->name);
	*name_cache = (struct name_cache){ id, NULL };
	return false;
}

const char *account_user_name(uid_t uid)
{
	static struct name_cache name_cache;
	CLEANUP(close_stream)
	FILE *file = cache_lookup(&name_cache, uid) ? NULL : fopen("/etc/passwd", "re");

	for (const struct passwd *entry; file && !name_cache.name && (entry = fgetpwent(file));)
		name_cache.name = entry->pw_uid == uid ? copy_string(entry->pw_name) : NULL;
	return name_cache.name;
}

const char *account_group_name(gid_t gid)
{
	static struct name_cache name_cache;
	CLEANUP(close_stream)
	FILE *file = cache_lookup(&name_cache, gid) ? NULL : fopen("/etc/group", "re");

	for (const struct group *entry; file && !name_cache.name && (entry = fgetgrent(file));)
		name_cache.name = entry->gr_gid == gid ? copy_string(entry->gr_name) : NULL;
	return name_cache.name;
}
