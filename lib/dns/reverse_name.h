/* The names under in-addr.arpa and ip6.arpa, by which DNS maps an address to a host name. */
#pragma once

#include "net/address.h"

/* Returns false unless NAME, which is in lower case, stands for one whole address. */
bool dns_reverse_name_parse(const char *name, struct address *address);
