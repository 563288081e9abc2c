#!/usr/bin/env bats
# Tests space-mcp with raw protocol messages. mcp-sdk.bats tests it with the official client.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load mcp/client

HELLO='{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}'

codes() { space-mcp | jq -c '[.id, .error.code]' | paste -sd ' '; }

@test "the protocol revision is negotiated by initialize, or named in each request" {
	local wanted
	for wanted in 2024-11-05 2025-03-26 2025-06-18 2025-11-25 2026-07-28 1.0; do
		echo "${HELLO/2025-11-25/$wanted}"
	done | space-mcp | jq -r .result.protocolVersion >agreed
	same "$(xargs <agreed)" '2024-11-05 2025-03-26 2025-06-18 2025-11-25 2025-11-25 2025-11-25'
	same "$(request 1 server/discover | space-mcp | jq -c '.result | [.resultType, .supportedVersions[0], .capabilities, .cacheScope, ._meta[].name]')" \
		'["complete","2026-07-28",{"tools":{}},"private","space"]'
	same "$(META=${META/2026/2126} request 1 tools/list | space-mcp | jq -c '.error | [.code, .data.requested, .data.supported[0]]')" \
		'[-32022,"2126-07-28","2026-07-28"]'
	same "$(META=${META/clientC/c} request 1 tools/list | codes)" '[1,-32602]'
	same "$(printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' '{"jsonrpc":"2.0","id":"p","method":"ping"}' \
		"$HELLO" '{"jsonrpc":"2.0","id":2,"method":"tools/list"}' | codes)" '[1,-32602] ["p",null] [0,null] [2,null]'
}

@test "a bad message gets the right error, with its ID if it has one, and the next message is still served" {
	{
		printf '%s\n' '{"jsonrpc":' '' '[{"jsonrpc":"2.0","id":1,"method":"ping"}]' '{"id":2,"method":"ping"}' \
			'{"jsonrpc":"2.0","id":null,"method":"ping"}' '{"jsonrpc":"2.0","id":3,"method":"ping","params":[]}' \
			'{"jsonrpc":"2.0","method":"notifications/unknown"}' '{"jsonrpc":"2.0","id":9,"result":{}}' \
			'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{}}}'
		request 4 resources/list
		request 5 tools/call '"name":"fly"'
		request 6 tools/call '"name":"list","arguments":7'
		request 7 tools/call '"name":"run","arguments":{"command":"\u0000\"}"}'
		printf '{"method":"ping","params":{"id":"%05000000d"},"jsonrpc":"2.0","id":8}\n' 0
		printf '{"jsonrpc":"2.0","id":"last","method":"ping"}\r'
	} >messages
	same "$(codes <messages)" '[null,-32700] [null,-32600] [2,-32600] [null,-32600] [3,-32602] [4,-32601] [5,-32602] [6,-32602] [7,-32700] [8,-32600] ["last",null]'
	# This produces more replies than the server will buffer.
	same "$(yes "$(request 1 tools/list)" | head -300 | space-mcp | grep -c '"tools"')" 300
}

@test "options that would make every create fail are refused when the server starts" {
	refuses 3 'nothing' space-mcp nothing </dev/null
	refuses 3 'MISSING' space-mcp --secret MISSING </dev/null
	refuses 2 'allow' space-mcp --allow 'not a host' </dev/null
	refuses 2 'memory size must be' space-mcp --memory 1M </dev/null
	refuses 2 'cannot be -' space-mcp --policy - </dev/null
	refuses 2 'longer than' space-mcp --timeout 2h </dev/null
	refuses 2 '1K to 256K' space-mcp --max-output 1M </dev/null
	refuses 2 'cannot be used together' space-mcp --keep --ephemeral </dev/null
	refuses 2 'the label mcp is reserved' space-mcp --label mcp=mine </dev/null
	refuses 5 '10.0.0.0/8' space-mcp --scope /tenant --allow 10.0.0.0/8 </dev/null
}

