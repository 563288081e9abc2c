#!/usr/bin/env bats
# Tests space-mcp with the client of the official MCP SDK, configured as in the manual, and tests its
# HTTP transport.
# shellcheck disable=SC2154 # api/api sets reply and code

load common
load api/api

TOOLS='create run wait kill read_file write_file edit_file list_directory expose_port checkpoint rollback fork list remove'

teardown() {
	[[ -z ${SERVER-} ]] || api_stop
	remove_tokens
	remove_all
}

# client SCENARIO: runs a scenario of mcp/scenarios.py. The SDK passes only a few environment variables on
# to the server, so the two that select the store are added to the configuration.
client() {
	readme_block 'For an MCP client' | jq '.mcpServers[].env = (env | { SPACE_ROOT, SPACE_ETC })' |
		"$BUILD/test/mcp/bin/python" -B "$BATS_TEST_DIRNAME/mcp/scenarios.py" "$1"
}

@test "the SDK can use every tool with the newest protocol revision" {
	run -0 client all
	same "$output" "2026-07-28 $TOOLS"
	same "$(space-ls -q -l mcp=kept | wc -l)" 2
}

@test "the SDK can connect with initialize, a guest without bash uses sh, and the next server finds the sandbox" {
	run -0 client legacy
	same "$output" "2025-11-25 $TOOLS"
	space-stop --now "$(space-ls -q)"
	run -0 client restarted
}

http_client() {
	manual_block space-mcp.1 'Over HTTP' | sed "s|http://127.0.0.1:8080|$API|; s/spt_[^\"]*/$TOKEN/" |
		"$BUILD/test/mcp/bin/python" -B "$BATS_TEST_DIRNAME/mcp/scenarios.py" "$1"
}

# tool_call NAME ARGUMENTS: prints a request of a revision that has `initialize`.
tool_call() { echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"$1\",\"arguments\":$2}}"; }

@test "the SDK works over HTTP with both styles of the protocol, and gets images, progress and cancellation" {
	api_start
	TOKEN=$(tenant newest)
	run -0 http_client streams
	same "$output" "2026-07-28 $TOOLS"
	TOKEN=$(tenant older)
	run -0 http_client legacy
	same "$output" "2025-11-25 $TOOLS"
	space-stop --now "$(SPACE_SCOPE=/older space-ls -q)"
	run -0 http_client restarted
	same "$(space-ls --json | jq -r '"\(.scope) \(.memory_bytes)"' | sort | xargs)" '/newest 268435456 /older 268435456'
}

@test "over HTTP, a token reaches only its own sandboxes, a port gets a link, and removing the token ends a call" {
	local url='^/mcp?memory=256M' name link
	api_start --domain preview.test
	TOKEN=$(tenant first)
	api 200 POST "$url" "$(tool_call create '{}')"
	name=$(jq -r .result.structuredContent.sandbox <<<"$reply")
	for other in "$(tenant second)" "$(space-token create --scope /first colleague)"; do
		TOKEN=$other api 200 POST "$url" "$(tool_call run "{\"sandbox\":\"$name\",\"command\":\"true\"}")"
		like "$reply" "you have no sandbox '$name'"
	done

	guest "/first/$name" 'mkdir /www; echo page >/www/index.html; python3 -m http.server -d /www 81 >/dev/null 2>&1 &'
	eventually guest "/first/$name" 'ss -Hltn | grep -q :81'
	api 200 POST "$url" "$(tool_call expose_port "{\"sandbox\":\"$name\",\"port\":81}")"
	link=$(jq -r .result.structuredContent.url <<<"$reply")
	same "$(curl -sS --connect-to "::127.0.0.1:$PORT" "$link")" page
	same "$(curl -sS --connect-to "::127.0.0.1:$PORT" -o /dev/null -w '%{http_code}' "${link%%\?*}")" 401

	request POST "$url" "$(tool_call run "{\"sandbox\":\"$name\",\"command\":\"touch /up; sleep 600\"}")" 3>&- &
	eventually guest "/first/$name" 'test -e /up'
	space-token rm first
	wait $!
	eventually guest "/first/$name" '! pgrep -x sleep'
}

@test "over HTTP, web pages, bad messages, bad headers and options that name the host's files are refused" {
	local ping='{"jsonrpc":"2.0","id":7,"method":"ping"}' meta newest=(-H 'MCP-Protocol-Version: 2026-07-28')
	meta='"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}'
	rpc_error() { api "$1" POST "${@:3}" && like "$(jq -r '.error | "\(.code) \(.message)"' <<<"$reply")" "^$2"; }
	api_start
	TOKEN=$(tenant strict)
	api 200 POST ^/mcp "$ping"
	same "$(jq -c '[.id, .result]' <<<"$reply")" '[7,{}]'
	api 202 POST ^/mcp '{"jsonrpc":"2.0","method":"notifications/initialized"}'
	api 405 GET ^/mcp
	TOKEN='' rpc_error 401 '-32600 .*API token' ^/mcp "$ping"
	TOKEN=spt_wrong rpc_error 401 '-32600 .*unknown' ^/mcp "$ping"
	for origin in "$API" https://example.com null; do
		rpc_error 403 '-32600 .*Origin' ^/mcp "$ping" -H "Origin: $origin"
	done
	TYPE=text/plain rpc_error 415 -32600 ^/mcp "$ping"
	rpc_error 400 -32700 ^/mcp '{"jsonrpc":'
	rpc_error 400 '-32600 .*batches' ^/mcp "[$ping]"
	rpc_error 400 '-32600 .*must have jsonrpc' ^/mcp '{}'
	rpc_error 400 '-32600 .*id is longer' ^/mcp "${ping/7/\"$(printf %02000d 0)\"}"
	rpc_error 400 -32022 ^/mcp "$ping" -H 'MCP-Protocol-Version: 1.0'
	rpc_error 400 '-32020 .*MCP-Protocol-Version' ^/mcp "$ping" "${newest[@]}" -H 'Mcp-Method: ping'
	rpc_error 400 '-32020 .*Mcp-Method' ^/mcp "${ping%\}},\"params\":{$meta}}" "${newest[@]}" -H 'Mcp-Method: tools/list'
	rpc_error 400 '-32020 .*Mcp-Name' ^/mcp "$(tool_call remove "{},$meta")" "${newest[@]}" -H 'Mcp-Method: tools/call' -H 'Mcp-Name: list'
	rpc_error 404 -32601 ^/mcp "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"fly\",\"params\":{$meta}}" "${newest[@]}" -H 'Mcp-Method: fly'
	rpc_error 200 -32601 ^/mcp "${ping/ping/fly}"
	for query in policy=/etc/passwd env-file=/etc/passwd scope=/ ephemeral= template=--help memory=1M 'cpus=1&cpus=2'; do
		rpc_error 400 -32600 "^/mcp?$query" "$ping"
	done
	rpc_error 404 '-32600 .*nothing' '^/mcp?template=nothing' "$ping"
	rpc_error 403 '-32600 .*10.0.0.0/8' '^/mcp?allow=10.0.0.0/8' "$ping"
	api 200 POST '^/mcp?allow=a.test&allow=b.test&deny=c.test&cpus=2&disk=20G&timeout=9s&max-sandboxes=3' "${ping/ping/tools/list}"
	like "$reply" '2 vCPU.*disk of 20G.* 3 sandboxes at once.*a\.test; b\.test.*denied: c\.test.*The default is 9,'
}
