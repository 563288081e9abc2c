#!/usr/bin/env bats
# Tests of the gateway's process, and of the gateway's settings in space.conf.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() { internet_start; }
teardown_file() { internet_stop; }
setup() { internet_clear_logs; }
teardown() {
	[[ -z ${OPENSSL_DIR-} ]] || umount "$OPENSSL_DIR"
	remove_all
	internet_settings
}

status_of() { awk -v key="$2:" '$1 == key { $1 = ""; print substr($0, 2) }' "/proc/$1/status"; }

# uid_is_documented UID USERS: asserts that UID is in the range that space-security(7) lists for USERS, and in the
# overall range that the page tells administrators to reserve.
uid_is_documented() {
	local page=$BATS_TEST_DIRNAME/../man/space-security.7
	like "$(grep " Ta $2\$" "$page")" '(0x[0-9a-f]+) Ta (0x[0-9a-f]+)'
	((BASH_REMATCH[1] <= $1 && $1 <= BASH_REMATCH[2]))
	like "$(grep '^Keep the IDs' "$page")" 'from ([0-9]+) to ([0-9]+) .(0x[0-9a-f]+) to (0x[0-9a-f]+)'
	((BASH_REMATCH[1] == BASH_REMATCH[3] && BASH_REMATCH[2] == BASH_REMATCH[4]))
	((BASH_REMATCH[1] <= $1 && $1 <= BASH_REMATCH[2]))
}

fetch() { guest s "curl -sS $*"; }

@test "a sandbox that sends no traffic has no gateway, and removing a sandbox leaves no gateway or connection behind" {
	space-run -n -- true
	take_inventory
	space-create --name s --allow echo.test:9001
	guest s true
	space-net allow s a.test
	decides allow 'allow a.test' https://a.test/
	same "$(field s gateway_pid) $(space-net log s)" 'null '
	run -1 pgrep -x space-gateway
	hold space-exec s bash -c 'head -n 1 </dev/tcp/echo.test/9001; exec 5</dev/tcp/echo.test/9001; read -r'
	same "$(pgrep -x space-gateway)" "$(field s gateway_pid)"
	space-rm s
	wait "$HELD" || true
	nothing_left
	same "$(in_internet ss -Htn state established)" ''
}

@test "the gateway has its own uid and cgroup, no capabilities, a seccomp filter and an empty root directory" {
	local gateway uid set setsockopt=54
	space-create --name s --allow a.test
	space-create --name other --allow a.test
	fetch http://a.test/
	guest other 'getent hosts a.test'
	gateway=$(field s gateway_pid)
	uid=$(status_of "$gateway" Uid | cut -d ' ' -f 1)
	uid_is_documented "$uid" gateways
	uid_is_documented "$(status_of "$(field s vmm_pid)" Uid | cut -d ' ' -f 1)" VMMs
	same "$(status_of "$gateway" Uid) $(status_of "$gateway" Gid)" "$uid $uid $uid $uid $uid $uid $uid $uid"
	[[ $(status_of "$(field s vmm_pid)" Uid) != *$uid* && $(status_of "$(field other gateway_pid)" Uid) != *$uid* ]]
	same "$(status_of "$gateway" Groups)" ''
	for set in Inh Prm Eff Bnd Amb; do same "$(status_of "$gateway" "Cap$set")" 0000000000000000; done
	same "$(status_of "$gateway" NoNewPrivs)" 1
	(($(status_of "$gateway" Seccomp_filters) > $(status_of self Seccomp_filters)))
	grep -q "/$(field s cgroup).gateway$" "/proc/$gateway/cgroup"
	same "$(ls -A "/proc/$gateway/root/")" ''
	same "$(find -L "/proc/$gateway/fd" -mindepth 1 -maxdepth 1 -type d)" ''
	same "$(tr -d '\0' <"/proc/$gateway/environ")" "SPACE_ETC=$SPACE_ETC"
	# The options are SO_KEEPALIVE, and IP_HDRINCL, with which the gateway's raw socket could send any packet.
	same "$(inject-syscall "$gateway" $setsockopt 999 1 9)" EBADF
	same "$(inject-syscall "$gateway" $setsockopt 999 0 3)" ENOSYS
}

@test "the guest has the CA's certificate, but not the CA's private key" {
	local authority
	authority=$SPACE_ROOT/assets/$(jq -r .authority "$SPACE_ROOT/machine.json")
	space-create --name s
	guest s "grep -qF '$(sed -n 3p "$authority/certificate.pem")' /etc/ssl/certs/ca-certificates.crt"
	run -1 guest s 'grep -rl "PRIVATE KEY" /etc/ssl /usr/local/share /run'
}

@test "the resolver setting selects the DNS server that the gateway queries" {
	space-create --name s --allow a.test
	internet_settings 'resolver = 192.0.2.53:54'
	like "$(fetch --resolve a.test:80:203.0.113.10 -w '%{http_code}' http://a.test/)" 'a\.test.*502$'
	internet_never_saw dns query
	internet_settings 'resolver = 192.0.2.53:53'
	kill_gateway
	same "$(fetch http://a.test/)" a.test
	internet_saw dns 'query.* a.test'
}

