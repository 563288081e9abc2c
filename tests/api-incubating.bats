#!/usr/bin/env bats
# Tests of the incubating and hidden routes of the HTTP API. The WebSocket routes are tested in api/clients.bats.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load api/api

setup_file() {
	TOKEN=$(tenant incubating)
	export TOKEN
	api_start --domain preview.test
	create '"metadata": {"a": 1}, "env": {"A": "parent"}'
	export SBX=$sandbox AT=/sandboxes/$sandbox CREATED=$operation
	start_site "$SBX"
}

teardown_file() {
	api_stop
	remove_all
	remove_tokens
}

teardown() { space-ls -q | grep -vx "$SBX" | space-rm -f -; }

# preview PORT TARGET [CURL_OPTION...]: sends a GET request for TARGET, without a token, to the preview host name
# for that port of $SBX.
preview() { TOKEN='' request GET "^$2" '' -H "Host: $1-${SBX#sbx_}.preview.test:$PORT" "${@:3}"; }

@test "stop, start, kill, resume and restore change a sandbox's state, and an invalid transition fails with a conflict" {
	create
	local path=/sandboxes/$sandbox step
	guest "$sandbox" 'echo kept >/root/file'
	for step in pause:paused resume:running suspend:suspended restore:running stop:stopped; do
		succeeds POST "$path:${step%:*}"
		state_is "$sandbox" "${step#*:}"
	done
	for step in wake resume restore pause; do fails_with conflict POST "$path:$step"; done
	refused 409 conflict POST "$path/files:stat" '{"path": "/"}'
	details reason=sandbox_not_running state=stopped "wake=POST /v1$path:start"
	KEY=failed fails_with conflict POST "$path:wake"
	succeeds POST "$path:start"
	KEY=failed fails_with conflict POST "$path:wake"
	files "$sandbox" read '{"path": "/root/file", "length": 4}'
	same "$reply" kept
	succeeds POST "$path:kill"
	state_is "$sandbox" stopped
}

@test "updating a sandbox replaces its metadata, but cannot change its vCPU count or disk size" {
	succeeds PATCH "$AT" '{"metadata": {"b": false}, "resources": {"vcpu": 1, "memory_mib": 512}}'
	holds '.kind == "update_sandbox"'
	api 200 GET "$AT"
	holds '.metadata == {b: false}'
	refused 412 failed_precondition PATCH "$AT" '{"resources": {"vcpu": 2}}'
	refused 400 invalid_request PATCH "$AT" '{"resources": {"disk_mib": 1024}}'
	details field=resources.disk_mib
	request PATCH "$AT" '{"network_policy": {"mode": "set"}}'
	like "$code" '^(400|422)$'
}

@test "the events of operations can be read as pages and as event streams" {
	local path=/operations/$CREATED/events cursor
	api 200 GET "$path"
	holds '.data | map([.sequence, .event_type]) == [[1, "operation.created"], [2, "operation.claimed"], [3, "operation.completed"]]'
	api 200 GET "$path?limit=2"
	cursor=$(value .next_cursor)
	api 200 GET "$path" '' -H 'Accept: text/event-stream' -H 'Last-Event-ID: 1'
	holds 'map([.id, .event]) == [["2", "operation.claimed"], ["3", "operation.completed"]] and all(.data.operation_id == env.CREATED)'
	api 200 GET "$path?cursor=$cursor" '' -H 'Accept: text/event-stream' -H 'Last-Event-ID: 1'
	holds 'map(.id) == ["3"]'
	listen "$AT/lifecycle-events"
	heard operation.completed
	succeeds POST "$AT:disable_snapshots"
	eventually grep -q "$operation.*operation.completed" "$stream"
	hang_up
	holds "first.data.operation_id == env.CREATED and last.data.operation_id == \"$operation\""
}

