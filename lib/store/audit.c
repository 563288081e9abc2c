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
#include "base/text.h"
#include "base/units.h"
#include "store/audit_retention.h"
#include "store/caller.h"

#define UNWRITABLE "cannot write the audit log"
/* A size budget is checked each time that one of its files grows by this many bytes. */
#define CHECK_STEP (4 * KIB)

static char actor[MAX_ACTOR + 1];

void audit_set_actor(const char *name)
{
	snprintf(actor, sizeof actor, "%s", name);
}

const char *audit_actor(void)
{
	const char *sudoer = getenv("SUDO_USER");
	uint64_t uid;

	if (*actor)
		return actor;

	autofree char *login = file_read_value(AT_FDCWD, "/proc/self/loginuid");

	if (caller_actor()) {
		audit_set_actor(caller_actor());
	} else if (sudoer && *sudoer) {
		audit_set_actor(sudoer);
	} else if (login && parse_number(login, 1, UINT32_MAX - 1, &uid, NULL) == 0) {
		const struct passwd *account = getpwuid((uid_t)uid);

		audit_set_actor(account ? account->pw_name : login);
	} else {
		audit_set_actor("root");
	}
	return actor;
}

struct json *audit_record_new(const char *action, const char *scope, const char *sandbox,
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

/*
 * Opens the current file with a shared lock, which prevents rotation until the file is closed.
 * Retries if the file was rotated between the open and the lock.
 */
static int open_current(const struct store *store, const char *path, struct error *err)
{
	for (;;) {
		autoclose int log = file_open(store->dir, path, O_WRONLY | O_CREAT | O_APPEND, err);

		if (log < 0)
			return -1;
		if (flock(log, LOCK_SH) < 0)
			return fail_errno(err, "cannot lock %s", path);
		if (file_matches_fd(store->dir, path, log))
			return take_fd(&log);
	}
}

/*
 * Overwrites a partly written record with spaces. Otherwise the next record would be joined to the
 * fragment, whereas a record with leading spaces is still valid JSON.
 */
static void blank_partial_record(int log, size_t size)
{
	autofree char *spaces = memset(allocate(size), ' ', size);
	const off_t end = lseek(log, 0, SEEK_CUR);

	if (fcntl(log, F_SETFL, 0) == 0)
		pwrite_all(log, spaces, size, (uint64_t)end - size);
}

static enum audit_kind kind_of(const struct json *record)
{
	return same(json_string(record, "action", ""), "secret.use") ||
			       same(json_string(record, "actor", ""), AUDIT_PREVIEW_ACTOR)
		       ? AUDIT_USES
		       : AUDIT_ACTIONS;
}

static int choose_file(const struct store *store, const struct json *record,
		       struct audit_receipt *receipt, struct error *err)
{
	struct scope scope;

	if (scope_parse(json_string(record, "scope", "/"), &scope, err) < 0 ||
	    audit_log_choose(store, &scope, &receipt->log, err) < 0)
		return -1;
	receipt->kind = kind_of(record);

	autofree char *path =
		audit_log_path(&receipt->log, audit_file_names[receipt->kind].current);

	COPY_INTO(receipt->path, path);
	return 0;
}

int audit_append(const struct store *store, const struct json *record,
		 struct audit_receipt *receipt, struct error *err)
{
	autobuf struct buf line = { 0 };

	/* Records that share a receipt use one file, even if the scope gets a budget meanwhile. */
	if (!*receipt->path && choose_file(store, record, receipt, err) < 0)
		return fail_context(err, UNWRITABLE);
	json_write(&line, record);
	buf_add_string(&line, "\n");

	autoclose int log = open_current(store, receipt->path, err);

	if (log < 0)
		return fail_context(err, UNWRITABLE);

	/* Use a single write(2), so that concurrent records cannot interleave. */
	const ssize_t written = write(log, line.data, line.size);

	if (written > 0 && (size_t)written < line.size) {
		blank_partial_record(log, (size_t)written);
		errno = ENOSPC;
	}
	if ((size_t)written != line.size)
		return fail_errno(err, UNWRITABLE);
	if ((uint64_t)lseek(log, 0, SEEK_CUR) % CHECK_STEP < line.size)
		receipt->check_size = true;
	return 0;
}

/* On btrfs, syncing a new file also syncs its name and the names of new parent directories. */
int audit_sync(const struct store *store, const struct audit_receipt *receipt, struct error *err)
{
	autoclose int log = file_open(store->dir, receipt->path, O_WRONLY, NULL);

	if (log < 0 ? errno != ENOENT : fdatasync(log) < 0)
		return fail_errno(err, UNWRITABLE);
	return 0;
}

void audit_apply_retention(const struct store *store, const struct audit_receipt *receipt)
{
	autosettings struct settings settings = { 0 };
	struct error ignored;

	/* If space.conf is invalid, delete nothing rather than guess at the intended limits. */
	if (!*receipt->path || settings_load(&settings, &ignored) < 0)
		return;
	if (receipt->check_size)
		audit_enforce_size(store, &settings, &receipt->log.budget, receipt->kind, &ignored);
	audit_enforce_age_if_due(store, &settings, &ignored);
}

int audit_write(const struct store *store, const struct json *record, struct error *err)
{
	struct audit_receipt receipt = { 0 };

	if (audit_append(store, record, &receipt, err) < 0 || audit_sync(store, &receipt, err) < 0)
		return -1;
	audit_apply_retention(store, &receipt);
	return 0;
}
