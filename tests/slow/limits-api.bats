#!/usr/bin/env bats
# Tests the limits of space-serve, in its own API and in the E2B-compatible API.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load ../api/api
load ../e2b/e2b
load limits

setup_file() {
	cap_start
	TOKEN=$(tenant limits) FULL=$(tenant full)
	space-scope set /full --max-sandboxes 0
	api_start --timeout 1h
	E2B_API_URL=$API E2B_SANDBOX_URL=$API E2B_API_KEY=$TOKEN
	export TOKEN FULL E2B_API_URL E2B_SANDBOX_URL E2B_API_KEY
	e2b_share
	export SBX=sbx_$SANDBOX_ID RECORDS=$SPACE_ROOT/api/scope+limits
	cap_supervisor "$SBX"
}

teardown_file() {
	api_stop
	remove_all
	remove_tokens
	space-scope ls -q | xargs -rn 1 space-scope rm
	cap_stop
}

setup() { cap_watch; }
teardown() { no_oom_kills; }

# judged COMMAND...: runs a curl command, and saves the response in the file `body`. Unless the HTTP status is
# 2xx, it fails and prints the status and the body.
judged() {
	local code
	code=$("$@" -o body -w '%{http_code}')
	[[ $code == 2?? ]] || { echo "$code $(<body)" >&2 && return 1; }
}
# post PATH [CURL_OPTION...] <BODY: sends a POST request. The body is chunked, so that the server cannot know
# its size in advance.
post() {
	judged curl -sS -m "$(seconds 90)" -H "Authorization: Bearer $TOKEN" -H "Idempotency-Key: ${KEY-$SRANDOM}" \
		-H 'Content-Type: application/json' -H Expect: -X POST -T - "${@:2}" "$API/v1$1"
}
stat_file() { post "/sandboxes/$SBX/files:stat"; }
# exchange <REQUEST: pipes a raw request to a new space-serve. Unless the HTTP status is 200, it fails and
# prints the status line.
exchange() { space-serve | head -n 1 | tr -d '\r' | { ! grep -v '^HTTP/1.1 200' >&2; }; }
head_of() { padded $(($1 - 4)) $'GET /healthz HTTP/1.1\r\nHost: a\r\nX: ' x && printf '\r\n\r\n'; }
write_of() { printf '{"path": "/tmp/big", "data_base64": "%s"}' "$(chars "$1" | base64 -w 0)"; }

# backdate RECORD SECONDS: changes an API record's timestamps, as if it had been written SECONDS earlier.
backdate() {
	local written
	written=$(stat -c %Y "$1")
	jq -c "(.created_at, .expires_at, .token_expires_at | values) |= (.[:19] + \"Z\" | fromdate - $2 | todate[:19]) + .[19:]" "$1" >aged
	cat aged >"$1"
	touch -d "@$((written - $2))" "$1"
}

# e2b_create FIELDS: sends a create request with these JSON fields, as a tenant whose quota is zero. It
# succeeds if the request is valid enough to be refused by that quota.
e2b_create() { json "{templateID: \"base\", $1}" | fails_later_with 1 quota judged curl -sS -H "X-API-Key: $FULL" --json @- "$API/sandboxes"; }
# e2b_call SERVICE/CALL <BODY: makes a non-streaming call to the shared sandbox's envd API.
e2b_call() { judged envd "/$1" -H 'Content-Type: application/json' -H Expect: -X POST -T -; }
# framed <MESSAGE: prints the message in a Connect protocol frame.
framed() { perl -0777 -ne 'print pack("CN", 0, length), $_'; }
e2b_stream() { envd "/process.Process/$1" -N -X POST -T - -H Expect: -H 'Content-Type: application/connect+json'; }
# e2b_run MESSAGE: starts a command, and waits for it to exit. If its stream ends with an error, this fails
# and prints the error.
e2b_run() {
	json "$1" | framed | e2b_stream Start >stream
	! grep -aoP '\{"error":[ -~]*' stream >&2 && grep -qa '"exited":true' stream
}