@test "a sandbox's statistics can be read once or as a stream; /healthz needs no token, but /metrics does" {
	api 200 GET "$AT/stats"
	holds '.sandbox_id == env.SBX and .memory_current > 0 and .memory_max >= 536870912 and .cpu_usage_usec > 0'
	listen "$AT/metrics-stream"
	heard metrics
	hang_up
	holds 'first | .id == null and .data.sandbox_id == env.SBX and .data.memory_current > 0'
	TOKEN='' api 200 GET ^/healthz
	holds '. == {status: "ok"}'
	TOKEN='' refused 401 unauthorized GET ^/metrics
	api 200 GET ^/metrics
	like "$reply" '# TYPE space_'
	run -1 grep -vE '^(# .*|[a-z_]+(\{.*\})? [0-9.e+-]+|)$' <<<"$reply"
}

@test "the API creates and lists a sandbox's checkpoints, forks from a checkpoint and rolls back to a checkpoint" {
	create '"env": {"A": "parent"}'
	local parent=$sandbox path=/sandboxes/$sandbox snapshot child
	guest "$parent" 'echo before >/dev/shm/file'
	succeeds POST "$path:checkpoint"
	guest "$parent" 'echo after >/dev/shm/file'
	api 200 GET "$path/snapshots"
	holds ".data | length == 1 and (.[0] | .sandbox_id == \"$parent\" and .snapshot_type == \"full\" and .state == \"ready\")"
	snapshot=$(value '.data[0].id')
	api 200 GET "$path/snapshots/$snapshot"
	refused 404 not_found GET "$path/snapshots/snap_$NOBODY"
	refused 400 invalid_request GET "$path/snapshots/nonsense"

	succeeds POST "$path:fork" "{\"count\": 2, \"snapshot_name\": \"$snapshot\", \"env\": {\"B\": \"child\"}, \"metadata\": {\"n\": 1}}"
	holds '.kind == "fork_sandbox" and .result.type == "fork" and (.result.results | unique | length) == 2'
	child=$(value '.result.results[1].sandbox_id')
	same "$(guest "$child" 'echo $A $B $(</dev/shm/file)')" 'parent child before'
	api 200 GET "/sandboxes/$child"
	holds ".parent_id == \"$parent\" and .metadata == {n: 1}"
	rejected 404 not_found POST "$path:fork" '{"snapshot_name": "absent"}'
	refused 400 invalid_request POST "$path:fork" '{"count": 257}'

	for body in '' '{}' '{"snapshot_name": 1}'; do refused 400 invalid_request POST "$path:rollback" "$body"; done
	refused 404 not_found POST "$path:rollback" '{"snapshot_name": "absent"}'
	succeeds POST "$path:rollback" "{\"snapshot_name\": \"$snapshot\"}"
	state_is "$parent" suspended
	succeeds POST "$path:rollback" "{\"snapshot_name\": \"$snapshot\", \"auto_restart\": true}"
	state_is "$parent" running
	same "$(guest "$parent" 'cat /dev/shm/file')" before
	succeeds POST "$path:enable_snapshots"
	holds '.kind == "enable_sandbox_snapshots"'
	succeeds POST "$path:disable_snapshots"
}

@test "an idle timeout suspends a sandbox, and the next file request wakes the sandbox" {
	for members in '"idle_action": "delete"' '"idle_timeout": "1.5s"' '"idle_timeout": "1s", "auto_lifecycle": {}'; do
		rejected 400 invalid_request POST /sandboxes "{\"template\": \"seed\", $members}"
	done
	create '"idle_timeout": "1h"'
	local path=/sandboxes/$sandbox first
	for timeout in 0.5s 999999999d; do refused 400 invalid_request POST "$path:set_timeout" "{\"timeout\": \"$timeout\"}"; done
	KEY=timeout api 200 POST "$path:set_timeout" '{"timeout": "1s"}'
	holds ".sandbox_id == \"$sandbox\" and .idle_timeout == \"1s\" and .expires_at != null"
	first=$reply
	eventually in_state "$sandbox" suspended
	api 200 POST "$path:set_timeout" '{"timeout": "2m"}'
	KEY=timeout api 200 POST "$path:set_timeout" '{"timeout": "1s"}'
	same "$reply" "$first"
	state_is "$sandbox" suspended
	holds '.idle_timeout == "120s" and .idle_action == "suspend"'
	files "$sandbox" stat '{"path": "/"}'
	state_is "$sandbox" running
}

