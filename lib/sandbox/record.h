/* What a sandbox is: sandboxes/ID/sandbox.json. */
#pragma once

#include "base/id.h"
#include "base/units.h"
#include "store/digest.h"
#include "store/machine.h"
#include "store/scope.h"

#define SANDBOX_ID_PREFIX "sbx_"
#define RECORD_FILE "sandbox.json"
#define MAX_NAME 63

struct resources {
	uint64_t cpus, memory_bytes, disk_bytes;
};

struct sandbox {
	char id[ID_SIZE];
	char name[MAX_NAME + 1]; /* or empty */
	struct scope scope;
	char created_at[32];
	char template[400];
	char digest[DIGEST_SIZE];
	struct resources resources;
	struct machine machine;
	struct list env, labels;
	struct list secrets;  /* the names of those that it may use */
	char *user, *workdir; /* the template's, or null */
	struct buf policy;    /* the file that a new one starts with, if any; never loaded */
	bool ephemeral;	      /* it lasts only as long as the process that made it */
};

#define autosandbox CLEANUP(sandbox_free)

void sandbox_free(struct sandbox *sandbox);
int sandbox_load(int dir, struct sandbox *sandbox, struct error *err);
int sandbox_save(int dir, const struct sandbox *sandbox, struct error *err);

/* The members that are the same in the record and in what the tools print. */
void sandbox_add_basics(const struct sandbox *sandbox, struct json *object);

/* Returns a record for the audit log to add to; and writes one with at most a DETAIL. */
struct json *sandbox_audit_record(const struct sandbox *sandbox, const char *action,
				  const char *secret);
int sandbox_audit(const struct store *store, const struct sandbox *sandbox, const char *action,
		  const char *detail, struct error *err);

/* Its name if that is a valid host name, and otherwise one made from its ID. */
char *sandbox_hostname(const struct sandbox *sandbox);
char *gateway_cgroup_name(const char *id); /* its VMM's is the ID itself */
char *sandbox_path(const char *id);	   /* relative to the store */
