#include "e2b.h"

const struct route e2b_entry_routes[] = {
	{ 0 },
};