@test "a model is told its limits, and can narrow them but not widen them" {
	echo value | space-secret set MCP_KEY --scope /team --host api.example.com
	serve --ephemeral --scope /team --allow '*.example.com' --deny bad.example.com --secret MCP_KEY --max-sandboxes 2 --max-timeout 20s
	request 1 tools/list >&"$TO"
	like "$(read_reply | jq -r '.result.tools[0].description')" '256M of memory.* 2 sandboxes at once.*only these: \*\.example\.com.*always denied: bad\.example\.com.*\$MCP_KEY'
	like "$(call create 'allow: ["example.test"]')" "^error: .*'allow example.test' exceeds the policy ceiling"
	like "$(call create 'allow: ["*.example.com:22"]')" '^error: .*exceeds the policy ceiling'
	like "$(call create 'allow: ["--policy=/etc/passwd"]')" '^error: '
	like "$(call create 'memory: "8G"')" "^error: arguments has an unknown field 'memory'"
	create 'allow: ["api.example.com", "bad.example.com"]'
	same "$(space-net show "/team/$S" | jq -c '[.egress.allow[].domain, .egress.deny[].domain]')" '["api.example.com","bad.example.com","bad.example.com"]'
	same "$(call run '$sandbox, command: "echo -n $MCP_KEY", user: null' .stdout)" space-placeholder-MCP_KEY
	like "$(call run '$sandbox, command: "true", timeout_seconds: 21')" 'timeout_seconds is more than 20'
	like "$(call fork '$sandbox, count: 2')" '^error: you have 1 of at most 2'
	begin 1 create ''
	begin 2 fork '$sandbox'
	begin 3 create ''
	same "$({ read_reply && read_reply && read_reply; } | jq -sc 'map(.result.isError) | sort')" '[false,true,true]'
	same "$(space-audit --json --scope /team | jq -r 'select(.action == "sandbox.create" or .action == "sandbox.exec").actor' | sort -u)" \
		"$([[ ${TEST_AS_CLIENT-} ]] && echo token:as-client || echo "${S%-*}")"
	finish
	no_sandboxes
	space-secret rm MCP_KEY --scope /team
}

@test "a model can reach only its server's sandboxes, and no argument is taken as an option or a path on the host" {
	local other own V
	serve --ephemeral
	create
	own=$S
	other=$(space-fork --name theirs "$own")
	for S in theirs "$other" "${other: -12}" - --help "../$own" "$own@latest"; do
		like "$(call remove '$sandbox')" '^error: you have no sandbox'
	done
	S=$own
	same "$(call list '' '[.sandboxes[].sandbox]')" "[\"$own\"]"
	for V in --help '$(touch made); x' "$PWD/made" $'a\nb'; do
		same "$(call write_file '$sandbox, path: $V, content: $V' .bytes_written)" "${#V}"
		same "$(call read_file '$sandbox, path: $V' .content)" "$V"
		like "$(call checkpoint '$sandbox, checkpoint: $V')" '^error: '
		like "$(call kill '$sandbox, command_id: $V')" '^error: invalid command_id'
	done
	same "$(echo *)" 'in out'
	like "$(call read_file '$sandbox, path: "/etc/passwd", user: "--help"')" '^error: .*--help'
	like "$(call remove '$sandbox, checkpoint: "../../x"')" '^error: '
	like "$(call rollback '$sandbox, checkpoint: "none"')" "^error: $own: .*none"
	like "$(call run '$sandbox, command: "--version"' .stderr)" 'command not found'
	space-suspend "$own"
	seq 32 | xargs -n 1 space-checkpoint "$own" >/dev/null
	like "$(call checkpoint '$sandbox, checkpoint: "more"')" '^error: .*at most 32'
	# The checkpoint that a rollback saves automatically does not count towards the limit.
	space-rollback --no-wake "$own@1"
	call remove '$sandbox, checkpoint: "2"'
	same "$(call checkpoint '$sandbox, checkpoint: "more"' .checkpoint)" more
	finish
	same "$(space-ls -q)" "$other"
}

