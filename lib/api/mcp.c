#include "api/mcp.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "json/build.h"

const char *const mcp_revisions[] = { "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
				      "2024-11-05" };

size_t mcp_revision_index(const char *revision)
{
	size_t at = 0;

	while (at < MCP_REVISION_COUNT && !same(mcp_revisions[at], revision))
		at++;
	return at;
}

bool mcp_is_id(const struct json *value)
{
	return value && (value->type == JSON_STRING ||
			 (value->type == JSON_NUMBER && !strpbrk(value->text, ".eE")));
}

/* Takes ownership of DATA, which may be null. */
static struct json *error_with_data(const struct json *id, enum rpc_error code, const char *text,
				    struct json *data)
{
	struct json *number = json_new(JSON_NUMBER);

	number->text = format_string("%d", code);
	return OBJECT({ "jsonrpc", json_of_string("2.0") },
		      { "id", mcp_is_id(id) ? json_copy(id) : json_new(JSON_NULL) },
		      { "error", OBJECT({ "code", number }, { "message", json_of_string(text) },
					{ "data", data }) });
}

struct json *mcp_error_message(const struct json *id, enum rpc_error code, const char *text)
{
	return error_with_data(id, code, text, NULL);
}

struct json *mcp_unsupported_revision(const struct json *id, const char *revision)
{
	return error_with_data(
		id, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version",
		OBJECT({ "supported", json_of_strings(mcp_revisions, MCP_REVISION_COUNT) },
		       { "requested", json_of_string(revision) }));
}

enum rpc_error mcp_error_code(const struct json *response)
{
	const struct json *code = json_get(json_get(response, "error"), "code");

	return code ? (enum rpc_error)strtol(code->text, NULL, 10) : RPC_NO_ERROR;
}
