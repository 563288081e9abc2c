# Helpers for all bats files. The files run inside tests/isolate.
#
# For slow hosts, TEST_TIMEOUT_FACTOR multiplies timeouts, and TEST_SIZE_DIVISOR divides counts and sizes. The
# tests with the tag `kvm` make up the short pass that runs in the emulated host.
# shellcheck shell=bash
# shellcheck disable=SC2154 # `run` sets status, output and stderr

bats_require_minimum_version 1.8.0

# `seconds N` prints a timeout, and `scaled N` prints a count or a size, each adjusted for a slow host.
seconds() { echo $(($1 * ${TEST_TIMEOUT_FACTOR:-1})); }
scaled() { echo $((($1 + ${TEST_SIZE_DIVISOR:-1} - 1) / ${TEST_SIZE_DIVISOR:-1})); }

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$((150 + $(seconds 60)))

same() {
	[[ $1 == "$2" ]] && return
	printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2
	return 1
}

# like TEXT REGEX: asserts that the text matches the extended regular expression.
like() {
	[[ $1 =~ $2 ]] && return
	printf 'expected a match for: %s\n                 got: %s\n' "$2" "$1" >&2
	return 1
}

# eventually COMMAND...: repeats the command until it succeeds, for up to 40 seconds. Use it only for a
# condition that has no event to wait on.
eventually() {
	local deadline=$((SECONDS + $(seconds 40)))
	until "$@"; do
		((SECONDS < deadline)) || { echo "never true: $*" >&2 && return 1; }
		sleep 0.1
	done
}

# refuses STATUS REGEX COMMAND...: asserts that the command exits with STATUS and prints nothing on stdout.
# Its stderr must be one line that starts with the tool's name and matches REGEX.
refuses() {
	local expected=$1 cause=$2
	shift 2
	run --separate-stderr "$@"
	like "$stderr" "^space[a-z-]*: [^"$'\n'"]*$" && like "$stderr" "$cause" &&
		same "$status" "$expected" && same "$output" ''
}

# wait_for_status STATUS PID: waits for a background job, and asserts its exit status.
wait_for_status() {
	local status=0
	wait "$2" || status=$?
	same "$status" "$1"
}

# The helpers that run most often use gojq, because jq 1.6 takes 35 ms to start. Unlike jq, gojq sorts the
# keys of the objects that it prints.
field() { space-inspect "$1" | gojq -r ".$2"; }
in_state() { [[ $(field "$1" state) == "$2" ]]; }
is_gone() { [[ ! -e /proc/$1 ]]; }
no_sandboxes() { [[ -z $(space-ls -q) ]]; }
# space-rm returns before the files are deleted, and the deletion continues in the background.
removals_done() { ! compgen -G "$SPACE_ROOT/tmp/gone-*" >/dev/null; }
remove_all() { space-ls -q | space-rm -f - && eventually removals_done; }

# cap_memory ULIMIT_ARGUMENT...: limits the memory of this shell and its children. It does nothing for a
# sanitized build, because a sanitizer needs terabytes of address space.
cap_memory() { [[ -n ${TEST_SANITIZED-} ]] || ulimit "$@"; }

# skip_in_fleet REASON: skips the rest of the test if it is running against a fleet.
skip_in_fleet() { [[ -z ${FLEET_API-} ]] || skip "in a fleet, $1"; }

# skip_as_client REASON: skips the rest of the test if tests/bats-as-client is running it.
skip_as_client() { [[ -z ${TEST_AS_CLIENT-} ]] || skip "for a client, $1"; }
# How many more bytes of a stream are in transit if the tool is a client: the window and one pipe.
export CLIENT_BUFFERS=$((${TEST_AS_CLIENT:-0} * (1024 + 256) << 10))

# Skips the test on a host where Firecracker cannot use io_uring.
needs_io_uring() {
	printf '%s\n' 5.16 "$(uname -r)" | sort -VC || skip 'Firecracker uses io_uring only from Linux 5.16'
	! grep -qsvx 0 /proc/sys/kernel/io_uring_disabled || skip 'this host forbids io_uring'
}

# guest SANDBOX SCRIPT: runs a bash script in the sandbox, with no input.
guest() {
	local status=0
	space-exec -n "$1" bash -c "$2" || status=$?
	# Status 137 means SIGKILL. Only the console log shows whether the guest's kernel sent that signal.
	((status != 137)) || space-logs "$1" | tail -n 60 >&2
	return "$status"
}

