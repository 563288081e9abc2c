#!/usr/bin/env bats
# Tests of the stable operations of the HTTP API.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load common
load api/api

setup_file() {
	TOKEN=$(tenant stable)
	export TOKEN
	api_start
	create '"name": "My sandbox", "env": {"A": "outer", "B": "outer"}, "metadata": {"s": "1", "n": -9007199254740991, "b": true}'
	export SBX=$sandbox CREATED=$operation
}

teardown_file() {
	api_stop
	remove_all
	remove_tokens
}

teardown() { space-ls -q | grep -vx "$SBX" | space-rm -f -; }

# repeat COUNT CHARACTER: prints the character COUNT times.
repeat() { head -c "$1" /dev/zero | tr '\0' "$2"; }

@test "the eight steps of the tutorial's API client work, from creating a sandbox to running a command and deleting it" {
	api 202 POST /sandboxes '{"template": "seed:latest", "runtime": "fc"}'
	sandbox=$(value .sandbox_id) operation=$(value .operation_id)
	like "$sandbox $operation" "^sbx_$UUID op_$UUID$"
	eventually has_ended
	holds '.state == "succeeded"'
	state_is "$sandbox" running
	api 200 GET "/sandboxes/$sandbox/processes?limit=1"
	holds '.data == []'
	prepare "$sandbox" "printf 'Hello from SPACE\\n'" "\"timeout\": \"$(seconds 30)s\""
	like "$session" "^proc_$UUID$"
	holds ".process_id == \"$session\" and .attach.events_url == \"/v1/sessions/$session/events\""
	events
	same "$(printed)" 'Hello from SPACE'
	same "$(order)" 'attached process_started stdout process_exited closed'
	holds 'any(.data.exit_code == 0) and all(.data.output_truncated != true)'
	[[ $raw == *$'}\n\n' ]]
	for path in '/sandboxes?limit=10' "/operations/$operation" "/sandboxes/$sandbox"{,'/processes?limit=10'}; do
		api 200 GET "$path"
	done
	succeeds DELETE "/sandboxes/$sandbox"
	refused 404 not_found GET "/sandboxes/$sandbox"
}

@test "the server has three OpenAPI documents, and only the full document needs a token" {
	local operations='[.paths[][] | objects | .operationId]'
	TOKEN='' api 200 GET ^/openapi-m1.json
	same "$(value "$operations | sort | join(\" \")")" "$(echo {create{Command,Sandbox},deleteSandbox,get{Operation,Process,Sandbox}} \
		killProcess list{Processes,Sandboxes} pauseSandbox signalProcess streamSessionEvents {suspend,wake}Sandbox)"
	holds '.openapi == "3.1.0" and .servers[0].url == "/v1" and ([.paths[][].tags | values] == []) and
		(.paths | keys | all(startswith("/v1") | not)) and
		(.components.schemas | has("CreateSandboxRequest") and has("CreateCommandRequest") and has("ProcessSignalRequest"))'
	local whole='. as $all | [.. | objects | ."$ref" | strings] | all(. as $ref | $all | getpath($ref | split("/")[1:]))'
	holds "$whole"
	TOKEN='' api 200 GET ^/openapi.json
	holds "($whole) and ($operations | index(\"getSandbox\") and index(\"updateSandbox\") and (index(\"listSnapshots\") | not))"
	TOKEN='' refused 401 unauthorized GET ^/openapi-full.json
	api 200 GET ^/openapi-full.json
	holds "($whole) and ($operations | index(\"listSnapshots\") and length == (unique | length))"
}

@test "the OpenAPI document gives a generated client the same arguments and types as SPACE's own client" {
	api 200 GET ^/openapi-full.json
	holds '[.paths[][] | objects | .parameters // [] | map(."$ref" | split("/") | last) | index("Key") | values] |
		length > 30 and all(. == 0)'
	holds '.components.parameters.LastEventId.schema.type == "integer"'
	holds '.components.schemas | [.SandboxState, .SessionState, .ErrorCode, .Operation.properties.state,
		.SessionError.properties.error.properties.code] | all(.type == "string" and (has("enum") | not))'
}

