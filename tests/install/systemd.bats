#!/usr/bin/env bats
# Tests the package and its systemd units on the emulated test host. Each test builds on the one before.
# shellcheck disable=SC2016

load root
load debs

testhost() { "$TOP/tests/host/testhost" "$1" "$BATS_FILE_TMPDIR/host" "${@:2}"; }
on_host() { testhost run bash -e -o pipefail -c "$1" </dev/null; }
# The host has no network to fetch mmdebstrap from. It does not need mmdebstrap, because space.conf names a
# kernel and a template.
install_deb() { on_host "dpkg --ignore-depends=mmdebstrap --install /opt/$1.deb"; }
# units PROPERTY UNIT...: prints this systemd property of each unit, on one line.
units() { on_host "systemctl show --value --property $*" | xargs; }
pids() { on_host 'space-inspect busy' | jq -er '.supervisor_pid, .vmm_pid'; }
goes_on() { same "$(on_host 'space-exec -n busy sh -c "pidof sleep >/dev/null && cat /dev/shm/memory"')" word; }
api_status() { on_host 'curl -sS -o /dev/null -w "%{http_code}" http://127.0.0.1:8080/v1/sandboxes'; }

setup_file() {
	local tree=$BATS_FILE_TMPDIR/tree
	make_debs
	mkdir -p "$tree"/{etc/space,opt}
	cp -rL "$BUILD/test/small" "$tree/opt"
	cp "$DEB" "$tree/opt/first.deb"
	cp "$NEXT_DEB" "$tree/opt/next.deb"
	printf '%s\n' 'kernel = /opt/small/kernel/boot/vmlinuz' 'seed = /opt/small/seed.tar' 'kvm_timeout = 10m' \
		'emulation = no' 'vmm = qemu' >"$tree/etc/space/space.conf"
	"$TOP/tests/host/testhost" build "$BUILD/test/host"
	TESTHOST_TIMEOUT=$(seconds 180) "$TOP/tests/host/testhost" start "$BUILD/test/host" "$BATS_FILE_TMPDIR/host"
	tar -c -C "$tree" etc opt | testhost run tar -x --no-overwrite-dir -C /
}
teardown_file() { testhost cut; }

@test "installing the package starts the service and the timer even without a store, but not the API server" {
	install_deb first
	same "$(units UnitFileState space.service space-gc.timer space-serve.socket)" 'enabled enabled disabled'
	same "$(units ActiveState space.service space-gc.timer space-serve.socket space-serve.service)" 'active active inactive inactive'
	same "$(on_host 'ss -Hltn sport 8080')" ''
	on_host 'systemctl stop space.service'
	same "$(units Result space.service)" success
	on_host 'systemctl start space.service'
}

@test "the package creates the group, whose members need only the socket that it has enabled" {
	on_host 'useradd member; useradd outsider; usermod -aG space member'
	same "$(units ActiveState space-users.socket space-users.service)" 'active inactive'
	run -1 on_host 'runuser -u member space-ls'
	like "$output" 'no such store; run space-init'
	on_host space-init
	same "$(on_host 'runuser -u member -- space-run -n --memory 192M -- echo hello')" hello
	run -5 on_host 'runuser -u outsider space-ls'
	like "$output" 'usermod -aG space outsider'
}

@test "a package upgrade leaves space.service and the sandboxes running, and restarts the API server" {
	local before server
	on_host 'space-init; space-create --name busy --memory 192M; space-exec -d busy sleep 60000
		space-exec -n busy sh -c "echo word >/dev/shm/memory"; systemctl enable --now space-serve.socket'
	same "$(api_status)" 401
	before=$(pids && units InvocationID space.service)
	server=$(units MainPID space-serve.service)

	install_deb next
	same "$(pids && units InvocationID space.service)" "$before"
	goes_on
	same "$(api_status)" 401
	[[ $(units MainPID space-serve.service) != "$server" ]]
	same "$(units UnitFileState space-serve.socket)" enabled
}

@test "removing the package suspends the sandbox and stops every unit, and a reinstall wakes the sandbox" {
	on_host 'dpkg --remove space'
	same "$(on_host 'systemctl list-units --no-legend --state active,failed "space*"; ss -Hltn sport 8080')" ''
	eventually on_host '! pgrep "^(space|vmm)"'
	install_deb next
	same "$(on_host 'space-ls -o state') $(units ActiveState space.service)" 'running active'
	goes_on
}

@test "stopping space.service, as a shutdown does, suspends the sandbox" {
	on_host 'systemctl stop space.service'
	same "$(on_host 'space-ls -o state')" suspended
}
