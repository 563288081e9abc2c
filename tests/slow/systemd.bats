#!/usr/bin/env bats
# Tests a template that boots with systemd, and the services that it then starts: SSH, cron and Docker.
# shellcheck disable=SC2016,SC2154

load ../common
load ../mock-internet/internet

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 600)
CA=/usr/local/share/ca-certificates/space-gateway.crt

setup_file() {
	space-template import systemd "$BUILD/test/services.tar" >/dev/null
	space-template set systemd --init /sbin/init --memory 1G
	internet_start
	space-create --name s --allow a.test systemd >/dev/null
}

teardown_file() {
	remove_all
	internet_stop
	space-template rm systemd
}

@test "systemd is process 1, has finished its boot with no failed unit, and controls services" {
	same "$(guest s 'cat /proc/1/comm && systemctl is-system-running && hostname')" $'systemd\nrunning\ns'
	guest s 'systemctl stop ssh && ! systemctl is-active ssh && systemctl start ssh'
	like "$(guest s 'journalctl -u ssh')" 'Server listening'
	same "$(guest s 'curl -sS https://a.test/')" a.test
}

@test "a unit, an SSH login and a cron job get the variables that name the gateway's CA" {
	same "$(guest s 'systemd-run -qP printenv NODE_EXTRA_CA_CERTS')" "$CA"
	same "$(guest s 'ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519 && cp ~/.ssh/{id_ed25519.pub,authorized_keys} &&
		ssh -q -o StrictHostKeyChecking=no localhost printenv NODE_EXTRA_CA_CERTS')" "$CA"
	guest s 'echo "@reboot user printenv NODE_EXTRA_CA_CERTS >/tmp/from-cron" >/etc/cron.d/test && rm /run/crond.reboot && systemctl restart cron'
	eventually guest s "grep -qsx $CA /tmp/from-cron"
}

@test "Docker runs as a unit, with systemd's cgroups" {
	space-exec s docker import - local <"$BUILD/test/small/seed.tar" >/dev/null
	same "$(guest s 'docker info -f {{.CgroupDriver}} && docker run --rm local wget -qO- http://a.test/')" $'systemd\na.test'
}

@test "commands keep their limits after systemd has reloaded, and files can be copied" {
	guest s 'systemctl daemon-reexec'
	run -124 space-exec -n --timeout 2s --status-file "$BATS_TEST_TMPDIR/status" s sh -c 'setsid sleep 601 & sleep 601'
	jq -e '.reason == "timeout" and .peak_memory_bytes > 0' "$BATS_TEST_TMPDIR/status"
	run -1 space-exec -n s pgrep -fx 'sleep 601'
	space-cp s:/etc/hostname "$BATS_TEST_TMPDIR/hostname"
	same "$(<"$BATS_TEST_TMPDIR/hostname")" s
}

@test "a fork keeps systemd running, and a stop lets units finish before systemd boots again" {
	space-fork --name child s >/dev/null
	same "$(guest child 'systemctl is-active ssh')" active
	guest child 'systemd-run -q --unit last -p ExecStop="/bin/sh -c \"sleep 1; touch /stopped\"" sleep inf'
	run -0 --separate-stderr space-stop child
	same "$stderr" ''
	same "$(guest child 'ls /stopped && systemctl is-active ssh')" $'/stopped\nactive'
	guest child 'systemctl --no-block poweroff' || true
	eventually in_state child stopped
}
