#include "store/audit.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "store/caller.h"

#define UNWRITABLE "the audit log cannot be written"
#define ROTATION_SIZE (16 * MIB)

static char actor[MAX_ACTOR + 1];

void audit_act_as(const char *name)
{
	snprintf(actor, sizeof actor, "%s", name);
}

const char *audit_actor(void)
{
	const char *sudoer = getenv("SUDO_USER");
	uint64_t uid;

	if (*actor)
		return actor;

	autofree char *login = file_value(AT_FDCWD, "/proc/self/loginuid");

	if (caller_actor()) {
		audit_act_as(caller_actor());
	} else if (sudoer && *sudoer) {
		audit_act_as(sudoer);
	} else if (login && parse_number(login, 1, UINT32_MAX - 1, &uid, NULL) == 0) {
		const struct passwd *account = getpwuid((uid_t)uid);

		audit_act_as(account ? account->pw_name : login);
	} else {
		audit_act_as("root");
	}
	return actor;
}

struct json *audit_record(const char *action, const char *scope, const char *sandbox,
			  const char *secret)
{
	struct json *record = json_new(JSON_OBJECT);

	json_add_string(record, "time", timestamp_now().text);
	json_add_string(record, "action", action);
	json_add_string(record, "actor", audit_actor());
	json_add_string(record, "scope", scope);
	json_add_optional(record, "sandbox", sandbox);
	json_add_optional(record, "secret", secret);
	return record;
}

/* The shared lock keeps it from being renamed until it is closed. */
static int open_current(const struct store *store, struct error *err)
{
	for (;;) {
		autoclose int log = file_open(store->dir, AUDIT_CURRENT_PATH,
					      O_WRONLY | O_CREAT | O_APPEND, err);

		if (log < 0)
			return -1;
		if (flock(log, LOCK_SH) < 0)
			return fail_errno(err, "lock " AUDIT_CURRENT_PATH);
		if (file_is(store->dir, AUDIT_CURRENT_PATH, log))
			return take_fd(&log);
	}
}

/* Or else the next record would be glued to half of ours. Spaces before a record are still JSON. */
static void blank_out(int log, size_t size)
{
	autofree char *spaces = memset(allocate(size), ' ', size);
	const off_t end = lseek(log, 0, SEEK_CUR);

	if (fcntl(log, F_SETFL, 0) == 0)
		pwrite_all(log, spaces, size, (uint64_t)end - size);
}

/*
 * If others are writing, a later one of them will do it. The file is synced first, because
 * audit_sync() will not find it afterwards.
 */
static void rotate(const struct store *store, int log)
{
	if (flock(log, LOCK_EX | LOCK_NB) < 0 || !file_is(store->dir, AUDIT_CURRENT_PATH, log) ||
	    fdatasync(log) < 0)
		return;

	autofree char *name = format_string(AUDIT_DIR "/%s" AUDIT_SUFFIX, timestamp_now().text);

	renameat2(store->dir, AUDIT_CURRENT_PATH, store->dir, name, RENAME_NOREPLACE);
}

int audit_append(const struct store *store, const struct json *record, struct error *err)
{
	autoclose int log = open_current(store, err);
	autobuf struct buf line = { 0 };

	if (log < 0)
		return fail_in(err, UNWRITABLE);
	json_write(&line, record);
	buf_add_string(&line, "\n");

	/* One write, so that no other's comes between its parts. */
	const ssize_t written = write(log, line.data, line.size);

	if (written > 0 && (size_t)written < line.size) {
		blank_out(log, (size_t)written);
		errno = ENOSPC;
	}
	if ((size_t)written != line.size)
		return fail_errno(err, UNWRITABLE);
	if ((uint64_t)lseek(log, 0, SEEK_CUR) >= ROTATION_SIZE)
		rotate(store, log);
	return 0;
}

/* On btrfs, syncing a new file also syncs its name, and the rename that has freed that name. */
int audit_sync(const struct store *store, struct error *err)
{
	autoclose int log = open_current(store, err);

	if (log < 0)
		return fail_in(err, UNWRITABLE);
	return fdatasync(log) < 0 ? fail_errno(err, UNWRITABLE) : 0;
}

int audit_write(const struct store *store, const struct json *record, struct error *err)
{
	return audit_append(store, record, err) < 0 ? -1 : audit_sync(store, err);
}
