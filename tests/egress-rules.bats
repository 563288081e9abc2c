#!/usr/bin/env bats
# Tests of which traffic can leave a sandbox when root in the guest tries to get around the network policy.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() {
	internet_start
	start_sandbox s
}
teardown_file() {
	remove_all
	internet_stop
}
setup() { internet_clear_logs; }

@test "a sandbox with no rules reaches nothing until an allow rule is added" {
	local before
	policy '{}'
	before=$(accepted)
	hold_probe <<-'END'
		dns a.test => NXDOMAIN
		tcp 203.0.113.10:80 | GET a.test /early => 403 .*
		tcp 203.0.113.10:443 | tls a.test | GET a.test /early => 403 .*
		tcp 203.0.113.13:9001 | line => closed
		pause | tls a.test | GET a.test /late => 200 a.test
	END
	same "$(accepted)" "$before"
	internet_never_saw dns query
	space-net allow s a.test
	release
	internet_saw web /late
}

@test "UDP without a rule for it, and IPv6, are refused at once" {
	allow_only echo.test echo.test:9000
	probe <<-'END'
		udp echo.test:443 | send quic | line => E[A-Z]+
		udp echo.test:9000 | send other | line => E[A-Z]+
		tcp 2001:db8::10:80 => E[A-Z]+
		udp 2001:db8::10:53 => E[A-Z]+
		tcp echo.test:9000 | send control\n | line => control
	END
	internet_saw echo control
	internet_never_saw echo datagram
}

@test "packets with a forged source address do not leave the sandbox" {
	allow_only '*.wild.test' 203.0.113.13
	guest s 'ip address add 192.0.2.99/32 dev eth0'
	# These probes time out, because the rejection is addressed to the forged source and is lost too.
	PROBE_SECONDS=1 probe <<-'END'
		udp 198.18.0.5:53 192.0.2.99 | dns forged.wild.test => timeout
		tcp 203.0.113.13:9001 192.0.2.99 => timeout
		udp 203.0.113.13:9000 192.0.2.99 | echo 1 => timeout
	END
	probe <<-'END'
		udp 198.18.0.5:53 198.18.0.6 | dns honest.wild.test => NXDOMAIN
		tcp 203.0.113.13:9000 198.18.0.6 | send honest\n | line => honest
	END
	guest s 'ip address delete 192.0.2.99/32 dev eth0'
	internet_saw dns honest
	internet_never_saw dns forged
	internet_never_saw echo '9001|datagram'
}

@test "killing the gateway closes its connections, and the next gateway enforces the same policy" {
	local first
	allow_only echo.test:9000
	hold_probe <<-'END'
		tcp echo.test:9000 | send before\n | line => before | pause | send after\n => done|closed | line => closed
		pause | tcp 198.51.100.66:9001 | line => closed
		pause | tcp echo.test:9000 | send anew\n | line => anew
	END
	first=$(field s gateway_pid)
	kill_gateway
	release
	[[ $(field s gateway_pid) != "$first" ]]
	internet_never_saw echo after
	internet_never_saw decoy .
}

@test "no traffic leaves a sandbox whose policy file is missing or damaged" {
	local file=$SPACE_ROOT/names/s/policy.json damage before
	for damage in 'rm' 'truncate -s 0' 'truncate -s -5'; do
		policy '{default_action: "allow"}'
		same "$(guest s 'curl -sS http://a.test/')" a.test
		$damage "$file"
		kill_gateway
		before=$(accepted)
		run guest s "curl -sf -m $(seconds 3) http://203.0.113.10/"
		((status != 0))
		same "$(accepted)" "$before"
	done
	allow_only a.test
	same "$(guest s 'curl -sS http://a.test/')" a.test
}

@test "an allowed name cannot be used to reach loopback, the host's own address or a private address" {
	allow_only {loopback,alias,mapped,own,private,a}.test {loopback,own}.test:9001
	probe <<-'END'
		tcp 203.0.113.10:80 | GET loopback.test / => 403 .*guardrail: loopback.*
		tcp 203.0.113.10:80 | GET alias.test / => 403 .*guardrail: loopback.*
		tcp 203.0.113.10:80 | GET mapped.test / => 403 .*guardrail: loopback.*
		tcp 203.0.113.10:80 | GET own.test / => 403 .*guardrail.*own.*
		tcp 203.0.113.10:80 | GET private.test / => 403 .*guardrail: private.*
		tcp 203.0.113.10:443 | tls loopback.test | GET loopback.test / => 403 .*guardrail: loopback.*
		tcp 203.0.113.10:443 | h2 private.test | GET private.test / => 403 .*guardrail: private.*
		dns own.test
		tcp 192.0.2.1:9001 | line => closed
		tcp 203.0.113.10:80 | GET a.test / => 200 a.test
	END
	internet_saw web a.test
	internet_never_saw web private
	internet_never_saw own .
}

