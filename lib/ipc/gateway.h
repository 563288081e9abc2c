/*
 * The interface between a supervisor and its gateway, space-gateway.
 *
 * The gateway starts with /dev/null as stdin, stdout and stderr, and with the descriptors below.
 * Its arguments are the uid to switch to and the maximum number of threads on the host. $SPACE_ETC
 * names the settings directory.
 *
 * On the control socket the supervisor sends one byte, with a descriptor of the policy file
 * attached, or with no descriptor if there is no policy. The byte is WITH_KEEPER or WITHOUT_KEEPER,
 * and tells whether there is a secret keeper to ask. The gateway answers GATEWAY_OK once the policy
 * is in force. Otherwise it answers with an error message and exits.
 */
#pragma once

#include "base/units.h"

enum {
	GATEWAY_CONTROL_FD = 3,
	GATEWAY_TCP_FD,
	GATEWAY_UDP_FD,
	GATEWAY_LOG_FD, /* a pipe, for one JSON object a line */
	GATEWAY_NAMES_FD,
	GATEWAY_KEEPER_FD,
	GATEWAY_CA_FD,	   /* the CA's directory; closed before any guest traffic is read */
	GATEWAY_TENANT_FD, /* a file that all gateways of a tenant map; it may be empty */
	GATEWAY_RAW_FD,	   /* the raw socket of a struct tproxy */
	GATEWAY_FDS,
};

#define WITH_KEEPER "k"
#define WITHOUT_KEEPER "p"
#define GATEWAY_OK "ok"
#define PROXY_CARRIES_ONLY_TCP "the upstream_proxy of space.conf carries only TCP"
#define EGRESS_LOG_SIZE (2 * MIB) /* for the current log, and for the previous log */
