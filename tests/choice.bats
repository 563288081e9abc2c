#!/usr/bin/env bats
# How space-init gets Firecracker, and chooses between it and QEMU.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	own_store "$PWD"
	grep -vE '^(vmm|firecracker) ' etc/space.conf >plain.conf

	# Without the real one, a program that tells its version and cannot run a guest will do.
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

configure() { printf '%s\n' "$(<plain.conf)" "$@" >etc/space.conf; }
downloads() { find "$SPACE_ROOT/assets" "$SPACE_ROOT/tmp" -name 'download-*' -o -name archive | wc -l; }

# Where there is no /dev/kvm, gives the command one that opens and does not work, as some hosts have.
with_kvm() {
	if [[ -e /dev/kvm ]]; then
		"$@"
	else
		mkdir -p dev
		unshare --mount sh -c 'mount -t tmpfs none dev && cp -ax /dev/. dev && mknod dev/kvm c 1 3 &&
			mount --move dev /dev && exec "$@"' sh "$@"
	fi
}

@test "a download with the wrong hash is refused, and vmm = firecracker does not fall back" {
	configure 'vmm = firecracker' "firecracker_url = $URL/whole"
	refuses 1 "SHA-256 is $DIGEST, not the expected d4a32ab2" with_kvm space-init
	same "$(downloads)" 0
	refuses 1 'not fully set up' space-create
}

@test "a download that is cut off is refused" {
	configure 'vmm = firecracker' "firecracker_url = $URL/cut" "firecracker_sha256 = $DIGEST"
	refuses 1 'download .*/cut: curl exited with status 18' with_kvm space-init
	same "$(downloads)" 0
}

# bats test_tags=slow
@test "a download that is too large or too slow is given up" {
	configure 'vmm = firecracker' "firecracker_url = $URL/large"
	refuses 1 'longer than the limit of 128M' with_kvm space-init
	configure 'vmm = firecracker' "firecracker_url = $URL/slow"
	refuses 1 'Less than 1000 bytes/sec transferred the last 30 seconds' with_kvm space-init
	same "$(downloads)" 0
}

@test "when Firecracker cannot be had, init falls back to QEMU and says why" {
	configure 'firecracker = /no/such/firecracker'
	run -0 with_kvm space-init
	like "$output" 'using qemu .*Firecracker: /no/such/firecracker is not installed'
	same "$(space-run -n -- echo fine)" fine
	like "$(with_kvm space-doctor)" 'warning.vmm.*/no/such/firecracker'

	configure 'vmm = firecracker'
	refuses 4 'asks for firecracker, but the store is set up for qemu' space-create
}

@test "a store that has had KVM does not sink to emulation unasked" {
	configure 'vmm = qemu'
	cp "$SPACE_ROOT/machine.json" machine.json
	jq '.kvm = true' machine.json >"$SPACE_ROOT/machine.json"
	refuses 1 "would need 'emulation = yes'" unshare --mount sh -c \
		'[ ! -e /dev/kvm ] || { mount --bind /dev/kvm /dev/kvm && mount -o remount,bind,nodev /dev/kvm; }; exec space-init'
	cp machine.json "$SPACE_ROOT/machine.json"
}

@test "a good download is kept, fetched once, and chosen only if it runs a guest" {
	configure "firecracker_url = $URL/whole" "firecracker_sha256 = ${DIGEST^^}"
	: >requests
	with_kvm space-init
	with_kvm space-init --json >chosen
	same "$(grep -ac GET requests)" 1
	cmp "$SPACE_ROOT"/assets/download-*/firecracker release-v0-x86_64/firecracker-v0-x86_64
	if [[ -n ${FIRECRACKER-} ]]; then
		jq -e '.vmm == "firecracker" and .kvm and .reason == null' chosen
	else
		jq -e '.vmm == "qemu" and (.reason | test("Firecracker: boot .* exited with status 1"))' chosen
	fi
}

@test "an installed Firecracker comes before a download" {
	configure 'vmm = firecracker' "firecracker_url = $URL/whole"
	mkdir -p bin && cp /bin/sleep bin/firecracker
	: >requests
	PATH=$PWD/bin:$PATH refuses 1 'firecracker cannot run a guest: .* exited with status 1' with_kvm space-init
	same "$(grep -ac GET requests)" 0
}