@test "a sandbox and its create operation are returned with the values that the request asked for" {
	api 200 GET "/sandboxes/$SBX"
	holds '.id == env.SBX and .name == "My sandbox" and .state == "running" and .failure_code == null and
		.metadata == {s: "1", n: -9007199254740991, b: true} and (.template | startswith("seed")) and
		.resources == {vcpu: null, memory_mib: null, disk_mib: null} and .scope == "/stable" and .parent_id == null and
		.secrets == [] and .idle_timeout == "21600s" and .idle_action == "suspend" and has("expires_at")'
	holds '.conditions | map([.condition_type, .status]) == [["ready", "true"], ["network_ready", "true"]] and .[0].reason == "running"'
	same "$(value .runtime)" "$(field "$SBX" vmm)"
	[[ $reply != *outer* ]]
	api 200 GET "^/api/v1/operations/$CREATED"
	holds '.id == env.CREATED and .kind == "create_sandbox" and .target_type == "sandbox" and .target_id == env.SBX and
		.terminal_error_code == null and .terminal_error == null and .created_at <= .started_at and .started_at <= .completed_at and
		(.result | .type == "sandbox" and .sandbox_id == env.SBX and .state == "running" and .action == null and has("controller_response"))'
}

@test "each kind of invalid request gets its own HTTP status, with an error body in one common format" {
	TOKEN='' refused 401 unauthorized GET /sandboxes
	TOKEN=${TOKEN%?}x refused 401 unauthorized GET /sandboxes
	refused 404 not_found GET "/sandboxes/sbx_$NOBODY"
	details
	refused 404 not_found POST "/sandboxes/sbx_$NOBODY:pause"
	refused 404 not_found GET "/operations/op_$NOBODY"
	refused 404 not_found GET /nothing
	for path in /sandboxes/{nonsense,"${SBX: -12}","op_$NOBODY","${SBX}0"} "/operations/$SBX"; do
		refused 400 invalid_request GET "$path"
	done
	refused 400 invalid_request POST "/sandboxes/$SBX:fly"
	refused 400 invalid_request POST "/sandboxes/$SBX:delete"
	refused 405 invalid_request PUT /sandboxes
	refused 400 invalid_request POST /sandboxes '{"template": '
	TYPE=text/plain refused 415 invalid_request POST /sandboxes '{"template": "seed"}'
	for body in '{}' '[]' '{"template": 1}' '{"template": "seed", '{'"runtime": "xen"','"metadata": {"a": 1.5}','"metadata": {"a": null}','"env": {"A": 1}'}'}'; do
		refused 422 invalid_request POST /sandboxes "$body"
	done
	for body in '{"template": "'{,..,a/b,seed:,seed@sha256:abc}'"}' '{"template": "seed", "runtime": "'{gv,gvisor,ch,cloud-hypervisor}'"}'; do
		refused 400 invalid_request POST /sandboxes "$body"
	done
	rejected 404 not_found POST /sandboxes '{"template": "absent"}'
	same "$(space-ls -q)" "$SBX"
}

@test "a response carries the caller's request ID, or a new ID if the caller sent none" {
	refused 404 not_found GET /nothing '' -H 'X-Request-Id: mine' -H 'X-Correlation-Id: other'
	same "$(header x-request-id) $(value .request_id)" 'mine mine'
	api 200 GET /sandboxes '' -H 'X-Correlation-Id: other'
	same "$(header x-request-id)" other
	refused 404 not_found GET /nothing
	same "$(header x-request-id)" "$(value .request_id)"
}