@test "the API limits the size of a request's headers, body, idempotency key and file data, and the depth of its JSON" {
	limits <<-'END'
		64K    | + | 1 | 431                   | head_of $n | exchange
		       | 1 | 1 | 431                   | { printf 'GET /healthz HTTP/1.1\r\nX: '; flood; } | exchange
		2M     | + | 1 | ^413 .*invalid_request | padded $n '{"path": "/"}' | stat_file
		       | 1 | 1 | ^413 .*invalid_request | flood | stat_file
		2M-100 |   |   |                       | printf '{"path": "/", "x": %s}' "$(dense $n)" | fails_later_with 1 'unknown field' stat_file
		32     | + | 1 | ^400 .*invalid_request | printf '{"path": "/", "x": %s}' "$(nested $n-1)" | fails_later_with 1 'unknown field' stat_file
		1024   | + | 1 | ^400 .*1024           | echo '{"command": ["true"]}' | KEY=$(chars $n) post "/sandboxes/$SBX/commands"
		16M    | + | 1 | ^400 .*invalid_request | write_of $n | post "/sandboxes/$SBX/files:write"
		       | 1 | 1 | ^413 .*invalid_request | flood | post "/sandboxes/$SBX/files:write"
	END
	same "$(space-fs "$SBX" stat -o size_bytes /tmp/big)" $((16 << 20))
}

@test "an API list returns 100 rows by default, and at most 1000" {
	local log=$SPACE_ROOT/audit/scope+limits/current.jsonl query expected record
	record=$(grep -F "$SBX" "$log" | tail -n 1)
	yes "$record" | head -n 1001 >>"$log"
	while read -r expected query; do
		api 200 GET "/audit-log$query"
		holds "(.data | length) == $expected and .next_cursor != null"
	done <<-'END'
		100
		1000 ?limit=1000
		1000 ?limit=1001
	END
}

@test "the API clamps a duration to ten years, forks at most 256 children, and requires an event ID below 2^53" {
	create '"idle_timeout": "3651d"'
	same "$(field "$sandbox" 'stages[0].after_ms')" $((3650 * 86400000))
	space-scope set /limits --max-sandboxes 2
	refused 400 invalid_request POST "/sandboxes/$sandbox:fork" '{"count": 257}'
	rejected 429 quota_exceeded POST "/sandboxes/$sandbox:fork" '{"count": 256}'
	space-scope rm /limits
	space-rm "$sandbox"
	prepare "$SBX" true
	events $((2 ** 53 - 1))
	TOKEN=$attach refused 400 invalid_request GET "/sessions/$session/events" '' -H "Last-Event-ID: $((2 ** 53))"
}

@test "a command's attach token is valid for 5 minutes until its first use, and then for a day" {
	age() { backdate "$RECORDS/sessions/$session" "$1"; }
	has_lapsed() { TOKEN=$attach api 401 GET "/sessions/$session/events" '' -H 'Accept: text/event-stream'; }
	prepare "$SBX" true
	age 301
	has_lapsed
	prepare "$SBX" true
	age 240
	events
	age 86000
	events
	age 161
	has_lapsed
}

