/*
 * space-init: creates the store, and installs everything that a first sandbox needs: the guest
 * kernel, the initramfs, the CA, the default template (seed) and a VMM. It is safe to run again.
 */
#include <errno.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "jail/cgroup.h"
#include "layout/layout.h"
#include "pool/refill.h"
#include "sandbox/remove.h"
#include "setup/setup.h"
#include "store/btrfs.h"
#include "store/caller.h"
#include "store/emulation.h"
#include "store/loop_image.h"
#include "store/template.h"

#define MIN_IMAGE_SIZE (512 * MIB)
#define DEFAULT_IMAGE_SIZE (4 * GIB)

struct options {
	const char *ca_path;
	uint64_t size;
	bool emulate, encrypt, update, verbose;
};

static const struct option_spec specs[] = {
	{ 0, "ca", "DIR", set_text, offsetof(struct options, ca_path),
	  "adopt another store's CA, so that users can move sandboxes between the two" },
	{ 0, "emulate", NULL, set_flag, offsetof(struct options, emulate),
	  "allow emulation if KVM does not work (not a security boundary)" },
	{ 0, "encrypt", NULL, set_flag, offsetof(struct options, encrypt),
	  "encrypt a new store with the key in /etc/space/store.key" },
	{ 0, "size", "SIZE", set_size, offsetof(struct options, size),
	  "grow or shrink the store image to SIZE (default 4G for a new store)" },
	{ 0, "update", NULL, set_flag, offsetof(struct options, update),
	  "install the newest guest kernel and rebuild the template seed" },
	{ 'v', "verbose", NULL, set_flag, offsetof(struct options, verbose),
	  "show progress even if stderr is not a terminal" },
	{ 0 },
};

static void print_result(const struct setup *setup, const struct vm_assets *assets,
			 const struct vm_assets *before, const char *reason)
{
	const struct store *store = setup->store;
	const bool changed = assets->kvm != before->kvm || !same(assets->vmm, before->vmm);
	/*
	 * A change of VMM or accelerator is always reported. Otherwise these lines are only
	 * progress messages, so that later runs from cron stay silent.
	 */
	progress_function *print = changed ? cli_warn : cli_progress;

	if (*reason)
		print("using %s %s (%s)", assets->vmm, assets->kvm ? "on KVM" : "under emulation",
		      reason);
	if (!setup->ca_path && *before->authority && !same(before->authority, assets->authority))
		cli_warn("the CA %s was missing, so a new CA was created; stop and wake the "
			 "sandboxes that trust the old CA",
			 before->authority);
	if (!assets->kvm)
		print("%s", EMULATION_WARNING);
	cli_progress("%s is ready: %s %s, Linux %s", store->path, assets->vmm, assets->vmm_version,
		     assets->kernel_release);
	if (cli_wants_json()) {
		autojson struct json *object = json_new(JSON_OBJECT);

		json_add_string(object, "store", store->path);
		json_add_string(object, "cgroup", store->cgroup);
		vm_assets_to_json(assets, object);
		json_add_optional(object, "reason", reason);
		cli_print_json(object);
	}
}

static int install_assets_and_seed(const struct setup *setup, struct error *err)
{
	autoclose int lock = dir_lock(setup->store->dir, ASSETS_DIR, LOCK_EX, err);
	autobuf struct buf reason = { 0 };
	struct vm_assets before = { 0 };

	if (lock < 0)
		return -1;
	sandbox_sweep_abandoned(setup->store);
	if (vm_assets_load(setup->store, &before, NULL, err) < 0)
		before = (struct vm_assets){ 0 };

	autoclose int releases_lock = template_releases_lock(setup->store, err);
	struct vm_assets assets = before;
	char seed[DIGEST_SIZE];

	if (releases_lock < 0 || setup_kernel(setup, &assets, err) < 0 ||
	    setup_initrd(setup, &assets, err) < 0 || setup_ca(setup, &assets, err) < 0 ||
	    setup_seed(setup, seed, err) < 0 || setup_vmm(setup, seed, &assets, &reason, err) < 0 ||
	    setup_adopt_seed(setup, seed, err) < 0)
		return -1;
	print_result(setup, &assets, &before, buf_string(&reason));
	return 0;
}

/* Returns 0 if the store has no store image, because it is directly on btrfs. */
static uint64_t loop_image_file_size(const struct store *store)
{
	autofree char *path = format_string("%s.img", store->path);
	struct stat image;

	return stat(path, &image) < 0 ? 0 : (uint64_t)image.st_size;
}

