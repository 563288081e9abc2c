#!/usr/bin/env bats
# Tests of restoring saved memory on a host that has a different kernel or CPU. The tests cannot change the host, so
# they edit the description of the host that was saved with the memory.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	HOME_OF_S=$SPACE_ROOT/names/s
	RECORD=$HOME_OF_S/sandbox.json
}
teardown() {
	remove_all
	if space-template rm live-on-host 2>/dev/null; then space-gc; fi
}

needs_kvm() { [[ $(gojq .kvm "$SPACE_ROOT/machine.json") == true ]] || skip 'an emulated guest does not see the CPU of its host'; }

# make_suspended: creates and suspends the sandbox `s`, with one file on its disk and another only in its memory.
make_suspended() {
	space-create --name s >/dev/null
	space-exec -n s sh -c 'echo disk >/file; echo memory >/dev/shm/file'
	space-suspend s
}
has_memory() { same "$(space-exec -n "$1" cat /dev/shm/file)" memory; }
checkpoints() { space-checkpoint --list -o name s | xargs; }

# edit FILE FILTER: applies the jq filter to the description of the host (.machine.host) in FILE.
edit() {
	jq ".machine.host |= ($2)" "$1" >"$1.edited"
	mv "$1.edited" "$1"
}
# No CPU has both of these features: AMD dropped XOP with Zen, and only the Xeon Phi had AVX-512ER.
RICHER='.cpu_features += " xop avx512er"'
LACKS='lacks features that the guest was shown: (avx512er|xop|avx512er xop)'

# tells STATUS REASON REGEX TOOL ARGUMENT...: runs the tool with --json, and asserts that it exits with STATUS. Its
# first message other than progress must have the reason code REASON, and text that matches REGEX.
tells() {
	run "-$1" --separate-stderr "$4" --json "${@:5}"
	like "$(gojq -r 'select(.code != "progress") | .reason + " " + .message' <<<"$stderr")" "^$2 .*$3"
}
exec_without_kvm() { unshare --mount sh -c 'mount --bind /dev/null /dev/kvm && exec space-exec "$@"' sh "$@"; }

@test "every save records the host's kernel and CPU, and memory saved without that record wakes as in release 0.1.0" {
	make_suspended
	local saved_on
	saved_on=$(space-inspect s | gojq -c .saved_on)
	same "$(gojq -r '.kernel + " " + .cpu_vendor' <<<"$saved_on")" "$(uname -r) $(awk '/^vendor_id/ { print $3; exit }' /proc/cpuinfo)"
	like "$(gojq -r .cpu_features <<<"$saved_on")" '^pni .*sse4_2'
	jq 'del(.machine.host)' "$RECORD" >record
	cp record "$RECORD"
	same "$(field s saved_on)" null
	run -0 space-exec -n s cat /dev/shm/file
	same "$output" memory
	space-checkpoint s one
	same "$(checkpoints)" one
	same "$(gojq -c .machine.host "$HOME_OF_S/checkpoints/one/snapshot.json")" "$saved_on"
}

@test "under emulation, a different host kernel or CPU does not affect a wake" {
	[[ $(gojq .kvm "$SPACE_ROOT/machine.json") == false ]] || skip 'this store uses KVM'
	make_suspended
	edit "$RECORD" "$RICHER"' | .kernel = "5.12.0" | .cpu_vendor = "Another"'
	same "$(field s saved_on.cpu_vendor)" Another
	run -0 space-exec -n s cat /dev/shm/file
	same "$output|$(checkpoints)" 'memory|'
}

