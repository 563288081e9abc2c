#!/usr/bin/env bats
# Tests that what a rule grants works, and grants no more: TLS that is not HTTP or not intercepted, DNS
# records other than addresses, UDP and ping.
# shellcheck disable=SC2016,SC2154

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() {
	internet_start
	start_sandbox s
	tar -c -C "$INTERNET_DIR" ca.pem -C "$(dirname "$(command -v busybox)")" busybox | space-exec s tar -xm -C /opt
}
teardown_file() {
	remove_all
	internet_stop
}
setup() { internet_clear_logs; }

exemptions() { space-net show s | gojq -c .tls_interception_exemptions; }
# The start of a packet that opens a connection in QUIC version 1.
QUIC='\xc3\0\0\0\1'

@test "the log names --no-intercept when a client rejects the gateway's certificate, and that option cures it" {
	local own='curl -sS --capath /none --cacert /opt/ca.pem https://a.test:8443/' pin
	pin=$(openssl pkey -in "$INTERNET_DIR/site.key" -pubout -outform der | openssl dgst -sha256 -binary | base64)
	local pinned="curl -sSk --pinnedpubkey sha256//$pin"
	rejected() { logged "[.verdict, .host, .reason] == [\"error\", \"$1\", \"$2\"] and (.rule | endswith(\"use --no-intercept $1\"))"; }
	allow_only a.test:8443 b.test h1.test echo.test
	run -0 guest s "$own; echo \$?; $pinned https://b.test/; echo \$?; $pinned --http1.1 https://h1.test/; echo \$?
		curl -s --capath /none --cacert /opt/ca.pem --resolve y.wild.test:443:203.0.113.10 https://y.wild.test/; curl -sS https://echo.test/"
	same "$(grep -xE '[0-9]+' <<<"$output" | xargs)" '60 90 90'
	rejected a.test handshake_failed
	rejected b.test closed_after_handshake
	rejected h1.test closed_after_handshake
	run ! logged '.reason and (.host == "echo.test" or .host == "y.wild.test")'

	space-net allow s --no-intercept a.test --no-intercept b.test:443
	same "$(guest s "$own; $pinned https://b.test/" | xargs)" 'a.test b.test'
	space-net revoke s --no-intercept a.test
	same "$(exemptions)" '[{"domain":"b.test","ports":[443]}]'
	run -60 guest s "$own"
}

@test "--no-intercept allows nothing, and refuses what cannot be an exemption" {
	policy '{}'
	run -0 --separate-stderr space-net allow s --no-intercept a.test
	like "$stderr" 'no rule allows a.test'
	decides deny 'default deny' https://a.test/
	refuses 2 'no-intercept: .*give only the host' space-net allow s b.test --no-intercept udp://a.test:443
	refuses 2 'no-intercept: .*give only the host' space-create --no-intercept a.test=10.0.0.0/8
	refuses 3 'b.test: no such exemption' space-net revoke s --no-intercept b.test
	refuses 2 'cannot be used with deny' space-net deny s b.test --no-intercept b.test
	same "$(space-net show s | gojq -c .egress.allow) $(exemptions)" '[] [{"domain":"a.test"}]'
}

@test "a host that space-run exempts gets no secret, and a policy ceiling limits exemptions and UDP" {
	echo real-value | space-secret set KEY --host a.test --host b.test
	run -0 space-run -n --secret KEY --allow a.test --allow b.test --no-intercept a.test -- sh -c \
		'curl -sSk https://a.test/mirror; curl -sS https://b.test/mirror'
	like "$output" $'^<>\n<Bearer .+>$'
	space-secret rm KEY
	echo '{"egress": {"default_action": "deny", "allow": [{"domain": "a.test", "ports": [443]}]}}' | space-scope set /capped --policy -
	refuses 5 "'exempt a.test' exceeds" space-create --scope /capped --allow a.test:443 --no-intercept a.test
	refuses 5 "'allow udp://a.test:443' exceeds" space-create --scope /capped --allow udp://a.test:443
	space-scope rm /capped
}

