#!/usr/bin/env bats
# Tests that memory saved by release 0.1.0, under the Firecracker version that it pinned, can be restored
# after both space and Firecracker are upgraded.
# shellcheck disable=SC2016

load ../common

teardown() { [[ $SPACE_ROOT != "$BATS_TEST_TMPDIR"/* ]] || space-destroy "$SPACE_ROOT"; }

word() { space-exec -n "$1" cat /dev/shm/word; }
vmm_version() { "/proc/$(field "$1" vmm_pid)/exe" --version | head -n 1; }

@test "sandboxes, checkpoints and live templates saved under Firecracker 1.15.1 keep their memory after an upgrade" {
	local old=$BUILD/test/releases/0.1.0/bin new name
	[[ -n ${OLD_FIRECRACKER-} ]] || skip 'no binary of Firecracker 1.15.1 was given (OLD_FIRECRACKER=PATH)'
	[[ -d $old ]] || skip 'release 0.1.0 is built from the git history, which this source tree lacks'
	new=$("$FIRECRACKER" --version | head -n 1)
	own_store "$BATS_TEST_TMPDIR"
	sed -i "s|^firecracker .*|firecracker = $OLD_FIRECRACKER|" "$SPACE_ETC/space.conf"
	"$old/space-init" --size 2G
	"$old/space-create" --name s --memory 192M
	"$old/space-exec" -n s sh -c 'echo first >/dev/shm/word'
	"$old/space-checkpoint" s first
	"$old/space-template" commit --live s warm
	"$old/space-exec" -n s sh -c 'echo second >/dev/shm/word; echo kept >/file'
	"$old/space-suspend" s
	like "$(space-init 2>&1)" 'is Firecracker 1.15.1, which is no longer supported.*only because space.conf names it'

	sed -i "s|^firecracker .*|firecracker = $FIRECRACKER|" "$SPACE_ETC/space.conf"
	space-init
	space-gc
	same "$(word s) $(vmm_version s)" 'second Firecracker v1.15.1'
	space-suspend s
	same "$(word s)" second
	same "$(word "$(space-fork s@first)")" first
	same "$(word "$(space-create warm)")" first

	# A sandbox that boots uses the new VMM, and so does a new sandbox.
	space-stop s
	same "$(space-exec -n s cat /file)" kept
	space-create --name new
	for name in s new; do
		same "$(vmm_version $name)" "$new"
		space-exec -n $name sh -c 'grep -q ^flags /proc/cpuinfo && ! grep -qwE "vmx|svm" /proc/cpuinfo'
	done
}
