#include "sandbox/start_failure.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/runtime_dir.h"
#include "store/tenant.h"
#include "json/build.h"

#define FAILURES_DIR "start-failures"

static char *file_name(const struct store *store, const struct scope *scope)
{
	const struct scope tenant = tenant_find(store, scope);

	return scoped_name("tenant", &tenant);
}

static int open_failures(const struct store *store)
{
	autofree char *path = runtime_dir_path(store, FAILURES_DIR);

	return dir_create(AT_FDCWD, path, 0700, NULL) < 0 ? -1 : dir_open(AT_FDCWD, path, NULL);
}

void start_failure_record(const struct store *store, const struct scope *scope, const char *base,
			  const struct error *failure)
{
	autoclose int dir = open_failures(store);
	autofree char *name = file_name(store, scope);
	autojson struct json *record =
		OBJECT({ "base", json_of_string(base) }, { "at", json_of_time(realtime_ms()) },
		       { "message", json_of_string(failure->text) });

	json_save(dir, name, record, UNSYNCED, &(struct error){ 0 });
}

int start_failure_check(const struct store *store, const struct scope *scope, const char *base,
			uint64_t since_ms, struct error *err)
{
	autoclose int dir = open_failures(store);
	autofree char *name = file_name(store, scope);
	autojson struct json *record = json_load(dir, name, &(struct error){ 0 });

	if (!same(json_string(record, "base", ""), base) || json_time(record, "at") <= since_ms)
		return 0;
	return fail_with_reason(err, REASON_START_FAILED, STATUS_FAILED, "%s",
				json_string(record, "message", ""));
}
