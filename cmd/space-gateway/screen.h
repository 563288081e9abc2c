/* What a request must be like to be judged at all, and which fields go no further than us. */
#pragma once

#include "exchange.h"

#define MAX_METHOD 32 /* bytes */

/*
 * Settles the exchange's one authority and leaves its target as a path. *NAME is the host, for the
 * caller to free, or null for an address; *PORT is 0 unless one is written.
 */
int screen_request(struct exchange *exchange, char **name, uint16_t *port, struct error *err);

/* Removes the fields that are about one connection. */
void screen_hop(struct fields *fields);
/* Removes those that could steer a request to another site, and if NARROW, to another method. */
void screen_rerouting(struct fields *fields, bool narrow);
void screen_trailers(struct fields *trailers);