# readme_block TEXT: prints the first code block that follows TEXT in the README.
readme_block() {
	awk -v text="$1" 'index($0, text) { found = 1 } found && /^```/ { if (on++) exit; next } on' "${BASH_SOURCE[0]%/*}/../README.md"
}

# manual_block PAGE SUBSECTION: prints the first example in that subsection of the man page.
manual_block() {
	sed -n "/^\.Ss $2\$/,/^\.Ed/ p" "${BASH_SOURCE[0]%/*}/../man/$1" | sed '1,/^\.Bd/ d; $ d; s/\\e/\\/g'
}

# run_make TARGET PREFIX: runs `make install` or `make uninstall` in this tree, without rebuilding anything.
run_make() { MAKEFLAGS='' make -s -C "${BASH_SOURCE[0]%/*}/.." -o all BUILD="$BUILD" PREFIX="$2" "$1"; }

# Lists every kind of resource that a sandbox could leak: processes, mounts, network interfaces, namespaces,
# cgroups and files. The tests run in their own namespaces, so everything listed belongs to them.
inventory() {
	local group
	pgrep -l '^(space|vmm)' || true
	cut -d ' ' -f 5 /proc/self/mountinfo
	ip -o link | cut -d : -f 2
	readlink /proc/[0-9]*/ns/{net,mnt,pid} /proc/[0-9]*/fd/* 2>/dev/null | grep -E '^(net|mnt|pid):' | sort -u
	for group in /sys/fs/cgroup/{.,cpu,memory,pids}/"$STORE_GROUP"; do
		[[ ! -d $group ]] || find "$group" -mindepth 1 -type d
	done
	find "$SPACE_ROOT" \( -path "$SPACE_ROOT/bases" -o -path "$SPACE_ROOT/audit" -o -path "$SPACE_ROOT/usage" \
		-o -path "$SPACE_ROOT/capacity" -o -path "$SPACE_ROOT/events" -o -path "$SPACE_ROOT/removed" \) -prune -o -print | sort
}

# Succeeds if this store has no supervisor left, and no process of any store is still a zombie.
no_supervisors() { ! pgrep -f "space-supervise $SPACE_ROOT " >/dev/null && ! pgrep -r Z '^(space|vmm)' >/dev/null; }

# Saves the inventory in BEFORE, for nothing_left to compare with. Call it when no sandbox is running.
take_inventory() {
	STORE_GROUP=$(gojq -er .cgroup "$SPACE_ETC/machine")
	eventually no_supervisors
	BEFORE=$(inventory)
}

inventory_unchanged() { [[ $(inventory) == "$BEFORE" ]]; }

nothing_left() {
	eventually inventory_unchanged || diff <(echo "$BEFORE") <(inventory)
}

# own_store DIR [SETTING...]: points the tools at a separate store in DIR. Its settings name a small kernel
# and root filesystem, so that space-init can set it up quickly.
own_store() {
	local dir=$1 inherited
	shift
	inherited=$(grep -E '^(vmm|emulation|firecracker|kvm_timeout) ' "$SPACE_ETC/space.conf" || true)
	# If KVM did not work for the main store, there is no need to wait for it again.
	[[ $inherited$* == *kvm_timeout* ]] || gojq -e .kvm "$SPACE_ETC/machine" >/dev/null || inherited+=$'\nkvm_timeout = 100ms'
	export SPACE_ROOT=$dir/store SPACE_ETC=$dir/etc
	mkdir -p "$SPACE_ETC"
	printf '%s\n' "kernel = $BUILD/test/small/kernel/boot/vmlinuz" "seed = $BUILD/test/small/seed.tar" \
		"$inherited" "$@" >"$SPACE_ETC/space.conf"
}

# corrupt_block FILE OFFSET: overwrites part of the file's block at OFFSET directly in the store image, so
# that the btrfs checksum of the block no longer matches.
corrupt_block() {
	local logical physical
	sync -f "$1"
	logical=$(filefrag -v -b4096 "$1" | tr .: '  ' | awk -v at=$(($2 / 4096)) '$1 ~ /^[0-9]+$/ && $2 <= at && at <= $3 { print $4 + at - $2 }')
	physical=$(btrfs inspect-internal dump-tree -t chunk "$SPACE_ROOT.img" | awk -v at=$((logical * 4096)) '
		/CHUNK_ITEM/ { start = $6 + 0 } $1 == "length" { size = $2 }
		$1 == "stripe" && start <= at && at < start + size { printf "%.0f", $6 + at - start }')
	printf damage | dd of="$SPACE_ROOT.img" bs=1 seek="$physical" conv=notrunc status=none
	dd if="$1" iflag=nocache count=0 status=none
}
