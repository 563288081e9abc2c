#include "store/vm_assets.h"

#include <errno.h>

#include "base/text.h"
#include "layout/layout.h"

#define ASSETS(member) JSON_MEMBER(struct vm_assets, member)

static const struct json_mapping assets_mapping[] = {
	{ "vmm", &json_as_text, ASSETS(vmm), .flags = JSON_REQUIRED },
	{ "vmm_version", &json_as_text, ASSETS(vmm_version), .flags = JSON_REQUIRED },
	{ "kernel_release", &json_as_text, ASSETS(kernel_release), .flags = JSON_REQUIRED },
	{ "runtime", &json_as_text, ASSETS(runtime), .flags = JSON_REQUIRED },
	{ "kernel", &json_as_text, ASSETS(kernel), .flags = JSON_REQUIRED },
	{ "initrd", &json_as_text, ASSETS(initrd), .flags = JSON_REQUIRED },
	{ "authority", &json_as_text, ASSETS(authority), .flags = JSON_REQUIRED },
	{ "kvm", &json_as_bool, ASSETS(kvm) },
	{ "vmm_filtered", &json_as_bool, ASSETS(vmm_filtered) },
	{ "volume_drives", &json_as_bool, ASSETS(volume_drives), .flags = JSON_OMIT_ZERO },
	{ "host", &json_as_host_identity, ASSETS(host), .flags = JSON_OMIT_ZERO },
	{ 0 },
};

const struct json_codec json_as_vm_assets = JSON_NESTED(struct vm_assets, assets_mapping);

void vm_assets_to_json(const struct vm_assets *assets, struct json *object)
{
	json_encode(assets_mapping, assets, object);
}

int vm_assets_from_json(struct vm_assets *assets, const struct json *object, struct error *err)
{
	*assets = (struct vm_assets){ 0 };
	if (json_decode(assets_mapping, object, assets, err) == 0)
		return 0;
	error_set_status(err, STATUS_FAILED);
	return fail_context(err, "the record of the VM assets is damaged");
}

int vm_assets_load(const struct store *store, struct vm_assets *assets, char **reason,
		   struct error *err)
{
	autojson struct json *object = json_load(store->dir, MACHINE_FILE, err);

	if (!object && err->cause == ENOENT)
		return fail(err, STATUS_FAILED, "%s: the store is not fully set up; run space-init",
			    store->path);
	if (!object || vm_assets_from_json(assets, object, err) < 0)
		return fail_context(err, "%s", store->path);
	if (reason)
		*reason = copy_string(json_string(object, "reason", ""));
	return 0;
}

int vm_assets_save(const struct store *store, const struct vm_assets *assets, const char *reason,
		   struct error *err)
{
	autojson struct json *object = json_new(JSON_OBJECT);

	vm_assets_to_json(assets, object);
	json_add_optional(object, "reason", reason);
	return json_save(store->dir, MACHINE_FILE, object, DURABLE, err);
}

void vm_assets_record_host(struct vm_assets *assets, const struct host_identity *host)
{
	const struct host_identity before = assets->host;

	assets->host = *host;
	/* QEMU shows a guest the features of whichever host it currently runs on. */
	if (!same(assets->vmm, "firecracker"))
		return;
	/* Firecracker saves the CPUID, so its guest keeps the features that it booted with. */
	if (host_identity_is_recorded(&before))
		COPY_INTO(assets->host.cpu_features, before.cpu_features);
	else
		cpu_features_remove_amx(assets->host.cpu_features);
}

static char *list_parts(const struct vm_assets *assets)
{
	return format_string("%s %s %s %s %d", assets->authority, assets->runtime, assets->kernel,
			     assets->initrd, assets->kvm);
}

uint64_t vm_assets_hash(const struct vm_assets *assets)
{
	autofree char *parts = list_parts(assets);

	return text_hash(parts);
}

uint64_t vm_assets_fingerprint(const struct vm_assets *assets)
{
	if (!assets->kvm)
		return vm_assets_hash(assets);

	/* Under KVM a guest sees the host's CPU, as far as the host's kernel exposes it. */
	const struct host_identity *host = host_identity_current();
	autofree char *parts = list_parts(assets);
	/* A guest chooses its mitigations for CPU vulnerabilities when it boots. */
	autofree char *microcode =
		file_read_value(AT_FDCWD, "/sys/devices/system/cpu/cpu0/microcode/version");
	autofree char *facts =
		format_string("%s %s %s %s %s %s", parts, host->kernel, host->cpu_vendor,
			      host->cpu_model, host->cpu_features, microcode ? microcode : "");

	return text_hash(facts);
}

char *asset_path(const char *name)
{
	return format_string(ASSETS_DIR "/%s", name);
}

int asset_open(const struct store *store, const char *name, struct error *err)
{
	autofree char *path = asset_path(name);

	return dir_open(store->dir, path, err);
}

bool asset_exists(const struct store *store, const char *name)
{
	autofree char *path = asset_path(name);

	return *name && file_exists(store->dir, path);
}
