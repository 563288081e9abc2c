#include "transfer/assets.h"

#include <cpuid.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "jail/privilege.h"
#include "layout/layout.h"
#include "remote/user.h"
#include "setup/common.h"
#include "store/digest.h"
#include "tls/ca.h"
#include "transfer/signature.h"
#include "transfer/sparse_file.h"
#include "json/build.h"

#define cannot_run(err, ...) (error_set(err, STATUS_CONFLICT, __VA_ARGS__), 1)

/* Returns the name, model and feature bits of the host's CPU, as a new string. */
static char *describe_host_cpu(void)
{
	unsigned name[13] = { 0 }, basic[4] = { 0 }, more[4] = { 0 }, extended[4] = { 0 };

	for (unsigned i = 0; i < 3; i++)
		__get_cpuid(0x80000002 + i, &name[4 * (size_t)i], &name[4 * i + 1],
			    &name[4 * i + 2], &name[4 * i + 3]);
	__get_cpuid(1, &basic[0], &basic[1], &basic[2], &basic[3]);
	__get_cpuid_count(7, 0, &more[0], &more[1], &more[2], &more[3]);
	__get_cpuid(0x80000001, &extended[0], &extended[1], &extended[2], &extended[3]);
	return format_string("%s (%x %x %x %x %x %x)", trim((char *)name), basic[0], basic[2],
			     basic[3], more[1], more[2], extended[2]);
}

static struct json *read_pem(int ca, const char *name, struct error *err)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };

	return file_read(ca, name, MAX_PEM, &text, err) < 0 ? NULL
							    : json_of_string(buf_string(&text));
}

struct json *assets_describe(const struct store *store, const struct vm_assets *vm_assets,
			     const struct list *sent, struct error *err)
{
	autoclose int ca = asset_open(store, vm_assets->authority, err);
	autofree char *cpu = describe_host_cpu();

	if (ca < 0)
		return NULL;

	autojson struct json *assets_json =
		OBJECT({ "processor", json_of_string(cpu) },
		       { "certificate", read_pem(ca, CA_CERTIFICATE_FILE, err) },
		       { "key", user_is_served() ? NULL : read_pem(ca, CA_KEY_FILE, err) },
		       { "modules", json_of_bool(!list_has(sent, vm_assets->kernel)) });

	vm_assets_to_json(vm_assets, json_add(assets_json, "machine", json_new(JSON_OBJECT)));
	return json_get(assets_json, "certificate") &&
			       (user_is_served() || json_get(assets_json, "key"))
		       ? take(assets_json)
		       : NULL;
}

int assets_send_modules(struct writer *writer, const struct store *store,
			const struct vm_assets *vm_assets, struct list *sent, struct error *err)
{
	if (list_has(sent, vm_assets->kernel))
		return 0;

	autoclose int kernel = asset_open(store, vm_assets->kernel, err);

	list_add(sent, vm_assets->kernel);
	return kernel < 0 ? -1
			  : sparse_file_send(writer, kernel, KERNEL_MODULES_FILE,
					     &(struct delta_reference){ 0 }, err);
}

bool assets_name_is_valid(const char *name, const char *kind)
{
	return starts_with(name, kind) && name[strlen(kind)] == '-' &&
	       consists_of(name + strlen(kind) + 1, HEX_DIGITS, 16);
}

static bool store_has_asset(const struct received_assets *assets, const char *name,
			    const char *kind)
{
	return assets_name_is_valid(name, kind) && asset_exists(assets->store, name);
}

/* Returns an empty directory for a new asset. finish_asset() gives the directory its name. */
static int begin_asset(const struct received_assets *assets, struct error *err)
{
	if (assets->ca_count + assets->kernels.count >= MAX_ASSETS)
		return fail(err, STATUS_INVALID,
			    "the stream has more than %d CAs and guest kernels", MAX_ASSETS);
	if (tree_remove(assets->staging_dir, DRAFT_DIR, err) < 0 ||
	    dir_create(assets->staging_dir, DRAFT_DIR, 0700, err) < 0)
		return -1;
	return dir_open(assets->staging_dir, DRAFT_DIR, err);
}

