#!/usr/bin/env bats
# Tests of space-serve as an HTTP server: connections, limits, TLS, the access log, and recovery after a crash.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load common
load api/api

setup_file() {
	TOKEN=$(tenant server)
	SBX=$(space-create --scope /server)
	export TOKEN SBX
}

teardown_file() {
	remove_all
	remove_tokens
}

teardown() {
	[[ -z ${SERVER-} ]] || api_stop
	space-ls -q | grep -vx "$SBX" | space-rm -f -
}

HEALTH='GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n'

# statuses <RESPONSES: prints the status codes of the HTTP responses on one line.
statuses() { grep -aoP 'HTTP/1\.1 \K[0-9]{3}' | paste -sd ' '; }

# connect: opens a TCP connection to the server, and sets $peer to its file descriptor.
connect() { exec {peer}<>"/dev/tcp/127.0.0.1/$PORT"; }
post_head() { printf 'POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nIdempotency-Key: k\r\nContent-Type: application/json\r\n%b\r\n' "$TOKEN" "$1"; }

crash() {
	api_stop
	api_start
}

@test "without --listen, space-serve serves the requests on its standard input" {
	run -0 space-serve < <(printf '%b' "$HEALTH" 'GET /v1/sandboxes HTTP/1.1\r\nHost: a\r\n\r\n' \
		"GET /v1/sandboxes HTTP/1.1\\r\\nHost: a\\r\\nAuthorization: Bearer $TOKEN\\r\\n\\r\\n")
	same "$(statuses <<<"$output")" '200 401 200'
	like "$output" "$SBX"
}

@test "space-serve says why it cannot confine a connection's process, and serves no request" {
	run --separate-stderr setpriv --bounding-set -sys_chroot space-serve < <(printf '%b' "$HEALTH")
	same "$output" ''
	like "$stderr" 'cannot chroot to .*: Operation not permitted'
}

@test "one connection serves many requests, and each request is authorized by its own token" {
	api_start
	like "$API" '^http://127\.0\.0\.1:[0-9]+$'
	local each=(-sS -o /dev/null -w '%{http_code}/%{num_connects} ') mine=(-H "Authorization: Bearer $TOKEN")
	local body=(-H 'Content-Type: application/json' -H 'Idempotency-Key: k' -d)
	same "$(curl "${each[@]}" "${mine[@]}" "$API/v1/sandboxes/$SBX" \
		--next "${each[@]}" "$API/v1/sandboxes/$SBX" \
		--next "${each[@]}" "${mine[@]}" "${body[@]}" '{}' "$API/v1/sandboxes" \
		--next "${each[@]}" "${mine[@]}" "${body[@]}" '{"path": "/"}' -H 'Transfer-Encoding: chunked' "$API/v1/sandboxes/$SBX/files:stat" \
		--next "${each[@]}" "${mine[@]}" "$API/v1/sandboxes")" '200/1 401/0 422/0 200/0 200/0 '
}

@test "with --cert and --key, the server uses TLS for requests and event streams, and refuses plain HTTP" {
	cd "$BATS_TEST_TMPDIR"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api \
		-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert 2>/dev/null
	refuses 2 'key' space-serve --listen 0 --cert cert
	api_start --cert cert --key key
	run ! curl -fsS "$API/healthz"
	API=https://127.0.0.1:$PORT
	export CURL_CA_BUNDLE=cert
	prepare "$SBX" 'seq 50000'
	events
	cmp <(printed) <(seq 50000)
}

