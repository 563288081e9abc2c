/* The store, its machine and its sandboxes. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "doctor.h"
#include "sandbox/names.h"
#include "sandbox/state.h"
#include "sandbox/supervisor.h"
#include "setup/runtime.h"
#include "store/btrfs.h"
#include "store/image.h"
#include "store/template.h"

#define RUN_INIT "run space-init"

static void check_room(struct doctor *doctor, const struct store *store)
{
	const uint64_t reserve = doctor->settings.min_free, inside = free_bytes(store->path);
	autofree char *image = format_string("%s.img", store->path);
	const uint64_t beneath = free_bytes(image),
		       growth = beneath > reserve ? beneath - reserve : 0;
	const enum level level = inside + growth < reserve	 ? FAILURE
				 : inside + growth < 2 * reserve ? WARNING
								 : FINE;
	const char *cure = "remove sandboxes, or make room on the store's disk";

	if (image_exists(store->path))
		report(doctor, level, "room", cure, "%s is free, and the image can grow by %s",
		       format_size(inside).text, format_size(growth).text);
	else
		report(doctor, level, "room", cure, "%s is free", format_size(inside).text);
}

static void check_freshness(struct doctor *doctor, const struct store *store,
			    const struct machine *machine)
{
	autoruntime struct runtime runtime = { 0 };
	autofree char *program = runtime_program(store, &doctor->settings, machine->vmm);
	char initrd[ASSET_NAME_SIZE];
	struct error err;

	if (initrd_name(machine, initrd, &err) < 0)
		report(doctor, FAILURE, "updates", "install space again", "%s", err.text);
	else if (!same(initrd, machine->initrd))
		report(doctor, WARNING, "updates", RUN_INIT,
		       "the store has another guest agent than the installed one");
	else if (program && runtime_survey(machine->vmm, program, &runtime, &err) == 0 &&
		 !same(runtime.name, machine->runtime))
		report(doctor, WARNING, "updates", RUN_INIT,
		       "%s or one of its libraries has changed since it was copied into the store",
		       machine->vmm);
	else
		report(doctor, FINE, "updates", NULL,
		       "the store has the installed guest agent and VMM");
}

static void check_machine(struct doctor *doctor, const struct store *store)
{
	const char *wanted = doctor->settings.vmm;
	autofree char *reason = NULL;
	struct machine machine;
	struct error err;

	if (machine_load(store, &machine, &reason, &err) < 0) {
		report(doctor, FAILURE, "vmm", RUN_INIT, "%s", err.text);
		return;
	}

	autoclose int kvm = machine.kvm ? file_open(AT_FDCWD, "/dev/kvm", O_RDWR, &err) : -1;

	if (!asset_exists(store, machine.runtime) || !asset_exists(store, machine.kernel) ||
	    !asset_exists(store, machine.initrd) || !asset_exists(store, machine.authority))
		report(doctor, FAILURE, "vmm", RUN_INIT,
		       "the VMM, the kernel, the initramfs or the CA is missing from assets/");
	else if (wanted && !same(wanted, machine.vmm))
		report(doctor, FAILURE, "vmm", RUN_INIT,
		       "space.conf asks for %s, and the store has %s", wanted, machine.vmm);
	else if (machine.kvm && kvm < 0)
		report(doctor, FAILURE, "vmm", "load the KVM module, or " RUN_INIT, "%s", err.text);
	else if (!machine.kvm)
		report(doctor, WARNING, "vmm", "use a host with working KVM, and " RUN_INIT,
		       "%s %s without KVM; " EMULATION_WARNING " (%s)", machine.vmm,
		       machine.vmm_version, reason);
	else
		report(doctor, *reason ? WARNING : FINE, "vmm", "mend that, and " RUN_INIT,
		       "%s %s on KVM%s%s", machine.vmm, machine.vmm_version,
		       *reason ? ", because " : "", reason);
	if (machine.vmm_filtered)
		report(doctor, FINE, "seccomp", NULL, "%s confines itself with a seccomp filter",
		       machine.vmm);
	else
		report(doctor, WARNING, "seccomp",
		       "use a release build for the musl target, and " RUN_INIT,
		       "this build of %s has no seccomp filter of its own", machine.vmm);
	check_freshness(doctor, store, &machine);
}

static void check_template(struct doctor *doctor, const struct store *store)
{
	autorelease struct release release = { 0 };
	struct error err;

	if (template_find(store, DEFAULT_TEMPLATE, &release, &err) < 0)
		report(doctor, FAILURE, "template", RUN_INIT, "%s", err.text);
	else
		report(doctor, FINE, "template", NULL, "%s was built at %s", release.reference,
		       json_string(release.config, "created_at", "an unknown time"));
}

static void check_sandboxes(struct doctor *doctor, const struct store *store)
{
	autolist struct list ids = { 0 };
	size_t running = 0;
	struct error err;

	if (sandbox_list(store, &ids, &err) < 0) {
		report(doctor, FAILURE, "sandboxes", RUN_INIT, "%s", err.text);
		return;
	}
	for (size_t i = 0; i < ids.count; i++) {
		autofree char *path = sandbox_path(ids.items[i]);
		autoclose int dir = dir_open(store->dir, path, NULL);
		autojson struct json *about = sandbox_describe(dir, ids.items[i]);
		const char *reason = json_string(about, "reason", NULL);

		running += !reason;
		if (reason && file_exists(store->dir, path) &&
		    (state_read(dir).lost || !json_string(about, "vmm", NULL) ||
		     strstr(reason, "full")))
			report(doctor, WARNING, "sandboxes",
			       "read space-logs; then wake it, roll it back or remove it",
			       "%s is %s: %s", ids.items[i], json_string(about, "state", ""),
			       reason);
	}
	report(doctor, FINE, "sandboxes", NULL, "%zu of %zu running", running, ids.count);
}

static void check_capacity(struct doctor *doctor, const struct store *store)
{
	const struct capacity used = capacity_in_use(store),
			      most = limits_of(&doctor->settings).capacity;

	report(doctor, FINE, "capacity", NULL,
	       "%" PRIu64 " of %" PRIu64 " VMs, with %s of %s of memory", used.sandboxes,
	       most.sandboxes, format_size(used.memory_bytes).text,
	       format_size(most.memory_bytes).text);
}

void check_store(struct doctor *doctor)
{
	autostore struct store store = { 0 };
	struct error err;

	if (store_open(&store, NULL, &err) < 0) {
		report(doctor, FAILURE, "store", "check SPACE_ROOT, or " RUN_INIT, "%s", err.text);
		return;
	}
	report(doctor, FINE, "store", NULL, "%s, format %d, on %s", store.path, STORE_FORMAT,
	       image_exists(store.path) ? "a btrfs image" : "btrfs");
	check_room(doctor, &store);
	check_machine(doctor, &store);
	check_template(doctor, &store);
	check_sandboxes(doctor, &store);
	check_capacity(doctor, &store);
}
