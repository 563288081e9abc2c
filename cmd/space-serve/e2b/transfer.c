#include "e2b.h"

const struct route e2b_file_routes[] = {
	{ 0 },
};