@test "TLS with no server name is other TCP: it needs a rule with the port, and an address from the gateway" {
	allow_only a.test:8443 h1.test
	decides allow 'allow a.test:8443' tcp://a.test:8443
	decides deny 'default deny' tcp://h1.test:443
	run -0 guest s 'openssl s_client -noservername -verify_return_error -CAfile /opt/ca.pem -connect a.test:8443 </dev/null'
	probe <<-'END'
		tcp h1.test:443 | tls => closed
		tcp 198.51.100.66:8443 | tls => closed
		tcp a.test:8443 | sleep 0.6 | tls => unopened | GET a.test /last => 200 a.test
	END
	internet_saw web /last
	internet_never_saw decoy .
	logged '[.verdict, .protocol, .host, .port, .rule] == ["deny", "tcp", "h1.test", 443, "default deny"]'
}

@test "TLS with another ALPN protocol is relayed on a named port, but only if the server agrees to that protocol" {
	allow_only echo.test:9005 echo.test:443 h1.test
	decides allow 'allow echo.test:9005' tls://echo.test:9005
	decides deny 'default deny' tls://h1.test:443
	run -0 guest s 'openssl s_client -alpn postgresql -verify_return_error -CAfile /opt/ca.pem -connect echo.test:9005 </dev/null'
	like "$output" 'ALPN protocol: postgresql'
	hold_probe <<-'END'
		tcp 198.51.100.66:9005 | tls echo.test mqtt => unopened mqtt | line => mqtt | pause | send 1\n | line => 1 | pause | line => closed
		tcp echo.test:9005 | tls echo.test mqtt,h2 => opened h2
		tcp echo.test:9005 | tls b.test mqtt => opened | send bad\0 | line => closed
		tls echo.test mqtt => opened | GET b.test /bad => 403 .*
		tls h1.test mqtt => opened | send bad\0 | line => closed
		pause | pause | tcp echo.test:9005 | tls echo.test mqtt => opened mqtt | line => mqtt
	END
	space-net allow s b.test
	proceed
	policy '{allow: [{domain: "echo.test", ports: [9005]}]}' '{tls_interception: "on"}'
	release
	internet_never_saw echo bad
	internet_never_saw decoy .
}

@test "every type of DNS record of an allowed name can be looked up" {
	local expected
	allow_only a.test '*.wild.test'
	run -0 guest s 'for query in txt,a.test mx,a.test ns,a.test soa,a.test srv,_mongodb._tcp.a.test cname,x.alias.wild.test \
		a,a.test ptr,10.113.0.203.in-addr.arpa; do
		/opt/busybox nslookup -type="${query%,*}" "${query#*,}"; done'
	for expected in 'text = "text"' 'mail exchanger = 10 h1.test' 'nameserver = h1.test' 'serial = 7' 'service = 1 2 27017 x.wild.test' \
		'canonical name = a.test' 'in-addr.arpa.name = a.test'; do
		like "$output" "$expected"
	done
	probe <<-'END'
		records a.test 257 => 257:0005697373756563612e74657374
		records a.test 35 => 35:000100020153075349502b44325500037369700161047465737400
		records a.test 65280 => 65280:c00cbeef
		records x.alias.wild.test 16 => 5:0161047465737400 16:0474657874
		records x.wild.test 15 => empty
		records absent.wild.test 15 => NXDOMAIN
		records large.wild.test 16 => truncated
		tcp 198.18.0.5:53 | records large.wild.test 16 => (16:fa(3.){250} ?){20}
		records medium.wild.test 16 => truncated | records medium.wild.test 16 edns => (16:fa(3.){250} ?){3}
	END
	logged '[.verdict, .host, .type, .rule] == ["allow", "_mongodb._tcp.a.test", "SRV", "allow a.test"]'
	internet_never_saw dns in-addr
}

