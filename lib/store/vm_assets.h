/*
 * VM assets: the VMM, the guest kernel, the initramfs and the gateway's CA that a VM runs with.
 * Each asset is a directory under assets/. The store's current set is in machine.json.
 */
#pragma once

#include "store/host_identity.h"
#include "store/store.h"
#include "json/json.h"

#define ASSET_NAME_SIZE 32
#define EMULATION_WARNING "emulation is slow, and QEMU does not support it as a security boundary"

struct vm_assets {
	char vmm[16];
	bool kvm;
	bool vmm_filtered;  /* the VMM installs its own seccomp filter */
	bool volume_drives; /* the VM has the spare drives for volumes, unlike those of release
			       0.1.0 */
	char vmm_version[64];
	char kernel_release[72];
	/* Directory names under assets/. `runtime` is the asset that holds the VMM. */
	char runtime[ASSET_NAME_SIZE], kernel[ASSET_NAME_SIZE], initrd[ASSET_NAME_SIZE];
	char authority[ASSET_NAME_SIZE]; /* the CA asset that guests trust */
	/*
	 * The host that last saved the VM's memory. It is not recorded for a VM that has just
	 * booted.
	 */
	struct host_identity host;
};

extern const struct json_codec json_as_vm_assets;

/* These add the fields of ASSETS to a JSON object, and read them from a JSON object. */
void vm_assets_to_json(const struct vm_assets *assets, struct json *object);
int vm_assets_from_json(struct vm_assets *assets, const struct json *object, struct error *err);

/*
 * These load and save the VM assets that new sandboxes get. REASON, which may be null, explains why
 * no better VMM was chosen. The caller frees the loaded REASON.
 */
int vm_assets_load(const struct store *store, struct vm_assets *assets, char **reason,
		   struct error *err);
int vm_assets_save(const struct store *store, const struct vm_assets *assets, const char *reason,
		   struct error *err);

/* Updates ASSETS for a VM whose memory is being saved on HOST. */
void vm_assets_record_host(struct vm_assets *assets, const struct host_identity *host);

/*
 * Returns a hash that differs between any two sets of VM assets whose VMs are not interchangeable
 * on one host.
 */
uint64_t vm_assets_hash(const struct vm_assets *assets);
/*
 * Like vm_assets_hash(), but under KVM it also covers this host's kernel, CPU and microcode. It
 * differs whenever a snapshot from one configuration might not run on the other.
 */
uint64_t vm_assets_fingerprint(const struct vm_assets *assets);

char *asset_path(const char *name); /* relative to the store */
int asset_open(const struct store *store, const char *name, struct error *err);
bool asset_exists(const struct store *store, const char *name);
