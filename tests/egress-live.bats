#!/usr/bin/env bats
# Tests of policy changes in a running sandbox, of the egress log, and of floods of traffic from a guest.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() {
	internet_start
	start_sandbox s
	space-create --name neighbour --allow a.test >/dev/null
}
teardown_file() {
	remove_all
	internet_stop
}
setup() { internet_clear_logs; }

established() { in_internet ss -Htn state established "sport = :$1" | wc -l; }
none_established() { (($(established "$1") == 0)); }
neighbour_works() { same "$(guest neighbour 'curl -sS http://a.test/')" a.test; }

@test "a policy change closes the connections that the new policy forbids, and no others" {
	policy '{}' '{tls_interception_exemptions: [{wildcard_domain: "*.wild.test"}]}'
	space-net allow s {a,b,echo,x.wild,y.wild}.test echo.test:900{0,1}
	hold_probe <<-'END'
		tcp echo.test:9000 | send 1\n | line => 1 | pause | send 2\n | line => 2
		tcp echo.test:9001 | line => welcome | pause | line => closed
		tls a.test | GET a.test / => 200 .* | pause | GET a.test /kept => 200 .*
		h2 a.test | GET a.test / => 200 .* | pause | GET a.test /kept => 200 .*
		tls b.test | GET b.test / => 200 .* | pause | GET b.test /bad => 403 .*|closed
		h2 b.test | GET b.test / => 200 .* | pause | GET b.test /bad => 403 .*|closed
		tls x.wild.test => unopened | pause | GET x.wild.test /bad => closed
		tls y.wild.test => unopened | pause | GET y.wild.test /last => 200 .*
		dns b.test => 203.0.113.10 | pause | dns b.test => NXDOMAIN
		tls echo.test | send GET /events HTTP/1.1~Host: echo.test~~ | until first | pause | until second
	END
	space-net revoke s echo.test:9001 x.wild.test
	space-net deny s b.test
	eventually none_established 9001
	curl -sS --noproxy '*' http://203.0.113.13/release
	release
	internet_saw web /last
	internet_never_saw web /bad
}

@test "a policy change cuts off a download, an upload and a WebSocket that are in progress" {
	allow_only echo.test
	hold_probe <<-'END'
		tls echo.test | send GET /events HTTP/1.1~Host: echo.test~~ | until first | pause | until second => closed
		tls echo.test | send POST /duplex HTTP/1.1~Host: echo.test~Content-Length: 8~~early | until early | pause | send bad => done|closed | until bad => closed
		tls echo.test | ask GET /ws HTTP/1.1~Host: echo.test~Connection: Upgrade~Upgrade: websocket~Sec-WebSocket-Key: a~~ => 101 | pause | line => closed
	END
	space-net revoke s echo.test
	curl -sS --noproxy '*' http://203.0.113.13/release
	release
	internet_never_saw echo bad
}

@test "removing a TLS interception exemption closes the connections that were relayed without interception" {
	policy '{allow: [{domain: "a.test"}]}' '{tls_interception_exemptions: [{domain: "a.test"}]}'
	hold_probe <<<'tls a.test => unopened | pause | GET b.test /bad => closed'
	policy '{allow: [{domain: "a.test"}]}'
	release
	internet_never_saw web /bad
}

@test "space-net does not return while the gateway still has the old policy" {
	local gateway changing
	allow_only a.test
	guest s 'curl -fsS http://a.test/'
	gateway=$(field s gateway_pid)
	kill -STOP "$gateway"
	space-net revoke s a.test 3>&- &
	changing=$!
	sleep 0.5
	# Either space-net is still waiting for the stopped gateway, or space-net has killed the gateway.
	run bash -c "[[ -e /proc/$changing ]] || ! grep -q '^State:.T' /proc/$gateway/status"
	kill -CONT "$gateway" || true
	wait "$changing"
	same "$status" 0
	run -22 guest s 'curl -fsS --resolve a.test:80:203.0.113.10 http://a.test/'
}

