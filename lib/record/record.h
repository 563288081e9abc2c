/*
 * The sandbox record, sandboxes/ID/sandbox.json: a sandbox's identity, sizes and settings. What the
 * sandbox is doing at the moment is in state.h. A parameter DIR is a descriptor of the sandbox's
 * directory.
 */
#pragma once

#include "base/id.h"
#include "base/units.h"
#include "record/lifecycle_policy.h"
#include "record/startup.h"
#include "store/digest.h"
#include "store/scope.h"
#include "store/store.h"
#include "store/vm_assets.h"

#define SANDBOX_ID_PREFIX "sbx_"
#define MAX_LABELS 64
#define MAX_ENV 1024
#define MAX_ENV_BYTES (256 * KIB)
/* The environment variable that gives each fork its index, counted from 0. */
#define FORK_INDEX_ENV "SPACE_FORK_INDEX"
#define MAX_NAME 63

struct resources {
	uint64_t cpus, memory_bytes, disk_bytes;
};

struct sandbox {
	char id[ID_SIZE];
	char name[MAX_NAME + 1]; /* empty if the sandbox has no name */
	struct scope scope;
	char created_at[32];
	uint64_t updated_at; /* when the loaded record was last saved */
	char template[400];
	char digest[DIGEST_SIZE];
	struct resources resources;
	uint64_t next_cpus, next_memory_bytes; /* for the next boot; 0 if they stay the same */
	struct vm_assets vm_assets;
	struct lifecycle_policy lifecycle;
	struct startup startup;
	/*
	 * When the sandbox last booted because its processes had been lost, or 0; and how they were
	 * lost.
	 */
	uint64_t rebooted_at;
	char reboot_reason[512];
	char parent[ID_SIZE]; /* the ID of the sandbox it was forked from, or empty */
	struct list env, labels;
	struct list secrets;  /* the names of the secrets that it may use */
	char *user, *workdir; /* defaults for commands; each may be null */
	char *annotations;    /* JSON text or null; see annotations.h */
	struct buf policy;    /* a new sandbox's policy file, if any; saved but never loaded */
	bool ephemeral;	      /* removed when the process that created it exits */
	bool prewarmed;	      /* a pre-warmed VM; see sandbox/prewarmed.h */
	bool background;      /* a pre-warmed VM that starts on otherwise idle CPUs */
};

/* A sandbox that has been looked up, as by sandbox_find(). All three fields are borrowed. */
struct sandbox_ref {
	const struct store *store;
	int dir;
	const char *id;
};

#define autosandbox CLEANUP(sandbox_free)

int sandbox_check_id(const char *id, struct error *err);

void sandbox_free(struct sandbox *sandbox);
/* Returns a deep copy, which the caller frees with sandbox_free(). */
struct sandbox sandbox_copy(const struct sandbox *sandbox);
/*
 * Both initialize SANDBOX, which the caller must free even after a failure. A null RECORD fails and
 * leaves ERR unchanged, so that the error from loading the JSON is kept.
 */
int sandbox_from_json(const struct json *record, struct sandbox *sandbox, struct error *err);
int sandbox_load(int dir, struct sandbox *sandbox, struct error *err);
/* Writes the record, and before that the policy file if sandbox->policy is not empty. */
int sandbox_save(int dir, const struct sandbox *sandbox, enum durability durability,
		 struct error *err);

/* Returns the sizes that the sandbox gets when it next boots. */
struct resources sandbox_sizes_at_boot(const struct sandbox *sandbox);
/* Sets the vCPU count and the memory size to those in NOW, and those for the next boot to AT_BOOT.
 */
void sandbox_set_sizes(struct sandbox *sandbox, const struct resources *now,
		       const struct resources *at_boot);
/* Changes the record as a boot does. */
void sandbox_take_boot_sizes(struct sandbox *sandbox);

/* Adds the JSON fields that are the same in the record and in the tools' output. */
void sandbox_add_common_fields(const struct sandbox *sandbox, struct json *object);

/*
 * Returns a new audit record about the sandbox, for the caller to extend, write and free. SECRET
 * may be null.
 */
struct json *sandbox_audit_record(const struct sandbox *sandbox, const char *action,
				  const char *secret);
/* Writes ACTION to the audit log. DETAIL may be null, and is cut off after 4096 bytes. */
int sandbox_audit(const struct store *store, const struct sandbox *sandbox, const char *action,
		  const char *detail, struct error *err);

/* As sandbox_audit(), but loads the sandbox record from DIR. */
int sandbox_audit_dir(const struct store *store, int dir, const char *action, const char *detail,
		      struct error *err);

/* Returns what messages call the sandbox: its name, or its ID if it has no name. */
const char *sandbox_display_name(const struct sandbox *sandbox);
/*
 * Returns the sandbox's name if that is a valid host name, and otherwise a name derived from its
 * ID. The caller frees the result.
 */
char *sandbox_hostname(const struct sandbox *sandbox);
/*
 * Return the cgroup names of the sandbox's VMM and gateway, for the caller to free. The names
 * derive from the inode of DIR, so they stay the same when the sandbox's ID changes.
 */
char *sandbox_cgroup_name(int dir);
char *gateway_cgroup_name(int dir);
char *sandbox_path(const char *id); /* relative to the store */
/* Opens the sandbox's directory, without checking that the caller may see its scope. */
int sandbox_open_dir(const struct store *store, const char *id, struct error *err);
