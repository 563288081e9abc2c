#!/usr/bin/env bats
# Checks that a running VMM and its supervisor are confined as space-security(7) describes.
# shellcheck disable=SC2016
# bats file_tags=kvm

load common

setup_file() {
	# The caller has unusual process state, so that the tests can check that none of it is inherited.
	(
		cd "$BATS_FILE_TMPDIR" && umask 077 && ulimit -Sn 100 && ulimit -St 600
		trap '' TERM
		CALLERS_SECRET=1 nice space-create --name s 9>callers-file >/dev/null
	)
	space-create --name other >/dev/null
	export VMM SUPERVISOR OTHER
	VMM=/proc/$(field s vmm_pid) SUPERVISOR=/proc/$(field s supervisor_pid) OTHER=/proc/$(field other vmm_pid)
}
teardown_file() { remove_all; }

status_of() { awk -v key="$2:" '$1 == key { $1 = ""; print substr($0, 2) }' "$1/status"; }

# Prints the /proc directory of each of the VMM's own threads, leaving out the kernel's KVM worker threads.
threads() { grep -Lx 'kvm-.*' "$VMM"/task/*/comm | xargs dirname; }

@test "every VMM thread has its sandbox's own uid, no groups, no capabilities and a seccomp filter" {
	local uid thread set seen=0 copy=$BATS_TEST_TMPDIR
	uid=$(stat -c %u "$SPACE_ROOT/names/s/disk")
	((uid >= 0x70000000))
	[[ $(status_of "$OTHER" Uid) != *$uid* ]]
	for thread in $(threads); do
		# The status file is copied first, because a VMM's worker threads can exit at any time.
		cp "$thread/status" "$copy" 2>/dev/null || continue
		same "$(status_of "$copy" Uid) $(status_of "$copy" Gid)" "$uid $uid $uid $uid $uid $uid $uid $uid"
		same "$(status_of "$copy" Groups)" ''
		for set in Inh Prm Eff Bnd Amb; do same "$(status_of "$copy" "Cap$set")" 0000000000000000; done
		same "$(status_of "$copy" NoNewPrivs) $(status_of "$copy" Seccomp)" '1 2'
		seen=$((seen + 1))
	done
	((seen > 1))
}

@test "the VMM adds its own seccomp filter to the jail's filter, or else space-doctor warns that the VMM has none" {
	local added level
	added=$(($(status_of "$VMM" Seccomp_filters) - $(status_of /proc/self Seccomp_filters)))
	level=$(space-doctor --json | jq -r 'select(.check == "seccomp") | .level')
	like "$(field s vmm) $added $level" '^((qemu|firecracker) 2 ok|firecracker 1 warning)$'
}

@test "QEMU is killed by a system call that is not on its allow list, and the sandbox's reason names SIGSYS" {
	[[ $(field s vmm) == qemu ]] || skip 'Firecracker brings its own list'
	local call id getpid=39 socket=41 getppid=110 ioctl=16 prctl=157 newer=460
	same "$(inject-syscall "${OTHER##*/}" $getpid)" ok
	same "$(inject-syscall "${OTHER##*/}" $socket 1 1)" ENOSYS
	same "$(inject-syscall "${OTHER##*/}" $newer)" ENOSYS
	# The ioctl is KVM_GET_API_VERSION, on a descriptor that is not open.
	[[ $(field s accelerator) != kvm ]] || same "$(inject-syscall "${OTHER##*/}" $ioctl 999 0xae00)" EBADF
	space-exec -n other true

	# The ioctl is FIONREAD, and the prctl is PR_GET_DUMPABLE.
	for call in $getppid "$ioctl 999 0x541b" "$prctl 3"; do
		id=$(space-create)
		# shellcheck disable=SC2086
		same "$(inject-syscall "$(field "$id" vmm_pid)" $call)" killed
		eventually in_state "$id" stopped
		like "$(field "$id" reason)" 'qemu .*SIGSYS'
	done
}

@test "the VMM shares no namespace with the host or with another sandbox's VMM" {
	local kind
	for kind in mnt pid ipc uts net cgroup; do
		same "$(readlink {"$VMM","$OTHER",/proc/self}"/ns/$kind" | sort -u | wc -l)" 3
	done
	like "$(status_of "$VMM" NSpid)" ' 1$'
	same "$(nsenter --net="$VMM/ns/net" ip -o link | cut -d : -f 2 | xargs)" 'lo control egress'
	same "$(nsenter --net="$VMM/ns/net" ip route show type unicast | cut -d ' ' -f 1 | xargs)" '198.18.0.0/30 198.18.0.4/30'
}

@test "the VMM's root directory holds only its own files, and only its writable drives and scratch space are writable" {
	local runtime
	runtime=$SPACE_ROOT/assets/$(jq -r .runtime "$SPACE_ROOT/machine.json")
	diff <(cd "$runtime" && find . | sort) <(cd "$VMM/root" && find . ! -path './dev/*' ! -path './vm/*' ! -path './run/*' | sort)
	like "$(cd "$VMM/root" && echo vm/*)" '^vm/disk vm/memory vm/modules vm/save( vm/vmstate)?( vm/volume[0-7]){8}$'
	like "$(cd "$VMM/root/dev" && find . -type c | sort | xargs)" '^(./kvm )?./net/tun ./null ./urandom$'
	same "$(awk '$6 ~ /^rw/ { sub("//deleted", "", $5); print $5 }' "$VMM/mountinfo" | sort | xargs)" \
		'/run /vm/disk /vm/save /vm/volume0 /vm/volume1 /vm/volume2 /vm/volume3'
	same "$(stat -c '%u %a' "$VMM/root/vm/save")" '0 711'
	[[ $VMM/root/vm/disk -ef $SPACE_ROOT/names/s/disk && ! $VMM/root/vm/disk -ef $OTHER/root/vm/disk ]]
	same "$(find -L "$VMM/fd" -mindepth 1 -maxdepth 1 -type d)" ''
}

@test "sandboxes that are restored from the same base snapshot map the same memory file" {
	[[ $VMM/root/vm/memory -ef $OTHER/root/vm/memory ]]
	grep -q 'rw-p .*/vm/memory' "$VMM/maps"
}

limit() {
	local controller=$1 path
	shift
	path=$(awk -F : -v name="$controller" '$2 ~ "(^|,)" name "(,|$)" { print name $3; exit } $1 == 0 { print $3 }' "$VMM/cgroup")
	like "$path" "/$(field s cgroup)$" && (cd "/sys/fs/cgroup/$path" && cat "$@" 2>/dev/null | cut -d ' ' -f 1)
}

@test "the VMM's cgroup limits its memory, CPU time and number of tasks" {
	local memory
	memory=$(limit memory memory.max memory.limit_in_bytes)
	((memory > 512 << 20 && memory < 1 << 30))
	same "$(limit cpu cpu.max cpu.cfs_quota_us) $(limit pids pids.max)" '150000 129'
	[[ -z ${TEST_NEEDS_KVM-} ]] || same "$(stat -fc %T /sys/fs/cgroup)" cgroup2fs
}

@test "the supervisor has inherited nothing from its caller" {
	same "$(tr -d '\0' <"$SUPERVISOR/environ")" ''
	same "$(readlink "$SUPERVISOR/cwd") $(status_of "$SUPERVISOR" Umask)" '/ 0022'
	same "$(ps -o ppid=,nice=,sid= -p "${SUPERVISOR##*/}" | xargs)" "1 0 ${SUPERVISOR##*/}"
	same "$(status_of "$SUPERVISOR" SigIgn)" 0000000000001000
	[[ $(readlink "$SUPERVISOR"/fd/*) != *callers-file* ]]
	grep -qE 'cpu time +unlimited' "$SUPERVISOR/limits"
	grep -qE 'open files +[0-9]{4}' "$SUPERVISOR/limits"
	run -1 grep -vE ':/(space-[0-9a-f]+/members/supervisors)?$' "$SUPERVISOR/cgroup"
}

@test "the guest's vCPU does not advertise nested virtualization" {
	local flags
	flags=$(guest s 'grep ^flags /proc/cpuinfo')
	like "$flags" ' sse2 '
	run -1 grep -owE 'vmx|svm' <<<"$flags"
}
