/* The checks of space-doctor. Each reports its findings with report(), and changes nothing. */
#pragma once

#include "cli/listing.h"
#include "store/settings.h"
#include "store/vm_assets.h"

#define RUN_INIT "run space-init"

enum severity {
	SEVERITY_OK,
	SEVERITY_WARNING, /* it works, but not as well or as safely as it could */
	SEVERITY_FAILURE,
};

struct doctor {
	struct listing listing;
	struct settings settings;
	size_t failures;
};

/*
 * Reports one finding of the check named CHECK. CURE tells the operator how to fix the problem. It
 * may be null, and is not shown with SEVERITY_OK.
 */
void report(struct doctor *doctor, enum severity severity, const char *check, const char *cure,
	    const char *format, ...) PRINTF(5, 6);

void check_host(struct doctor *doctor);
void check_reserved_ids(struct doctor *doctor);
void check_kvm(struct doctor *doctor);
void check_production(struct doctor *doctor);
void check_cpu(struct doctor *doctor);
void check_store(struct doctor *doctor);
void check_templates(struct doctor *doctor, const struct store *store);
void check_sandboxes(struct doctor *doctor, const struct store *store);
void check_volumes(struct doctor *doctor, const struct store *store);
void check_vault(struct doctor *doctor, const struct store *store);
void check_records(struct doctor *doctor, const struct store *store);

void check_updates(struct doctor *doctor, const struct store *store,
		   const struct vm_assets *assets);
/*
 * Warns if ASSETS, the VM assets of a running or saved guest, are older than the store's. SUBJECT
 * names the guest in the finding.
 */
void check_outdated(struct doctor *doctor, const struct store *store,
		    const struct vm_assets *assets, const char *subject, const char *cure);
/* Reports a finding if this host cannot restore memory that was saved with ASSETS. */
void check_restorable(struct doctor *doctor, const struct store *store, enum severity severity,
		      const struct vm_assets *assets, const char *subject, const char *cure);

/* Returns firecracker_version_problem() for the VMM in ASSETS, or NULL if it is not Firecracker. */
const char *firecracker_known_problem(const struct vm_assets *assets);

/* Runs --self-test and prints its report. Returns the exit status. */
int run_self_test(void);

/* files.c: each function below fails with an error for the first file that is missing or empty. */

/* DIRECTORY is relative to the store, and NAMES ends in NULL. */
int require_files(const struct store *store, const char *directory, const char *const *names,
		  struct error *err);
/* Checks the volumes that are attached in DIRECTORY, which is open as DIR. */
int require_volume_drives(const struct store *store, const char *directory, int dir,
			  struct error *err);
/* Checks the files of ASSETS that are needed to restore a saved VM. */
int require_restore_assets(const struct store *store, const struct vm_assets *assets,
			   struct error *err);
/* Also checks what a boot and the gateway need: the kernel, and a CA that can be loaded. */
int require_boot_assets(const struct store *store, const struct vm_assets *assets,
			struct error *err);
/* Checks the saved memory and VM state in DIRECTORY, and the ASSETS that they were saved with. */
int require_saved_vm(const struct store *store, const char *directory,
		     const struct vm_assets *assets, struct error *err);