@test "a create request that exceeds a limit is refused, and the error names the JSON field" {
	local name members
	map() { for ((i = 0; i < $1; i++)); do printf '"k%d": "%s"\n' "$i" "$2"; done | paste -sd ,; }
	while read -r name members; do
		refused 400 invalid_request POST /sandboxes "{\"template\": \"seed\", $members}"
		details "field=$name"
	done <<-END
		name "name": "$(repeat 255 x)é"
		env "env": {$(map 257 x)}
		env "env": {"$(repeat 129 K)": ""}
		env "env": {"A": "$(repeat 8193 x)"}
		env "env": {$(map 8 "$(repeat 8192 x)")}
		metadata "metadata": {$(map 65 x)}
		metadata "metadata": {"a": "$(repeat 1025 x)"}
		metadata "metadata": {$(map 16 "$(repeat 1024 x)")}
		resources.vcpu "resources": {"vcpu": 0}
		resources.vcpu "resources": {"vcpu": 33}
		resources.memory_mib "resources": {"memory_mib": 511}
		resources.memory_mib "resources": {"memory_mib": 8193}
		resources.disk_mib "resources": {"disk_mib": 131073}
	END
	refused 400 invalid_request POST /sandboxes '{"template": "seed", "name": "a\u0000b"}'
	create "\"name\": \"$(repeat 256 x)\", \"metadata\": {$(map 64 x)}, \"env\": {$(map 256 x)}, \"resources\": null, \"unheard_of\": null"
	api 200 GET "/sandboxes/$sandbox"
	holds '(.name | length) == 256 and (.metadata | length) == 64'
}

@test "requests with the same idempotency key make one operation, even if concurrent or with differently formatted JSON" {
	local clients=() first
	KEY='' refused 400 invalid_request POST /sandboxes '{"template": "seed"}'
	KEY=$(repeat 1025 k) refused 400 invalid_request POST /sandboxes '{"template": "seed"}'
	KEY=é refused 400 invalid_request POST /sandboxes '{"template": "seed"}'
	KEY="a key/../$(repeat 1015 k)"
	for i in 1 2 3 4 5 6; do
		(api 202 POST /sandboxes '{"template": "seed", "name": "once"}' && value '"\(.operation_id) \(.sandbox_id)"') >"$BATS_TEST_TMPDIR/ids.$i" &
		clients+=($!)
	done
	for i in "${clients[@]}"; do wait "$i"; done
	succeeds POST /sandboxes '{ "name":"\u006fnce",  "template":"seed" }'
	same "$(sort -u "$BATS_TEST_TMPDIR"/ids.*)" "$operation $sandbox"
	same "$(space-ls -q | wc -l)" 2
	refused 409 idempotency_conflict POST /sandboxes '{"template": "seed", "name": "twice"}'

	# The same key can be used again on another route, but not on the same route for another sandbox.
	succeeds DELETE "/sandboxes/$sandbox"
	first=$operation
	succeeds DELETE "/sandboxes/$sandbox"
	same "$operation" "$first"
	refused 409 idempotency_conflict DELETE "/sandboxes/$SBX"
	succeeds POST /sandboxes '{"template": "seed", "name": "once"}'
	same "$(space-ls -q)" "$SBX"
}

@test "pause, suspend, wake and delete change a sandbox's state, in the order in which they were requested" {
	create
	local path=/sandboxes/$sandbox step
	for step in pause:paused wake:running suspend:suspended wake:running; do
		succeeds POST "$path:${step%:*}" '{}'
		holds ".kind == \"${step%:*}_sandbox\" and .result.action == \"${step%:*}\" and .result.state == \"${step#*:}\""
		state_is "$sandbox" "${step#*:}"
		same "$(value '.conditions[0] | "\(.status) \(.reason)"')" "$([[ $step == wake* ]] && echo true || echo false) ${step#*:}"
		in_state "$sandbox" "${step#*:}"
	done
	api 202 POST "$path:suspend"
	api 202 POST "$path:wake"
	succeeds POST "$path:pause"
	refused 409 conflict POST "$path/commands" '{"command": ["true"]}'
	details reason=sandbox_not_running state=paused "wake=POST /v1$path:wake"
	succeeds DELETE "$path"
	holds '.kind == "delete_sandbox" and .result.action == "delete"'
	refused 404 not_found GET "$path"
	api 200 GET /sandboxes
	holds '.data | map(.id) == [env.SBX]'
}