# bats test_tags=kvm
@test "after a host kernel update, a sandbox wakes with its memory, and its earlier state is kept as a checkpoint" {
	needs_kvm
	make_suspended
	space-checkpoint s one
	space-exec -n s sh -c 'echo before >/dev/shm/when'
	space-suspend s
	edit "$RECORD" '.kernel = "5.12.0" | .cpu_features |= sub("pni "; "")'
	edit "$HOME_OF_S/checkpoints/one/snapshot.json" '.kernel = "5.12.0"'
	touch "$HOME_OF_S/wake-at-boot"
	tells 0 host_changed 'kernel has changed .* checkpoint before-host-change' space-wake --boot
	[[ $stderr != *"$(uname -r)"* ]]
	grep -qF "Linux 5.12.0 then, $(uname -r) now" "$HOME_OF_S/supervisor.log"
	space-exec -n s sh -c 'echo after >/dev/shm/when'

	# The next save records the current kernel. It records the new CPU feature (pni) only under QEMU, because
	# only QEMU has exposed that feature to the restored guest.
	space-suspend s
	same "$(field s saved_on.kernel)" "$(uname -r)"
	same "$(field s 'saved_on.cpu_features | startswith("pni ")')" "$(field s 'vmm == "qemu"')"

	# Restoring a state that is already a checkpoint must not replace the checkpoint before-host-change.
	tells 0 host_changed 'checkpoint one$' space-rollback --discard s@one
	tells 0 host_changed 'checkpoint before-host-change$' space-rollback --discard s@before-host-change
	same "$(space-exec -n s cat /dev/shm/when)" before

	# The next kernel update does replace before-host-change.
	space-exec -n s sh -c 'echo later >/dev/shm/when'
	space-suspend s
	edit "$RECORD" '.kernel = "5.13.0"'
	tells 0 host_changed 'kernel has changed' space-fork --name child s
	has_memory child
	tells 0 host_changed 'kernel has changed' space-wake s
	same "$(checkpoints)" 'one before-host-change'
	same "$(gojq -r .machine.host.kernel "$HOME_OF_S/checkpoints/before-host-change/snapshot.json")" 5.13.0
}

# bats test_tags=kvm
@test "saved memory that needs KVM or a CPU feature that the host lacks is refused before any restore, and is kept" {
	needs_kvm
	make_suspended
	cp "$RECORD" record
	cp "$HOME_OF_S/supervisor.log" log
	tells 125 restore_failed 'needs KVM .*space-wake --cold' exec_without_kvm -n s true
	edit "$RECORD" '.cpu_vendor = "Another"'
	tells 1 restore_failed 'saved on CPU Another .*space-wake --cold' space-wake s
	cp record "$RECORD"
	edit "$RECORD" "$RICHER"
	touch "$HOME_OF_S/wake-at-boot"
	tells 1 restore_failed "$LACKS; use space-wake --cold" space-wake --boot
	tells 1 restore_failed "$LACKS; boot from the disk with space-wake --cold" space-fork s
	space-checkpoint s rich
	cmp log "$HOME_OF_S/supervisor.log"
	same "$(space-ls -o name,state | xargs)" 's suspended'

	# Restoring the original record imitates a move back to a host that has the features.
	cp record "$RECORD"
	has_memory s
	local vmm
	vmm=$(field s vmm_pid)
	tells 1 restore_failed "$LACKS; boot from the checkpoint's disk with space-rollback --cold" space-fork s@rich
	tells 1 restore_failed "$LACKS; use space-rollback --cold" space-rollback s@rich
	same "$(field s vmm_pid) $(checkpoints)" "$vmm rich"
	space-rollback --no-wake --discard s@rich
	space-wake --cold s
	same "$(space-exec -n s sh -c 'cat /file; ls /dev/shm')" disk
}

# bats test_tags=slow
@test "a live template or an export that needs a CPU feature that the host lacks is refused" {
	needs_kvm
	make_suspended
	edit "$RECORD" "$RICHER"
	space-template commit --live s live-on-host
	tells 4 template_unusable "$LACKS; .*space-import --cold" space-create live-on-host
	space-export --thin s >stream
	tells 4 restore_failed "$LACKS; use --cold" space-import --new-id --name copy <stream
	same "$(space-ls -o name,state | xargs)" 's suspended'
}

@test "saved state that the VMM rejects is kept, and a live template with that state is refused instead of booted" {
	make_suspended
	mv "$HOME_OF_S"/{vmstate,checksums} .
	echo 'no VMM has saved this' >"$HOME_OF_S/vmstate"
	tells 1 restore_failed 'space-wake --cold' space-wake s
	in_state s suspended
	space-template commit --live s live-on-host
	tells 1 template_unusable 'cannot restore the saved memory .*commit the template again' space-create live-on-host
	# The original checksums are put back too, so the wake proves that no page of memory has changed.
	mv vmstate checksums "$HOME_OF_S"
	has_memory s
}