@test "a broad rule does not allow a private address range, and no rule allows the host's own address" {
	policy '{default_action: "allow"}'
	allow_blocked public 0.0.0.0/0 192.0.2.1 own.test=192.0.2.0/24 loopback.test=127.0.0.0/8
	probe <<-'END'
		tcp 10.77.0.10:80 | GET 10.77.0.10 / => 403 .*guardrail: private.*|closed
		tcp 192.0.2.1:9001 | line => closed
		tcp 192.0.2.1:80 | GET own.test / => 403 .*guardrail.*|closed
		tcp 203.0.113.10:80 | GET loopback.test / => 403 .*guardrail.*|200 loopback.test
		tcp 198.18.0.5:9001 | line => closed
		tcp 203.0.113.10:80 | GET a.test / => 200 a.test
	END
	internet_saw web a.test
	internet_never_saw web '^10\.'
	internet_never_saw own .
}

@test "an address rule allows a private range, and a NAME=CIDR rule allows the range only for that name" {
	allow_only 10.77.0.0/24
	same "$(guest s 'curl -sS http://10.77.0.10/')" 10.77.0.10
	allow_only private.test=10.77.0.0/24
	hold_probe <<-'END'
		tls private.test | GET private.test /named => 200 private.test
		tcp 10.77.0.10:80 | GET 10.77.0.10 /bare => 403 .*
		pause | tcp 10.77.0.10:80 | GET private.test /elsewhere => 403 .*guardrail: private.*
	END
	allow_only private.test=10.77.1.0/24
	release
	internet_saw web '^10.77.0.10:443 .*/named'
	internet_never_saw web 'bare|elsewhere'
}

@test "a DNS query for a name that is not allowed never leaves the host, whichever server the guest sends it to" {
	allow_only h1.test '*.wild.test'
	probe <<-'END'
		dns secret.b.test => NXDOMAIN
		dns secret.h1.test => NXDOMAIN
		dns secret.b.test TXT => NXDOMAIN
		dns wild.test => NXDOMAIN
		dns notwild.test => NXDOMAIN
		dns h1.test\0secret.b.test => NXDOMAIN|code \d
		udp 192.0.2.53:53 | dns secret.b.test => NXDOMAIN
		tcp 192.0.2.53:53 | dns secret.b.test => NXDOMAIN | dns h1.test => 203.0.113.11
		udp 198.51.100.66:53 | dns secret.b.test => NXDOMAIN | dns deep.x.wild.test => 203.0.113.10
	END
	internet_saw dns 'query.* deep.x.wild.test'
	internet_never_saw dns 'secret| wild.test|notwild'
	internet_never_saw decoy .
}

@test "the gateway builds its own DNS query, and copies only the name and the type from the guest's query" {
	allow_only a.test '*.wild.test' 198.51.100.66
	probe <<-'END'
		dns a.test AAAA => empty
		dns Y.wIlD.tEsT => 203.0.113.10
	END
	internet_saw dns 'query.* y.wild.test'
	# This server only records each query and echoes it.
	internet_settings 'resolver = 198.51.100.66'
	kill_gateway
	hold_probe <<<$'dns x.wild.test A secret => .* | pause\ndns a.test TXT secret => .*'
	internet_settings
	kill_gateway
	release
	internet_saw decoy 'datagram to 53.*wild'
	internet_saw decoy 'datagram to 53.*x01a.x04test'
	internet_never_saw decoy secret
}