@test "SIGHUP reloads a certificate of any type without ending a stream, and a front end never has the private key" {
	local type stream front
	certify() { openssl req -x509 -newkey "$@" -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert 2>/dev/null; }
	is_served() { curl -fs --cacert cert "$@" "https://127.0.0.1:$PORT/healthz" >/dev/null; }
	cd "$BATS_TEST_TMPDIR"
	certify rsa:2048
	api_start --cert cert --key key
	curl -fsN --cacert cert -H "Authorization: Bearer $TOKEN" "https://127.0.0.1:$PORT/v1/sandboxes/$SBX/metrics-stream" >events 3>&- &
	stream=$!
	eventually grep -q metrics events
	front=$(pgrep -P "$(pgrep -P "$SERVER")" -x space-serve)
	# The control is the modulus, which is public.
	same "$(python3 -B "$BATS_TEST_DIRNAME/api/find_key.py" "$front" key | xargs)" modulus
	for type in rsa:2048 rsa-pss ed25519 'ec -pkeyopt ec_paramgen_curve:P-384'; do
		# shellcheck disable=SC2086 # the type may have an option
		certify $type
		kill -HUP "$SERVER"
		eventually is_served
		is_served --tls-max 1.2
	done
	openssl genpkey -algorithm ed25519 -out key
	kill -HUP "$SERVER"
	eventually grep -q 'old certificate stays in use: key: .* does not belong' "$BATS_FILE_TMPDIR/errors"
	is_served
	: >events
	eventually grep -qa metrics events
	kill "$stream"
}

@test "a read-only token lists and inspects, but changes nothing, reaches no guest and gets no other token" {
	local TOKEN path
	TOKEN=$(space-token create --scope /server --read-only viewer)
	api_start
	for path in /sandboxes "/sandboxes/$SBX"{,/stats,/snapshots,/egress-log} /audit-log /secrets /templates /volumes; do
		api 200 GET "$path"
	done
	like "$(curl -fsS -H "Authorization: Bearer $TOKEN" "$API/metrics")" "$SBX"
	refused 403 forbidden DELETE "/sandboxes/$SBX"
	refused 403 forbidden POST "/sandboxes/$SBX/files:stat" '{"path": "/"}'
	refused 403 forbidden GET "/sandboxes/$SBX/processes"
	same "$(curl -fsS -H "X-API-Key: $TOKEN" "$API/sandboxes/$SBX" | jq -c '[.state, .envdAccessToken, .trafficAccessToken]')" '["running",null,null]'
	same "$(SPACE_HOST=$API SPACE_TOKEN=$TOKEN space-top --json | jq -r .id)" "$SBX"
	SPACE_HOST=$API SPACE_TOKEN=$TOKEN refuses 5 read-only space-rm "$SBX"
}

@test "a request that is too large, is nested too deeply or is not valid HTTP is refused" {
	api_start
	cd "$BATS_TEST_TMPDIR"
	nested() { printf '{"path": "/", "x": %s1%s}' "$(printf "%$1s" | tr ' ' '[')" "$(printf "%$1s" | tr ' ' ']')"; }
	# This body is within the depth limit, so it is parsed, and then refused for its unknown JSON field.
	refused 422 invalid_request POST "/sandboxes/$SBX/files:stat" "$(nested 31)"
	refused 400 invalid_request POST "/sandboxes/$SBX/files:stat" "$(nested 32)"
	printf "%-$((2 << 20))s" '{"path": "/"}' >body
	api 200 POST "/sandboxes/$SBX/files:stat" @body
	echo >>body
	refused 413 invalid_request POST "/sandboxes/$SBX/files:stat" @body
	refused 413 invalid_request POST "/sandboxes/$SBX/files:stat" @body -H 'Transfer-Encoding: chunked'
	refused 413 invalid_request POST "/sandboxes/$SBX/files:write" '{}' -H 'Content-Length: 23134211'
	refused 413 invalid_request POST "/sandboxes/$SBX/files:write_batch" '{}' -H 'Content-Length: 6553601'
	api 200 GET /sandboxes '' -H "X-Long: $(printf %060000d 0)"
	api 431 GET /sandboxes '' -H "X-Long: $(printf %066000d 0)"
	same "$(printf 'nonsense\r\n\r\n' | space-serve | statuses)" 400
	same "$({ post_head 'Content-Length: 5\r\nTransfer-Encoding: chunked\r\n' && printf '%b' '0\r\n\r\n' "$HEALTH"; } | space-serve | statuses)" 400
}

