#!/usr/bin/env bats
# space-mcp, as the README configures it, under the client of the official SDK.

load common

TOOLS='create run wait kill read_file write_file checkpoint rollback fork list remove'

teardown() { remove_all; }

# The SDK passes on only a few variables, and these say which store to use.
client() {
	readme_block 'For an MCP client' | jq '.mcpServers[].env = (env | { SPACE_ROOT, SPACE_ETC })' |
		"$BUILD/test/mcp/bin/python" -B "$BATS_TEST_DIRNAME/mcp/scenarios.py" "$1"
}

@test "the SDK uses every tool, in the newest revision" {
	run -0 client all
	same "$output" "2026-07-28 $TOOLS"
	same "$(space-ls -q -l mcp=kept | wc -l)" 2
}

@test "the SDK opens with initialize, a guest with no bash gets sh, and the next server has the sandbox" {
	run -0 client legacy
	same "$output" "2025-11-25 $TOOLS"
	space-stop --now "$(space-ls -q)"
	run -0 client restarted
}
