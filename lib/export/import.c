#include "export/import.h"

#include <sys/file.h>

#include "base/text.h"
#include "sandbox/create.h"

bool import_sizes_valid(const struct resources *size)
{
	return size->cpus && size->cpus <= MAX_CPUS && size->memory_bytes &&
	       size->memory_bytes % (2 * MIB) == 0 && size->disk_bytes % MIB == 0 &&
	       resources_check(size, NULL) == 0;
}

int import_stream(const struct store *store, struct reader *reader,
		  const struct import_wishes *wishes, struct imported *imported, struct error *err)
{
	autojson struct json *about = reader_take_json(reader, PIECE_ABOUT, err);
	/* Which also keeps the assets that we find here from being pruned. */
	autoclose int hold = about ? releases_hold(store, err) : -1;
	const char *kind = json_string(about, "kind", "");
	autokits struct kits kits = { .store = store };
	autostage struct stage stage = { 0 };

	*imported = (struct imported){ 0 };
	if (hold < 0 || machine_load(store, &kits.here, NULL, err) < 0 ||
	    stage_open(&stage, store, NULL, err) < 0)
		return -1;
	kits.stage = stage.dir;

	struct arrival arrival = { .reader = reader, .kits = &kits, .cold = wishes->cold };
	const int result = same(kind, "sandbox")
				   ? import_sandbox(&arrival, about, wishes, imported, err)
			   : same(kind, "template")
				   ? import_template(&arrival, about, wishes, imported, err)
				   : damaged(err, "it holds neither a sandbox nor a template");

	lineage_free(&arrival.lineage);
	return result;
}