@test "a lifecycle policy is validated, runs its idle stages, and decides which kinds of request wake the sandbox" {
	local sets='"condition_sets": {"command_idle": {"kind": "inactivity", "activity_source": "command"}}'
	stage() { echo "{\"condition_set\": \"${3:-command_idle}\", \"at\": \"$1\", \"action\": \"$2\"}"; }
	for stages in "$(stage 1s pause access_idle)" "$(stage 2s pause), $(stage 2s stop)" "$(stage 1s stop), $(stage 2s pause)"; do
		rejected 400 invalid_request POST /sandboxes "{\"template\": \"seed\", \"auto_lifecycle\": {$sets, \"stages\": [$stages]}}"
	done
	create "\"auto_lifecycle\": {\"wake\": {\"on\": [\"command\"]}, $sets, \"stages\": [$(stage 1s pause), $(stage 1h delete)]}"
	local path=/sandboxes/$sandbox
	refused 412 failed_precondition POST "$path:set_timeout" '{"timeout": "1m"}'
	eventually in_state "$sandbox" paused
	refused 409 conflict POST "$path/files:stat" '{"path": "/"}'
	prepare "$sandbox" 'echo awake'
	events
	same "$(printed)" awake
	succeeds PATCH "$path" '{"auto_lifecycle": {"mode": "set", "policy": {}}}'
	api 200 GET "$path"
	holds '.idle_timeout == null and .expires_at == null'
	succeeds PATCH "$path" '{"auto_lifecycle": {"mode": "inherit_template_default"}}'
	api 200 GET "$path"
	holds '.idle_timeout == "21600s"'
}

@test "a sandbox that space-create made is visible through the API, and any use of the sandbox wakes it" {
	sandbox=$(space-create --scope /incubating/below --name by-hand)
	space-pause "$sandbox"
	state_is "$sandbox" paused
	holds '.name == "by-hand" and .scope == "/incubating/below"'
	files "$sandbox" stat '{"path": "/"}'
}

@test "sessions are listed without their tokens, and revoking a session ends its event stream" {
	open_session "$SBX" terminal-sessions '{}'
	holds '(.id | startswith("term_")) and .kind == "terminal" and .scopes == ["terminal:connect"] and .attach.events_url == null'
	TOKEN=$attach refused 400 invalid_request GET "/sessions/$session/events"
	KEY=session open_session "$SBX" process-sessions '{"command": ["sleep", "600"]}'
	follow process_started
	api 200 GET "$AT/sessions?kind=process"
	holds ".data | any(.id == \"$session\") and all(.kind == \"process\" and .attach == null)"
	refused 400 invalid_request GET "$AT/sessions?kind=nonsense"
	api 200 GET "$AT/sessions/$session"
	holds '.state == "open" and .attach == null'
	KEY='' api 200 DELETE "$AT/sessions/$session"
	holds '.state == "revoked"'
	to_the_end
	holds 'last.data | .type == "closed" and .reason == "revoked"'
	TOKEN=$attach refused 401 unauthorized GET "/sessions/$session/events"
	KEY=session refused 409 conflict POST "$AT/process-sessions" '{"command": ["sleep", "600"]}'
	details reason=session_ended
}

