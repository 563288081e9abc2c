#!/usr/bin/env bats
# In these tests a hostile tenant, or a client with no token, takes all the resources that space-serve allows
# it. A quiet tenant must still be served.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load common
load api/api

setup_file() {
	# The store is on a tmpfs of a fixed size, so that it cannot grow beyond that size.
	export DISK=$BATS_FILE_TMPDIR/disk
	mkdir "$DISK"
	mount -t tmpfs -o size=1800M none "$DISK"
	own_store "$DISK" 'min_free = 64M' 'max_memory = 1T'
	space-init --size 512M
	space-template set seed --memory 192M
	EVIL=$(tenant evil) QUIET=$(tenant quiet)
	EVIL_SBX=$(space-create --scope /evil) QUIET_SBX=$(space-create --scope /quiet)
	export EVIL QUIET EVIL_SBX QUIET_SBX TOKEN=$EVIL
}

teardown_file() {
	space-destroy "$SPACE_ROOT" || true
	umount -l "$DISK"
}

setup() { cd "$BATS_TEST_TMPDIR" && crowds=(); }
teardown() {
	disperse
	[[ -z ${launcher-} ]] || kill "$launcher"
	[[ -z ${SERVER-} ]] || api_stop
	rm -f {"$SPACE_ROOT","$DISK"}/filler*
}

crowd() { /usr/bin/python3 -B "$API_SOURCE/crowd.py" "$1" "$PORT" "${@:2}"; }

# gather VERB COUNT TEXT: runs crowd.py in the background, where it keeps its connections open until
# `disperse`. Sets $said to its first line of output, and $voice to a descriptor for reading the rest.
gather() {
	exec {voice}< <(exec /usr/bin/python3 -B "$API_SOURCE/crowd.py" "$1" "$PORT" "${@:2}" 3>&- 4>&-)
	crowds+=("$!")
	read -r -u "$voice" said
}

