#!/usr/bin/env bats
# Tests of space-doctor's findings, and of the self-test that space-doctor shares with space-init.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	space-init --size 2G
	space-create --name s --memory 192M --disk 256M --allow a.test
	space-suspend s
	space-checkpoint s one
	space-template commit --live s live
	space-secret set KEY --host a.test <<<a-value-of-no-worth
	space-token create ci
	space-scope set /acme --max-sandboxes 1
	SANDBOX=$(realpath "$SPACE_ROOT/names/s") LIVE=$(realpath "$SPACE_ROOT/templates/live/latest")
	btrfs property set "$LIVE" ro false
	export SANDBOX LIVE
}
teardown_file() { space-destroy "$SPACE_ROOT"; }

# failures: prints each failure that space-doctor finds as "CHECK: FINDING", and returns space-doctor's status.
failures() {
	space-doctor --json | jq -r 'select(.level == "failure") | "\(.check): \(.finding)"'
	return "${PIPESTATUS[0]}"
}

# fails_if REGEX FILE COMMAND...: moves FILE aside, and runs `COMMAND... FILE` to create a replacement. Asserts that
# space-doctor then reports a failure that matches REGEX, and restores the file.
fails_if() {
	local found status=0
	mv "$2" "$2.kept"
	"${@:3}" "$2"
	found=$(failures) || status=$?
	rm -rf "$2" && mv "$2.kept" "$2"
	same "$status" 1 && like "$found" "$1"
}

# findings CHECK [COMMAND...]: prints space-doctor's findings for one check, each with its level and its remedy.
# COMMAND is a wrapper, such as with_file, under which space-doctor runs.
findings() {
	"${@:2}" space-doctor --json | gojq -r --arg check "$1" 'select(.check == $check) | "\(.level): \(.finding) => \(.cure)"'
}

# with_file TARGET REPLACEMENT COMMAND...: runs the command in a mount namespace in which the file or directory
# REPLACEMENT is mounted over TARGET.
with_file() { unshare --mount sh -c 'mount --bind "$2" "$1" && shift 2 && exec "$@"' sh "$@"; }

# with_json FILE FILTER COMMAND...: like with_file, but replaces FILE with a copy that the jq filter has edited.
with_json() { jq "$2" "$1" >"$BATS_TEST_TMPDIR/edited" && with_file "$1" "$BATS_TEST_TMPDIR/edited" "${@:3}"; }

missing() { :; }
garbled() { echo '{' >"$1"; }
another_key() { printf '%064d\n' 1 >"$1"; }

@test "space-doctor fails if there are secrets and the vault key is missing, wrong, damaged or unreadable" {
	local key=$SPACE_ETC/vault.key
	space-doctor
	fails_if '^vault: no secret can be decrypted.*vault.key: No such file' "$key" missing
	fails_if '^vault: .*KEY: the secret was encrypted with another key' "$key" another_key
	fails_if '^vault: .*vault.key is damaged' "$key" garbled
	fails_if '^vault: .*Is a directory' "$key" mkdir
	fails_if "^vault: .*KEY: the secret's file is damaged" "$SPACE_ROOT/secrets/KEY.json" garbled

	mv "$key" "$key.right" && another_key "$key"
	like "$(space-secret set OTHER --host a.test 2>&1 <<<another-value)" 'cannot decrypt 1 secret'
	space-secret rm OTHER KEY
	rm "$key"
	space-doctor
}

