#include "e2b.h"

const struct route e2b_control_routes[] = {
	{ 0 },
};