disperse() {
	((${#crowds[@]} == 0)) || kill "${crowds[@]}"
	crowds=()
}

# get PATH [HEADER...]: prints an HTTP GET request, with the backslash escapes that crowd.py expects.
get() { printf 'GET %s HTTP/1.1\\r\\n' "$1" && printf '%s\\r\\n' "${@:2}" ''; }
# hold_with TOKEN COUNT [PATH]: opens COUNT connections, makes one request with TOKEN on each, and keeps them.
hold_with() { gather hold "$2" "$(get "${3:-/v1/operations/op_$NOBODY}" 'Host: a' "Authorization: Bearer $1")"; }

quiet_goes_on() {
	local session attach
	TOKEN=$QUIET prepare "$QUIET_SBX" 'echo kept >/file; sync; cat /file' && events && same "$(printed)" kept
}

# is_limited REGEX: asserts that the reply is a 429 with Retry-After, and that its message matches REGEX. It
# accepts the error format of any of the APIs.
is_limited() { same "$code $(header retry-after)" '429 1' && like "$(value '(.error // .).message')" "$1"; }

# e2b STATUS METHOD PATH [BODY [CURL_OPTION...]]: like `api`, for a route of E2B's API. The reply is not saved
# for replies_conform, because SPACE's OpenAPI documents do not describe it.
e2b() { BATS_FILE_TMPDIR=$BATS_TEST_TMPDIR api "$1" "$2" "^$3" "${@:4}"; }
records_size() { du -sk --apparent-size "$SPACE_ROOT/api" | cut -f 1; }
has_no_records() { ! grep -rqF --exclude='access.log*' --exclude-dir=histories "$1" "$SPACE_ROOT/api"; }

@test "the records of commands that are never started take limited disk space, and are deleted with their sandbox" {
	api_start
	create
	/usr/bin/python3 -c 'import json; print(json.dumps({"command": ["true", "a" * 260000], "env": {f"V{i}": "b" * 8000 for i in range(8)}}))' >body
	like "$(crowd post 220 "/v1/sandboxes/$sandbox/commands" body)" '^20[0-9]\*201 1\*429$'
	refused 429 quota_exceeded POST "/sandboxes/$sandbox/commands" @body
	like "$(value .message)" 'limit of 64M of large API records for the scope /evil;'
	(($(du -sk --apparent-size "$SPACE_ROOT/api/scope+evil" | cut -f 1) > 63 << 10 && $(records_size) < 65 << 10))
	quiet_goes_on
	prepare "$sandbox" true
	space-rm "$sandbox"
	eventually has_no_records "$session"
	(($(records_size) < 256))
	api 200 GET "/operations/$operation"
	api 201 POST "/sandboxes/$EVIL_SBX/commands" @body
	api 200 DELETE "/sandboxes/$EVIL_SBX/sessions/$(value .session_id)"
}

@test "a tenant at its limit of API records gets no more by using other scopes, and can still stop and delete" {
	local first second third deletion
	api_start --max-records 8
	TOKEN=$(tenant many)
	first=$(space-create --scope /many/a) second=$(space-create --scope /many/b) third=$(space-create --scope /many/c)
	echo '{"command": ["true"]}' >body
	same "$(crowd post 6 "/v1/sandboxes/$first/commands" body)" '4*201 1*429'
	TOKEN=$(SPACE_SCOPE=/many space-token create --scope /many/b delegated) \
		refused 429 quota_exceeded POST "/sandboxes/$second/commands" @body
	like "$(value .message)" 'limit of 8 API records for the scope /many;'
	api 200 GET /sandboxes
	# A request that cannot be recorded must have no effect either.
	refused 429 quota_exceeded POST "/sandboxes/$second/ports/80/open"
	api 200 GET "/sandboxes/$second/ports"
	holds '.exposures == []'
	refused 429 quota_exceeded POST "/sandboxes/$second/files:mkdir" '{"path": "/made"}'
	refused 404 not_found POST "/sandboxes/$second/files:stat" '{"path": "/made"}'

	files "$second" remove '{"path": "/bin/vi"}'
	succeeds POST "/sandboxes/$second:kill"
	KEY=delete succeeds DELETE "/sandboxes/$second"
	deletion=$operation
	KEY=delete succeeds DELETE "/sandboxes/$second"
	same "$operation" "$deletion"

	# Records are also freed when their sandbox's TTL expires, and after 24 hours, without running space-gc.
	space-set --ttl 1ms "$first"
	eventually has_no_records "$first"
	eventually prepare "$third" true
	same "$(crowd post 6 "/v1/sandboxes/$third/commands" body)" '1*201 1*429'
	touch -d '2 days ago' "$SPACE_ROOT"/api/scope+many/*/*
	eventually prepare "$third" true
	refused 404 not_found GET "/operations/$deletion"
	space-rm "$third"
}

@test "a tenant over its disk quota gets 429 from both APIs, and can still list, stop and delete" {
	local second access
	api_start
	TOKEN=$(tenant over) sandbox=$(space-create --scope /over) second=$(space-create --scope /over)
	prepare "$sandbox" true
	e2b 200 GET "/sandboxes/${sandbox#sbx_}"
	access=$(value .envdAccessToken)
	space-scope set /over --max-disk 32M
	space-exec -d "$sandbox" dd if=/dev/zero of=/big bs=1M count=100 conv=fsync
	eventually in_state "$sandbox" paused
	# The guest can be paused just short of the quota, which would leave space for an API record.
	space-scope set /over --max-disk 16M

	refused 429 quota_exceeded POST "/sandboxes/$sandbox/commands" '{"command": ["true"]}'
	like "$(value .message)" 'disk quota of scope /over \(16M\)'
	refused 429 quota_exceeded POST "/sandboxes/$sandbox/files:stat" '{"path": "/"}'
	details reason=out_of_disk
	TOKEN=$attach request GET "/sessions/$session/events"
	is_limited 'disk quota of scope /over \(16M\)'
	TOKEN='' e2b 429 POST /process.Process/List '{}' -H "E2b-Sandbox-Id: $sandbox" -H "X-Access-Token: $access"
	e2b 204 POST "/sandboxes/${sandbox#sbx_}/timeout" '{"timeout": 3600}'
	e2b 429 POST /sandboxes '{"templateID": "seed"}'
	fails_with quota_exceeded POST "/sandboxes/$sandbox:suspend"

	api 200 GET /sandboxes
	succeeds POST "/sandboxes/$sandbox:stop"
	succeeds DELETE "/sandboxes/$sandbox"
	e2b 204 DELETE "/sandboxes/${second#sbx_}"
}

fill_store() {
	local size
	eventually removals_done
	btrfs filesystem sync "$SPACE_ROOT"
	# The tmpfs is filled first, so that the store image cannot grow.
	fallocate -l "$(df -B1 --output=avail "$DISK" | tail -n 1)" "$DISK/filler$SRANDOM" 2>/dev/null || true
	for size in 256M 16M 1M 64K 4K; do
		while fallocate -l $size "$SPACE_ROOT/filler$SRANDOM" 2>/dev/null; do :; done
	done
	run ! dd if=/dev/zero of="$SPACE_ROOT/filler" bs=4K count=1 conv=fsync
}

@test "with no free disk space the server starts, and both APIs can list, inspect, stop and delete sandboxes" {
	local first second recorded
	first=$(space-create --scope /evil) second=$(space-create --scope /evil)
	# The server must cope without a signing key for previews, and with the store's reserve already used up.
	rm -rf "$SPACE_ROOT"/{api/*,reserve}
	api_start
	prepare "$first" true
	api_stop
	fill_store
	api_start --domain preview.test
	api 200 GET /sandboxes
	holds '.data | length == 3'
	# The sandbox is paused if its guest has written anything since the store filled up.
	api 200 GET "/sandboxes/$first"
	like "$(value .state)" '^(running|paused)$'
	e2b 200 GET /v2/sandboxes
	e2b 200 GET "/sandboxes/${second#sbx_}"
	request POST "/sandboxes/$first/commands" '{"command": ["true"]}'
	like "$code" '^(429|503)$'
	fill_store
	api 200 DELETE "/sandboxes/$first/sessions/$session"
	TOKEN=$attach api 401 GET "/sessions/$session/events"
	fill_store
	succeeds POST "/sandboxes/$first:stop"
	state_is "$first" stopped
	fill_store
	KEY=full succeeds DELETE "/sandboxes/$first"
	recorded=$operation
	fill_store
	e2b 204 DELETE "/sandboxes/${second#sbx_}"
	rm {"$SPACE_ROOT","$DISK"}/filler*
	KEY=full succeeds DELETE "/sandboxes/$first"
	same "$operation" "$recorded"
	eventually in_state "$QUIET_SBX" running
	quiet_goes_on
}

@test "streams and idle connections are limited per token and per scope, including those opened with derived tokens" {
	local access
	api_start --max-connections 16
	prepare "$EVIL_SBX" 'sleep 1000'
	e2b 200 GET "/sandboxes/${EVIL_SBX#sbx_}"
	access=$(value .envdAccessToken)
	hold_with "$attach" 16 "/v1/sessions/$session/events"
	quiet_goes_on
	same "$said" '4*200 12*429'

	request GET /sandboxes
	is_limited 'limit of 4 connections for the token evil in the scope /evil'
	holds '.code == "rate_limited" and .retryable'
	TOKEN=$attach request GET "/sessions/$session/events"
	is_limited 'the token evil'
	e2b 429 GET /sandboxes
	is_limited 'the token evil'
	TOKEN='' e2b 429 POST /process.Process/List '{}' -H "E2b-Sandbox-Id: $EVIL_SBX" -H "X-Access-Token: $access"
	is_limited 'the token evil'
	holds '.code == "resource_exhausted"'
	TOKEN='' e2b 429 GET /files '' -G -d path=/file \
		--data-urlencode "signature=v1_$(printf %s "/file:read::$access" | openssl dgst -sha256 -binary | base64 | tr -d =)"
	is_limited 'the token evil'

	hold_with "$(space-token create --scope /evil second)" 5
	same "$said" '4*404 1*429'
	TOKEN=$(space-token create --scope /evil third) request GET /sandboxes
	is_limited 'limit of 8 connections for the scope /evil,'
	quiet_goes_on
	disperse
	eventually api 200 GET /sandboxes
}

@test "a connection stops counting against a token once it makes a request without that token" {
	api_start --max-connections 16 --timeout 1h
	gather hold 4 "$(get "/v1/operations/op_$NOBODY" 'Host: a' "Authorization: Bearer $EVIL")$(get /healthz 'Host: a')"
	same "$said" '4*404'
	eventually api 200 GET /sandboxes
}

@test "the visitors of a public port affect neither the API nor another tenant's previews" {
	local name
	visit() { TOKEN='' BATS_FILE_TMPDIR=$BATS_TEST_TMPDIR request GET ^/ '' -H "Host: 8000-${1#sbx_}.preview.test"; }
	is_served() { visit "$1" && [[ $code == 200 ]]; }
	api_start --max-connections 16 --domain preview.test
	for name in EVIL QUIET; do
		sandbox=${name}_SBX sandbox=${!sandbox}
		space-exec -n "$sandbox" sh -c 'mkdir /site; echo page >/site/index.html; httpd -p 8000 -h /site'
		TOKEN=${!name} api 200 POST "/sandboxes/$sandbox/ports/8000/open" '{"visibility": "public"}'
	done
	eventually is_served "$QUIET_SBX"
	eventually is_served "$EVIL_SBX"
	gather hold 16 "$(get / "Host: 8000-${EVIL_SBX#sbx_}.preview.test")"
	is_served "$QUIET_SBX"
	api 200 GET /sandboxes
	visit "$EVIL_SBX"
	is_limited "limit of 2 preview connections for the sandbox $EVIL_SBX in the scope /evil"
}

# The crowd must be larger than the 8 unauthenticated connections that may always stay open.
CROWD=$((8 + $(scaled 32)))

# quiet_survives COUNT BYTES: asserts that the quiet tenant is served while COUNT unauthenticated connections
# send BYTES, and reconnect whenever the server closes them.
quiet_survives() {
	# In such a crowd a client has one second to send its token. A slow host can miss that, so curl retries.
	local retry=(--retry-all-errors --retry-delay 1 --retry $(($(seconds 1) - 1)))
	gather reopen "$@"
	TOKEN=$QUIET api 200 GET /sandboxes '' "${retry[@]}"
	read -r -u "$voice" said
	for _ in 1 2 3; do TOKEN=$QUIET api 200 GET /sandboxes '' "${retry[@]}"; done
	disperse
}

@test "hundreds of idle or slow unauthenticated connections lock no client out, and use few server processes" {
	api_start --max-connections 64 --timeout 1h
	gather reopen 600 ''
	gather reopen 300 'GET /healthz HTTP/1.1\r\nHost'
	quiet_goes_on
	has_few_processes() { (($(pgrep -c -P "$SERVER") <= 8)); }
	eventually has_few_processes
	disperse
	quiet_survives "$CROWD" "$(get /healthz 'Host: a')"
}

@test "a stalled TLS handshake is closed at the timeout, or earlier to make way for new connections" {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api \
		-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert 2>/dev/null
	export CURL_CA_BUNDLE=cert
	api_start --cert cert --key key --max-connections 16 --timeout 1h
	API=https://127.0.0.1:$PORT
	# These bytes are one complete TLS record, which holds only the start of a longer ClientHello.
	quiet_survives "$CROWD" '\x16\x03\x01\x00\x04\x01\x00\x01\x00'
	api_stop
	api_start --cert cert --key key --timeout 200ms
	gather reopen 1 '\x16\x03\x01\x00\x04\x01\x00\x01\x00'
	read -r -u "$voice" said
}

@test "the connection limits hold under inetd, where no process sees all connections" {
	sed "s,/usr/local/,$BUILD/,g; /^[^#]/ s/\$/ --max-connections 16 --timeout 1h/" "$API_SOURCE/../../share/inetd/space" >inetd.conf
	"$BUILD/test/servers/usr/sbin/inetd" -d -E "$PWD/inetd.conf" </dev/null 2>/dev/null 3>&- &
	launcher=$! PORT=8080 API=http://127.0.0.1:8080
	eventually api 200 GET ^/healthz
	hold_with "$(tenant inetd)" 6
	same "$said" '4*404 2*429'
	quiet_survives 16 ''
}

@test "the concurrent requests of one token share a memory limit" {
	local limit count
	api_start --timeout 1h
	# The limit is a sixteenth of the host's memory, and a request body counts as five times its size.
	limit=$(awk '/^MemTotal/ { print int($2 / 16 / 1024) }' /proc/meminfo)
	count=$(((limit > 256 ? limit : 256) / 100))
	((count < 400)) || skip 'on a host with this much memory, the limit on connections comes first'
	gather hold $((count + 1)) "$(get "/v1/sandboxes/$EVIL_SBX/files:write" 'Host: a' "Authorization: Bearer $EVIL" \
		"Content-Length: $((20 << 20))" 'Expect: 100-continue' | sed s/^GET/POST/)"
	same "$said" "$count*100 1*429"
	quiet_goes_on
}

@test "every reply in the tests above conforms to the OpenAPI documents" {
	api_start
	replies_conform
}