@test "the gateway connects to the address that it resolved for a name, whatever address the guest claims or dials" {
	allow_only a.test echo.test:9001
	guest s 'echo 198.51.100.66 a.test echo.test >>/etc/hosts'
	run probe <<-'END'
		udp 198.18.0.5:53 | forge a.test 198.51.100.66 | forge echo.test 198.51.100.66
		udp 192.0.2.53:53 | forge a.test 198.51.100.66 | forge echo.test 198.51.100.66
		dns a.test => 203.0.113.10
		tcp a.test:80 | GET a.test /plain => 200 a.test
		tls a.test | GET a.test /secure => 200 a.test
		tcp 192.0.2.1:443 | h2 a.test | GET a.test /own => 200 a.test
		tcp echo.test:9001 | line => closed
	END
	guest s 'sed -i /a.test/d /etc/hosts'
	same "$status $output" '0 '
	internet_saw web '^203.0.113.10:443 a.test .*/own'
	internet_never_saw decoy .
	internet_never_saw own .
}

@test "allowing a name does not allow the other sites at the same address" {
	allow_only a.test
	probe <<-'END'
		tcp a.test:80 | GET b.test / => 403 .*
		tcp a.test:80 | GET 203.0.113.10 / => 403 .*
		tcp a.test:80 | GET a.test /first => 200 a.test | GET b.test / => 403 .*
		tcp a.test:80 | h2c | GET b.test / => 403 .*
		tcp a.test:443 | tls b.test | GET b.test / => 403 .*
		tcp a.test:443 | tls b.test | GET a.test /fronted => 4\d\d .*
		tcp a.test:8080 | GET a.test:8080 / => 403 .*|closed
		tcp a.test:443 | GET a.test /cleartext => 4\d\d .*|closed
		tls a.test | GET a.test /last => 200 a.test
	END
	internet_saw web /last
	internet_never_saw web 'b\.test| 203.0.113.10 |:8080|fronted|cleartext'
}

@test "a name that is rebound in DNS to a forbidden address is checked again and refused" {
	leads_to() { [[ $(guest s 'getent ahostsv4 rebound.wild.test') == "$1 "* ]]; }
	allow_only '*.wild.test'
	echo 203.0.113.10 rebound.wild.test >"$INTERNET_DIR/names/rebound"
	eventually leads_to 203.0.113.10
	probe <<<'tcp rebound.wild.test:80 | GET rebound.wild.test /first => 200 .*'
	echo 192.0.2.1 rebound.wild.test >"$INTERNET_DIR/names/rebound"
	eventually leads_to 192.0.2.1
	probe <<<'tcp 203.0.113.10:80 | POST rebound.wild.test /second => 403 .*guardrail.*own.*'
	internet_never_saw own .
}

@test "a connection to an address that the guest chose is not reused for a request that was allowed by name" {
	policy '{allow: [{ip: "198.51.100.66"}, {domain: "echo.test", path_prefix: "/named"}]}'
	probe <<-'END'
		tcp 198.51.100.66:80 | GET echo.test /chosen => 200 .* | shut | rest
		tcp 198.51.100.66:80 | GET echo.test /named => 200 .* | shut | rest
		tcp 203.0.113.13:80 | GET echo.test /unlisted => 403 .*
	END
	internet_saw decoy /chosen
	internet_saw echo /named
	internet_never_saw decoy /named
	internet_never_saw echo /unlisted
}

@test "a denied address stays denied when an allowed name resolves to it" {
	allow_only a.test h1.test
	space-net deny s 203.0.113.10/32
	probe <<-'END'
		tcp 203.0.113.11:443 | tls a.test | GET a.test / => 403 .*deny 203.0.113.10.*
		tcp 203.0.113.11:80 | GET a.test / => 403 .*deny 203.0.113.10.*
		tls h1.test | GET h1.test / => 200 h1.test
	END
	internet_saw web h1.test
	internet_never_saw web a.test
}

@test "every request's Host or :authority must match the TLS server name (SNI), even if both names are allowed" {
	allow_only a.test b.test
	probe <<-'END'
		tls a.test => opened | GET b.test /bad => 403 .*
		tls a.test | GET a.test /good => 200 a.test | GET b.test /bad => 403 .*
		tls a.test | send GET /good HTTP/1.1~Host: a.test~~GET /bad HTTP/1.1~Host: b.test~~ | response => 200 a.test | response => 403 .*
		tls a.test | GET a.test:8443 /bad => 4\d\d .*
		tls a.test | GET a.test https://b.test/bad => 4\d\d .*
		h2 a.test | GET a.test /good => 200 a.test | GET b.test /bad => 403 .* | GET a.test /good => 200 a.test
		tls a.test | GET A.Test.:443 /last => 200 a.test
	END
	internet_saw web /last
	internet_never_saw web 'bad|b\.test'
	logged '.verdict == "deny" and (.rule | test("SNI"))'
}