@test "the file routes write, read, list, rename and remove files" {
	files "$SBX" write '{"path": "/tmp/f/a/one", "data_base64": "aGVsbG8=", "parents": true, "user": "user"}'
	holds '. == {bytes_written: 5}'
	for _ in once again; do KEY=append files "$SBX" write '{"path": "/tmp/f/a/one", "data_base64": "IHlvdQ==", "append": true}'; done
	KEY=append refused 409 idempotency_conflict POST "$AT/files:write" '{"path": "/tmp/f/a/one", "data_base64": ""}'
	KEY='' files "$SBX" read '{"path": "/tmp/f/a/one", "offset": 1, "length": 100}'
	same "$(header content-type) $reply" 'application/octet-stream ello you'
	files "$SBX" stat '{"path": "/tmp/f/a/one"}'
	holds '.entry | .path == "/tmp/f/a/one" and .name == "one" and .file_type == "file" and .size_bytes == 9 and
		.mode % 512 == 420 and .owner_uid == 1000 and .symlink_target == null and .link_count == 1'
	files "$SBX" write_batch '{"entries": [{"path": "/tmp/f/b/two", "data_base64": "Mg=="}, {"path": "/tmp/f/empty", "data_base64": ""}], "parents": true}'
	holds '. == {files_written: 2}'
	for _ in once again; do KEY=rename files "$SBX" rename '{"old_path": "/tmp/f/b/two", "new_path": "/tmp/f/b/2"}'; done
	files "$SBX" mkdir '{"path": "/tmp/f/c/d/e"}'
	files "$SBX" list '{"path": "/tmp/f"}'
	holds '.entries | map(.name) | sort == ["a", "b", "c", "empty"]'
	files "$SBX" list '{"path": "/tmp/f", "depth": 2}'
	holds '.entries | map(.path[7:]) | sort == ["a", "a/one", "b", "b/2", "c", "c/d", "empty"]'
	KEY=remove files "$SBX" remove '{"path": "/tmp/f", "recursive": true}'
	KEY=remove refused 404 not_found POST "$AT/files:remove" '{"path": "/tmp/f", "recursive": true}'
	details resource=path
}

@test "a file request that fails returns the HTTP status and error code for its cause" {
	local expected cause verb body
	while read -r expected cause verb body; do
		refused "$expected" "$cause" POST "$AT/files:$verb" "$body"
	done <<-'END'
		404 not_found read {"path": "/absent", "length": 1}
		404 not_found write {"path": "/absent/file", "data_base64": ""}
		403 forbidden read {"path": "/etc/shadow", "length": 1, "user": "user"}
		409 conflict read {"path": "/etc", "length": 1}
		409 conflict mkdir {"path": "/etc", "parents": false}
		409 conflict remove {"path": "/etc"}
		422 invalid_request read {"path": "/etc/passwd"}
		400 invalid_request read {"path": "/etc/passwd", "length": 16777217}
		400 invalid_request list {"path": "/", "depth": 0}
		400 invalid_request write {"path": "/tmp/x", "data_base64": "aGk"}
		400 invalid_request write_batch {"entries": [{"path": "/tmp/x", "data_base64": "", "append": true}], "parents": true}
		400 invalid_request changes_enable {"enabled": false}
		400 invalid_request modified {"window_seconds": 1, "since": "2026-01-01T00:00:00Z"}
		400 invalid_request modified {"since": "yesterday"}
	END
}

@test "a file write is limited to exactly 16 MiB, and a batch write to exactly 3 MiB" {
	cd "$BATS_TEST_TMPDIR"
	head -c 16M /dev/urandom >data
	entry() { printf '{"path": "/tmp/big", "data_base64": "%s"}' "$(cat data data | head -c "$1" | base64 -w 0)"; }
	entry $((16 << 20)) >body
	files "$SBX" write @body
	api 200 POST "$AT/files:read" '{"path": "/tmp/big", "length": 16777216}' -o copy
	cmp data copy
	entry $(((16 << 20) + 1)) >body
	refused 400 invalid_request POST "$AT/files:write" @body
	echo "{\"entries\": [$(entry $(((3 << 20) - 8)))]}" >body
	files "$SBX" write_batch @body
	echo "{\"entries\": [$(entry $(((3 << 20) - 7)))]}" >body
	refused 400 invalid_request POST "$AT/files:write_batch" @body
}

