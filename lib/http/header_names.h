/* Headers that can change where a request goes, or what it does. */
#pragma once

#include <stdbool.h>

/* The headers that could make a CDN or a reverse proxy route a request to another site. */
extern const char *const http_routing_headers[];
/* The headers that make some servers treat a request as if it had another method. */
extern const char *const http_method_overrides[];

/*
 * Whether a server could take NAME for one in LIST, which is an array of lower-case names that ends
 * with a null pointer. A final '*' in the list matches any suffix.
 */
bool header_name_is_listed(const char *name, const void *list);
