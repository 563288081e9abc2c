#!/usr/bin/env bats
# Tests the limits of the gateway and of the secret keeper, which have their own memory limits.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031

load ../common
load ../mock-internet/internet
load ../mock-internet/sandbox
load limits

setup_file() {
	cap_start
	internet_start
	start_sandbox s --allow a.test --allow a.test:8080 --allow echo.test --allow '*.wild.test'
	cap_supervisor s
}

teardown_file() {
	remove_all
	internet_stop
	cap_stop
}

setup() {
	cap_watch
	internet_clear_logs
	internet_settings
	kill_gateway
	space-exec -n s getent hosts a.test >/dev/null
	GATEWAY=$(field s gateway_pid)
}

teardown() {
	local held=0
	no_oom_kills || held=1
	[[ -z $GATEWAY ]] || same "$(field s gateway_pid)" "$GATEWAY" || held=1
	space-inspect s | jq '{unsecrets: .secrets}' | space-set --spec - s
	space-secret ls -q | xargs -r space-secret rm
	return "$held"
}

# Kills the gateway, and tells teardown not to expect the same gateway process at the end of the test.
new_gateway() { kill_gateway && GATEWAY=; }
established() { in_internet ss -Htn state established 'sport = :80' | wc -l; }
python() { space-exec s python3 -IS -c "import sys; sys.path += ['/opt']; $1" "${@:2}"; }

# exchange <REQUEST: sends a raw request from the guest to echo.test. Unless the HTTP status is 200, it fails
# and prints the status line.
exchange() {
	space-exec s bash -c 'exec 3<>/dev/tcp/echo.test/80 4<&0; cat <&4 >&3 2>/dev/null & read -r line <&3; echo "$line"' |
		tr -d '\r' | { ! grep -v '^HTTP/1.1 200' >&2; }
}
# head_of BYTES [PATH]: prints a request whose request line and headers take exactly BYTES bytes.
head_of() { padded $(($1 - 4)) "GET ${2:-/} HTTP/1.1"$'\r\nHost: echo.test\r\nAuthorization: ' x && printf '\r\n\r\n'; }

# streams PATH AT_ONCE ROUNDS [open]: sends ROUNDS batches of AT_ONCE requests on one HTTP/2 connection. With
# `open`, the request bodies are never ended. Prints the number of responses and of reset streams.
streams() {
	python 'import socket, ssl, wire
path, at_once, rounds = sys.argv[1].encode(), int(sys.argv[2]), int(sys.argv[3])
flags = wire.END_HEADERS | (0 if sys.argv[4:] else wire.END_STREAM)
block = wire.header_block([b":method=POST", b":scheme=https", b":authority=echo.test", b":path=" + path])
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
context.set_alpn_protocols(["h2"])
peer = context.wrap_socket(socket.create_connection(("echo.test", 443)), server_hostname="echo.test")
peer.sendall(wire.H2_PREFACE + wire.frame(wire.SETTINGS, 0, 0, b"") + wire.frame(8, 0, 0, (1 << 30).to_bytes(4, "big")))
incoming, counts = peer.makefile("rb"), [0, 0]
for round in range(rounds):
    peer.sendall(b"".join(wire.frame(wire.HEADERS, flags, 2 * (round * at_once + i) + 1, block) for i in range(at_once)))
    while sum(counts) < (round + 1) * at_once:
        head = incoming.read(9)
        incoming.read(int.from_bytes(head[:3], "big"))
        counts[0] += head[3] == wire.HEADERS if sys.argv[4:] else head[3] <= wire.HEADERS and head[4] & wire.END_STREAM
        counts[1] += head[3] == wire.RST_STREAM
print(*counts)' "$@"
}

@test "the gateway is limited to 512M of memory and 2 CPUs" {
	local name group cpu_group
	name=$(field s cgroup).gateway
	group=$(find "${CAP%/*}" -name "$name") cpu_group=$(find "$(dirname "${CAP/memory/cpu}")" -name "$name")
	same "$(cat "$group"/memory.{max,limit_in_bytes} 2>/dev/null)" $((512 << 20))
	same "$(cat "$cpu_group"/cpu.{max,cfs_quota_us} 2>/dev/null | cut -d ' ' -f 1)" 200000
}

@test "the gateway limits the headers of a request or response to 64K, and a request to 512 headers" {
	limits <<-'END'
		64K   | + | 1 | 400 | head_of $n | exchange
		      | 1 | 1 | 400 | { printf 'GET / HTTP/1.1\r\nX: '; flood; } | exchange
		512   | + | 1 | 400 | printf 'GET / HTTP/1.1\r\nHost: echo.test\r\n%b\r\n' "$(each $((n - 1)) 'X%d: v\\r\\n')" | exchange
		64K-4 | + | 1 | 502 | head_of $n /mirror/plain | exchange
	END
}

@test "a guest can have 2048 connections, and after they close the gateway keeps at most 64 idle connections to servers" {
	hold python 'import socket
address, held = socket.gethostbyname("a.test"), []
def ask():
    held.append(socket.create_connection((address, 80)))
    held[-1].sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
    return held[-1].recv(4096)
for _ in range(2048): assert ask().startswith(b"HTTP/1.1 200")
try: assert not ask()
except ConnectionError: print(flush=True)
input()'
	same "$(established)" 2048
	logged '.rule == "the sandbox has too many concurrent connections"'
	release
	few_left() { between 1 64 "$(established)" 2>/dev/null; }
	eventually few_left
	same "$(guest s 'curl -sS http://a.test/')" a.test
}