@test "DNS records give no way out: no other name, no address hint, no ECH key and no zone transfer" {
	allow_only a.test apt.test
	decides allow 'allow a.test' dns://_mongodb._tcp.a.test
	hold_probe <<-'END'
		records a.test 65 => 65:00010000000002000100010003026832
		records a.test 255 => (?!.*\b(1|28):).+
		records _private._tcp.a.test 33 => NXDOMAIN
		records _mongodb._tcp.secret.a.test 33 => NXDOMAIN
		records _mongodb._tcp.b.test 33 => NXDOMAIN
		records 66.100.51.198.in-addr.arpa 12 => NXDOMAIN
		tcp 198.18.0.5:53 | records a.test 252 => code 4
		records _http._tcp.apt.test 33 => 33:.* | dns decoy.test => NXDOMAIN
		pause | records 14.113.0.203.in-addr.arpa 12 => 12:03737368047465737400
		pause | records 10.0.77.10.in-addr.arpa 12 => NXDOMAIN | records 10.0.77.10.in-addr.arpa 255 => NXDOMAIN
		pause | records _mongodb._tcp.a.test 33 => NXDOMAIN
	END
	policy '{default_action: "allow", deny: [{domain: "a.test"}]}'
	release
	internet_saw dns 'query.* 14.113.0.203'
	internet_never_saw dns 'query.*(_private|secret|b\.test|decoy|mongodb|AXFR|\.198\.in|\.10\.in)'
}

@test "a rule for UDP relays datagrams of every size to its port, at an address from the gateway" {
	allow_only udp://echo.test:9000 udp://echo.test:9009 udp://own.test:9000 udp://v6.test:9009 decoy.test:9000
	decides allow 'allow udp://echo.test:9000' udp://echo.test:9000
	decides deny 'default deny' tcp://echo.test:9000
	probe <<-'END'
		udp echo.test:9000 | echo 1 | echo 0 | echo 1472 | echo 1473 | echo 65507
		udp echo.test:9009 | echo 1 => ECONNREFUSED
		udp v6.test:9009 | echo 1 => ECONNREFUSED
		udp echo.test:9001 | echo 1 => ECONNREFUSED | echo 1 => ECONNREFUSED
		udp decoy.test:9000 | echo 1 => ECONNREFUSED
		udp own.test:9000 | echo 1 => ECONNREFUSED
		tcp echo.test:9000 | send bad\n | line => closed
	END
	internet_never_saw decoy .
	internet_never_saw own .
	internet_never_saw echo 'bad|to 9001'
	logged '[.verdict, .protocol, .host, .address, .port, .rule] == ["allow", "udp", "echo.test", "203.0.113.13", 9000, "allow udp://echo.test:9000"]'
	logged '[.verdict, .protocol, .host, .port, .rule] == ["deny", "udp", "decoy.test", 9000, "default deny"]'
	same "$(space-net suggest s | grep ^udp | xargs)" 'udp://decoy.test:9000 udp://echo.test:9001'
	logged '[.verdict, .protocol, .host, .address] == ["allow", "udp", "v6.test", "2001:db8::10"]'
	same "$(space-stats -o udp_flows s)" 3
}

@test "an address rule or default allow admits UDP, and a policy change closes only the flows that it forbids" {
	allow_only 203.0.113.13 198.51.100.66:9000
	hold_probe <<-'END'
		udp 203.0.113.13:9000 | echo 1 | pause | echo 2 | pause | echo 3
		udp 198.51.100.66:9000 | echo 1 | pause | send bad | line => ECONNREFUSED | pause | echo 3
		pause | tcp 198.51.100.66:9000 | send tcp\n | line => tcp | pause
		pause | pause | udp 10.77.0.10:9000 | echo 1 => ECONNREFUSED
	END
	space-net deny s udp://198.51.100.66
	same "$(space-stats -o udp_flows s)" 1
	proceed
	policy '{default_action: "allow"}'
	release
	internet_never_saw decoy bad
	same "$(internet_log echo | grep -oP 'datagram to 9000 from \K\d+' | sort | uniq -c | awk '{ print $1 }')" 3
	logged '[.protocol, .address, .rule] == ["udp", "10.77.0.10", "guardrail: private"]'
}

