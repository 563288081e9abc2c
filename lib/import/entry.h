/* Makes the file that one entry of an archive describes. */
#pragma once

#include "import/spot.h"
#include "import/tarball.h"

/* It replaces what is at SPOT, but that a directory keeps its contents. Changes directory. */
int entry_create(struct tarball *tarball, struct archive_entry *entry, int root,
		 const struct spot *spot, struct error *err);