@test "a cancelled call is never answered, and every process that its command started is killed" {
	serve
	create
	begin '"slow"' run '$sandbox, command: "setsid sleep 600 & sleep 600 & yes", timeout_seconds: 600'
	eventually sleepers 2
	begin '"slow"' list ''
	same "$(read_reply | jq .error.code)" -32600
	same "$(call run '$sandbox, command: "echo -n meanwhile"' .stdout)" meanwhile
	cancel '"slow"'
	eventually sleepers 0
	begin 2 run '$sandbox, command: "sleep 600"'
	cancel 2
	begin 3 fork '$sandbox'
	cancel 3
	eventually has_no_workers
	sleepers 0
	same "$(call list '' '.sandboxes | length')" 1
}
has_no_workers() { request 1 ping >&"$TO" && [[ $(read_reply | jq .id) == 1 && -z $(pgrep -P "$SERVER") ]]; }

@test "with --ephemeral, killing the server leaves no sandbox, even one that is forked, rolled back or being created" {
	take_inventory
	serve --ephemeral
	create
	call checkpoint '$sandbox, checkpoint: "one"'
	same "$(call rollback '$sandbox, checkpoint: "one"' .checkpoint)" one
	space-suspend "$(call fork '$sandbox' '.sandboxes[0]')"
	begin 2 create ''
	request 3 ping >&"$TO"
	read_reply
	kill -9 -- "-$SERVER"
	finish || true
	nothing_left
}

@test "the next server removes the sandboxes of an ephemeral server that was killed along with its cleanup process" {
	skip_as_client 'the list of processes does not show the tool arguments'
	local kept
	serve
	create
	kept=$(field "$S" id)
	begin 2 run '$sandbox, command: "sleep 600"'
	eventually sleepers 1
	finish
	eventually sleepers 0
	serve --ephemeral --label janitor=doomed
	like "$(call remove '$sandbox')" '^error: you have no sandbox'
	create
	space-mcp </dev/null
	in_state "$S" running
	# shellcheck disable=SC2046
	kill -9 $(pgrep -f '^space-mcp .*janitor=doomed$')
	finish || true
	in_state "$S" running
	space-mcp </dev/null
	eventually only_one "$kept"
}
only_one() { [[ $(space-ls -q) == "$1" ]]; }