@test "QUIC is refused at once wherever it would bypass the checks on TLS, and passes to an exempt host" {
	policy '{}'
	run -0 --separate-stderr space-net allow s echo.test udp://echo.test:{443,9000}
	like "$stderr" 'udp://echo.test:443 is still denied: QUIC would bypass'
	decides deny 'QUIC would bypass TLS interception.* --no-intercept echo.test' udp://echo.test:443
	decides deny 'QUIC would bypass .*' quic://echo.test:9000
	hold_probe <<-END
		udp echo.test:443 | send bad | line => ECONNREFUSED
		udp echo.test:9000 | echo 1 | send ${QUIC}bad | line => ECONNREFUSED
		pause | udp echo.test:443 | send ${QUIC}good\n | line => .*good | pause | send bad | line => ECONNREFUSED
		pause | pause | udp 198.51.100.66:9000 | echo 1 | send ${QUIC}bad | line => ECONNREFUSED
	END
	space-net allow s --no-intercept echo.test
	proceed
	policy '{default_action: "allow", deny: [{domain: "b.test"}]}'
	release
	internet_never_saw echo bad
	internet_never_saw decoy bad
	logged '[.verdict, .protocol, .host, .port] == ["deny", "quic", "echo.test", 443]'
	logged ".rule == \"QUIC would bypass the rule 'deny b.test'\""
}

@test "QUIC to a host that has a secret is refused, so that the client falls back to TLS" {
	echo real-value | space-secret set KEY --host echo.test
	space-set s --secret KEY
	policy '{default_action: "allow"}'
	probe <<-END
		udp echo.test:443 | send ${QUIC}bad | line => ECONNREFUSED
		udp decoy.test:443 | send ${QUIC}good\n | line => .*good
	END
	space-set s --remove-secret KEY
	space-secret rm KEY
	internet_never_saw echo bad
}

@test "ping reaches an allowed host without the guest's payload, starts the gateway, and is rejected for other hosts" {
	allow_only 203.0.113.13 h1.test:22 own.test v6.test 203.0.113.99
	decides allow 'allow h1.test:22' icmp://h1.test
	decides deny 'default deny' icmp://198.51.100.66
	kill_gateway
	run -0 guest s '/opt/busybox ping -c 1 -s 3000 -p 5a 203.0.113.13 && /opt/busybox ping -c 1 h1.test'
	like "$output" '3008 bytes from 203.0.113.13.*64 bytes from 203.0.113.11'
	probe <<-'END'
		ping 198.51.100.66 => EHOSTUNREACH
		ping own.test => EHOSTUNREACH
		ping v6.test => EHOSTUNREACH
		ping 203.0.113.13 13 => ECONNREFUSED
	END
	# No host has this address, so a reply could only be made up.
	run -1 guest s '/opt/busybox ping -c 1 -W 1 203.0.113.99'
	same "$(internet_log echo | cut -d : -f 1)" 'ICMP type 8 of 24 bytes'
	internet_never_saw echo ZZZZ
	internet_never_saw decoy .
	internet_never_saw own 'type 8'
	logged '[.verdict, .protocol, .host, .address, .port, .rule] == ["allow", "icmp", "h1.test", "203.0.113.11", null, "allow h1.test:22"]'
	logged '[.verdict, .protocol, .host] == ["deny", "icmp", "own.test"] and (.rule | test("guardrail"))'
}

@test "UDP and ping do not bypass an upstream proxy, and are rejected when there is no gateway" {
	allow_only 203.0.113.13
	internet_settings 'upstream_proxy = http://192.0.2.80:3128'
	kill_gateway
	decides deny '.*carries only TCP' udp://203.0.113.13:9000
	hold_probe <<-'END'
		udp 203.0.113.13:9000 | echo 1 => ECONNREFUSED | pause | echo 1 => ECONNREFUSED
		ping 203.0.113.13 => EHOSTUNREACH | pause | ping 203.0.113.13 => EHOSTUNREACH
	END
	logged '.protocol == "udp" and (.rule | test("carries only TCP"))'
	kill_gateway
	internet_settings 'upstream_ca = /absent.pem'
	release
	internet_settings
	internet_never_saw echo .
	eventually guest s '/opt/busybox ping -c 1 -W 1 203.0.113.13'
}
