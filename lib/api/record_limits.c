/*
 * Counting a tenant's records for each request would take too long. A file in the runtime directory
 * therefore holds an estimate: the last count plus everything admitted since. The records are
 * counted again only when the estimate reaches a limit or is an hour old.
 */
#include "api/record_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "api/operation.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/runtime_dir.h"
#include "store/tenant.h"

#define ESTIMATE_TTL SECONDS(3600)
/* An operation or a session, and its idempotency key. */
#define RECORDS_PER_REQUEST 2
/*
 * For a client that keeps sending requests over a limit, at most a tenth of the time is spent on
 * recounting.
 */
#define RECOUNT_PAUSE_FACTOR 10
#define PARALLEL_ADMISSIONS (MAX_PENDING_OPERATIONS / 4)

struct estimate {
	struct api_record_usage usage;
	uint64_t counted_at;
	uint64_t no_recount_before; /* set only while the limit is reached */
	uint64_t reserve_used;
};

struct account {
	struct scope tenant;
	uint64_t max_records;
	int file; /* the locked file that holds the estimate */
	struct estimate estimate;
};

static void add_directories(const struct store *store, const struct scope *tenant,
			    struct list *directories)
{
	autolist struct list within = { 0 };
	struct scope scope;

	api_record_dirs_within(store, tenant, &within);
	items_each(directory, within.items, within.count)
		if (api_record_parse_scope_dir(*directory, &scope) &&
		    tenant_owns(store, tenant, &scope))
			list_add(directories, *directory);
}

static int account_open(const struct store *store, struct account *account, struct error *err)
{
	autofree char *name = scoped_name("tenant", &account->tenant);
	autofree char *path = format_string("api-usage/%s", name);

	account->file = runtime_dir_open_file(store, path, err);
	if (account->file < 0)
		return -1;
	if (flock(account->file, LOCK_EX) < 0 ||
	    pread(account->file, &account->estimate, sizeof account->estimate, 0) < 0)
		return fail_errno(err, "cannot read %s", path);
	return 0;
}

static void account_close(struct account *account)
{
	if (account->file >= 0)
		pwrite_all(account->file, &account->estimate, sizeof account->estimate, 0);
	close_fd(&account->file);
}

static int check_limits(const struct account *account, const struct api_record_usage *more,
			struct error *err)
{
	const struct api_record_usage *usage = &account->estimate.usage;

	if (usage->records + more->records > account->max_records)
		return fail_with_cause(err, EDQUOT, STATUS_NO_CAPACITY,
				       "the request would exceed the limit of %" PRIu64
				       " API records for the scope %s; delete sandboxes that have "
				       "sessions, or wait for records to expire after 24 hours",
				       account->max_records, scope_text(&account->tenant));
	if (more->large_bytes && usage->large_bytes + more->large_bytes > MAX_LARGE_RECORD_BYTES)
		return fail_with_cause(
			err, EDQUOT, STATUS_NO_CAPACITY,
			"the request would exceed the limit of %s of large API records for "
			"the scope %s; attach to the commands that have not started, "
			"revoke their sessions or delete their sandboxes",
			format_size(MAX_LARGE_RECORD_BYTES).text, scope_text(&account->tenant));
	return 0;
}

static int account_check(const struct store *store, struct account *account,
			 const struct api_record_usage *more, struct error *err)
{
	struct estimate *estimate = &account->estimate;
	const uint64_t started_at = realtime_ms();
	const bool is_recent = started_at - estimate->counted_at < ESTIMATE_TTL;
	autolist struct list directories = { 0 };

	if (is_recent &&
	    (check_limits(account, more, NULL) == 0 || started_at < estimate->no_recount_before))
		return check_limits(account, more, err);
	/* Records left by space 0.1.0 count against no tenant, but must expire too. */
	if (!is_recent)
		api_records_prune_directory(store, API_RECORDS_DIR,
					    &(struct api_record_usage){ 0 });
	estimate->usage = (struct api_record_usage){ 0 };
	add_directories(store, &account->tenant, &directories);
	items_each(directory, directories.items, directories.count)
		api_records_prune_directory(store, *directory, &estimate->usage);
	estimate->counted_at = realtime_ms();

	const int result = check_limits(account, more, err);

	estimate->no_recount_before =
		result < 0 ? started_at + RECOUNT_PAUSE_FACTOR * (estimate->counted_at - started_at)
			   : 0;
	return result;
}