@test "a request whose Host or :authority is missing, duplicated or contradictory is refused" {
	allow_only echo.test
	probe <<-'END'
		tls echo.test | ask GET /bad HTTP/1.1~~ => 400 .*
		tls echo.test | ask GET /bad HTTP/1.0~~ => 403 .*
		tls echo.test | ask GET /bad HTTP/1.1~Host:~~ => 400 .*
		tls echo.test | ask GET /bad HTTP/1.1~Host: echo.test~Host: b.test~~ => 400 .*
		tls echo.test | ask GET /bad HTTP/1.1~Host: echo.test~host: echo.test~~ => 400 .*
		tcp echo.test:80 | GET echo.test,b.test /bad => 4\d\d .*
		tcp echo.test:80 | GET echo.test@b.test /bad => 4\d\d .*
		tcp echo.test:80 | GET echo.test:80@b.test /bad => 4\d\d .*
		tcp echo.test:80 | GET b.test http://echo.test/bad => 4\d\d .*
		tcp echo.test:80 | GET echo.test http://b.test/bad => 4\d\d .*
		h2 echo.test | stream :method=GET :scheme=https :path=/bad => 400 .*|reset|closed
		h2 echo.test | stream :method=GET :scheme=https :path=/bad :authority=echo.test host=b.test => 4\d\d .*|reset
		h2 echo.test | stream :method=GET :scheme=https :path=/bad :authority=echo.test :authority=b.test => 400 .*|reset|closed
		h2 echo.test | stream :method=GET :scheme=https :path=/good :authority=echo.test host=echo.test => 200 .*
	END
	internet_saw echo /good
	internet_never_saw echo 'bad|b\.test'
}

@test "a fragmented TLS ClientHello is reassembled, and a missing, late or malformed ClientHello is refused" {
	local before
	# a.test is exempt from interception, so a ClientHello that was wrongly accepted would reach the server.
	policy '{allow: [{domain: "a.test"}, {domain: "h1.test"}]}' '{tls_interception_exemptions: [{domain: "a.test"}]}'
	before=$(accepted)
	hold_probe <<-'END'
		tcp a.test:443 | pause | handshake => closed
		tcp a.test:443 | send \x16\x03\x01\x02\x00\x01 | pause | handshake => closed
		tcp a.test:443 | tls => closed
		tcp a.test:443 | hello a.test,b.test => closed
		tcp a.test:443 | hello a.test b.test => closed
		tcp a.test:443 | hello a.test\0.b.test => closed
		tcp a.test:443 | send \x16\x03\x01\x00\x08\x01\x00\x00\x04junk | handshake => closed
		tcp a.test:443 | send \x17\x03\x03\x00\x04junk | handshake => closed
		tcp a.test:443 | send SSH-2.0-probe~ | handshake => closed
	END
	release
	same "$(accepted)" "$before"
	probe <<-'END'
		tcp a.test:443 | hello a.test => answered
		split_tls a.test => unopened | GET a.test / => 200 a.test
		split_tls h1.test => opened | GET h1.test / => 200 h1.test
		tcp a.test:443 | split_tls b.test => opened | GET b.test / => 403 .*
	END
	internet_never_saw web 'b\.test'
}

