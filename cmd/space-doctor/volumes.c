/* Checks that each volume has a readable record and a disk image. */
#include "base/process.h"
#include "doctor.h"
#include "layout/layout.h"
#include "volume/volume.h"

void check_volumes(struct doctor *doctor, const struct store *store)
{
	autolist struct list names = { 0 };
	struct volume volume;
	struct scope scope;
	struct error err;

	volume_list(store, &(struct scope){ 0 }, &names);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(VOLUMES_DIR "/%s", *name);

		scoped_name_split(*name, &scope);
		if ((volume_load(store, *name, &scope, &volume, &err) < 0 ||
		     require_files(store, path, ARGV(DISK_FILE), &err) < 0) &&
		    file_exists(store->dir, path))
			report(doctor, SEVERITY_FAILURE, "volumes",
			       "restore the file from a backup, or remove the volume's directory from the store",
			       "%s is damaged: %s", path, err.text);
	}
}