int record_limits_admit(const struct store *store, const struct scope *scope, uint64_t max_records,
			enum record_priority priority, uint64_t bytes, struct error *err)
{
	CLEANUP(account_close)
	struct account account = { tenant_find(store, scope), max_records, .file = -1 };
	struct estimate *estimate = &account.estimate;
	const struct api_record_usage more = { RECORDS_PER_REQUEST,
					       bytes > SMALL_API_RECORD_BYTES ? bytes : 0 };
	/* This check can wait for the disk, so it is done before taking the lock. */
	const bool has_free_space = priority == RECORD_REMOVES_SANDBOX ||
				    require_free_space_for(store, scope, bytes, err) == 0;

	if (account_open(store, &account, err) < 0)
		return priority == RECORD_REMOVES_SANDBOX ? 0 : -1;
	if (priority != RECORD_REMOVES_SANDBOX) {
		if (has_free_space && account_check(store, &account, &more, err) == 0)
			estimate->reserve_used = 0;
		else if (priority == RECORD_FREES_RESOURCE && !more.large_bytes &&
			 estimate->reserve_used < RESERVED_REQUESTS)
			estimate->reserve_used++;
		else
			return -1;
	}
	estimate->usage.records += more.records;
	estimate->usage.large_bytes += more.large_bytes;
	return 0;
}

static bool has_too_many_pending(const struct store *store, const struct scope *tenant)
{
	autolist struct list directories = { 0 };
	autolist struct list ids = { 0 };
	autolist struct list own = { 0 };
	autooperation struct operation operation = { 0 };
	struct error ignored;
	size_t unfinished = 0;

	operations_pending(store, NULL, &ids);
	add_directories(store, tenant, &directories);
	items_each(id, ids.items, ids.count)
		if (api_record_exists(store, &directories, *id))
			list_add(&own, *id);
	if (own.count < MAX_PENDING_OPERATIONS)
		return false;
	/* Loading an abandoned operation ends it, so that it no longer counts. */
	items_each(id, own.items, own.count)
		unfinished +=
			operation_load_and_start(store, &(struct api_caller){ .scope = *tenant },
						 *id, &operation, NULL, &ignored) == 0 &&
			!operation.completed_at;
	return unfinished >= MAX_PENDING_OPERATIONS;
}

/*
 * Far from the limit, each request locks one byte of the file, so that several requests can write
 * their records in parallel. Near the limit, a request locks all the bytes, and so counts every
 * operation that was admitted before it.
 */
int record_limits_admit_operation(const struct store *store, const struct scope *scope, int *lock,
				  struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);
	autofree char *name = scoped_name("pending", &tenant);
	autofree char *path = format_string("api-usage/%s", name);
	autolist struct list ids = { 0 };
	off_t byte = 0;

	*lock = runtime_dir_open_file(store, path, err);
	if (*lock < 0)
		return -1;
	while (byte < PARALLEL_ADMISSIONS && range_try_lock(*lock, LOCK_BYTE(byte), F_WRLCK) < 0)
		byte++;
	operations_pending(store, NULL, &ids);
	if (byte < PARALLEL_ADMISSIONS && ids.count + PARALLEL_ADMISSIONS < MAX_PENDING_OPERATIONS)
		return 0;
	if (range_lock(*lock, LOCK_WHOLE_FILE, F_UNLCK) < 0 ||
	    range_lock(*lock, LOCK_WHOLE_FILE, F_WRLCK) < 0)
		return fail_errno(err, "cannot lock %s", path);
	if (has_too_many_pending(store, &tenant))
		return fail_with_cause(
			err, EBUSY, STATUS_NO_CAPACITY,
			"the request would exceed the limit of %d unfinished operations for "
			"the scope %s; wait for an operation to finish",
			MAX_PENDING_OPERATIONS, scope_text(&tenant));
	return 0;
}
