/*
 * MCP's Streamable HTTP transport; see space-mcp(1). It keeps no sessions. Each request gets a
 * space-mcp of its own, which finds the caller's sandboxes by its options.
 */
#pragma once

#include "../http/request.h"

extern const struct dialect mcp_dialect;
