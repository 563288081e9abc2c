#!/usr/bin/env bats
# Tests of how space-init obtains Firecracker, and how it chooses between Firecracker and QEMU.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	own_store "$PWD"
	grep -vE '^(vmm|emulation|firecracker) ' etc/space.conf >plain.conf

	# If there is no real Firecracker, any program that prints a version and cannot run a guest is enough.
	mkdir release-v0-x86_64
	cp "${FIRECRACKER:-/bin/sleep}" release-v0-x86_64/firecracker-v0-x86_64
	touch release-v0-x86_64/{firecracker-v0-x86_64.debug,jailer-v0-x86_64}
	tar -czf release.tgz release-v0-x86_64
	/usr/bin/python3 "$BATS_TEST_DIRNAME/tools/serve.py" release.tgz >port 2>requests 3>&- &
	echo $! >server
	eventually test -s port
	export URL DIGEST
	URL=http://127.0.0.1:$(<port) DIGEST=$(sha256sum <release.tgz | cut -c -64)
}

teardown_file() {
	kill "$(<"$BATS_FILE_TMPDIR/server")"
	space-destroy "$SPACE_ROOT"
}

setup() { cd "$BATS_FILE_TMPDIR" || return; }

# configure_plainly LINE...: writes space.conf with these extra lines. `configure LINE...` does the same, and
# also opts in to emulation.
configure_plainly() { printf '%s\n' "$(<plain.conf)" "$@" >etc/space.conf; }
configure() { configure_plainly 'emulation = yes' "$@"; }
downloads() { find "$SPACE_ROOT/assets" "$SPACE_ROOT/tmp" -name 'download-*' -o -name archive | wc -l; }

# with_kvm COMMAND...: runs the command. If the host has no /dev/kvm, the command gets a /dev/kvm that can be
# opened but does not work, as on some real hosts.
with_kvm() {
	if [[ -e /dev/kvm ]]; then
		"$@"
	else
		mkdir -p dev
		unshare --mount sh -c 'mount -t tmpfs none dev && cp -ax /dev/. dev && mknod dev/kvm c 1 3 &&
			mount --move dev /dev && exec "$@"' sh "$@"
	fi
}

@test "a Firecracker download with the wrong hash is refused, and 'vmm = firecracker' does not fall back to QEMU" {
	configure 'vmm = firecracker' "firecracker_url = $URL/whole"
	refuses 1 "SHA-256 digest is $DIGEST, not the expected 06094a11" with_kvm space-init
	same "$(downloads)" 0
	refuses 1 'not fully set up' space-create
}

@test "a truncated Firecracker download is refused" {
	configure 'vmm = firecracker' "firecracker_url = $URL/cut" "firecracker_sha256 = $DIGEST"
	refuses 1 'download .*/cut: curl exited with status 18' with_kvm space-init
	same "$(downloads)" 0
}

# bats test_tags=slow
@test "a Firecracker download that is too large or too slow is aborted" {
	configure 'vmm = firecracker' "firecracker_url = $URL/large"
	refuses 1 'larger than the limit of 128M' with_kvm space-init
	configure 'vmm = firecracker' "firecracker_url = $URL/slow"
	refuses 1 'Less than 1000 bytes/sec transferred the last 30 seconds' with_kvm space-init
	same "$(downloads)" 0
}

@test "when Firecracker is not available, space-init falls back to QEMU and says why" {
	configure 'firecracker = /no/such/firecracker'
	run -0 with_kvm space-init
	like "$output" 'using qemu .*Firecracker: /no/such/firecracker is not installed'
	same "$(space-run -n -- echo fine)" fine
	like "$(with_kvm space-doctor)" 'warning.vmm.*/no/such/firecracker'

	configure 'vmm = firecracker'
	refuses 4 'asks for firecracker, but the store is set up for qemu' space-create
}

# without_kvm COMMAND...: runs the command as on a host whose /dev/kvm cannot be opened.
without_kvm() {
	unshare --mount sh -c '[ ! -e /dev/kvm ] ||
		{ mount --bind /dev/kvm /dev/kvm && mount -o remount,bind,nodev /dev/kvm; }; exec "$@"' sh "$@"
}

@test "without KVM, space-init refuses, names both ways to opt in to emulation, and leaves nothing behind" {
	local cure="run space-init --emulate or set 'emulation = yes'" parent=$BATS_TEST_TMPDIR
	configure_plainly 'vmm = qemu'
	SPACE_ROOT=$parent/new refuses 1 "$cure.*no KVM" without_kvm space-init
	same "$(find "$parent" -path "$parent/new*")" ''

	# The jail creates its own /dev/kvm, so a very short timeout simulates a KVM that cannot run a guest.
	sed -i '/^kvm_timeout/ d; $ a kvm_timeout = 1ms' etc/space.conf
	mkdir "$parent/new"
	SPACE_ROOT=$parent/new run -1 with_kvm space-init --json --size 2G
	jq -e --arg cure "$cure" '.reason == "emulation_refused" and (.message | contains($cure))' <<<"$output"
	same "$(find "$parent" -path "$parent/new*")" "$parent/new"
	run ! mountpoint -q "$parent/new"
}

needs_emulator() {
	[[ -z ${TEST_NEEDS_KVM-} ]] || skip 'an emulator inside the emulated host cannot boot a guest in time'
}