@test "every argument of every tool has an effect, and unknown arguments are refused" {
	local V arguments tool members filter expected seen=()
	rm -f "$SPACE_ROOT/api/origin"
	serve --allow '*.example.com'
	request 1 tools/list >&"$TO"
	read_reply >tools
	create 'allow: ["a.example.com"]'
	same "$(space-net show "$S" | jq -c '[.egress.allow[].domain]')" '["a.example.com"]'
	V=$(call run '$sandbox, command: "echo one; mkdir -m 700 /tmp/a; touch /tmp/a/b /up; sleep 600", background: true' .command_id)
	eventually guest "$S" 'test -e /up'
	while IFS='|' read -r arguments members filter expected; do
		tool=${arguments%% *}
		like "$(call "$tool" "\$sandbox, $members" "$filter")" "^$expected\$"
		for arguments in sandbox ${arguments#* }; do seen+=("$tool.$arguments"); done
	done <<-'END'
		wait command_id wait_seconds|command_id: $V, wait_seconds: 1|[.state, .stdout, .cursor]|."running","one.n",1.
		kill command_id signal|command_id: $V, signal: "HUP"|.signal|HUP
		wait cursor|command_id: $V, cursor: 1|[.exit_code, .stdout]|.129,"".
		run command workdir env user|command: "echo -n $PWD $K $USER", workdir: "/tmp", env: {K: "v"}, user: "user"|.stdout|/tmp v user
		run timeout_seconds|command: "sleep 600", timeout_seconds: 1|.state|timeout
		run background|command: "sleep 600", background: true|.state|running
		write_file path content encoding|path: "/f", content: "YWJj", encoding: "base64"|.bytes_written|3
		checkpoint checkpoint|checkpoint: "three"|.checkpoint|three
		write_file append|path: "/f", content: "def", append: true|.bytes_written|3
		write_file user|path: "/f", content: "", user: "user"||error: .*Permission denied
		read_file path offset length encoding|path: "/f", offset: 2, length: 3, encoding: "base64"|.content|Y2Rl
		read_file user|path: "/etc/shadow", user: "user"||error: .*Permission denied
		edit_file path old_text new_text|path: "/f", old_text: "cd", new_text: "aa"|.replacements|1
		edit_file replace_all|path: "/f", old_text: "a", new_text: "", replace_all: true|.replacements|3
		edit_file user|path: "/f", old_text: "b", new_text: "", user: "user"||error: .*Permission denied
		list_directory path depth|path: "/tmp", depth: 2|.entries[].name / "/"|.*"a","b".*
		list_directory offset|path: "/tmp/a", offset: 1|.entries|..
		list_directory user|path: "/tmp/a", user: "user"||error: .*Permission denied
		expose_port port|port: 8080||error: .*no preview domain.*space-port --listen 0 /mcp-.* 8080
		fork checkpoint|checkpoint: "none"||error: .*checkpoint none does not exist.*
		fork count|count: 8||error: .*asked for 8 more.*
		rollback checkpoint|checkpoint: "three"|.checkpoint|three
		run reboot|command: "cat /f; pgrep sleep", reboot: true|[.stdout, .warnings[].reason]|."abc","processes_lost".
		remove checkpoint|checkpoint: "three"|.checkpoint|three
		rollback checkpoint|checkpoint: "three"||error: .*checkpoint three does not exist.*
	END
	same "$(printf '%s\n' create.allow "${seen[@]}" | sort -u)" \
		"$(jq -r '.result.tools[] | "\(.name).\(.inputSchema.properties | keys[])"' tools | sort)"
	for tool in $(jq -r '.result.tools[].name' tools); do
		members=$(jq -r --arg tool "$tool" '.result.tools[] | select(.name == $tool).inputSchema.required | map("\(.): \(if . == "port" then 1 else "x" end | tojson), ") | add // ""' tools)
		like "$(call "$tool" "${members}unheard_of: false")" "^error: .*unknown field 'unheard_of'"
	done
}

@test "the server's command-line options apply to each sandbox that it creates" {
	printf '%s\n' 'A=file # note' B=file >vars
	echo '{"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]}}' >policy
	serve --env-file vars -e B=option --policy policy --allow b.test -l job=mcp --ttl 1h:stop --idle 2h:pause --cpu-quota 2.5 \
		--max-output 1K --timeout 9s --disk-rate 1G --disk-iops 90000 --net-rate 10M --ask 7s
	create
	same "$(space-net show "$S" | jq .egress.ask_timeout_seconds)" 7
	same "$(space-inspect "$S" | jq -c '[.disk_bytes_per_second, .disk_operations_per_second, .network_bytes_per_second]')" \
		'[1073741824,90000,10485760]'
	same "$(space-inspect "$S" | jq -c '[.labels.job, .expires_at != null, .ttl_action, .idle_ms, .idle_action, .stages, .cpu_percent]')" \
		'["mcp",true,"stop",7200000,"pause",[],250]'
	same "$(space-net show "$S" | jq -c '[.egress.allow[].domain]')" '["a.test","b.test"]'
	same "$(call run '$sandbox, command: "echo -n $A $B", timeout_seconds: 100' .stdout)" 'file option'
	same "$(call read_file '$sandbox, path: "/bin/sh"' .next_offset)" 1024
	request 1 tools/list >&"$TO"
	like "$(read_reply)" 'The default is 9, or no timeout for a background command'
	like "$(request 1 tools/list | space-mcp --cpus 2 --disk 20G)" '2 vCPU, 512M of memory and a disk of 20G'
}
