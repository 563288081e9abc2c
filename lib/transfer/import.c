#include "transfer/import.h"

#include "base/text.h"
#include "sandbox/create.h"
#include "store/pin.h"

bool import_sizes_valid(const struct resources *size)
{
	return size->cpus && size->cpus <= MAX_CPUS && size->memory_bytes &&
	       size->memory_bytes % (2 * MIB) == 0 && size->disk_bytes % MIB == 0 &&
	       resources_check(size, NULL) == 0;
}

int import_stream(const struct store *store, struct reader *reader,
		  const struct import_params *params, struct import_result *imported,
		  struct error *err)
{
	autojson struct json *description = reader_take_json(reader, EXPORT_FRAME_DESCRIPTION, err);
	const char *kind = json_string(description, "kind", "");
	autoreceivedassets struct received_assets assets = { .store = store };
	autostaging struct staging staging = { 0 };

	*imported = (struct import_result){ 0 };
	if (!description || pin_add(store, PIN_ASSETS, err) < 0 ||
	    vm_assets_load(store, &assets.local, NULL, err) < 0 ||
	    staging_open(&staging, store, NULL, err) < 0)
		return -1;
	if (same(kind, "backup"))
		return fail(err, STATUS_INVALID,
			    "the stream is a backup; use space-backup --restore");
	assets.staging_dir = staging.dir;

	struct importer importer = { .reader = reader, .assets = &assets, .cold = params->cold };
	const int result =
		same(kind, "sandbox")
			? import_sandbox(&importer, description, params, imported, err)
		: same(kind, "template")
			? import_template(&importer, description, params, imported, err)
			: fail_stream_damaged(err, "it contains neither a sandbox nor a template");

	delta_references_free(&importer.references);
	return result;
}
