/* Copies the data of a DNS record from a resolver's message to a message for the guest. */
#pragma once

#include <arpa/nameser.h>
#include <stdbool.h>

#include "base/buf.h"

#define DNS_TYPE_SVCB 64
#define DNS_TYPE_HTTPS 65

/*
 * Appends the data of RECORD to OUT, with compressed names expanded. From SVCB and HTTPS records it
 * removes the address hints, with which a client would skip the gateway's look-up, and the ECH
 * keys, with which a client would hide the server name. Returns false if the data is malformed.
 */
bool dns_copy_rdata(const ns_msg *message, const ns_rr *record, struct buf *out);