@test "file changes are recorded for later queries, and are streamed to a watch session" {
	files "$SBX" mkdir '{"path": "/tmp/w/below"}'
	KEY=track files "$SBX" changes_enable '{"roots": ["/tmp/w"], "exclude_globs": ["*.log"]}'
	holds '.monitoring_enabled and .observed_since != null'
	KEY=track refused 409 idempotency_conflict POST "$AT/files:changes_enable" '{"roots": ["/tmp"]}'
	open_session "$SBX" file-watch-sessions '{"path": "/tmp/w", "recursive": true}'
	holds '(.id | startswith("watch_")) and .target_path == "/tmp/w" and .attach.events_url != null'
	follow resync_required -H 'Last-Event-ID: 41'
	guest "$SBX" 'touch /tmp/w/below/new /tmp/w/x.log'
	heard file_event
	hang_up
	holds '(.[1] | .id == "42" and .data.reason == "cursor_replay_unavailable") and
		(.[2] | (.id | tonumber) > 42 and .data.kind == "created" and (.data.path | endswith("below/new")))'
	files "$SBX" modified '{"window_seconds": 600}'
	holds '.monitoring_enabled and (.overflowed | not) and (.files | map([.root, .path]) == [["/tmp/w", "below/new"]] and (.[0].kinds | index("created") != null))'
	files "$SBX" modified "{\"cursor\": \"$(value .cursor)\"}"
	holds '.files == []'
	KEY=untrack files "$SBX" changes_disable ''
	KEY=untrack refused 409 idempotency_conflict POST "$AT/files:changes_disable" '{"user": "user"}'
	files "$SBX" modified '{}'
	holds '.monitoring_enabled | not'
}

@test "a port session forwards HTTP requests to the guest, without the session's token" {
	space-wait --timeout "$(seconds 60)s" "$SBX" --port 8000
	open_session "$SBX" port-sessions '{"port": 8000, "protocol": "http"}'
	holds '.target_port == 8000 and .target_protocol == "http" and .attach.url == "/v1/sessions/\(.id)/proxy" and
		.attach.token_transport == ["authorization_header", "sec_websocket_protocol"]'
	TOKEN=$attach api 200 PUT "/sessions/$session/proxy/a/b%20c?d=e" 'the body'
	like "$reply" '^PUT /a/b%20c\?d=e HTTP/1.1.*the body$'
	[[ $reply != *dpt_* ]]
	for rest in '' /; do
		TOKEN=$attach api 200 GET "/sessions/$session/proxy$rest"
		like "$reply" '^GET / '
	done
	TOKEN='' refused 401 unauthorized GET "/sessions/$session/proxy"
	api 200 GET "$AT/ports"
	holds '.exposures | any(.port == 8000 and .visibility == "private" and .desired_state == "open")'
	open_session "$SBX" protocol-sessions '{"port": 8000, "protocol": "cdp"}'
	TOKEN=$attach api 200 GET "/sessions/$session/proxy/json/version"
	like "$session $reply" '^proto_.* GET /json/version '
}

@test "a preview URL forwards requests only while its port is open and public" {
	space-wait --timeout "$(seconds 60)s" "$SBX" --port 8000
	api 200 POST "$AT/ports/8000/open"
	holds '.exposure | .port == 8000 and .protocol == "tcp" and .visibility == "private" and .apply_state == "applied"'
	preview 8000 /
	same "$code" 401
	KEY=open api 200 POST "$AT/ports/8000/open" '{"visibility": "public"}'
	preview 8000 /v1/sandboxes
	like "$code $reply" '^200 GET /v1/sandboxes '
	preview 8000 /cookies -H "Authorization: Bearer $TOKEN" -H "X-API-Key: e2b_${TOKEN#spt_}"
	[[ $reply != *"${TOKEN#spt_}"* ]]
	same "$(header set-cookie)" own=1
	preview 8000 / -H 'X-API-Key: e2b_of-the-site'
	like "$reply" e2b_of-the-site
	SBX=$(space-fork "$SBX") preview 8000 /
	same "$code" 401
	preview 8001 /
	same "$code" 401
	api 200 POST "$AT/ports/8000/close"
	holds '.exposure.desired_state == "closed"'
	KEY=open api 200 POST "$AT/ports/8000/open" '{"visibility": "public"}'
	holds '.exposure.desired_state == "open"'
	preview 8000 /
	same "$code" 401
	for number in 0 65536 x; do refused 400 invalid_request POST "$AT/ports/$number/open"; done
}