@test "space-doctor fails if a file that a sandbox, a checkpoint, a template or a tenant needs is missing or damaged" {
	local authority
	authority=$SPACE_ROOT/assets/$(jq -r .authority "$SPACE_ROOT/machine.json")
	space-doctor
	fails_if '^sandboxes: sbx_.* is damaged: .*/disk: No such' "$SANDBOX/disk" missing
	fails_if '^sandboxes: sbx_.* is damaged: .*/memory is empty' "$SANDBOX/memory" touch
	fails_if '^sandboxes: sbx_.* is damaged' "$SANDBOX/sandbox.json" garbled
	fails_if '^sandboxes: sbx_.* is damaged' "$SANDBOX/policy.json" garbled
	fails_if '^sandboxes: checkpoint sbx_.*@one .*/vmstate' "$SANDBOX/checkpoints/one/vmstate" missing
	fails_if '^template: template live:latest: .*/memory' "$LIVE/memory" missing
	fails_if '^template: template live:latest' "$SPACE_ROOT/templates/live/.defaults.json" garbled
	fails_if '^vmm: assets/authority-' "$authority/key.pem" garbled
	fails_if '^vmm: .*key.pem.*template: .*key.pem.*is damaged: .*key.pem.*@one' "$authority/key.pem" missing
	fails_if '^records: tokens/.* is damaged' "$SPACE_ROOT"/tokens/*.json garbled
	fails_if '^records: .*limits of scope /acme' "$SPACE_ROOT/scopes/limits+acme.json" garbled
}

@test "space-doctor warns about guests that have an older VMM or kernel than the store" {
	local machine=$SPACE_ROOT/machine.json initrd found
	same "$(findings outdated)" ''
	found=$(findings outdated with_json "$machine" '.runtime = "newer" | .kernel = "newer"')
	like "$found" '^warning: template live:latest: the guest uses an outdated copy of the VMM.*outdated kernel.*space-template commit --live'
	like "$found" 'warning: sbx_[^ ]*: the guest uses an outdated .* => .*reboot the sandbox with space-stop and space-wake'
	like "$found" 'warning: checkpoint sbx_.*@one: the guest uses an outdated'

	# Release 0.1.0 did not create the file grows-disk, so hiding the file imitates the VM assets of that
	# release.
	initrd=$SPACE_ROOT/assets/$(jq -r .initrd "$machine")
	mv "$initrd"/grows-disk{,.kept}
	found=$(findings outdated with_json "$SANDBOX/sandbox.json" '.machine.vmm = "firecracker"')
	mv "$initrd"/grows-disk{.kept,}
	like "$found" 'warning: sbx_[^ ]*: space 0.1.0 booted the guest.*VMX or SVM'
}

@test "space-doctor fails if a suspended sandbox cannot wake on this host" {
	same "$(findings restore)" ''
	like "$(findings restore with_json "$SANDBOX/sandbox.json" '.machine.kvm = true | .machine.host.cpu_vendor = "OtherVendor"')" \
		'^failure: sbx_.* => .*space-wake --cold'
}

@test "space-create refuses a live template whose saved memory is damaged or missing, and does not boot it instead" {
	mv "$LIVE/vmstate" "$LIVE/vmstate.kept"
	refuses 1 "template's saved memory" space-create live
	mv "$LIVE/vmstate.kept" "$LIVE/vmstate"

	echo damage | dd of="$LIVE/memory" bs=1M seek=150 conv=notrunc status=none
	run -1 space-create --json live
	same "$(jq -r .reason <<<"$output")" memory_damaged
	same "$(space-ls -o name)" s
}

@test "space-doctor fails for as long as there is a sandbox whose disk has failed" {
	disk_has_failed() { [[ $(failures) == 'sandboxes: sbx_'*'its disk has failed'* ]]; }
	space-exec -n s sh -c 'echo test >/sys/fs/ext4/vda/trigger_fs_error'
	eventually disk_has_failed
	space-rm -f s
	space-doctor
}

@test "space-doctor reports a CPU vulnerability in each of the kernel's wordings, with the matching remedy" {
	local dir=$BATS_TEST_TMPDIR/files found
	mkdir "$dir"
	echo 'KVM: Vulnerable' >"$dir/itlb_multihit"
	echo 'Mitigation: PTE Inversion; VMX: vulnerable' >"$dir/l1tf"
	echo 'Mitigation: Clear CPU buffers; SMT vulnerable' >"$dir/mds"
	echo 'Vulnerable' >"$dir/old_microcode"
	echo 'Mitigation: PTI' >"$dir/meltdown"
	found=$(findings processor with_file /sys/devices/system/cpu/vulnerabilities "$dir")
	like "$(grep itlb_multihit <<<"$found")" '^warning: .*\(KVM: Vulnerable\) => .*nx_huge_pages'
	like "$(grep 'l1tf (' <<<"$found")" '^warning: .* => .*vmentry_l1d_flush'
	like "$(grep mds <<<"$found")" '^warning: .* => .*nosmt'
	like "$(grep old_microcode <<<"$found")" '^warning: .* => .*microcode package'
	same "$(wc -l <<<"$found")" 4
}

@test "space-doctor explains why a host has no KVM, and warns if the host does not overcommit memory" {
	local file=$BATS_TEST_TMPDIR/file
	echo 2 >"$file"
	like "$(findings overcommit with_file /proc/sys/vm/overcommit_memory "$file")" '^warning: .* => .*vm.overcommit_memory'

	cure_with_flag() {
		printf 'processor\t: 0\nflags\t\t: fpu %s\n' "$1" >"$file"
		findings kvm with_file /proc/cpuinfo "$file" sh -c '[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm; exec "$@"' sh
	}
	like "$(cure_with_flag svm)" '^warning: /dev/kvm.* => run modprobe kvm_amd'
	like "$(cure_with_flag hypervisor)" '=> .*nested virtualization'
	like "$(cure_with_flag sse2)" '=> .*firmware'
}

@test "space-doctor warns about a range in /etc/subuid that overlaps the IDs reserved for space" {
	[[ -e /etc/subuid ]] || skip 'this host has no /etc/subuid to replace'
	printf '%s\n' below:1879048092:100 into:1879048092:101 last:1912668159:1 above:1912668160:65536 >"$BATS_TEST_TMPDIR/subuid"
	same "$(findings ids with_file /etc/subuid "$BATS_TEST_TMPDIR/subuid" | cut -d ' ' -f 1-5 | xargs)" \
		'warning: /etc/subuid: into has IDs warning: /etc/subuid: last has IDs'
}

@test "space-doctor warns about an outdated VMM or guest kernel in the store, and gives the remedy" {
	local machine=$SPACE_ROOT/machine.json kernel image=$BATS_TEST_TMPDIR/kernel
	like "$(findings updates with_json "$machine" '.vmm_version = "0.9" | .runtime = "old"')" \
		'^warning: the host has .*, but the store still has 0.9.* => run space-init$'
	# This setting ensures that space-doctor finds no newer Firecracker on the host.
	echo 'firecracker = /no/such/firecracker' >"$BATS_TEST_TMPDIR/space.conf"
	like "$(SPACE_ETC=$BATS_TEST_TMPDIR findings updates with_json "$machine" '.vmm = "firecracker" | .vmm_version = "1.15.1"')" \
		"^warning: the store has Firecracker 1.15.1, which is no longer supported.* => remove the setting 'firecracker'"

	kernel=$SPACE_ROOT/assets/$(jq -r .kernel "$machine")/kernel
	like "$(findings guest-kernel)" 'was built on 20'
	echo "Linux version 6.1.0 (gcc) #1 SMP Debian 6.1.1-1 ($(date -d '80 days ago' +%F))" >"$image"
	like "$(findings guest-kernel with_file "$kernel" "$image")" '^ok'
	echo "Linux version 6.1.0 (gcc) #1 SMP Debian 6.1.1-1 ($(date -d '100 days ago' +%F))" >"$image"
	like "$(findings guest-kernel with_file "$kernel" "$image")" "^warning: .*security fixes => .*'kernel' in space.conf"
	like "$(SPACE_ETC=$BATS_TEST_TMPDIR findings guest-kernel with_file "$kernel" "$image")" '=> run space-init --update$'
}

@test "the self-test boots a guest that reaches the self-test's own server, and the report reveals no settings" {
	local report bases
	bases=$(ls "$SPACE_ROOT/bases")
	# This proxy does not exist, so the egress step passes only if the self-test does not use the proxy.
	{ cat "$SPACE_ETC/space.conf" && echo 'upstream_proxy = http://someone:hunter2@proxy.test:3128'; } >"$BATS_TEST_TMPDIR/space.conf"
	report=$(SPACE_ETC=$BATS_TEST_TMPDIR space-doctor --self-test --json) || { echo "$report" >&2 && false; }
	same "$(gojq -r '[.steps[] | select(.outcome == "passed" and .seconds > 0).step] | join(" ")' <<<"$report")" \
		'prepare boot save restore command save-diff restore-diff read-back egress'
	gojq -e --arg kernel "$(uname -r)" --slurpfile machine "$SPACE_ROOT/machine.json" '
		.failed_step == null and .host.kernel == $kernel and .host.distribution and .host.cpu_name and
		.host.cgroup_version > 0 and .guest.vmm_version == $machine[0].vmm_version and
		.guest.kvm == $machine[0].kvm and .guest.kernel == $machine[0].kernel_release and
		(.guest.cpu_flags | index("hypervisor") and (index("vmx") or index("svm") | not))' <<<"$report"
	run -1 grep -E "hunter2|proxy.test|$SPACE_ROOT|127\.0\.0\.1" <<<"$report"
	same "$(ls "$SPACE_ROOT/bases")" "$bases"
	eventually removals_done
	same "$(ls "$SPACE_ROOT/tmp")" ''
	refuses 2 'cannot be combined with -q or -o' space-doctor --self-test -q
}

@test "a self-test that is killed leaves nothing behind" {
	local doctor
	has_vm() { compgen -G "$SPACE_ROOT/tmp/sbx_*/save" >/dev/null; }
	is_clean() { [[ -z $(ls "$SPACE_ROOT/tmp") ]] && no_supervisors; }
	space-doctor --self-test >/dev/null 3>&- &
	doctor=$!
	eventually has_vm
	same "$(space-ls -q)" ''
	kill -KILL "$doctor"
	eventually is_clean
}

