#!/usr/bin/env bats
# Scopes get equal shares of CPU time and disk bandwidth. The tests compare what two scopes have used over the
# same interval, so the speed and the load of the machine do not matter.
# shellcheck disable=SC2016

load common

setup_file() {
	own_store "$BATS_FILE_TMPDIR" 'min_free = 64M'
	space-init --json --size 3G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M
	space-run -n -- true
}
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_TEST_TMPDIR" && take_inventory; }
teardown() { speed_up_disk && remove_all && remove_disk_cgroup; }

# cgroup_of PID: prints the process's cgroup for the CPU controller, relative to the store's cgroup.
cgroup_of() {
	awk -F : '$2 ~ /(^|,)cpu(,|$)/ || $1 == 0 { print $3; exit }' "/proc/$1/cgroup" | sed 's,.*/space-[0-9a-f]*/,,'
}

# cpu_ticks PID...: prints the total user and system CPU time of the processes, in clock ticks.
cpu_ticks() {
	local pid
	for pid; do cat "/proc/$pid/stat"; done | awk '{ sum += $14 + $15 } END { print sum }'
}
has_used_ticks() { (($(cpu_ticks "${@:2}") >= $1)); }

# about_equal A B: asserts that the numbers differ by a factor of less than 2.5. Without fair shares, they
# would differ by a factor of 4.
about_equal() { ((2 * $1 < 5 * $2 && 2 * $2 < 5 * $1)) || { echo "not about equal: $1 and $2" >&2 && return 1; }; }

# bats test_tags=kvm
@test "a tenant gets no larger share of CPU time by using more sandboxes, sub-scopes or pre-warmed VMs" {
	local name pid cpu one many=() one_before many_before
	space-create --name one --scope /quiet
	space-create --name a --scope /busy
	space-create --name b --scope /busy/b
	space-create --name c --scope /busy/c/d
	space-pool seed 1
	space-create --name claimed --scope /busy/e
	space-pool seed 0
	one=$(field one vmm_pid)
	for name in a b c claimed; do many+=("$(field $name vmm_pid)"); done
	# Each busy guest is held until all are started, so that it does not slow the next one down.
	for name in one a b c claimed; do
		space-exec -d $name sh -c 'while :; do :; done'
		kill -STOP "$(field $name vmm_pid)"
	done
	# The VMMs are pinned to one CPU, so that they compete however many CPUs the host has.
	cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
	for pid in "$one" "${many[@]}"; do taskset -apc "$cpu" "$pid" >/dev/null; done
	kill -CONT "$one" "${many[@]}"
	eventually has_used_ticks $(($(cpu_ticks "$one" "${many[@]}") + 40)) "$one" "${many[@]}"
	one_before=$(cpu_ticks "$one") many_before=$(cpu_ticks "${many[@]}")
	eventually has_used_ticks $((one_before + many_before + 200)) "$one" "${many[@]}"
	kill -STOP "$one" "${many[@]}"
	about_equal $(($(cpu_ticks "$one") - one_before)) $(($(cpu_ticks "${many[@]}") - many_before))

	same "$(cgroup_of "${many[3]}")" "scope-busy/scope-e/members/$(field claimed cgroup)"
	same "$(cgroup_of "$(field claimed supervisor_pid)")" scope-busy/scope-e/members/supervisors
	same "$(space-stats -o pids_limit one claimed | xargs)" '129 129'
	remove_all
	nothing_left
}

# bats test_tags=kvm
@test "a scope has cgroups only while one of its sandboxes is running" {
	local deep=/1/2/3/4/5/6/7/8/9/10 name supervisor
	space-create --name deep --scope $deep
	same "$(cgroup_of "$(field deep supervisor_pid)")" "$(printf 'scope-%s/' {1..8})members/supervisors"
	space-suspend deep
	eventually has_no_scope_cgroups

	for name in killed damaged; do
		space-create --name $name --scope /lost/$name
		supervisor=$(field $name supervisor_pid)
		kill -KILL "$supervisor"
		eventually is_gone "$supervisor"
	done
	echo rubbish >"$SPACE_ROOT/sandboxes/$(field damaged id)/sandbox.json"
	remove_all
	eventually has_no_scope_cgroups
}
has_no_scope_cgroups() { ! compgen -G "/sys/fs/cgroup/$STORE_GROUP/scope-*" && ! compgen -G "/sys/fs/cgroup/cpu/$STORE_GROUP/scope-*"; }