@test "a session's event stream ends when the API token that created the session is removed" {
	TOKEN=$(space-token create --scope /incubating brief) prepare "$SBX" 'sleep 600'
	follow process_started
	space-token rm brief
	to_the_end
	same "$(order)" 'attached process_started error'
	TOKEN=$attach refused 401 unauthorized GET "/sessions/$session/events"
	TOKEN=$attach refused 401 unauthorized GET "/sessions/proc_$NOBODY/events"
	space-kill "$SBX" "$session"
}

@test "a stream of lifecycle events ends when its API token is removed" {
	TOKEN=$(space-token create --scope /incubating watcher) listen "$AT/lifecycle-events"
	heard operation.completed
	space-token rm watcher
	heard operation.error
	to_the_end
	holds 'last.data.code == "forbidden"'
}

@test "a signed link gives access to one port until the link expires, and the guest never sees the link's token" {
	local link brief cookie
	space-wait --timeout "$(seconds 60)s" "$SBX" --port 8000
	api 200 POST "$AT/ports/8000/link" '{"expires_in": "1s"}'
	brief=$(value '.url | split("?")[1]')
	api 200 POST "$AT/ports/8000/link"
	like "$(value .url)" "^http://8000-${SBX#sbx_}\\.preview\\.test(:$PORT)?/\\?space_token="
	link=$(value '.url | split("?")[1]')
	preview 8000 "/a?b=c&$link"
	like "$code $reply" '^200 GET /a\?b=c '
	[[ $reply != *space_token* ]]
	preview 8000 "/a?b=c&$link" -H 'Accept: text/html' -H 'Sec-Fetch-Mode: navigate'
	like "$code $(header location)" '^30[237] .*/a\?b=c$'
	cookie=$(header set-cookie)
	like "$cookie" HttpOnly
	preview 8000 / -H "Cookie: mine=1; ${cookie%%;*}"
	like "$code $reply" '^200 .*mine=1'
	[[ $reply != *space_token* ]]
	preview 8000 / -H "Cookie: ${cookie%%;*}" -H "Origin: http://8000-$NOBODY.preview.test"
	same "$code" 401
	preview 8001 "/?$link"
	same "$code" 401
	SBX=sbx_$NOBODY preview 8000 "/?$link"
	same "$code" 401
	preview 8000 "/?${link%????????}AAAAAAAA"
	same "$code" 401
	has_expired() { preview 8000 "/?$brief" && [[ $code == 401 ]]; }
	eventually has_expired
}

@test "a network policy can be set and read back with an ETag, is enforced, and has its decisions logged" {
	local policy='{"egress": {"default_action": "deny", "allow": [{"domain": "A.test", "ports": [443]}], "deny": [{"wildcard_domain": "*.b.test"}]}}' tag
	succeeds PATCH "$AT" "{\"network_policy\": {\"mode\": \"set\", \"policy\": $policy}}"
	api 200 GET "$AT/network-policy"
	holds '.version == "v1" and .egress.allow == [{domain: "a.test", ports: [443]}]'
	tag=$(header etag)
	like "$tag" '^".+"$'
	space-net check "$SBX" https://a.test/
	run -2 guest "$SBX" 'getent ahostsv4 x.b.test; getent ahostsv4 y.b.test'
	api 200 GET "$AT/egress-log?limit=1"
	holds '.data | map([.verdict, .host]) == [["deny", "x.b.test"]]'
	api 200 GET "$AT/egress-log?cursor=$(value .next_cursor)"
	holds '.data | last.host == "y.b.test"'
	refused 422 invalid_request PATCH "$AT" "{\"network_policy\": {\"mode\": \"set\", \"policy\": ${policy/ports/portz}}}"
	rejected 400 invalid_request PATCH "$AT" "{\"network_policy\": {\"mode\": \"set\", \"policy\": ${policy/A.test/single}}}"
	succeeds PATCH "$AT" '{"network_policy": {"mode": "inherit_template_default"}}'
	run -5 space-net check "$SBX" https://a.test/
	request GET "$AT/network-policy"
	[[ $(header etag) != "$tag" ]]
}