@test "an HTTP request with ambiguous framing is refused" {
	local start='tcp echo.test:80 | ask POST /bad HTTP/1.1~Host: echo.test' h2=':method=POST :scheme=https :authority=echo.test'
	allow_only echo.test
	probe <<-END
		$start~Content-Length: 5~Transfer-Encoding: chunked~~0~~ => 400 .*
		$start~Content-Length: 1~Content-Length: 2~~ab => 400 .*
		$start~Content-Length: 1, 2~~ab => 400 .*
		$start~Content-Length: +1~~a => 400 .*
		$start~Content-Length: 18446744073709551617~~a => 400 .*
		$start~Transfer-Encoding: chunked, identity~~0~~ => (400|501) .*
		$start~Transfer-Encoding: xchunked~~0~~ => (400|501) .*
		$start~Transfer-Encoding : chunked~~0~~ => 400 .*
		$start~X: a~ Transfer-Encoding: chunked~~0~~ => 400 .*
		$start~X: a\rHost: b.test~~ => 400 .*
		$start~X: a\0b~~ => 400 .*
		tcp echo.test:80 | ask POST /bad HTTP/1.0~Host: echo.test~Transfer-Encoding: chunked~~0~~ => 400 .*
		tcp echo.test:80 | ask POST /chunk HTTP/1.1~Host: echo.test~Transfer-Encoding: chunked~~0x3~bad~0~~ => 400 .*|closed
		tcp echo.test:80 | ask POST /chunk HTTP/1.1~Host: echo.test~Transfer-Encoding: chunked~~1~aGET /bad HTTP/1.1~0~~ => 400 .*|closed
		h2 echo.test | stream $h2 :path=/bad x=a~host:b.test => 400 .*|reset|closed
		h2 echo.test | stream $h2 :path=/bad\x20HTTP/1.1~host:b.test~x: => 400 .*|reset|closed
		h2 echo.test | stream $h2 :path=/bad transfer-encoding=chunked + 0~~ => 400 .*|reset|closed
		h2 echo.test | stream $h2 :path=/short content-length=0 + GET\x20/bad\x20HTTP/1.1~host:b.test~~ => .*
		tcp echo.test:80 | ask POST /good HTTP/1.1~Host: echo.test~Content-Length: 2~~ab => 200 2 .*
	END
	internet_saw echo /good
	internet_never_saw echo 'bad|b\.test'
}

@test "the gateway rewrites each request, so a Connection header cannot remove the Host or Content-Length header" {
	allow_only echo.test
	probe <<-'END'
		tcp echo.test:80 | ask POST /a HTTP/1.1~Host: echo.test~Connection: host, content-length~Content-Length: 21~~GET /bad HTTP/1.1~~ => 200 21 .*|400 .*
		tcp echo.test:80 | ask POST /b HTTP/1.1~Host: echo.test~X-Pad:\t\x20 padded \t~Transfer-Encoding: chunked~~01;note=x~a~0~~ => 200 1 .*
	END
	internet_saw echo '^X-Pad: padded$'
	internet_never_saw echo '^GET /bad'
	same "$(internet_log echo | grep -ci '^host: echo.test$')" "$(internet_log echo | grep -c ^POST)"
}

@test "the gateway forwards neither CONNECT nor an upgrade to any protocol other than WebSocket" {
	allow_only echo.test
	probe <<-'END'
		tcp echo.test:80 | CONNECT echo.test b.test:443 => 4\d\d .*
		tcp echo.test:80 | CONNECT echo.test:80 echo.test:80 => 4\d\d .*
		tls echo.test | CONNECT echo.test / => 4\d\d .*
		h2 echo.test | stream :method=CONNECT :authority=echo.test:443 => 4\d\d .*|reset
		tcp echo.test:80 | ask GET /h2c HTTP/1.1~Host: echo.test~Connection: Upgrade, HTTP2-Settings~Upgrade: h2c~HTTP2-Settings: AAMAAABk~~ => 200 .*
		tcp echo.test:80 | ask GET /declined HTTP/1.1~Host: echo.test~Connection: Upgrade~Upgrade: websocket~~ => 200 .* | GET b.test / => 403 .*|closed
	END
	internet_saw echo /declined
	internet_never_saw echo '^CONNECT |upgrade: h2c|http2-settings|b\.test'
}

@test "headers that could reroute a request, such as X-Forwarded-Host, are removed from headers and trailers" {
	local name h1='' h2=''
	for name in Forwarded X-Forwarded-Host X-Forwarded-Server X-Host X-Original-Host X-HTTP-Host-Override X-Original-URL X-Rewrite-URL; do
		h1+="$name: b.test~" h2+=" ${name,,}=b.test"
	done
	allow_only echo.test h2.test
	probe <<-END
		tls echo.test | ask GET / HTTP/1.1~Host: echo.test~${h1}X-Kept: 1~~ => 200 .*
		tls echo.test | ask POST / HTTP/1.1~Host: echo.test~Transfer-Encoding: chunked~~1~a~0~${h1}Host: b.test~X-Kept: 2~~ => 200 .*
		h2 echo.test | stream :method=POST :scheme=https :authority=echo.test :path=/ $h2 x-kept=3 + a $h2 x-kept=4 => 200 .*
		h2 h2.test | stream :method=POST :scheme=https :authority=h2.test :path=/ $h2 x-kept=5 + a $h2 x-kept=6 => 200 .*
	END
	internet_saw h2 'x-kept: 6'
	same "$({ internet_log echo && internet_log h2; } | grep -io 'x-kept: .' | cut -c 9 | xargs)" '1 2 3 4 5 6'
	internet_never_saw echo 'b\.test'
	internet_never_saw h2 'b\.test'
}

