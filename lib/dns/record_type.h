/* Facts about the types of DNS records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns a name such as "SRV", or "TYPE65280" for a rare type, for the caller to free. */
char *dns_type_name(uint16_t type);
/* Whether a query can ask for TYPE. Zone transfers and the like are not queries for records. */
bool dns_type_is_queryable(uint16_t type);
