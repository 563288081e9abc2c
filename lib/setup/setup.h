/* The steps by which space-init fills a store. Each does nothing if its result already exists. */
#pragma once

#include "store/digest.h"
#include "store/settings.h"
#include "store/vm_assets.h"

struct setup {
	const struct store *store;
	const struct settings *settings;
	bool update;	     /* fetch the kernel and build the seed again */
	const char *ca_path; /* the directory of a CA to adopt, or null */
	bool may_emulate;
	progress_function *progress;
};

/*
 * Fails as setup_vmm() would if /dev/kvm cannot be opened and emulation is not allowed. This
 * changes nothing, and does not use setup->store.
 */
int setup_check_kvm(const struct setup *setup, struct error *err);

/*
 * Each of these fills in its part of VM_ASSETS, which starts as the store's current VM assets or as
 * zeros.
 */
int setup_kernel(const struct setup *setup, struct vm_assets *vm_assets, struct error *err);
int setup_initrd(const struct setup *setup, struct vm_assets *vm_assets, struct error *err);
int setup_ca(const struct setup *setup, struct vm_assets *vm_assets, struct error *err);

/*
 * The caller of both functions must hold template_releases_lock(). setup_seed() sets DIGEST to the
 * release that is to be the default template. If that release replaces another, the tag is moved
 * only by setup_adopt_seed(), so that a guest can be tested in between.
 */
int setup_seed(const struct setup *setup, char digest[DIGEST_SIZE], struct error *err);
int setup_adopt_seed(const struct setup *setup, const char *digest, struct error *err);

/*
 * Chooses the best VMM that boots the seed release SEED_DIGEST, and saves VM_ASSETS in the store.
 * REASON is set to why each better VMM was skipped. Fails with REASON_EMULATION_REFUSED if only
 * emulation is left and is not allowed.
 */
int setup_vmm(const struct setup *setup, const char *seed_digest, struct vm_assets *vm_assets,
	      struct buf *reason, struct error *err);

/* Sets NAME to that of the initramfs asset for the installed guest agent and this kernel. */
int initrd_name(const struct vm_assets *vm_assets, char name[ASSET_NAME_SIZE], struct error *err);
