/*
 * Checks whether the store's VMM, guest kernel and guest agent are up to date, without using the
 * network.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "doctor.h"
#include "layout/layout.h"
#include "setup/bundled.h"
#include "setup/firecracker_version.h"
#include "setup/kernel_date.h"
#include "setup/runtime.h"

/* Debian replaces its kernel about once a month, nearly always with security fixes. */
#define OLDEST_KERNEL_DAYS 90
#define SECONDS_PER_DAY 86400

const char *firecracker_known_problem(const struct vm_assets *assets)
{
	return same(assets->vmm, "firecracker") ? firecracker_version_problem(assets->vmm_version)
						: NULL;
}

static const char *cure_for_firecracker(const struct settings *settings)
{
	if (settings->firecracker)
		return "remove the setting 'firecracker' from space.conf, or point it at release " FIRECRACKER_PINNED
		       " or later; then " RUN_INIT;
	if (settings->firecracker_sha256)
		return "remove 'firecracker_url' and 'firecracker_sha256' from space.conf, or point them at release " FIRECRACKER_PINNED
		       " or later; then " RUN_INIT;
	return RUN_INIT ", which installs release " FIRECRACKER_PINNED;
}

/* Returns true if the VMM is up to date. Otherwise it reports a warning. */
static bool check_vmm(struct doctor *doctor, const struct store *store,
		      const struct vm_assets *assets)
{
	autoruntime struct runtime installed = { 0 };
	autofree char *program = runtime_program(store, &doctor->settings, assets->vmm);
	const char *problem = firecracker_known_problem(assets);
	struct error err;
	const bool differs = program &&
			     runtime_discover(assets->vmm, program, &installed, &err) == 0 &&
			     !same(installed.name, assets->runtime);

	if (differs && strverscmp(installed.version, assets->vmm_version) > 0)
		report(doctor, SEVERITY_WARNING, "updates", RUN_INIT,
		       "the host has %s %s, but the store still has %s%s%s", assets->vmm,
		       installed.version, assets->vmm_version, problem ? ", which " : "",
		       problem ? problem : "");
	else if (problem)
		report(doctor, SEVERITY_WARNING, "updates", cure_for_firecracker(&doctor->settings),
		       "the store has Firecracker %s, which %s", assets->vmm_version, problem);
	else if (differs)
		report(doctor, SEVERITY_WARNING, "updates", RUN_INIT,
		       "%s or one of its libraries has changed since it was copied into the store",
		       assets->vmm);
	return !differs && !problem;
}

static bool check_agent(struct doctor *doctor, const struct vm_assets *assets)
{
	char initrd[ASSET_NAME_SIZE];
	struct error err;

	if (initrd_name(assets, initrd, &err) < 0)
		report(doctor, SEVERITY_FAILURE, "updates", "reinstall space", "%s", err.text);
	else if (!same(initrd, assets->initrd))
		report(doctor, SEVERITY_WARNING, "updates", RUN_INIT,
		       "the store's guest agent differs from the installed version");
	else
		return true;
	return false;
}

static const char *cure_for_kernel(const struct settings *settings)
{
	autofree char *bundled = bundled_file(settings, BUNDLED_KERNEL);

	if (settings->kernel)
		return "set 'kernel' in space.conf to a newer kernel, and " RUN_INIT;
	return bundled ? "unpack a newer release archive of space, and " RUN_INIT " --update"
		       : RUN_INIT " --update";
}

static void check_guest_kernel(struct doctor *doctor, const struct store *store,
			       const struct vm_assets *assets)
{
	autoclose int asset = asset_open(store, assets->kernel, NULL);
	autoclose int file = file_open(asset, KERNEL_FILE, O_RDONLY, NULL);
	struct stat info;
	char *image = fstat(file, &info) < 0
			      ? MAP_FAILED
			      : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file, 0);

	/* A missing or empty kernel is reported by check_vm_assets() in store.c. */
	if (image == MAP_FAILED)
		return;

	const time_t built = kernel_build_date(image, (size_t)info.st_size);

	munmap(image, (size_t)info.st_size);

	/* A kernel that has no date is at least as old as the store's copy of it. */
	const time_t date = built ? built : info.st_mtime;
	const time_t days = (time(NULL) - date) / SECONDS_PER_DAY;
	const bool is_old = days > OLDEST_KERNEL_DAYS;

	report(doctor, is_old ? SEVERITY_WARNING : SEVERITY_OK, "guest-kernel",
	       cure_for_kernel(&doctor->settings), "Linux %s was %s on %.10s%s",
	       assets->kernel_release, built ? "built" : "copied into the store",
	       timestamp_of((uint64_t)date * 1000).text,
	       is_old ? ", so it lacks months of security fixes" : "");
}

void check_updates(struct doctor *doctor, const struct store *store, const struct vm_assets *assets)
{
	const bool has_current_agent = check_agent(doctor, assets);

	if (check_vmm(doctor, store, assets) && has_current_agent)
		report(doctor, SEVERITY_OK, "updates", NULL,
		       "the store's guest agent and VMM match the installed versions");
	check_guest_kernel(doctor, store, assets);
}