/* The store image is grown before the other steps, which may need the disk space. */
static int grow_to(const struct store *store, uint64_t size, uint64_t min_free, struct error *err)
{
	const uint64_t current_size = loop_image_file_size(store);

	if (!current_size)
		cli_warn("--size has no effect: %s is on btrfs, so it has no store image",
			 store->path);
	return current_size && current_size <= size
		       ? loop_image_resize(store->path, size, min_free, err)
		       : 0;
}

/*
 * The store image is shrunk after the other steps, so that they cannot grow it again, and so that a
 * refusal to shrink does not keep them from running.
 */
static int shrink_to(const struct store *store, uint64_t size, uint64_t min_free, struct error *err)
{
	if (loop_image_file_size(store) <= size)
		return 0;
	cli_progress("shrinking %s.img to %s", store->path, format_size(size).text);
	return loop_image_resize(store->path, size, min_free, err);
}

/* What was at the store's path before this run. */
struct previous {
	bool has_directory, has_store, has_assets;
	struct vm_assets assets;
};

static int inspect_store_path(struct previous *previous, struct error *err)
{
	autostore struct store store = { 0 };

	previous->has_directory = file_exists(AT_FDCWD, store_default_path());
	previous->has_store = store_open(&store, NULL, err) == 0;
	if (!previous->has_store)
		return err->cause == ENOENT ? 0 : -1;
	previous->has_assets = vm_assets_load(&store, &previous->assets, NULL, err) == 0;
	return 0;
}

static bool may_emulate(const struct options *options, const struct settings *settings,
			const struct previous *previous)
{
	return (options->emulate && settings->emulation != EMULATION_NO) ||
	       emulation_is_allowed(settings, previous->has_assets ? &previous->assets : NULL);
}

/*
 * Undoes this run after emulation has been refused. Booting a guest needs a store, so a /dev/kvm
 * that opens but cannot run guests is found out only once the store exists. If this run created the
 * store and nobody else has put anything into it, the refusal leaves nothing behind.
 */
static void remove_new_store(struct store *store, const struct previous *previous)
{
	struct error err;

	if (previous->has_store || file_exists(store->dir, MACHINE_FILE) ||
	    store_has_user_data(store))
		return;
	sandbox_sweep_abandoned(store);
	if (cgroup_remove_group(store->cgroup, &err) < 0 ||
	    (previous->has_directory ? store_clear : store_destroy)(store, &err) < 0)
		cli_warn("cannot remove the incomplete store: %s; use space-destroy", err.text);
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-init",
		.operands = "",
		.summary = "Create the store, install the guest kernel, build the default template "
			   "(seed) and choose\n"
			   "the VMM. It is safe to run this command again.",
		.example = "SPACE_ROOT=/srv/space space-init --size 20G",
		.groups = { { specs, &options } },
	};
	autosettings struct settings settings = { 0 };
	autostore struct store store = { 0 };
	struct previous previous = { 0 };
	struct error err;

	cli_parse(&tool, argc, argv);
	if (options.size && options.size < MIN_IMAGE_SIZE)
		cli_usage_error("--size must be at least %s", format_size(MIN_IMAGE_SIZE).text);
	options.size = round_up(options.size, MIB);
	if (options.verbose)
		cli_force_progress();
	umask(022);
	if (require_root(&err) < 0 || caller_require_unconfined(&err) < 0 ||
	    settings_load(&settings, &err) < 0 || cgroup_version(&err) < 0 ||
	    inspect_store_path(&previous, &err) < 0)
		return cli_report_error(&err);

	const struct setup setup = { .store = &store,
				     .settings = &settings,
				     .update = options.update,
				     .ca_path = options.ca_path,
				     .may_emulate = may_emulate(&options, &settings, &previous),
				     .progress = cli_progress };

	if (setup_check_kvm(&setup, &err) < 0)
		return cli_report_error(&err);
	cli_progress("preparing the store %s", store_default_path());
	if (store_create(store_default_path(), options.size ? options.size : DEFAULT_IMAGE_SIZE,
			 settings.min_free, options.encrypt, &err) < 0 ||
	    store_open(&store, NULL, &err) < 0 ||
	    (options.size && grow_to(&store, options.size, settings.min_free, &err) < 0))
		return cli_report_error(&err);
	if (install_assets_and_seed(&setup, &err) < 0) {
		if (err.reason == REASON_EMULATION_REFUSED)
			remove_new_store(&store, &previous);
		return cli_report_error(&err);
	}
	pools_request_refill(&store);
	/*
	 * A new store image is not shrunk: it was created at this size, and grew only if it had to.
	 */
	if (options.size && previous.has_assets &&
	    shrink_to(&store, options.size, settings.min_free, &err) < 0)
		return cli_report_error(&err);
	return cli_finish(0);
}