@test "the upstream_ca setting selects the additional root CAs that the gateway trusts" {
	start_sandbox s --allow a.test --allow untrusted.test
	internet_settings "upstream_ca = $INTERNET_DIR/stranger.pem"
	probe <<-'END'
		tls a.test | GET a.test / => 502 .*
		tls untrusted.test | GET untrusted.test / => 200 untrusted.test
	END
}

@test "the gateway finds the host's root CAs in OpenSSL's default file or directory, and explains if there are none" {
	local dir
	dir=$(openssl version -d | cut -d '"' -f 2)
	start_sandbox s --allow a.test
	sed -i '/^upstream_ca /d' "$SPACE_ETC/space.conf"
	mount -t tmpfs tmpfs "$dir"
	OPENSSL_DIR=$dir

	# OpenSSL does not trust a certificate in this directory unless the file is named after its hash.
	mkdir "$dir/certs"
	cp "$INTERNET_DIR/ca.pem" "$dir/certs"
	like "$(fetch https://a.test/)" 'the host has no CA certificates.*install the package ca-certificates'

	# Fedora has only this directory and no bundle file. On openSUSE, its certificates also carry trust
	# settings.
	openssl x509 -in "$INTERNET_DIR/ca.pem" -addtrust serverAuth -out "$dir/certs/$(openssl x509 -in "$INTERNET_DIR/ca.pem" -noout -hash).0"
	kill_gateway
	same "$(fetch https://a.test/)" a.test

	mv "$dir/certs/ca.pem" "$dir/cert.pem"
	rm -r "$dir/certs"
	kill_gateway
	same "$(fetch https://a.test/)" a.test

	openssl x509 -in "$INTERNET_DIR/ca.pem" -addreject serverAuth -out "$dir/cert.pem"
	kill_gateway
	like "$(fetch https://a.test/)" 'certificate rejected'
}

@test "upstream_proxy carries every kind of connection, even to a name that only the proxy can resolve" {
	start_sandbox s --allow hidden.test --allow echo.test:9001 --allow untrusted.test --allow own.test
	internet_settings 'upstream_proxy = http://user:password@192.0.2.80:3128'
	probe <<-'END'
		dns hidden.test => 198\.19\..*
		tls hidden.test => opened | GET hidden.test / => 200 hidden.test
		tcp hidden.test:80 | GET hidden.test / => 200 hidden.test
		tcp hidden.test:80 | GET b.test / => 403 .*
		tcp echo.test:9001 | line => welcome
		tls untrusted.test | GET untrusted.test / => 502 .*
		tcp 203.0.113.10:80 | GET own.test / => 403 .*guardrail.*
	END
	internet_saw proxy 'CONNECT hidden.test:443'
	internet_saw proxy 'CONNECT (echo.test|203.0.113.13):9001'
	internet_never_saw proxy 'b\.test|own\.test'
	internet_never_saw own .
}

@test "upstream_proxy is sent the host name of a plain HTTP request that an address rule allowed" {
	space-create --name s --allow public
	internet_settings 'upstream_proxy = http://user:password@192.0.2.80:3128'
	same "$(fetch http://b.test/)" b.test
	internet_saw proxy 'GET http://b.test:80/'
}

@test "a refusal by upstream_proxy gives a 502, the gateway does not bypass the proxy, and the password is not shown" {
	space-create --name s --allow a.test
	internet_settings 'upstream_proxy = http://user:mistaken@192.0.2.80:3128'
	run -0 fetch -w '%{http_code}' https://a.test/
	like "$output" 'proxy.*502$'
	[[ $output$(space-net log s)$(space-logs s) != *mistaken* ]]
	internet_never_saw web .
}

@test "a DNS server that does not answer for the name of upstream_proxy is reported as such" {
	space-create --name s --allow a.test
	# The test host at this address runs no DNS server.
	internet_settings 'upstream_proxy = http://proxy.test:3128' 'resolver = 192.0.2.80'
	run -0 fetch -w '%{http_code}' https://a.test/
	like "$output" 'upstream proxy: the DNS server failed or did not answer.*502$'
}

@test "open_addresses lifts a guardrail only for a sandbox whose policy also allows the address explicitly" {
	space-create --name s --allow own.test --allow public
	internet_settings 'open_addresses = 198.51.100.0/24, 192.0.2.1/32'
	run fetch --resolve own.test:80:192.0.2.1 http://own.test/closed
	space-net allow s own.test=192.0.2.1/32
	fetch -f http://own.test/opened
	internet_saw own /opened
	internet_never_saw own /closed
}

@test "a malformed gateway setting is refused, and the error names the setting" {
	local setting
	for setting in 'resolver = nowhere' 'upstream_proxy = socks5://192.0.2.80' 'open_addresses = 192.0.2.0/33' 'upstream_ca = /absent.pem'; do
		internet_settings "$setting"
		run --separate-stderr space-create --allow a.test
		((status != 0))
		# shellcheck disable=SC2154
		like "$stderr" "${setting%% *}"
	done
}