static int finish_asset(struct received_assets *assets, const char *name, struct error *err)
{
	if (list_has(&assets->names, name))
		return 0;
	list_add(&assets->names, name);
	return renameat(assets->staging_dir, DRAFT_DIR, assets->staging_dir, name) < 0
		       ? fail_errno(err, "%s", name)
		       : 0;
}

/*
 * Received modules are named after their own digest, so that a stream can never substitute other
 * modules for those of a kernel in this store.
 */
static int receive_modules(struct reader *reader, struct received_assets *assets,
			   const char *kernel, struct error *err)
{
	autoclose int dir = begin_asset(assets, err);
	char digest[DIGEST_SIZE];

	if (dir < 0 ||
	    sparse_file_receive(reader, assets->store, dir,
				&(struct expected_file){ KERNEL_MODULES_FILE, 1, GIB, { 0 } },
				err) < 0)
		return -1;
	/* No scope pays for an asset, so a client's import cannot add any. */
	if (store_has_asset(assets, kernel, KERNEL_FILE) || user_is_served())
		return 0;
	if (digest_of_sparse_files("", dir, ARGV(KERNEL_MODULES_FILE), digest, err) < 0)
		return -1;

	autofree char *name = format_string(MODULES_ASSET_PREFIX "-%.16s", digest);

	list_adopt(&assets->kernels, format_string("%s=%s", kernel, name));
	return fchmodat(dir, KERNEL_MODULES_FILE, 0444, 0) < 0
		       ? fail_errno(err, KERNEL_MODULES_FILE)
		       : finish_asset(assets, name, err);
}

/*
 * Checks that CERTIFICATE and KEY belong together. OpenSSL has to parse these untrusted bytes, so
 * that happens in an unprivileged child.
 */
static bool is_valid_ca(const struct buf *certificate, const struct buf *key)
{
	const pid_t child = fork();
	struct ca ca;
	struct error err;
	int status = -1;

	if (child == 0) {
		alarm(60);
		_exit(close_range(0, ~0U, 0) < 0 || setsid() < 0 ||
		      privilege_drop(UNPACKER_UID, &err) < 0 ||
		      ca_load(&ca, certificate, key, &err) < 0);
	}
	return child > 0 && waitpid(child, &status, 0) > 0 && status == 0;
}

static int import_ca(struct received_assets *assets, const struct json *assets_json,
		     char name[ASSET_NAME_SIZE], struct error *err)
{
	autobuf struct buf certificate = { 0 };
	CLEANUP(buf_wipe) struct buf key = { 0 };

	buf_add_string(&certificate, json_string(assets_json, "certificate", ""));
	buf_add_string(&key, json_string(assets_json, "key", ""));
	if (asset_name(CA_ASSET_PREFIX, buf_string(&certificate), ARGV(NULL), name, err) < 0)
		return -1;
	if (asset_exists(assets->store, name) || list_has(&assets->names, name))
		return 0;
	if (!json_get(assets_json, "key") || user_is_served())
		return cannot_run(
			err,
			"its guest trusts a CA that this store lacks, and only root's export and import carry a CA to another store");
	if (certificate.size > MAX_PEM || key.size > MAX_PEM || !is_valid_ca(&certificate, &key))
		return fail_stream_damaged(err, "invalid CA certificate or key");

	autoclose int dir = begin_asset(assets, err);

	if (dir < 0 ||
	    write_file_with_mode(dir, CA_CERTIFICATE_FILE, &certificate, 0444, err) < 0 ||
	    write_file_with_mode(dir, CA_KEY_FILE, &key, 0400, err) < 0)
		return -1;
	assets->ca_count++;
	return finish_asset(assets, name, err);
}

/* Returns 1 if the guest cannot run on this host's CPU. */
static int check_cpu(const struct json *assets_json, const struct vm_assets *vm_assets,
		     struct error *err)
{
	autobuf struct buf difference = { 0 };

	if (vm_assets->kvm && host_identity_is_recorded(&vm_assets->host))
		return host_identity_compare(&vm_assets->host, host_identity_current(),
					     &difference) == HOST_INCOMPATIBLE
			       ? cannot_run(err, "%s", buf_string(&difference))
			       : 0;