@test "sandboxes are listed in pages, newest first, and a cursor stays valid after its sandbox is removed" {
	local second third cursor
	create
	second=$sandbox
	create
	third=$sandbox
	api 200 GET '/sandboxes?limit=0'
	holds "(.data | map(.id)) == [\"$third\", \"$second\", env.SBX] and .next_cursor == null"
	api 200 GET '/sandboxes?limit=2'
	cursor=$(value .next_cursor)
	like "$cursor" '^pc1_[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+$'
	space-rm "$second"
	api 200 GET "/sandboxes?limit=65535&cursor=$cursor"
	holds '(.data | map(.id)) == [env.SBX] and .next_cursor == null'
	for path in "/sandboxes/$SBX/processes?cursor=$cursor" /sandboxes?{cursor={x,pc1_a.b},limit={65536,-1,x}}; do
		refused 400 invalid_request GET "$path"
	done
}

@test "a command runs once, when a client first attaches, and its events arrive in order" {
	prepare "$SBX" 'echo $A $B $PWD $(id -un); echo ran >>/tmp/once; echo oops >&2; cat; exit 7' \
		'"env": {"B": "inner"}, "cwd": "/tmp", "user": "user", "stdin": true'
	holds ".state == \"pending\" and .sandbox_id == env.SBX and .attach.expires_at < .expires_at and
		.attach.url == \"/v1/sessions/$session/attach\" and
		.attach.token_transport == [\"first_frame\", \"sec_websocket_protocol\", \"authorization_header\"]"
	refused 404 not_found GET "/sandboxes/$SBX/processes/$session"
	guest "$SBX" '[[ ! -e /tmp/once ]]'
	for _ in first again; do
		events
		same "$(header content-type) $(header cache-control)" 'text/event-stream no-cache'
		like "$(order)" '^attached process_started (stdout stderr|stderr stdout) process_exited closed$'
		same "$(printed) $(printed stderr)" 'outer inner /tmp user oops'
		exited exited 7
		holds "all(.event == .data.type and (.id != null) == (.event | startswith(\"std\"))) and
			(map(.data.seq | values) == [1, 2]) and (map(.id | values | tonumber) | .[0] < .[1] and .[1] < pow(2; 53)) and
			.[0].data.session_id == \"$session\" and .[1].data.process_id == \"$session\" and last.data.reason == \"backend_closed\""
	done
	same "$(guest "$SBX" 'cat /tmp/once')" ran
	api 200 GET "/sandboxes/$SBX/processes/$session"
	holds '.state == "exited" and .exit_code == 7 and .exit_status == "exited" and .ended_at != null and .cwd == "/tmp" and .user == "user"'
}

@test "repeating a command request with the same key returns the same session, and replaces the session's token" {
	KEY=replayed prepare "$SBX" 'echo ran >>/tmp/replayed; cat /tmp/replayed'
	local first=$session old=$attach
	events
	KEY=replayed prepare "$SBX" 'echo ran >>/tmp/replayed; cat /tmp/replayed'
	same "$session" "$first"
	TOKEN=$old refused 401 unauthorized GET "/sessions/$session/events"
	events
	same "$(printed)" ran
	KEY=replayed refused 409 idempotency_conflict POST "/sandboxes/$SBX/commands" '{"command": ["true"]}'
}

@test "a command request that accepts text/event-stream gets the command's events as its response" {
	api 201 POST "/sandboxes/$SBX/commands" '{"command": ["echo", "a  b"]}' -H 'Accept: text/event-stream'
	same "$(order)" 'command attached process_started stdout process_exited closed'
	same "$(printed)" 'a  b'
	holds '.[0].id == null and .[0].data.command.session_id == .[1].data.session_id'
	refused 400 invalid_request POST "/sandboxes/$SBX/commands" '{"command": ["sh"], "pty": {"cols": 80, "rows": 24}}' -H 'Accept: text/event-stream'
	details field=pty
}

@test "an invalid command request is refused, and a command that cannot start fails when a client attaches" {
	local members expected cause
	for members in '"command": []' '"command": ["a\u0000"]' '"command": ["true"], '{'"timeout": "'{0s,5,1ms,1h30m,1234567890s}'"','"env": {"1A": ""}','"cwd": "'{,//x,C:x,'a\nb'}'"','"pty": {"cols": 0, "rows": 1}'}; do
		refused 400 invalid_request POST "/sandboxes/$SBX/commands" "{$members}"
	done
	echo "{\"command\": [\"$(repeat 131072 x)\", \"$(repeat 131071 x)\"]}" >"$BATS_TEST_TMPDIR/long"
	refused 400 invalid_request POST "/sandboxes/$SBX/commands" "@$BATS_TEST_TMPDIR/long"
	while read -r expected cause members; do
		open_session "$SBX" commands "{$members}"
		TOKEN=$attach refused "$expected" "$cause" GET "/sessions/$session/events"
	done <<-END
		404 not_found "command": ["no-such-program"]
		404 not_found "command": ["true"], "cwd": "/absent"
		403 forbidden "command": ["/etc/passwd"]
		400 invalid_request "command": ["sh"], "pty": {"cols": 80, "rows": 24}
	END
}

@test "an event stream accepts only its own session's token, and only in a header" {
	prepare "$SBX" true
	local other=$attach
	prepare "$SBX" true
	for wrong in '' "$other" "dpt_$(repeat 64 0)"; do
		TOKEN=$wrong refused 401 unauthorized GET "/sessions/$session/events"
	done
	request GET "/sessions/$session/events"
	like "$code" '^40[01]$'
	TOKEN=dpt_short refused 400 invalid_request GET "/sessions/$session/events"
	TOKEN=$attach refused 400 invalid_request GET /sessions/nonsense/events
	for name in token access_token data_plane_token; do
		TOKEN=$attach refused 400 invalid_request GET "/sessions/$session/events?$name=$attach"
	done
	TOKEN=$attach refused 401 unauthorized GET /sandboxes
	TOKEN='' api 200 GET "/sessions/$session/events" '' -H "Sec-WebSocket-Protocol: other, $attach"
	exited exited 0
}

@test "running processes can be listed, signalled and killed, and a timeout ends a process" {
	local path=/sandboxes/$SBX/processes first first_reader first_stream
	prepare "$SBX" 'setsid sleep 987 & echo up; wait'
	follow stdout
	first=$session first_reader=$reader first_stream=$stream
	open_session "$SBX" commands '{"command": ["sleep", "600"]}'
	follow process_started
	api 200 GET "$path?limit=1"
	holds ".data | map(.process_id) == [\"$first\"]"
	api 200 GET "$path?cursor=$(value .next_cursor)"
	holds ".data | map(.process_id) == [\"$session\"]"
	api 200 GET "$path/$session"
	holds '.command == ["sleep", "600"] and .pid > 1 and (has("state") or has("exit_code") | not)'
	refused 404 not_found GET "$path/$(value .pid)"
	refused 404 not_found POST "$path/unheard-of:kill"
	refused 400 invalid_request POST "$path/$session:signal" '{"signal": 65}'
	KEY='' api 200 POST "$path/$session:signal" '{"signal": 18}'
	api 200 POST "$path/$session:signal" '{"signal": 15}'
	to_the_end
	exited signaled 143
	KEY='' api 200 POST "$path/$first:kill"
	holds '. == {ok: true}'
	reader=$first_reader stream=$first_stream
	to_the_end
	exited signaled 137
	run -1 space-exec -n "$SBX" pgrep -x sleep
	api 200 GET "$path/$first"
	holds '.exit_status == "signaled" and .signal == 9'
	api 200 GET "$path"
	holds '.data == []'
	prepare "$SBX" 'sleep 600' '"timeout": "0.1s"'
	events
	exited timed_out 124
}

@test "Last-Event-ID resumes a stream at exactly that event, or the stream reports resync_required" {
	local seen end
	prepare "$SBX" 'mkfifo /tmp/resume; echo one; cat /tmp/resume'
	follow stdout
	hang_up
	seen=$(last_id)
	follow process_started -H "Last-Event-ID: $seen"
	guest "$SBX" 'echo two >/tmp/resume'
	to_the_end
	same "$(order) $(printed)" 'attached process_started stdout process_exited closed two'
	end=$(last_id)
	((end > seen))
	events "$end"
	same "$(order)" 'attached process_started process_exited closed'

	TOKEN=$attach api 200 GET "/sessions/$session/events" '' -H 'Last-Event-ID;'
	same "$(order) $(printed)" $'attached process_started stdout process_exited closed one\ntwo'
	for row in "$((end + (1000 << 18))) cursor_out_of_window" '7 cursor_replay_unavailable'; do
		events "${row% *}"
		same "$(order) $(printed)" $'attached process_started resync_required stdout process_exited closed one\ntwo'
		holds ".[2].data.reason == \"${row#* }\" and .[2].id != null and (map(.id | values | tonumber) | . == unique)"
	done
	for id in x -1 1.5 $((1 << 53)) 9223372036854775808; do
		TOKEN=$attach refused 400 invalid_request GET "/sessions/$session/events" '' -H "Last-Event-ID: $id"
	done
}

@test "a slow reader gets every byte of output, and a reader that resumes too late is told that output was dropped" {
	local file=$BATS_TEST_TMPDIR/events first
	bytes() { grep -oP '"data_base64": ?"\K[^"]*' "$file" | base64 -d; }
	read_all() { curl -sSN -H "Authorization: Bearer $attach" "$@" "$API/v1/sessions/$session/events"; }
	head -c 6M /dev/urandom >"$BATS_TEST_TMPDIR/data"
	space-fs "$SBX" write /tmp/data <"$BATS_TEST_TMPDIR/data"
	prepare "$SBX" 'cat /tmp/data /tmp/data /tmp/data'
	read_all | { sleep 1.5 && cat; } >"$file"
	cmp <(bytes) <(cat "$BATS_TEST_TMPDIR"/{data,data,data})
	run -1 grep -cE 'resync_required|"output_truncated": ?true' "$file"
	first=$(sed -n '/^id: */{s///p;q}' "$file")
	read_all -H "Last-Event-ID: $first" >"$file"
	same "$(sed -n 's/^event: *//p' "$file" | uniq | paste -sd ' ')" 'attached process_started resync_required stdout process_exited closed'
	grep -q '"cursor_out_of_window"' "$file"
	(($(bytes | wc -c) > 3 << 20))
	cmp <(bytes) <(tail -c "$(bytes | wc -c)" "$BATS_TEST_TMPDIR/data")
}

@test "suspending a sandbox ends an event stream with an error, and after a wake the stream resumes with no loss" {
	prepare "$SBX" 'mkfifo /tmp/suspend; echo one; cat /tmp/suspend'
	follow stdout
	succeeds POST "/sandboxes/$SBX:suspend"
	to_the_end
	holds 'last.data | .type == "error" and .code == "backend_stream_error" and .retryable'
	local seen
	seen=$(last_id)
	TOKEN=$attach refused 409 conflict GET "/sessions/$session/events"
	details reason=sandbox_not_running state=suspended "wake=POST /v1/sandboxes/$SBX:wake"
	succeeds POST "/sandboxes/$SBX:wake"
	guest "$SBX" 'echo two >/tmp/suspend'
	events "$seen"
	same "$(order) $(printed)" 'attached process_started stdout process_exited closed two'
}

@test "every response in this file conforms to the OpenAPI document" { replies_conform; }
