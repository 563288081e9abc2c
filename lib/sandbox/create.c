#include "sandbox/create.h"

#include <errno.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/text.h"
#include "sandbox/names.h"
#include "sandbox/remove.h"
#include "store/audit.h"
#include "store/template.h"
#include "vault/vault.h"

#define DEFAULT_MEMORY (512 * MIB)
#define DEFAULT_SPARE_DISK (8 * GIB)

static int plan_resources(const struct resources *wished, const struct release *release,
			  struct resources *size, struct error *err)
{
	struct sysinfo host;

	*size = (struct resources){
		.cpus = wished->cpus ? wished->cpus : 1,
		.memory_bytes = round_up(
			wished->memory_bytes ? wished->memory_bytes : DEFAULT_MEMORY, 2 * MIB),
		.disk_bytes =
			round_up(wished->disk_bytes ? wished->disk_bytes
						    : release->disk_bytes + DEFAULT_SPARE_DISK,
				 MIB),
	};
	if (size->memory_bytes < LEAST_MEMORY || size->memory_bytes > MOST_MEMORY)
		return fail(err, STATUS_INVALID, "memory must be from %s to %s",
			    format_size(LEAST_MEMORY).text, format_size(MOST_MEMORY).text);
	if (size->disk_bytes < release->disk_bytes || size->disk_bytes > MOST_DISK)
		return fail(err, STATUS_INVALID, "the disk must be from %s, the size of %s, to %s",
			    format_size(release->disk_bytes).text, release->reference,
			    format_size(MOST_DISK).text);
	if (sysinfo(&host) == 0 && size->memory_bytes > (uint64_t)host.totalram * host.mem_unit)
		return fail(err, STATUS_NO_CAPACITY, "%s of memory is more than this host has",
			    format_size(size->memory_bytes).text);
	return 0;
}

static int check_pairs(const struct list *pairs, const char *what, size_t most, struct error *err)
{
	size_t bytes = 0;

	if (pairs->count > most)
		return fail(err, STATUS_INVALID, "more than %zu %s", most, what);
	for (size_t i = 0; i < pairs->count; i++) {
		if (!utf8_valid(pairs->items[i]))
			return fail(err, STATUS_INVALID, "the value of %.*s is not UTF-8",
				    (int)strcspn(pairs->items[i], "="), pairs->items[i]);
		bytes += strlen(pairs->items[i]);
	}
	if (bytes > MAX_ENV_BYTES)
		return fail(err, STATUS_INVALID, "more than %s of %s",
			    format_size(MAX_ENV_BYTES).text, what);
	return 0;
}

int sandbox_give_secret(const struct store *store, struct sandbox *sandbox, const char *name,
			struct error *err)
{
	autoentry struct entry entry = { 0 };

	if (secret_check_name(name, err) < 0 ||
	    vault_find(store, name, &sandbox->scope, &entry, err) < 0)
		return -1;
	if (list_has(&sandbox->secrets, name))
		return 0;
	if (sandbox->secrets.count == MAX_SECRETS)
		return fail(err, STATUS_INVALID, "more than %d secrets", MAX_SECRETS);
	list_add(&sandbox->secrets, name);
	return 0;
}

static int plan_secrets(const struct store *store, const struct wishes *wishes,
			struct sandbox *sandbox, struct error *err)
{
	for (size_t i = 0; i < wishes->secrets.count; i++) {
		const char *name = wishes->secrets.items[i];

		if (sandbox_give_secret(store, sandbox, name, err) < 0)
			return -1;
		if (pairs_get(&wishes->env, name))
			return fail(
				err, STATUS_INVALID,
				"%s is given both as a secret and as a variable, which the guest could read",
				name);
	}
	return 0;
}