@test "the gateway allows 128 concurrent streams on one HTTP/2 connection" {
	same "$(streams /duplex 129 1 open)" '128 1'
}

@test "the gateway allows a burst of 10000 new connections, and then 200 a second" {
	local before start=$SECONDS
	before=$(accepted)
	# The guest connects until a connection is refused, which happens when too many are queued for the rate
	# limit.
	run -0 python 'import collections, socket, time
address, waiting, began = socket.gethostbyname("a.test"), collections.deque(), time.monotonic()
try:
    for count in range(60000):
        if count > 2000 and count < 300 * (time.monotonic() - began):
            print("slow")
            break
        waiting.append(socket.socket())
        waiting[-1].connect((address, 8080))
        waiting[-1].send(b"\0")
        if len(waiting) > 900 and not waiting.popleft().recv(1): break
except ConnectionError: pass'
	[[ $output != slow ]] || skip 'the guest opens fewer than 300 connections a second, and would take too long to pass the rate'
	between 10000 $((10000 + 200 * (SECONDS - start + 1))) $(($(accepted) - before))
	logged '.rule | test("rate limit for new connections")'
}

@test "the egress log keeps between 2M and 4M of records, and truncates a path to 256 bytes" {
	same "$(streams "/$(chars 120)" 100 160)" '16000 0'
	guest s "curl -sS http://a.test/$(chars 256)"
	same "$(space-net log --json s | tail -n 1 | jq -r .path)" "/$(chars 255)"
	between 2M 4M "$(size_of "$SPACE_ROOT"/names/s/egress.log*)"
	between 1 15999 "$(space-net log s | wc -l)"
}

@test "the gateway handles at most 64 DNS queries at once" {
	# This resolver only echoes each query, so no query is ever answered.
	internet_settings 'resolver = 198.51.100.66'
	new_gateway
	python 'import socket, wire
sender = socket.socket(type=socket.SOCK_DGRAM)
for i in range(65): sender.sendto(wire.dns_query(b"n%d.wild.test" % i), ("198.18.0.5", 53))'
	eventually logged '.rule == "the sandbox has too many concurrent DNS queries"' 2>/dev/null
	same "$(space-net log s | grep -c 'the sandbox has too many concurrent DNS queries')" 1
}

@test "the gateway makes at most 200 DNS lookups a second" {
	local start=$SECONDS
	hold space-exec s python3 /opt/flood.py queries 5000
	release
	between 200 $((200 * (SECONDS - start + 2))) "$(internet_log dns | grep -c 'query\[A\] n')"
	eventually guest s 'getent hosts x.wild.test'
}

@test "the gateway remembers the last 4096 name-address pairs from DNS answers" {
	local names=$SPACE_ROOT/names/s/resolved
	new_gateway
	each 4095 '203.0.113.10 n%d.wild.test\n' | awk '{ printf "%-271s\n", $0 }' >"$names"
	guest s 'getent hosts x.wild.test'
	same "$(wc -l <"$names") $(grep -cE ' (n1|x)\.wild' "$names")" '4096 2'
	guest s 'getent hosts y.wild.test'
	same "$(wc -l <"$names") $(grep -oE ' (n1|n2|x|y)\.wild' "$names" | sort | xargs)" '4096 n2.wild x.wild y.wild'
}

@test "the gateway handles 32 secrets of 8K for one host, and enforces a secret's rate limit" {
	local i
	GATEWAY=
	for i in {1..32}; do padded 8K "v$i" x | space-secret set "K$i" --host echo.test --rate 3/1h; done
	# shellcheck disable=SC2046
	space-set $(each 32 '--secret K%d ') s
	same "$(guest s 'curl -sS -o /dev/null -w "%{http_code} " "https://echo.test/[1-4]"' | grep -oE '[0-9]{3} ' | xargs)" '200 200 200 429'
}

@test "a guest can add a burst of 32M to the audit log, and then 32K a second" {
	local i before each count start=$SECONDS
	GATEWAY=
	added() { echo $(($(size_of "$SPACE_ROOT"/audit/*.jsonl) - before)); }
	for i in {1..32}; do space-secret set "L$i" --host a.test --header "X-Key$i" <<<"value-$i"; done
	# shellcheck disable=SC2046
	space-set $(each 32 '--secret L%d ') s
	before=$(size_of "$SPACE_ROOT"/audit/*.jsonl)
	guest s "curl -sSf https://a.test/$(chars 1024)"
	same "$(tail -n 1 "$SPACE_ROOT/audit/uses.jsonl" | jq -r .path)" "/$(chars 1023)"
	# These requests would fill the burst of 32M, and 30 seconds' worth of the rate limit after it.
	each=$(added) count=$((((32 << 20) + 30 * (32 << 10)) / each))
	same "$(guest s "curl -sSf 'https://a.test/$(chars 1024)[1-$count]'" | wc -l)" "$count"
	between 32M $(((32 << 20) + (SECONDS - start + 1) * (32 << 10) + each)) "$(added)"
}
