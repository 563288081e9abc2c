#!/usr/bin/env bats
# Tests of the limits that keep a flood of UDP or pings from hurting anyone but its sender.

load ../common
load ../mock-internet/internet
load ../mock-internet/sandbox

PORT_RANGE=/proc/sys/net/ipv4/ip_local_port_range

setup_file() {
	internet_start
	start_sandbox s --allow udp://echo.test:9000 --allow udp://echo.test:9009 --allow a.test
	start_sandbox sibling --allow udp://echo.test:9000
	start_sandbox neighbour --scope /other --allow udp://echo.test:9000
}
teardown_file() {
	remove_all
	internet_stop
}
setup() {
	OLD_RANGE=$(<"$PORT_RANGE")
	internet_clear_logs
	kill_gateway
}
teardown() { echo "$OLD_RANGE" >"$PORT_RANGE"; }

flood() { space-exec s python3 /opt/flood.py "$@" <<<''; }
udp_flows() { space-stats -o udp_flows s; }
has_no_flows() { [[ $(udp_flows) == 0 ]]; }
neighbour_works() { probe "$(space-ls -o name,id | awk '$1 == "neighbour" { print $2 }')" <<<'udp echo.test:9000 | echo 1'; }

@test "a tenant's UDP flows can take only a quarter of the host's ports" {
	echo 40000 40399 >"$PORT_RANGE"
	flood flows 110
	same "$(udp_flows)" 100
	logged '.rule == "the tenant has reached its limit of 100 UDP flows"'
	probe sibling <<<'udp echo.test:9000 | echo 1 => ECONNREFUSED'
	neighbour_works
	space-net revoke s udp://echo.test:9000
	probe sibling <<<'udp echo.test:9000 | echo 1'
	space-net allow s udp://echo.test:9000
}

@test "a sandbox has up to 512 UDP flows, and its TCP and DNS still work at that limit" {
	flood flows 520
	same "$(udp_flows)" 512
	logged '[.host, .rule] == ["echo.test", "the sandbox has too many concurrent UDP flows"]'
	same "$(guest s 'curl -sS http://a.test/')" a.test
	neighbour_works
}

@test "a UDP flow that gets no reply ends after 30 seconds" {
	local start=$SECONDS
	guest s 'echo >/dev/udp/echo.test/9009'
	eventually logged '.verdict == "allow" and .port == 9009'
	same "$(udp_flows)" 1
	eventually has_no_flows
	((SECONDS - start >= 30))
}

@test "a flood of UDP leaves the host only at a limited rate" {
	local before start=$SECONDS
	before=$(internet_counter Udp NoPorts)
	flood datagrams 3000
	logged '.rule == "the rate limit for UDP has been reached"'
	# Each datagram needs 45 packets.
	((45 * ($(internet_counter Udp NoPorts) - before) <= 2000 + 10000 * (SECONDS - start + 1)))
	neighbour_works
}

@test "a flood of pings leaves the host only at a limited rate" {
	local before start=$SECONDS
	before=$(internet_counter Icmp InEchos)
	flood pings 5000
	logged '.rule == "the rate limit for pings has been reached"'
	(($(internet_counter Icmp InEchos) - before <= 256 + 100 * (SECONDS - start + 1)))
	neighbour_works
}