@test "a 403 names the host and the rule, and the egress log has every decision but no query string" {
	allow_only a.test echo.test:9000
	space-net deny s '*.wild.test:443'
	probe <<-'END'
		tcp a.test:443 | tls x.wild.test | PUT x.wild.test /denied?secret => 403 [^\n]*x\.wild\.test[^\n]*deny \*\.wild\.test:443[^\n]*
		tcp a.test:80 | GET notwild.test /unlisted => 403 [^\n]*notwild\.test[^\n]*default deny[^\n]*
		h2 a.test | GET a.test /allowed?secret => 200 .*
		dns unlisted.test => NXDOMAIN
		tcp echo.test:9000 | send 1\n | line => 1
		tcp 198.51.100.66:9001 | line => closed
	END
	logged '[.verdict, .protocol, .host, .port, .method, .path, .rule] == ["deny", "https", "x.wild.test", 443, "PUT", "/denied", "deny *.wild.test:443"]'
	logged '[.verdict, .protocol, .host, .path, .rule] == ["deny", "http", "notwild.test", "/unlisted", "default deny"]'
	logged '[.verdict, .protocol, .address, .path, .rule] == ["allow", "https", "203.0.113.10", "/allowed", "allow a.test"] and .time'
	logged '[.verdict, .protocol, .host] == ["deny", "dns", "unlisted.test"]'
	logged '[.verdict, .protocol, .host, .port, .rule] == ["allow", "tcp", "echo.test", 9000, "allow echo.test:9000"]'
	logged '[.verdict, .protocol, .address, .port] == ["deny", "tcp", "198.51.100.66", 9001]'
	run -1 grep secret "$SPACE_ROOT/names/s/egress.log"
}

@test "the guest cannot inject lines or terminal escape sequences into the egress log" {
	allow_only a.test
	probe <<-'END'
		dns one\nforged\x1b[2J.test
		tcp a.test:80 | GET b.test /\x1b[2J\x9b\xff => 4\d\d .*
		tcp a.test:80 | GET b.test /\x9b\xff => 4\d\d .*
		tcp a.test:443 | hello two\nforged\x1b[2J.test => closed
		tcp a.test:80 | GET b.test /","verdict":"allow => 403 .*
	END
	logged '.verdict == "deny" and (.path // "" | test("verdict"))'
	space-net log s >"$BATS_TEST_TMPDIR/log"
	LC_ALL=C run -1 grep -aP '^forged|[\x00-\x08\x0b-\x1f\x7f\x9b]' "$BATS_TEST_TMPDIR/log"
}

# bats test_tags=slow
@test "the egress log is limited in size, and keeps the newest entries" {
	local log=$SPACE_ROOT/names/s/egress.log path
	[[ -z ${TEST_SIZE_DIVISOR-} ]] || skip 'filling the log takes too long on a slow host'
	policy '{}'
	printf -v path '%0250d' 0
	for _ in {1..20}; do
		guest s "curl -s 'http://203.0.113.10/${path}[1-1000]' >/dev/null"
		[[ ! -e $log.1 ]] || break
	done
	run -2 guest s 'getent hosts newest.test'
	same "$(echo "$log"*)" "$log $log.1"
	(($(stat -c %s "$log") < 2 << 20 && $(stat -c %s "$log.1") < (2 << 20) + (128 << 10)))
	logged '.host == "newest.test"'
}

@test "a flood of connections is capped, and affects neither another sandbox nor later connections" {
	allow_only echo.test:9002 a.test
	hold space-exec s python3 /opt/flood.py connections "$(scaled 2100)"
	neighbour_works
	(($(established 9002) >= $(scaled 1000) && $(established 9002) <= 2048))
	gateway_below VmRSS $((200 << 10))
	release
	eventually none_established 9002
	same "$(guest s 'curl -sS http://a.test/')" a.test
}

@test "downloads that the guest never reads do not pile up in the gateway's memory" {
	allow_only echo.test
	kill_gateway
	hold space-exec s python3 /opt/flood.py downloads "$(scaled 40)"
	neighbour_works
	internet_saw echo /bytes/
	(($(established 80) >= $(scaled 40)))
	gateway_below VmHWM $((64 << 10))
	release
}

@test "the gateway limits the number of DNS queries that are waiting for the resolver" {
	allow_only '*.wild.test'
	# This server only echoes each query, so no query is ever answered.
	internet_settings 'resolver = 198.51.100.66'
	kill_gateway
	hold space-exec s python3 /opt/flood.py queries 200
	eventually logged '.rule == "the sandbox has too many concurrent DNS queries"' 2>/dev/null
	(($(gateway_kib Threads) <= 65))
	release
	internet_settings
	kill_gateway
}

@test "a flood of DNS queries reaches the resolver only at a limited rate" {
	local start=$SECONDS
	allow_only '*.wild.test'
	hold space-exec s python3 /opt/flood.py queries "$(scaled 5000)"
	neighbour_works
	release
	internet_saw dns 'query.* n0.wild.test'
	(($(internet_log dns | grep -c 'query\[A\] n') <= 200 * (SECONDS - start + 3)))
	eventually guest s 'getent hosts x.wild.test'
}
