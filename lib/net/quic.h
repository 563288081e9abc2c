/* Recognizes QUIC, which is TLS over UDP. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* All UDP to this port counts as QUIC, so that no unknown version can pass as other UDP. */
#define QUIC_PORT 443

/* Whether DATAGRAM has the long header of a known version, as those of a QUIC handshake do. */
bool quic_has_long_header(const struct buf *datagram);
