/*
 * The records of the template builds that API clients have asked for. space-store(5) lists their
 * fields. The records of a tenant share a directory, and are changed under a lock on it. Each build
 * that has started also has a log, with one JSON object in each line.
 */
#pragma once

#include "store/store.h"
#include "json/json.h"

#define MAX_BUILD_RECORDS 4096 /* for each tenant */

/* Opens the directory of the tenant that SCOPE belongs to, after creating it if it is missing. */
int build_records_open(const struct store *store, const struct scope *scope, struct error *err);
/* Fails with STATUS_NOT_FOUND if there is no such record. */
struct json *build_record_load(int dir, const char *id, struct error *err);
int build_record_save(int dir, const struct json *record, struct error *err);
/* Also removes the log. */
void build_record_remove(int dir, const char *id);
/* Adds the IDs of the records, oldest first. */
void build_records_list(int dir, struct list *ids);
/* Opens the build's log with these FLAGS of open(2). */
int build_log_open(int dir, const char *id, int flags, struct error *err);

/*
 * Removes the logs that are more than a day old, and the records of that age whose build has not
 * left a template release.
 */
void build_records_prune(const struct store *store);