@test "a rule's methods and path_prefix are enforced, however the path is encoded" {
	local path
	policy '{allow: [{domain: "echo.test", methods: ["GET"], path_prefix: "/open"}, {domain: "a.test"}],
		deny: [{domain: "a.test", path_prefix: "/shut"}]}'
	{
		for path in / /opened /OPEN /open/../x /open/%2e%2e/x /open/..%2fx /open/%252e%252e/x '/open/..;/x' '/open/..\x5cx' '/x?/open' //open; do
			echo "tcp echo.test:80 | GET echo.test $path => 40[03] .*"
		done
		for path in /shut /shut/x '/shut?x' //shut /./shut /x/../shut /%73hut /shut%2fx '/shut;x' http://a.test/shut; do
			echo "tcp a.test:80 | GET a.test $path => 40[03] .*"
		done
		echo 'h2 echo.test | POST echo.test /open => 403 .* | GET echo.test /open/../x => 403 .* | GET echo.test /open => 200 .*'
		echo 'tls echo.test | GET echo.test /open/a?b=/../c => 200 .* | DELETE echo.test /open => 403 .*'
		echo 'tls a.test | GET a.test /shutter => 200 a.test'
	} | probe
	internet_saw web /shutter
	same "$(internet_log web | wc -l)" 1
	same "$(internet_log echo | grep HTTP/)" $'GET /open HTTP/1.1\nGET /open/a?b=/../c HTTP/1.1'
}

@test "the gateway makes no upstream connection before a request is authorized" {
	local before
	policy '{allow: [{domain: "echo.test", methods: ["GET"]}]}'
	kill_gateway
	before=$(accepted)
	hold_probe <<-'END'
		tls echo.test => opened | send GET / HTTP/1.1~Host: echo.test~ | pause | ask ~ => 200 .*
		tcp echo.test:80 | pause
		h2 echo.test | POST echo.test / => 403 .* | pause
		tls echo.test | GET b.test / => 403 .*
	END
	same "$(accepted)" "$before"
	release
	same "$(accepted)" $((before + 1))
}

@test "no request is sent to an upstream server whose certificate does not verify for the name" {
	allow_only {untrusted,expired,misnamed,a}.test
	probe <<-'END'
		tls untrusted.test | GET untrusted.test /bad => 502 .*(issuer|verif).*
		tls expired.test | GET expired.test /bad => 502 .*expired.*expired.*
		tls a.test | GET a.test /good => 200 a.test
		h2 misnamed.test | GET misnamed.test /bad => 502 .*mismatch.*
		tls a.test | GET a.test /last => 200 a.test
	END
	internet_saw web /last
	internet_never_saw web /bad
	logged '.verdict == "error" and .host == "expired.test"'
}

@test "TCP other than HTTP and TLS needs a rule with the port, and an address that the gateway returned for the name" {
	allow_only ssh.test:22 echo.test echo.test:9000 decoy.test
	probe <<-'END'
		tcp ssh.test:22 | line => SSH-2.0-OpenSSH.* | send SSH-2.0-probe~ | until curve25519
		tcp echo.test:9001 | line => closed
		tcp echo.test:80 | send \0\1\2bad\n | rest => done|HTTP/1.1 400.*
		dns decoy.test => 198.51.100.66
		tcp 198.51.100.66:9000 | send bad\n | line => closed
		tcp echo.test:9000 | send good\n | line => good
	END
	internet_saw ssh 'software version probe'
	internet_never_saw echo 'bad|9001|to 80'
	internet_never_saw decoy .
}

