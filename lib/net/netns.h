/* Network namespaces, held by descriptor. The caller always ends up back in its own. */
#pragma once

#include <sys/types.h>

#include "net/link.h"

/* Returns a new namespace with nothing in it. */
int netns_create(struct error *err);

/* Returns a non-blocking socket that belongs to the namespace. */
int netns_socket(int netns, int family, int type, int protocol, struct error *err);

/* Makes the host's end of LINK: a tap that only OWNER may open, and that ends with the namespace.
 */
int netns_add_tap(int netns, const struct link *link, uid_t owner, struct error *err);
