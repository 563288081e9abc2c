/* What a sandbox is: sandboxes/ID/sandbox.json. */
#pragma once

#include "base/id.h"
#include "base/units.h"
#include "store/digest.h"
#include "store/machine.h"

#define SANDBOX_ID_PREFIX "sbx_"
#define MAX_NAME 63

struct resources {
	uint64_t cpus, memory_bytes, disk_bytes;
};

struct sandbox {
	char id[ID_SIZE];
	char name[MAX_NAME + 1]; /* or empty */
	char created_at[32];
	char template[400];
	char digest[DIGEST_SIZE];
	struct resources resources;
	struct machine machine;
	struct list env, labels;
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

/* Its name if that is a valid host name, and otherwise one made from its ID. */
char *sandbox_hostname(const struct sandbox *sandbox);
char *gateway_cgroup_name(const char *id); /* its VMM's is the ID itself */
char *sandbox_path(const char *id);	   /* relative to the store */