@test "space-init --emulate opts a store in to emulation permanently, and 'emulation = no' overrides the option" {
	needs_emulator
	configure_plainly 'vmm = qemu'
	rm -f "$SPACE_ROOT/machine.json"
	refuses 1 'space-init --emulate' without_kvm space-init
	run -0 without_kvm space-init --emulate
	like "$output" 'under emulation'
	run -0 without_kvm space-init
	same "$output" ''
	same "$(space-run -n -- echo fine)" fine

	configure_plainly 'vmm = qemu' 'emulation = no'
	refuses 1 "'emulation = no' in space.conf forbids" without_kvm space-init --emulate
	refuses 4 "'emulation = no', but the store is set up for emulation" space-create
	like "$(space-doctor)" "failure.vmm.*'emulation = no'"
}

@test "a store that uses KVM starts no emulated VM unless the administrator has opted in to emulation" {
	needs_emulator
	configure_plainly 'vmm = qemu'
	without_kvm space-init --emulate
	space-create --name old --memory 192M
	space-template commit --live old live
	space-suspend old
	cp "$SPACE_ROOT/machine.json" machine.json
	jq '.kvm = true' machine.json >"$SPACE_ROOT/machine.json"

	refuses 1 'space-init --emulate' without_kvm space-init
	jq -e .kvm "$SPACE_ROOT/machine.json"
	refuses 4 "saved under emulation.*'emulation = yes'" space-create live
	refuses 4 'saved under emulation' space-pool live 1
	refuses 4 'saved under emulation.*--cold' space-wake old
	refuses 4 'saved under emulation' space-fork old
	configure 'vmm = qemu'
	same "$(space-run -n live -- echo fine)" fine
	space-rm -f old
	cp machine.json "$SPACE_ROOT/machine.json"
}

@test "space-init --update keeps the old seed if the new seed does not boot, and --size grows the store image" {
	local before size
	configure 'vmm = qemu'
	space-init
	size=$(($(stat -c %s "$SPACE_ROOT.img") / 1048576 + 100))
	space-init --size "${size}M"
	(($(stat -c %s "$SPACE_ROOT.img") >= size * 1048576))
	refuses 75 'cannot grow .*: not enough free disk space' space-init --size 900T

	before=$(space-template ls -o reference,digest && cat "$SPACE_ROOT/machine.json")
	# This seed does not boot, because the guest cannot mount /proc on a regular file.
	mkdir broken && touch broken/{proc,dev,sys,run,etc}
	sed -i "/^seed /c seed = $PWD/broken" etc/space.conf
	refuses 1 'cannot run a guest' space-init --update
	same "$(space-template ls -o reference,digest && cat "$SPACE_ROOT/machine.json")" "$before"
}

@test "a valid Firecracker download is fetched once and kept, and is chosen only if it can run a guest" {
	configure "firecracker_url = $URL/whole" "firecracker_sha256 = ${DIGEST^^}"
	: >requests
	with_kvm space-init
	with_kvm space-init --json >chosen
	same "$(grep -ac GET requests)" 1
	cmp "$SPACE_ROOT"/assets/download-*/firecracker release-v0-x86_64/firecracker-v0-x86_64
	if [[ -n ${FIRECRACKER-} ]]; then
		jq -e '.vmm == "firecracker" and .kvm and .reason == null' chosen
	else
		jq -e '.vmm == "qemu" and (.reason | test("Firecracker: self-test step boot failed:.* exited with status 1"))' chosen
	fi
}

# install_firecracker VERSION COMMAND: installs a fake Firecracker that prints VERSION for --version, and
# otherwise runs COMMAND.
install_firecracker() {
	mkdir -p bin
	printf '#!/bin/sh\n[ "$1" != --version ] || exec echo Firecracker v%s\n%s\n' "$1" "$2" >bin/firecracker
	chmod +x bin/firecracker
	: >requests
}
init_with_installed() { PATH=$PWD/bin:$PATH run -1 with_kvm space-init; }

# This command answers one request on the socket that it is given, as Firecracker does.
ANSWER='exec /usr/bin/python3 -c "import socket, sys; server = socket.socket(socket.AF_UNIX); server.bind(sys.argv[2]); server.listen()
client = server.accept()[0]; client.send(client.recv(99)); client.recv(1); server.accept()" "$@"'

@test "an installed Firecracker is preferred to a download, unless it is too old, loses data or has no seccomp filter" {
	local version
	configure 'vmm = firecracker' "firecracker_url = $URL/whole"
	# This fake passes the checks, and then fails to run in the jail.
	install_firecracker 1.18.0 "${ANSWER/exec/exec without-io-uring}"
	init_with_installed
	like "$output" '^space-init: firecracker cannot run a guest: .*in the jail'
	same "$(grep -ac GET requests)" 0

	for version in '1.15.1, which is no longer supported' '1.14.1, which corrupts'; do
		install_firecracker "${version%%,*}" "${ANSWER/exec/exec without-io-uring}"
		init_with_installed
		like "$output" "bin/firecracker is Firecracker $version.*to use it anyway, set 'firecracker'.*SHA-256 digest is"
	done
	install_firecracker 1.18.0 "$ANSWER"
	init_with_installed
	like "$output" 'bin/firecracker was built without a seccomp filter.*SHA-256 digest is'
}

@test "an unsuitable Firecracker is still tried if space.conf names it, with a warning" {
	install_firecracker 1.14.1 false
	configure 'vmm = firecracker' "firecracker = $PWD/bin/firecracker"
	run -1 with_kvm space-init --json
	jq -es '.[0].reason == "vmm_unfit" and (.[1].message | test("in the jail"))' <<<"$output"
}