@test "a client that stalls gets a 408, and does not delay other clients" {
	api_start --timeout "$(seconds 1)s"
	local in_head in_body dripping
	prepare "$SBX" 'mkfifo /tmp/quiet; echo up; cat /tmp/quiet'
	follow stdout
	connect
	in_head=$peer
	printf 'GET /healthz HTTP/1.1\r\n' >&"$in_head"
	connect
	in_body=$peer
	{ post_head 'Content-Length: 100\r\n' && printf '{'; } >&"$in_body"
	connect
	dripping=$peer
	{ printf 'GET /healthz HTTP/1.1\r\n' && for _ in {1..1000}; do printf 'A: b\r\n' && sleep 0.2; done; } 1>&"$dripping" 2>/dev/null 3>&- &
	api 200 GET "/sandboxes/$SBX"
	for peer in "$in_head" "$in_body" "$dripping"; do
		same "$(timeout "$(seconds 20)" head -n 1 <&"$peer" | statuses)" 408
	done
	# The timeout does not apply to an event stream, which may be silent for longer.
	guest "$SBX" 'echo >/tmp/quiet'
	to_the_end
	exited exited 0
}

@test "the access log has a line for each request, and contains no token or query string" {
	api_start --log "$BATS_TEST_TMPDIR/log"
	prepare "$SBX" true
	events
	api 200 GET '/sandboxes?limit=4321'
	TOKEN='' refused 400 invalid_request GET "/sessions/$session/events?token=$attach"
	refused 412 failed_precondition POST "/sandboxes/$SBX/ports/80/link"
	has_all() { [[ $(jq -s length "$BATS_TEST_TMPDIR/log") == 5 ]]; }
	eventually has_all
	grep -qF "/v1/sessions/$session/events" "$BATS_TEST_TMPDIR/log"
	run -1 grep -F limit= "$BATS_TEST_TMPDIR/log"
	run -1 grep -rlFe "${TOKEN#*_}" -e "${attach#*_}" "$BATS_TEST_TMPDIR/log" "$SPACE_ROOT"/{api,audit}
	grep -qF /v1/sandboxes "$SPACE_ROOT/api/access.log"
}

@test "creating a sandbox continues after the server is killed, and a retry creates no second sandbox" {
	api_start
	local client count=1 first
	for delay in 0.02 0.04 0.08 0.2; do
		KEY=$delay
		request POST /sandboxes '{"template": "seed"}' 2>/dev/null 3>&- &
		client=$!
		sleep "$delay"
		crash
		wait "$client" || true
		create
		same "$(space-ls -q --state running | wc -l)" $((++count))
	done
	# A size that has no base snapshot yet needs a boot, so the crash is sure to come during the create.
	KEY=slow
	api 202 POST /sandboxes '{"template": "seed", "resources": {"memory_mib": 544, "disk_mib": 3000}}'
	first=$(value '"\(.operation_id) \(.sandbox_id)"')
	crash
	create '"resources": {"memory_mib": 544, "disk_mib": 3000}'
	same "$operation $sandbox" "$first"
	state_is "$sandbox" running
	holds '.resources == {vcpu: null, memory_mib: 544, disk_mib: 3000}'
	same "$(space-ls -q | wc -l)" $((++count))
}

@test "a command continues after the server is killed, and its event stream resumes on the next server" {
	api_start
	local script='echo ran >>/tmp/runs; mkfifo /tmp/crash; echo one; cat /tmp/crash /tmp/runs' seen first
	KEY=crash prepare "$SBX" "$script"
	follow stdout 2>/dev/null
	crash
	wait "$reader" || same $? 18 # curl exits with 18 if the response is cut short.
	so_far
	seen=$(last_id) first=$session
	guest "$SBX" 'echo two >/tmp/crash'
	events "$seen"
	same "$(printed)" $'two\nran'
	KEY=crash prepare "$SBX" "$script"
	same "$session" "$first"
	events
	same "$(printed)" $'one\ntwo\nran'
	exited exited 0
}

@test "every response in this file conforms to the OpenAPI document" {
	api_start
	replies_conform
}
