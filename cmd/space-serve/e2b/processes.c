#include "e2b.h"

const struct route e2b_process_routes[] = {
	{ 0 },
};