	/*
	 * A stream from space 0.1.0 records only this description of the CPU. An emulated guest
	 * needs none of the host's features, but its clock depends on the rate of the host's time
	 * stamp counter.
	 */
	const char *saved_cpu = json_string(assets_json, "processor", "");
	autofree char *cpu = describe_host_cpu();

	if (!same(saved_cpu, cpu))
		return cannot_run(err, "it was saved on the CPU %.200s, but this host has %s",
				  saved_cpu, cpu);
	return 0;
}

/* Points VM_ASSETS at a runtime in this store. Returns 1 if the VMM or the CPU is incompatible. */
static int match_local_vmm(const struct received_assets *assets, const struct json *assets_json,
			   struct vm_assets *vm_assets, struct error *err)
{
	const struct vm_assets *local = &assets->local;
	const bool has_runtime = store_has_asset(assets, vm_assets->runtime, local->vmm);

	if (!same(vm_assets->vmm, local->vmm) || vm_assets->kvm != local->kvm ||
	    (!has_runtime && !same(vm_assets->vmm_version, local->vmm_version)))
		return cannot_run(err, "it was saved by %s %s %s, but this store has %s %s %s",
				  vm_assets->vmm, vm_assets->vmm_version,
				  vm_assets->kvm ? "on KVM" : "under emulation", local->vmm,
				  local->vmm_version, local->kvm ? "on KVM" : "under emulation");
	if (check_cpu(assets_json, vm_assets, err))
		return 1;
	if (!has_runtime)
		COPY_INTO(vm_assets->runtime, local->runtime);
	if (same(vm_assets->runtime, local->runtime))
		vm_assets->vmm_filtered = local->vmm_filtered;
	return 0;
}

int assets_receive(struct reader *reader, struct received_assets *assets,
		   const struct json *assets_json, const struct resources *size,
		   struct vm_assets *vm_assets, struct error *err)
{
	if (vm_assets_from_json(vm_assets, json_get(assets_json, "machine"), NULL) < 0 ||
	    !consists_of(vm_assets->kernel, ALPHANUMERICS "-", ASSET_NAME_SIZE))
		return fail_stream_damaged(err, "invalid description of the VM assets");

	autofree char *kernel = copy_string(vm_assets->kernel);

	if (json_true(assets_json, "modules") && receive_modules(reader, assets, kernel, err) < 0)
		return -1;
	if (match_local_vmm(assets, assets_json, vm_assets, err))
		return 1;
	if (user_is_served() && !signature_is_valid(assets->store, size, assets_json))
		return cannot_run(
			err,
			"it has no signature of this store's CA, which only root can do without; see --ca in space-init(1)");
	if (pairs_get(&assets->kernels, kernel))
		COPY_INTO(vm_assets->kernel, pairs_get(&assets->kernels, kernel));
	else if (!store_has_asset(assets, kernel, KERNEL_FILE) &&
		 !store_has_asset(assets, kernel, KERNEL_MODULES_FILE))
		return cannot_run(err, "this store lacks the modules of guest kernel %s, which %s",
				  vm_assets->kernel_release,
				  user_is_served() ? "only root can import"
						   : "a --thin export omits");
	/* A restore does not read the initramfs, so the local one can stand in for it. */
	if (!store_has_asset(assets, vm_assets->initrd, DEFAULT_INITRD_FILE))
		COPY_INTO(vm_assets->initrd, assets->local.initrd);
	return import_ca(assets, assets_json, vm_assets->authority, err);
}

int received_assets_install(const struct received_assets *assets, struct error *err)
{
	if (assets->names.count && syncfs(assets->staging_dir) < 0)
		return fail_errno(err, "cannot sync %s", assets->store->path);
	for (size_t i = 0; i < assets->names.count; i++) {
		autofree char *path = asset_path(assets->names.items[i]);

		if (renameat2(assets->staging_dir, assets->names.items[i], assets->store->dir, path,
			      RENAME_NOREPLACE) < 0 &&
		    errno != EEXIST)
			return fail_errno(err, "cannot create %s/%s", assets->store->path, path);
	}
	return 0;
}

void received_assets_free(struct received_assets *assets)
{
	list_free(&assets->names);
	list_free(&assets->kernels);
}
