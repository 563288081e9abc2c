/* The parts of the Model Context Protocol that its two transports share. */
#pragma once

#include "json/json.h"

#define MCP_META "io.modelcontextprotocol/"
#define MCP_REVISION_COUNT 5

enum rpc_error {
	RPC_NO_ERROR = 0,
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_HEADER_MISMATCH = -32020,
	RPC_UNSUPPORTED_VERSION = -32022,
};

/* The supported revisions, newest first. Only the first is stateless. */
extern const char *const mcp_revisions[MCP_REVISION_COUNT];

/* Returns MCP_REVISION_COUNT for a revision that is not supported. */
size_t mcp_revision_index(const char *revision);
/* Whether VALUE, which may be null, is a string or an integer. */
bool mcp_is_id(const struct json *value);

/* These return an error response. An ID that is missing or invalid becomes null. */
struct json *mcp_error_message(const struct json *id, enum rpc_error code, const char *text);
struct json *mcp_unsupported_revision(const struct json *id, const char *revision);
enum rpc_error mcp_error_code(const struct json *response);