@test "an idempotency key is valid for a day, after which space-gc removes the key and its operation" {
	local first record key
	space-gc
	rm -f "$RECORDS"/keys/*
	KEY=daily create
	first=$operation key=$(echo "$RECORDS"/keys/*)
	age() { for record in "$key" "$RECORDS/operations/$first"; do backdate "$record" "$1"; done; }
	age 86340
	space-gc
	KEY=daily create
	same "$operation" "$first"
	space-rm "$sandbox"
	age 61
	KEY=daily create
	[[ $operation != "$first" ]]
	space-rm "$sandbox"
	age 60
	backdate "$key" 86400
	space-gc
	refused 404 not_found GET "/operations/$first"
	[[ ! -e $key ]]
}

@test "a queued operation that was never started still runs within an hour, and fails after that" {
	local record
	# unstarted SECONDS: writes the record of a pause that was requested SECONDS ago, through a server that
	# was killed before it started the pause. Then waits for the operation to end.
	unstarted() {
		jq -c '.state = "queued" | del(.started_at)' pending >"$record"
		backdate "$record" "$1"
		eventually has_ended
	}
	create
	kill -STOP "$(field "$sandbox" supervisor_pid)"
	api 202 POST "/sandboxes/$sandbox:pause"
	operation=$(value .operation_id) record=$RECORDS/operations/$(value .operation_id)
	cp "$record" pending
	kill -CONT "$(field "$sandbox" supervisor_pid)"
	eventually has_ended
	space-wake "$sandbox"
	unstarted 3601
	same "$(value .state) $(field "$sandbox" state)" 'failed running'
	unstarted 3540
	same "$(value .state) $(field "$sandbox" state)" 'succeeded paused'
	space-rm "$sandbox"
}

@test "a fleet forwards a create request through at most 8 nodes" {
	# next_after COUNT: prints the node that a create goes to after COUNT hops, in a fake fleet of 12 nodes.
	next_after() {
		NODE=a FLEET=$PWD capped bash -c 'source "$0"; nodes() { for name in a n{1..11}; do echo "$name $name.test true"; done; }; next_node "$1"' \
			"$BATS_TEST_DIRNAME/../../share/fleet/routing.bash" "$1"
	}
	same "$(next_after 7)" n1.test
	run -0 next_after 8
	same "$output" ''
}

@test "the API keeps the last 4M of a command's output for a later reader" {
	read_all() { curl -sSN -H "Authorization: Bearer $attach" "$API/v1/sessions/$session/events" | grep -oP '"data_base64": ?"\K[^"]*' | base64 -d | wc -c; }
	prepare "$SBX" 'head -c 5M /dev/zero'
	same "$(read_all)" $((5 << 20))
	between 4M 4M+68K "$(read_all)"
}

@test "a scope has at most 256 unfinished operations" {
	local supervisor
	# The test needs more memory, because each operation is a process, and so is each end of a connection.
	cap_at 512M
	create
	supervisor=$(field "$sandbox" supervisor_pid)
	kill -STOP "$supervisor"
	each 257 "next\nurl = $API/v1/sandboxes/$sandbox:pause\nrequest = POST\noutput = reply%d\nwrite-out = \"%%{http_code}\\\\\\\\n\"
		header = \"Idempotency-Key: k%d\"\nheader = \"Authorization: Bearer $TOKEN\"\n" | tail -n +2 >requests
	curl -s --parallel --parallel-immediate --parallel-max 64 -K requests >codes || true
	kill -CONT "$supervisor"
	same "$(sort codes | uniq -c | xargs)" '256 202 1 429'
	same "$(cat reply* | jq -c 'select(.code) | [.code, .retryable]')" '["rate_limited",true]'
	none_pending() { [[ -z $(ls "$SPACE_ROOT/api/pending") ]]; }
	eventually none_pending
	succeeds DELETE "/sandboxes/$sandbox"
}

@test "a token can have at most 512 open connections, and its scope at most 1024" {
	cap_at 1536M
	ulimit -n 2048
	/usr/bin/python3 - "$PORT" "$TOKEN" "$(space-token create --scope /limits a)" "$(space-token create --scope /limits b)" "$FULL" >statuses <<-'END'
		import itertools, socket, sys
		def ask(token):
		    peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])), 100)
		    held.append(peer)
		    peer.sendall(f"GET /v1/operations/op_01890000-0000-7000-8000-000000000000 HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
		    return peer.recv(4096).split()[1].decode()
		held = []
		first, second, third, other = sys.argv[2:]
		for status, run in itertools.groupby(map(ask, [first] * 513 + [second] * 512 + [third, other])):
		    print(len(list(run)), status)
	END
	same "$(xargs <statuses)" '512 404 1 429 512 404 1 429 1 404'
	all_closed() { ! pgrep -P "$SERVER" >/dev/null; }
	eventually all_closed
	api 200 GET /sandboxes
}

@test "the access log is rotated at 16M" {
	local log=$SPACE_ROOT/api/access.log
	api 200 GET /sandboxes
	eventually test -s "$log"
	fill_log "$log" 16M
	rotated() { api 200 GET /sandboxes && [[ -s $log.1 && -s $log ]]; }
	eventually rotated
	between 16M-1 16M+4K "$(size_of "$log.1")"
}

@test "E2B: a create accepts a memoryMB of at most 8192, and at most 256 entries each in allowOut and denyOut" {
	limits <<-'END'
		8192 | + | 1 | ^400 .*memoryMB | e2b_create 'memoryMB: $n'
		256  | + | 1 | ^400 .*allowOut | e2b_create 'network: {allowOut: many("h\(.).test"), denyOut: ["0.0.0.0/0"]}'
		256  | + | 1 | ^400 .*denyOut  | e2b_create 'network: {denyOut: many("2001:db8::\(.)")}'
	END
}

@test "E2B: a command's tag, arguments and environment variables are limited in size" {
	limits <<-'END'
		256  | + | 1 | invalid_argument.*tag  | e2b_run '{process: {cmd: "true"}, tag: text($n)}'
		1M-16 | 1M+1 | 1 | invalid_argument.*args | e2b_run '{process: {cmd: "true", args: ([range(15) | text(65536)] + [text($n - 15 * 65536)])}}'
		1024 | + | 1 | invalid_argument.*envs | e2b_run '{process: {cmd: "true", envs: (many({"K\(.)": ""}) | add)}}'
		512K | + | 1 | invalid_argument.*envs | e2b_run '{process: {cmd: "true", envs: ([range(7) | {"K\(.)": text(65534)}] + [{K: text($n - 7 * 65536 - 1)}] | add)}}'
	END
}

@test "E2B: an input message is limited to 32M, and List shows at most 8K each of a command's arguments and environment" {
	local reader
	# The test needs more memory, because the server holds the whole message in several encodings.
	cap_at 192M
	json '{process: {cmd: "sh", args: ["-c", "wc -c >/tmp/count", text(9000)], envs: {A: text(8000), B: text(1000)}}, tag: "sink"}' |
		framed | e2b_stream Start >stream 3>&- &
	reader=$!
	eventually grep -qa '"pid"' stream
	e2b_call process.Process/List <<<'{}'
	same "$(jq -c '.processes[].config | [([.cmd] + .args | join(" ") | length), (.envs | keys)]' body)" '[8192,["A"]]'
	input_of() { padded "$1" "{\"process\": {\"tag\": \"sink\"}, \"input\": {\"stdin\": \"$(chars 24M-96 | base64 -w 0)\"}}"; }
	limits <<-'END'
		32M | + | 1 | ^429 .*33554432 | input_of $n | e2b_call process.Process/SendInput
		    | 1 | 1 | ^429 .*33554432 | flood | e2b_call process.Process/SendInput
	END
	e2b_call process.Process/CloseStdin <<<'{"process": {"tag": "sink"}}'
	wait "$reader"
	same "$(space-fs "$SBX" read /tmp/count)" "$(number 24M-96)"
}

@test "E2B: input messages of 64K from several clients are not interleaved" {
	local reader letter senders=()
	# dd reads in small blocks, so that several messages are waiting at the same time.
	json '{process: {cmd: "dd", args: ["bs=64", "of=/tmp/mixed"]}, tag: "mixer"}' | framed | e2b_stream Start >stream 3>&- &
	reader=$!
	eventually grep -qa '"pid"' stream
	for letter in {a..f}; do
		printf '{"process": {"tag": "mixer"}, "input": {"stdin": "%s"}}' "$(chars 64K "$letter" | base64 -w 0)" >"$letter"
		for _ in {1..12}; do e2b_call process.Process/SendInput <"$letter"; done 3>&- &
		senders+=($!)
	done
	for letter in "${senders[@]}"; do wait "$letter"; done
	e2b_call process.Process/CloseStdin <<<'{"process": {"tag": "mixer"}}'
	wait "$reader"
	same "$(space-fs "$SBX" read /tmp/mixed | fold -w 65536 | tr -s a-f | sort | uniq -c | xargs)" '12 a 12 b 12 c 12 d 12 e 12 f'
}

@test "E2B: a client that falls 4M behind a command's output gets an error, and a faster client is unaffected" {
	local quick slow
	json '{process: {cmd: "sh", args: ["-c", "read _; head -c 32M /dev/zero"]}, tag: "source"}' | framed | e2b_stream Start >quick 3>&- &
	quick=$!
	eventually grep -qa '"pid"' quick
	mkfifo gate
	json '{process: {tag: "source"}}' | framed | e2b_stream Connect | { head -c 6 >begun && cat gate - >slow; } 3>&- &
	slow=$!
	eventually test -s begun
	e2b_call process.Process/SendInput <<<'{"process": {"tag": "source"}, "input": {"stdin": "Cg=="}}'
	wait "$quick"
	: >gate
	wait "$slow"
	grep -qa '"exited":true' quick
	like "$(tail -c 300 slow | tr -d '\0')" failed_precondition
}

@test "E2B: a watcher buffers at most 2M of events, and then reports the overflow" {
	local deep question
	deep=/dev/shm/w$(each 15 "/$(chars 255)")
	space-fs "$SBX" mkdir -p "$deep"
	e2b_call filesystem.Filesystem/CreateWatcher <<<"{\"path\": \"$deep\"}"
	question=$(jq -c '{watcherId}' body)
	guest "$SBX" "cd $deep && mkdir {1001..1600}"
	e2b_call filesystem.Filesystem/GetWatcherEvents <<<"$question"
	between 2M-64K 2M $(($(jq '.events | length' body) * (${#deep} + 5)))
	run -1 e2b_call filesystem.Filesystem/GetWatcherEvents <<<"$question"
	like "$output" resource_exhausted
	e2b_call filesystem.Filesystem/GetWatcherEvents <<<"$question"
	e2b_call filesystem.Filesystem/RemoveWatcher <<<"$question"
}

@test "E2B: a directory listing is limited to 128 levels and 32M, and a sandbox to 64 watchers" {
	guest "$SBX" "mkdir -p /tmp/deep/$(each 129 d/)"
	json '{path: "/tmp/deep", depth: 129}' | fails_later_with 1 '128 levels' e2b_call filesystem.Filesystem/ListDir
	json '{path: "/tmp/deep", depth: 128}' | e2b_call filesystem.Filesystem/ListDir
	same "$(jq '.entries | length' body)" 128
	# JSON escapes each of these control characters as six bytes, so an entry takes about 23K.
	space-exec -n "$SBX" python3 -IS -c 'import os
for name, count in ("fits", 1400), ("long", 1500):
    os.makedirs(path := f"/dev/shm/{name}" + ("/" + "\1" * 255) * 15)
    os.chdir(path)
    for i in range(count): os.mknod(str(i))'
	limits <<-'END'
		fits | long | 1 | ^400 .*32 MiB | e2b_call filesystem.Filesystem/ListDir <<<"{\"path\": \"/dev/shm/$v\", \"depth\": 20}"
		63   |      |   |               | for i in $(seq $n); do e2b_call filesystem.Filesystem/CreateWatcher <<<'{"path": "/mnt"}' || exit; done
		64   | +    | 1 | 64            | e2b_call filesystem.Filesystem/CreateWatcher <<<'{"path": "/mnt"}'
	END
}