@test "a self-test that cannot start still gives a report, without the store's path or a password" {
	SPACE_ROOT=$BATS_TEST_TMPDIR/none run -1 space-doctor --self-test
	like "$output" 'host  kernel .*prepare +failed .*\[store\]: no such store.*failed at the step prepare'
	echo 'upstream_proxy = ftp://someone:hunter2@proxy.test' >"$BATS_TEST_TMPDIR/space.conf"
	SPACE_ETC=$BATS_TEST_TMPDIR run -1 space-doctor --self-test
	like "$output" 'space.conf is invalid'
	[[ $output != *hunter2* ]]
}

@test "space-init does not repeat the full self-test on a host that has passed it" {
	local passed
	passed=$(stat -c '%i %y' "$SPACE_ROOT"/bases/*/self-test-passed)
	space-init
	same "$(stat -c '%i %y' "$SPACE_ROOT"/bases/*/self-test-passed)" "$passed"
}

# init_with_shell COMMAND: runs space-init --update with a seed template whose /bin/sh is a wrapper. The wrapper
# runs COMMAND just before the self-test's read-back step, so that COMMAND can destroy the data.
init_with_shell() {
	local seed=$BATS_TEST_TMPDIR/seed
	mkdir -p "$seed/bin" && cp /bin/busybox "$seed/bin"
	printf '#!/bin/busybox sh\ncase $2 in *drop_caches*) %s ;; esac\nexec /bin/busybox sh "$@"\n' "$1" >"$seed/bin/sh"
	chmod +x "$seed/bin/sh"
	sed "/^seed /c seed = $seed" "$SPACE_ETC/space.conf" >"$BATS_TEST_TMPDIR/space.conf"
	SPACE_ETC=$BATS_TEST_TMPDIR space-init --update --verbose
}

@test "space-init fails if the self-test's diff snapshot loses memory, names the failed step and shows the console" {
	run -1 init_with_shell "echo >/run/space-self-test; echo lost at 192.0.2.7 on $(uname -n) >/dev/console"
	like "${lines[-1]}" "read-back failed: test data in the guest's memory was lost .*the console ends with: .*lost at"
	like "$output" 'restore-diff +passed.*read-back +failed.*console log:.*lost at \[address\] on \[host\]'
	jq -e .kvm "$SPACE_ROOT/machine.json" || like "$output" 'timings are from emulation'
}

# bats test_tags=slow
@test "space-init fails if the self-test's diff snapshot loses a file on the disk" {
	run -1 init_with_shell 'echo >/space-self-test'
	like "${lines[-1]}" "read-back failed: test data on the guest's disk was lost"
}