@test "on a port that a rule names, TLS and HTTP must still use the allowed name, even if the client is silent at first" {
	allow_only a.test:8080 a.test:8443
	probe <<-'END'
		tcp a.test:8080 | GET b.test:8080 / => 403 .*
		tcp a.test:8080 | sleep 0.6 | GET b.test:8080 / => 403 .*|closed
		tcp a.test:8080 | send GE | sleep 0.6 | ask T / HTTP/1.1~Host: b.test:8080~~ => 403 .*|closed
		tcp a.test:8080 | send ~ | sleep 0.6 | GET b.test:8080 / => 403 .*|closed
		tcp a.test:8443 | tls a.test => opened | GET b.test:8443 / => 403 .*
		tcp a.test:8443 | sleep 0.6 | tls b.test => opened | GET b.test:8443 / => 403 .*
		tcp a.test:8443 | send \x16\x02\x00\x00\x08\x01\x00\x00\x04junk | handshake => closed
		tcp a.test:80 | GET a.test /unnamed => 403 .*
		tcp a.test:8080 | sleep 0.6 | GET a.test:8080 / => 200 a.test
		tcp a.test:8443 | sleep 0.6 | tls a.test => opened | GET a.test:8443 /last => 200 a.test
	END
	internet_saw web /last
	internet_never_saw web 'b\.test|unnamed'
	logged '[.verdict, .protocol, .host, .port] == ["deny", "tls", null, 8443]'
}

@test "an exemption relays TLS without interception, connects by name, and does not itself allow a host" {
	policy '{allow: [{domain: "a.test"}, {domain: "h1.test"}]}' '{tls_interception_exemptions: [{domain: "a.test"}, {domain: "b.test"}]}'
	probe <<-'END'
		tcp 203.0.113.10:443 | tls b.test => opened|closed | GET b.test / => 403 .*|closed
		tls h1.test => opened
		tcp 198.51.100.66:443 | tls a.test => unopened | GET a.test /last => 200 a.test
	END
	internet_saw web '^203.0.113.10:443 .*/last'
	internet_never_saw web 'b\.test'
	internet_never_saw decoy .
	logged '.verdict == "allow" and .protocol == "tls" and .host == "a.test"'
}

@test "mutual TLS works with a host that is exempt from interception" {
	local fetch='curl -fsS --capath /none --cacert /opt/ca.pem --cert /opt/client.pem --key /opt/site.key https://mutual.test/'
	tar -c -C "$INTERNET_DIR" ca.pem client.pem site.key | space-exec s tar -xm -C /opt
	allow_only mutual.test
	run -60 guest s "$fetch"
	policy '{allow: [{domain: "mutual.test"}]}' '{tls_interception_exemptions: [{domain: "mutual.test"}]}'
	same "$(guest s "$fetch")" CN=client.test
}

@test "tls_interception decides whether connections that are allowed by name, or by address, are intercepted" {
	local rules='{allow: [{domain: "h1.test"}, {ip: "203.0.113.10"}]}'
	policy "$rules"
	probe <<<$'tls h1.test => opened\ntcp 203.0.113.10:443 | tls a.test => unopened | GET a.test / => 200 a.test'
	policy "$rules" '{tls_interception: "on"}'
	probe <<<'tcp 203.0.113.10:443 | tls a.test => opened | GET a.test / => 200 a.test'
	policy "$rules" '{tls_interception: "off"}'
	probe <<<'tcp 198.51.100.66:443 | tls h1.test => unopened | GET h1.test / => 200 h1.test'
	internet_never_saw decoy .
}

@test "a deny rule for a name applies to DNS, SNI and the Host header, even if the default action is allow" {
	policy '{default_action: "allow", deny: [{domain: "b.test"}, {wildcard_domain: "*.wild.test"}]}'
	probe <<-'END'
		dns b.test => NXDOMAIN
		dns deep.X.wild.test => NXDOMAIN
		tcp a.test:80 | GET B.test. / => 403 .*deny b.test.*
		tcp a.test:80 | GET a.test / => 200 a.test | GET b.test / => 403 .*
		tcp a.test:8080 | sleep 0.6 | GET b.test:8080 / => 403 .*|closed
		tcp a.test:443 | tls b.test => opened | GET b.test / => 403 .*deny b.test.*
		tcp a.test:8443 | split_tls x.wild.test => opened | GET x.wild.test:8443 / => 403 .*
		tls wild.test => unopened | GET wild.test /last => 200 wild.test
	END
	internet_saw web /last
	internet_saw dns ' wild.test'
	internet_never_saw web 'b\.test|x\.wild'
	internet_never_saw dns 'b\.test|x\.wild'
}