@test "secrets can be set, referenced, audited and removed, and their values are never shown" {
	local asked='{"provider": "aws_secrets_manager", "request_id": "r1", "secret_arn": "arn:aws:secretsmanager:r:1:secret:API_KEY"}' reference
	api 200 PUT /secrets/API_KEY '{"value": "s3cr3t-value", "hosts": ["a.test"], "header": "X-Key", "methods": ["GET"], "rate": "5/1m", "expires_in": "1h"}'
	refused 400 invalid_request PUT /secrets/1bad '{"value": "x", "hosts": ["a.test"]}'
	api 200 GET /secrets
	holds '.data | length == 1 and (.[0] | .name == "API_KEY" and .scope == "/incubating" and .rate_count == 5 and .expires_at != null)'
	[[ $reply != *s3cr3t* ]]
	api 201 POST /credential-references "$asked"
	reference=$(value .credential_reference_id)
	api 201 POST /credential-references "$asked"
	same "$(value .credential_reference_id)" "$reference"
	refused 409 conflict POST /credential-references "${asked/r:1/r:2}"
	refused 422 invalid_request POST /credential-references "${asked/\{/\{\"value\": \"x\", }"

	rejected 404 not_found POST /sandboxes '{"template": "seed", "secrets": ["ABSENT"]}'
	create '"secrets": ["API_KEY"], "network_policy": {"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]},
		"tls_interception": "on", "network_credential_rules": [{"rule_id": "r", "destination": {"exact_host": "a.test"}, "supported_http_methods": ["GET"],
		"credential_header_bindings": [{"header_name": "X-Key", "credential_reference_id": "'"$reference"'"}]}]}'
	api 200 GET "/sandboxes/$sandbox"
	holds '.secrets == ["API_KEY"]'
	api 200 GET "/sandboxes/$sandbox/network-policy"
	holds ".network_credential_rules[0].credential_header_bindings == [{header_name: \"x-key\", credential_reference_id: \"$reference\"}]"
	refused 412 failed_precondition DELETE "/credential-references/$reference"
	succeeds DELETE "/sandboxes/$sandbox"
	api 204 DELETE "/credential-references/$reference"
	api 204 DELETE /secrets/API_KEY
	refused 404 not_found DELETE /secrets/API_KEY

	skip_in_fleet 'each node has its own audit log'
	api 200 GET '/audit-log?secret=API_KEY'
	holds '.data | first.action == "secret.set" and last.action == "secret.remove" and all(.actor == "token:incubating")'
	api 200 GET "/audit-log?sandbox_id=$sandbox&limit=1"
	holds '(.data | map(.action)) == ["sandbox.create"] and .next_cursor != null'
	api 200 GET '/audit-log?since=2999-01-01T00:00:00Z'
	holds '.data == []'
	for since in 1969-01-01t00:00:00z 2000-01-01T00:00:00.123456%2B01:30 2000-01-01T00:00:00-08:00; do
		api 200 GET "/audit-log?since=$since&limit=1"
		holds '.data | length == 1'
	done
	for since in 2000-1-1T0:0:0Z 2000-01-01T00:00:{0%20Z,00{,.Z,-01,-0100}}; do
		refused 400 invalid_request GET "/audit-log?since=$since"
	done
	run -1 grep -rl s3cr3t "$SPACE_ROOT"/{api,audit}
}

@test "templates are listed, and a sandbox can be created from the reference of a template's variant" {
	api 200 GET /templates
	holds '.data | map(.name) == ["seed"]'
	api 200 GET /templates/seed
	succeeds POST /sandboxes "{\"template\": \"$(value '.variants[0].reference')\"}"
	refused 404 not_found GET /templates/absent
}

@test "an unimplemented route of SPACE's API returns 501, and not a 404 that would suggest a missing object" {
	TOKEN='' refused 501 not_implemented POST ^/auth/v1/sessions '{"email": "a@example.com", "password": "x"}'
	refused 501 not_implemented GET ^/admin/api/v1/templates
	refused 501 not_implemented GET "$AT/process-execution"
	refused 501 not_implemented POST "$AT/recovery-commands" '{}'
}

@test "every response in this file conforms to the OpenAPI document" { replies_conform; }