@test "a sandbox starts even while the cgroups of its scope are being removed" {
	local cgroups=/sys/fs/cgroup/cpu/$STORE_GROUP/scope-a remover
	[[ -d /sys/fs/cgroup/cpu/$STORE_GROUP ]] || cgroups=/sys/fs/cgroup/$STORE_GROUP/scope-a
	while :; do rmdir "$cgroups"/{scope-b/{members/{supervisors,},},} 2>/dev/null || true; done 3>&- &
	remover=$!
	run bash -ec 'for _ in 1 2 3 4 5; do
		id=$(space-create --scope /a/b)
		grep -q /scope-a/scope-b/ "/proc/$(space-inspect "$id" | jq .vmm_pid)/cgroup"
		space-rm "$id"
	done'
	kill "$remover"
	same "$status $output" '0 '
}

# slow_down_disk BYTES_A_SECOND PID...: limits the combined rate at which these processes write to the store's
# device. The processes must be in the store's cgroup.
slow_down_disk() {
	local device pid
	device=$(lsblk -dno MAJ:MIN "$(findmnt -no SOURCE "$SPACE_ROOT")" | xargs)
	if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
		echo +io >/sys/fs/cgroup/cgroup.subtree_control
		DISK_RULE=/sys/fs/cgroup/$STORE_GROUP/io.max NO_DISK_LIMIT="$device wbps=max"
		echo "$device wbps=$1" >"$DISK_RULE"
		return
	fi
	[[ -e /sys/fs/cgroup/blkio/blkio.throttle.write_bps_device ]] || skip 'the kernel cannot throttle a disk'
	DISK_CGROUP=/sys/fs/cgroup/blkio/$STORE_GROUP
	DISK_RULE=$DISK_CGROUP/blkio.throttle.write_bps_device NO_DISK_LIMIT="$device 0"
	mkdir "$DISK_CGROUP"
	echo "$device $1" >"$DISK_RULE"
	for pid in "${@:2}"; do echo "$pid" >"$DISK_CGROUP/cgroup.procs"; done
}
speed_up_disk() { [[ -z ${DISK_RULE-} ]] || echo "$NO_DISK_LIMIT" >"$DISK_RULE"; }
remove_disk_cgroup() { [[ -z ${DISK_CGROUP-} ]] || eventually rmdir "$DISK_CGROUP" 2>/dev/null; }

# written_kib PID...: prints the total that the processes have written to disk, in KiB.
written_kib() {
	local pid
	for pid; do cat "/proc/$pid/io"; done | awk '$1 == "write_bytes:" { sum += $2 } END { printf "%d", sum / 1024 }'
}
has_written_kib() { (($(written_kib "${@:2}") >= $1)); }

@test "a tenant gets no larger share of a slow disk by using more sandboxes" {
	local name one many=() pids=() one_before many_before rate
	rate=$(scaled 32768)
	space-create --name one --scope /quiet
	for name in a b c d; do space-create --name $name --scope /busy; done
	for name in one a b c d; do pids+=("$(field $name vmm_pid)" "$(field $name supervisor_pid)"); done
	one=${pids[0]} many=("${pids[2]}" "${pids[4]}" "${pids[6]}" "${pids[8]}")
	slow_down_disk $((rate << 10)) "${pids[@]}"
	# A guest is allowed equally large bursts on a slow host, so only the rate is scaled, and not the sizes.
	for name in one a b c d; do
		space-exec -d $name sh -c "while :; do dd if=/dev/zero of=/file bs=1M count=24 oflag=direct conv=notrunc,fsync; done"
	done
	# The measurement starts late, because each guest writes its first burst before the disk is detected as busy.
	eventually has_written_kib $((6 * rate)) "$one" "${many[@]}"
	one_before=$(written_kib "$one") many_before=$(written_kib "${many[@]}")
	eventually has_written_kib $((one_before + many_before + (256 << 10))) "$one" "${many[@]}"
	about_equal $(($(written_kib "$one") - one_before)) $(($(written_kib "${many[@]}") - many_before))
}

# is_written_out FILE: succeeds if less than 2 MiB of the file is only in the page cache. filefrag marks such
# blocks as delalloc, because they have no place on the disk yet.
is_written_out() {
	(($(filefrag -v -b1024 "$1" | tr .: '  ' | awk '/delalloc/ { sum += $3 - $2 + 1 } END { print sum + 0 }') < 2048))
}

# bats test_tags=kvm
@test "data that a guest writes does not pile up in the host's page cache" {
	local id vmm deadline
	id=$(space-create)
	vmm=$(field "$id" vmm_pid)
	space-exec -n "$id" sh -c 'sync && dd if=/dev/zero of=/file bs=1M count=16 oflag=direct'
	# Left alone, the guest would flush its disk within 5 seconds and the host after 30, so the VMM is stopped
	# and the deadline is 25 seconds.
	kill -STOP "$vmm"
	deadline=$((SECONDS + 25))
	run eventually is_written_out "$SPACE_ROOT/sandboxes/$id/disk"
	kill -CONT "$vmm"
	((status == 0 && SECONDS < deadline))
}