int sandbox_plan(const struct store *store, const struct wishes *wishes,
		 const struct machine *machine, struct sandbox *sandbox, struct error *err)
{
	autorelease struct release release = { 0 };

	*sandbox = (struct sandbox){ .scope = wishes->scope,
				     .machine = *machine,
				     .ephemeral = wishes->ephemeral };
	if ((wishes->name && name_check(wishes->name, err) < 0) ||
	    check_pairs(&wishes->env, "environment variables", MAX_ENV, err) < 0 ||
	    check_pairs(&wishes->labels, "labels", MAX_LABELS, err) < 0 ||
	    plan_secrets(store, wishes, sandbox, err) < 0 ||
	    template_find(store, wishes->template ? wishes->template : DEFAULT_TEMPLATE, &release,
			  err) < 0 ||
	    plan_resources(&wishes->resources, &release, &sandbox->resources, err) < 0)
		return -1;
	id_generate(sandbox->id, SANDBOX_ID_PREFIX);
	COPY_INTO(sandbox->name, wishes->name ? wishes->name : "");
	COPY_INTO(sandbox->created_at, timestamp_now().text);
	COPY_INTO(sandbox->template, release.reference);
	COPY_INTO(sandbox->digest, release.digest);
	json_pairs(release.config, "env", &sandbox->env);
	pairs_merge(&sandbox->env, &wishes->env);
	buf_add(&sandbox->policy, wishes->policy.data, wishes->policy.size);
	pairs_merge(&sandbox->labels, &wishes->labels);
	sandbox->user = json_copy_string(release.config, "user");
	sandbox->workdir = json_copy_string(release.config, "workdir");
	return name_check_free(store, sandbox, err);
}

static int audit_birth(const struct store *store, const struct sandbox *sandbox, struct error *err)
{
	autojson struct json *record = sandbox_audit_record(sandbox, "sandbox.create", NULL);

	json_add_string(record, "detail", sandbox->template);
	json_add_list(record, "secrets", &sandbox->secrets);
	return audit_write(store, record, err);
}

int sandbox_launch(const struct store *store, const struct sandbox *sandbox, int from,
		   const struct supervisor_limits *limits, struct error *err)
{
	autostage struct stage stage = { 0 };

	if (stage_open(&stage, store, sandbox->id, err) < 0 ||
	    sandbox_save(stage.dir, sandbox, err) < 0 ||
	    extent_clone(from, "disk", stage.dir, "disk", err) < 0)
		return -1;
	if (linkat(from, "memory", stage.dir, "memory", 0) < 0 ||
	    linkat(from, "vmstate", stage.dir, "vmstate", 0) < 0)
		return fail_errno(err, "link the saved memory");

	autoclose int leash = supervisor_start(&stage, limits, err);

	if (leash >= 0 && name_publish(&stage, sandbox, err) == 0 &&
	    audit_birth(store, sandbox, err) == 0)
		return take_fd(&leash);
	sandbox_remove(store, stage.dir, sandbox->id, NULL);
	return -1;
}

static int launch_from_base(const struct store *store, const struct sandbox *sandbox,
			    const struct supervisor_limits *limits, struct error *err)
{
	autofree char *path = base_path(sandbox);
	autoclose int base = dir_open(store->dir, path, err);

	return base < 0 ? -1 : sandbox_launch(store, sandbox, base, limits, err);
}

int sandbox_start(const struct store *store, const struct sandbox *sandbox,
		  const struct supervisor_limits *limits, progress_function *progress,
		  struct error *err)
{
	autofree char *base = base_path(sandbox);

	if (store_make_room(store, limits->min_free, limits->min_free, err) < 0)
		return -1;
	if (file_exists(store->dir, base)) {
		const int leash = launch_from_base(store, sandbox, limits, err);

		if (leash >= 0 || (err->cause != ESTALE && err->cause != ENOENT))
			return leash;
		/* Whether the base is at fault shows only by trying a new one. */
		base_drop(store, sandbox);
	}
	if (progress)
		progress("booting %s once at this size; later sandboxes start from its snapshot",
			 sandbox->template);
	if (base_make(store, sandbox, limits, err) < 0)
		return fail_in(err, "boot %s", sandbox->template);
	return launch_from_base(store, sandbox, limits, err);
}

int sandbox_create(const struct store *store, const struct wishes *wishes, struct sandbox *sandbox,
		   struct error *err)
{
	autosettings struct settings settings = { 0 };
	struct machine machine;

	if (settings_load(&settings, err) < 0 || machine_load(store, &machine, NULL, err) < 0)
		return -1;
	if (settings.vmm && !same(settings.vmm, machine.vmm))
		return fail(
			err, STATUS_CONFLICT,
			"space.conf asks for %s, but the store is set up for %s; run space-init",
			settings.vmm, machine.vmm);
	if (sandbox_plan(store, wishes, &machine, sandbox, err) < 0)
		return -1;
	return sandbox_start(store, sandbox,
			     &(struct supervisor_limits){ START_TIME, settings.min_free },
			     wishes->progress, err);
}
