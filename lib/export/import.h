/* The two kinds of import. Each reads all that follows ABOUT, and publishes what has come. */
#pragma once

#include "export/export.h"
#include "export/snapshots.h"

int import_sandbox(struct arrival *arrival, const struct json *about,
		   const struct import_wishes *wishes, struct imported *imported,
		   struct error *err);
int import_template(struct arrival *arrival, const struct json *about,
		    const struct import_wishes *wishes, struct imported *imported,
		    struct error *err);

/* Those of a VM that could have been made here. A disk of 0 is of any size. */
bool import_sizes_valid(const struct resources *size);
