/* Leaves the gateway with its descriptors, the network, and nothing else. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

int confine(uid_t uid, struct error *err);
